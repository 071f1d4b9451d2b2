// A COI for tests, which is both libraries and whose device is the calling process. It logs each
// call, and notes each breach of a rule in COI's headers. Work is asynchronous, and can be held.
//
// With -DOPTIONAL this file gives only the functions that a COI may lack, over the other build.
#include <source/COIBuffer_source.h>
#include <source/COIEngine_source.h>
#include <source/COIEvent_source.h>
#include <source/COIPipeline_source.h>
#include <source/COIProcess_source.h>

#define AFTER uint32_t count, const COIEVENT *after, COIEVENT *done

COIRESULT copy_arrays(bool writes, COIBUFFER, uint64_t, arr_desc *device, arr_desc *host, AFTER);
COIRESULT call_back(COIEVENT, COI_EVENT_CALLBACK, const void *, uint64_t);

#ifdef OPTIONAL
COIRESULT COIBufferWriteMultiD(COIBUFFER buffer, const COIPROCESS, uint64_t at, arr_desc *to,
                               arr_desc *from, COI_COPY_TYPE, AFTER) {
    return copy_arrays(true, buffer, at, to, from, count, after, done);
}
COIRESULT COIBufferReadMultiD(COIBUFFER buffer, uint64_t at, arr_desc *to, arr_desc *from,
                              COI_COPY_TYPE, AFTER) {
    return copy_arrays(false, buffer, at, from, to, count, after, done);
}
COIRESULT COIEventRegisterCallback(const COIEVENT event, COI_EVENT_CALLBACK callback,
                                   const void *data, const uint64_t flags) {
    return call_back(event, callback, data, flags);
}
#else
#include <condition_variable>
#include <cstring>
#include <deque>
#include <dlfcn.h>
#include <fstream>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <unistd.h>
#include <vector>

using std::string;
using std::to_string;
using Lock = std::unique_lock<std::mutex>;

namespace {
struct Work {
    std::vector<COIEVENT> after;
    std::function<void()> body;
    bool has_fired = false;
    COIRESULT result = COI_SUCCESS;
    COI_EVENT_CALLBACK callback = nullptr;
    const void *data = nullptr;
};

// A pipeline, or the one channel of copies.
struct Queue {
    std::deque<uint64_t> works;
    bool is_closed = false;
};

struct Buffer {
    uint64_t size;
    char *memory;
    enum { OWN, HOST, SINK } kind;
    bool is_valid_on_sink = false, is_valid_on_host = true;
    int references = 0;
};

// It is never destroyed, since detached threads use it.
struct State {
    std::mutex mutex;
    std::condition_variable changed;
    std::deque<Work> works;
    std::set<Queue *> pipelines;
    std::set<Buffer *> buffers;
    std::map<void *, string> libraries;
    Queue *copies = nullptr;
    string log, taken, failing;
    int failure = 0, calls_before_failure = 0;
    bool is_held = false, is_dead = false, has_process = false;
} &the = *new State;

thread_local Buffer *received;

#define ENTER_AS(name, detail)                                     \
    Lock lock(the.mutex);                                          \
    the.log += string(name) + " " + detail + "\n";                 \
    if (the.failing == name && the.calls_before_failure-- == 0)    \
        return COIRESULT(the.failure)
#define ENTER(detail) ENTER_AS(__func__, detail)
#define RULE(rule)                                                 \
    if (!(rule))                                                   \
        return the.log += "BREACH " #rule " in " + string(__func__) + "\n", COI_ERROR
#define ALIVE if (the.is_dead) return COI_PROCESS_DIED
#define PROCESS(handle) RULE(the.has_process && handle == COIPROCESS(&the)); ALIVE
#define BUFFER(name, handle) auto name = (Buffer *)handle; RULE(the.buffers.count(name))

void fire(uint64_t number, COIRESULT result) {
    Work &work = the.works[number];
    if (work.has_fired) return;
    if (work.callback) work.callback(COIEVENT{{number, 0}}, result, work.data);
    work.result = result, work.has_fired = true;
    the.changed.notify_all();
}

void serve(Queue *queue) {
    Lock lock(the.mutex);
    for (;;) {
        the.changed.wait(lock, [&] {
            if (queue->works.empty()) return queue->is_closed;
            for (COIEVENT event : the.works[queue->works.front()].after)
                if (!the.works[event.opaque[0]].has_fired) return false;
            return !the.is_held;
        });
        if (queue->works.empty()) return delete queue;
        Work &work = the.works[queue->works.front()];
        if (!work.has_fired) lock.unlock(), work.body(), lock.lock();
        fire(queue->works.front(), COI_SUCCESS);
        queue->works.pop_front();
    }
}

Queue *start_queue() {
    auto queue = new Queue;
    std::thread(serve, queue).detach();
    return queue;
}

COIRESULT enqueue(Queue *queue, AFTER, std::function<void()> body) {
    RULE((count == 0) == (after == nullptr) && done != nullptr);
    for (uint32_t i = 0; i < count; i++) RULE(after[i].opaque[0] < the.works.size());
    ALIVE;
    *done = COIEVENT{{the.works.size(), 0}};
    queue->works.push_back(the.works.size());
    the.works.push_back({{after, after + count}, body});
    the.changed.notify_all();
    return COI_SUCCESS;
}

void die() {
    the.is_dead = true;
    for (uint64_t number = 0; number < the.works.size(); number++) fire(number, COI_PROCESS_DIED);
}

// Whether these bytes of a buffer are the ones that a kernel finds at its sink address.
bool reaches_sink(Buffer *buffer, uint64_t at, uint64_t len) {
    bool stays = buffer->is_valid_on_sink && !buffer->is_valid_on_host && buffer->references;
    return len != 0 && at + len <= buffer->size && (stays || buffer->kind == Buffer::SINK);
}

COIRESULT add(Buffer buffer, COIBUFFER *out) {
    *out = COIBUFFER(*the.buffers.insert(new Buffer(buffer)).first);
    return COI_SUCCESS;
}

// The position of each byte of an array, in order.
std::vector<int64_t> positions(const arr_desc &array) {
    std::vector<int64_t> all{0};
    for (int64_t d = 0; d < array.rank; d++) {
        const dim_desc &dim = array.dim[d];
        std::vector<int64_t> finer;
        for (int64_t outer : all)
            for (int64_t index = dim.lower; index <= dim.upper; index += dim.stride)
                for (int64_t byte = 0; byte < (d + 1 == array.rank ? dim.size : 1); byte++)
                    finer.push_back(outer + (index - dim.lindex) * dim.size + byte);
        all = finer;
    }
    return all;
}

string joined(const char **list, size_t count) {
    string all;
    for (size_t i = 0; list && i < count && list[i]; i++) all += string(i ? "," : "") + list[i];
    return "[" + all + "]";
}
} // namespace

COIRESULT copy_arrays(bool writes, COIBUFFER handle, uint64_t at, arr_desc *device, arr_desc *host,
                      AFTER) {
    ENTER_AS((writes ? "COIBufferWriteMultiD" : "COIBufferReadMultiD"),
             "rank=" + to_string(device->rank));
    BUFFER(buffer, handle);
    RULE(device->rank >= 1 && device->rank <= 3 && host->rank >= 1 && host->rank <= 3);
    auto there = positions(*device), here = positions(*host);
    RULE(host->base != 0 && there.size() == here.size());
    for (size_t i = 1; i < here.size(); i++) RULE(here[i] > here[i - 1] && there[i] > there[i - 1]);
    RULE(reaches_sink(buffer, at, there.back() + 1));
    // Intel's library counts all of the last row, and not only the bytes that are copied.
    const dim_desc &rows = device->dim[0];
    RULE(at + (rows.upper - rows.lindex + 1) * rows.size <= buffer->size);
    return enqueue(the.copies, count, after, done, [=] {
        for (size_t i = 0; i < here.size(); i++) {
            char &far = buffer->memory[at + there[i]], &near = ((char *)host->base)[here[i]];
            writes ? far = near : near = far;
        }
    });
}

COIRESULT call_back(COIEVENT event, COI_EVENT_CALLBACK callback, const void *data, uint64_t flags) {
    ENTER_AS("COIEventRegisterCallback", "");
    RULE(callback != nullptr && flags == 0);
    Work &work = the.works.at(event.opaque[0]);
    work.callback = callback, work.data = data;
    if (work.has_fired) callback(event, work.result, data);
    return COI_SUCCESS;
}

extern "C" {
// The log since the last call.
const char *recorder_take() {
    Lock lock(the.mutex);
    the.taken = std::move(the.log), the.log.clear();
    return the.taken.c_str();
}

// One call of `function`, after `skipped` others, returns `code`.
void recorder_fail(const char *function, int skipped, int code) {
    Lock lock(the.mutex);
    the.failing = function, the.calls_before_failure = skipped, the.failure = code;
}

void recorder_hold(bool is_held) {
    Lock lock(the.mutex);
    the.is_held = is_held;
    the.changed.notify_all();
}

void recorder_kill() {
    Lock lock(the.mutex);
    die();
}

// How many processes, pipelines and buffers there are.
size_t recorder_objects() {
    Lock lock(the.mutex);
    return the.has_process + the.pipelines.size() + the.buffers.size();
}

const char *COIResultGetName(COIRESULT) { return "a result"; }

COIRESULT COIEngineGetCount(COI_DEVICE_TYPE type, uint32_t *count) {
    ENTER("");
    RULE(type == COI_DEVICE_MIC);
    return *count = 2, COI_SUCCESS;
}

COIRESULT COIEngineGetHandle(COI_DEVICE_TYPE type, uint32_t index, COIENGINE *engine) {
    ENTER(to_string(index));
    RULE(type == COI_DEVICE_MIC && index < 2);
    return *engine = COIENGINE(&the), COI_SUCCESS;
}

COIRESULT COIEngineGetInfo(COIENGINE engine, uint32_t size, COI_ENGINE_INFO *info) {
    ENTER("");
    RULE(engine == COIENGINE(&the) && size == sizeof *info);
    info->ISA = COI_DEVICE_KNC, info->NumThreads = 244, info->PhysicalMemory = 64 << 20;
    return COI_SUCCESS;
}

COIRESULT COIProcessCreateFromMemory(COIENGINE engine, const char *name, const void *image,
                                     uint64_t len, int argc, const char **argv, uint8_t inherits,
                                     const char **environment, uint8_t proxies, const char *,
                                     uint64_t, const char *path, const char *origin, uint64_t offset,
                                     COIPROCESS *process) {
    ENTER(joined(argv, argc) + " " + joined(environment, -1) + " inherits=" + to_string(inherits) +
          " proxies=" + to_string(proxies) + " path=" + (path ? path : ""));
    RULE(engine == COIENGINE(&the) && strlen(name) < COI_MAX_FILE_NAME_LENGTH);
    RULE(len >= 4 && memcmp(image, "\177ELF", 4) == 0 && (origin || offset == 0));
    RULE(argc >= 0 && (argc == 0) == (argv == nullptr) && !the.has_process);
    the.has_process = true, the.is_dead = false, the.copies = start_queue();
    return *process = COIPROCESS(&the), COI_SUCCESS;
}

COIRESULT COIProcessDestroy(COIPROCESS process, int32_t timeout, uint8_t forces, int8_t *,
                            uint32_t *) {
    ENTER("timeout=" + to_string(timeout) + " forces=" + to_string(forces));
    RULE(the.has_process && process == COIPROCESS(&the) && timeout >= (forces ? 0 : -1));
    die();
    the.pipelines.insert(the.copies);
    for (Queue *queue : the.pipelines) queue->is_closed = true;
    the.pipelines.clear(), the.has_process = the.is_held = false;
    the.changed.notify_all();
    return COI_SUCCESS;
}

COIRESULT COIProcessGetFunctionHandles(COIPROCESS process, uint32_t count, const char **names,
                                       COIFUNCTION *functions) {
    ENTER(names[0]);
    PROCESS(process);
    RULE(count == 1 && strlen(names[0]) < COI_MAX_FUNCTION_NAME_LENGTH);
    *functions = COIFUNCTION(dlsym(RTLD_DEFAULT, names[0]));
    return *functions ? COI_SUCCESS : COI_DOES_NOT_EXIST;
}

COIRESULT COIProcessLoadLibraryFromMemory(COIPROCESS process, const void *image, uint64_t len,
                                          const char *name, const char *, const char *, uint64_t,
                                          uint32_t flags, COILIBRARY *library) {
    ENTER("");
    PROCESS(process);
    RULE(len != 0 && name != nullptr);
    for (auto &loaded : the.libraries) RULE(loaded.second != name);
    Dl_info self;
    dladdr((void *)recorder_take, &self);
    string path = string(self.dli_fname, strrchr(self.dli_fname, '/') + 1) + name;
    std::ofstream(path).write((const char *)image, len);
    *library = COILIBRARY(dlopen(path.c_str(), flags));
    unlink(path.c_str());
    return *library ? the.libraries[*library] = name, COI_SUCCESS : COI_INVALID_FILE;
}

COIRESULT COIProcessUnloadLibrary(COIPROCESS process, COILIBRARY library) {
    ENTER("");
    PROCESS(process);
    RULE(the.libraries.erase(library));
    return dlclose(library), COI_SUCCESS;
}

COIRESULT COIPipelineCreate(COIPROCESS process, COI_CPU_MASK mask, uint32_t stack,
                            COIPIPELINE *pipeline) {
    string cpus;
    for (int cpu = 0; mask && cpu < 1024; cpu++)
        if (mask[cpu / 64] >> cpu % 64 & 1) cpus += " " + to_string(cpu);
    ENTER("stack=" + to_string(stack) + cpus);
    PROCESS(process);
    RULE((!mask || !cpus.empty()) && (stack == 0 || (stack >= 16384 && stack % 4096 == 0)));
    RULE(the.pipelines.size() < COI_PIPELINE_MAX_PIPELINES);
    return *pipeline = COIPIPELINE(*the.pipelines.insert(start_queue()).first), COI_SUCCESS;
}

COIRESULT COIPipelineDestroy(COIPIPELINE pipeline) {
    ENTER("");
    RULE(the.pipelines.erase((Queue *)pipeline));
    ((Queue *)pipeline)->is_closed = true;
    the.changed.notify_all();
    return COI_SUCCESS;
}

COIRESULT COIPipelineRunFunction(COIPIPELINE pipeline, COIFUNCTION function, uint32_t buffers,
                                 const COIBUFFER *handles, const COI_ACCESS_FLAGS *access,
                                 uint32_t count, const COIEVENT *after, const void *misc,
                                 uint16_t misc_len, void *reply, uint16_t reply_len,
                                 COIEVENT *done) {
    ENTER("buffers=" + to_string(buffers) + " after=" + to_string(count));
    RULE(the.pipelines.count((Queue *)pipeline) && function != nullptr && buffers <= 1);
    RULE((buffers == 0) == (handles == nullptr) && (buffers == 0) == (access == nullptr));
    RULE((misc_len == 0) == (misc == nullptr) && (reply_len == 0) == (reply == nullptr));
    RULE(misc_len < COI_PIPELINE_MAX_IN_MISC_DATA_LEN);
    Buffer *buffer = buffers ? (Buffer *)*handles : nullptr;
    RULE(!buffer || (the.buffers.count(buffer) && *access == COI_SINK_WRITE));
    return enqueue((Queue *)pipeline, count, after, done, [=] {
        using Run = void(uint32_t, char **, uint64_t *, const void *, uint16_t, void *, uint16_t);
        received = buffer;
        ((Run *)function)(buffers, buffer ? &buffer->memory : nullptr,
                          buffer ? &buffer->size : nullptr, misc, misc_len, reply, reply_len);
    });
}

COIRESULT COIEventWait(uint16_t count, const COIEVENT *events, int32_t timeout, uint8_t for_all,
                       uint32_t *, uint32_t *) {
    ENTER("");
    RULE(count == 1 && for_all && (timeout == 0 || timeout == -1));
    Work &work = the.works.at(events->opaque[0]);
    the.changed.wait(lock, [&] { return work.has_fired || timeout == 0; });
    return work.has_fired ? work.result : COI_TIME_OUT_REACHED;
}

COIRESULT COIBufferCreate(uint64_t size, COI_BUFFER_TYPE type, uint32_t flags, const void *,
                          uint32_t count, const COIPROCESS *processes, COIBUFFER *buffer) {
    ENTER(to_string(size));
    RULE(size != 0 && type == COI_BUFFER_NORMAL && !(flags & COI_SINK_MEMORY) && count == 1);
    PROCESS(*processes);
    return add({size, (char *)memset(valloc(size), 0xCD, size), Buffer::OWN}, buffer);
}

COIRESULT COIBufferCreateFromMemory(uint64_t size, COI_BUFFER_TYPE type, uint32_t flags,
                                    void *memory, uint32_t count, const COIPROCESS *processes,
                                    COIBUFFER *buffer) {
    ENTER((flags == COI_SINK_MEMORY ? "sink" : "host"));
    RULE(size != 0 && type == COI_BUFFER_NORMAL && memory != nullptr && count == 1);
    PROCESS(*processes);
    return add({size, (char *)memory, flags ? Buffer::SINK : Buffer::HOST}, buffer);
}

COIRESULT COIBufferDestroy(COIBUFFER handle) {
    ENTER("");
    BUFFER(buffer, handle);
    RULE(buffer->references == 0 || the.is_dead);
    if (buffer->kind == Buffer::OWN) free(buffer->memory);
    return the.buffers.erase(buffer), delete buffer, COI_SUCCESS;
}

COIRESULT COIBufferGetSinkAddress(COIBUFFER handle, uint64_t *address) {
    ENTER("");
    BUFFER(buffer, handle);
    return *address = uint64_t(buffer->memory), COI_SUCCESS;
}

COIRESULT COIBufferSetState(COIBUFFER handle, COIPROCESS process, COI_BUFFER_STATE state,
                            COI_BUFFER_MOVE_FLAG, AFTER) {
    bool is_host = process == COI_PROCESS_SOURCE, is_valid = state == COI_BUFFER_VALID;
    ENTER((is_host ? "host" : "sink") + (is_valid ? " valid" : " invalid"));
    BUFFER(buffer, handle);
    RULE(count == 0 && after == nullptr && done == nullptr);
    (is_host ? buffer->is_valid_on_host : buffer->is_valid_on_sink) = is_valid;
    RULE(buffer->is_valid_on_host || buffer->is_valid_on_sink);
    return COI_SUCCESS;
}

// A mapping waits for the sink to let go of its buffer, which it holds for good.
COIRESULT COIBufferMap(COIBUFFER, uint64_t, uint64_t, COI_MAP_TYPE, uint32_t, const COIEVENT *,
                       COIEVENT *, COIMAPINSTANCE *, void **) {
    ENTER("");
    RULE(!"a buffer may be mapped");
    return COI_ERROR;
}

COIRESULT COIBufferUnmap(COIMAPINSTANCE, uint32_t, const COIEVENT *, COIEVENT *) {
    ENTER("");
    RULE(!"there is a mapping");
    return COI_ERROR;
}

COIRESULT COIBufferWrite(COIBUFFER handle, uint64_t at, const void *from, uint64_t len,
                         COI_COPY_TYPE, AFTER) {
    ENTER("after=" + to_string(count));
    BUFFER(buffer, handle);
    RULE(reaches_sink(buffer, at, len));
    return enqueue(the.copies, count, after, done, [=] { memcpy(buffer->memory + at, from, len); });
}

COIRESULT COIBufferRead(COIBUFFER handle, uint64_t at, void *to, uint64_t len, COI_COPY_TYPE,
                        AFTER) {
    ENTER("after=" + to_string(count));
    BUFFER(buffer, handle);
    RULE(reaches_sink(buffer, at, len));
    return enqueue(the.copies, count, after, done, [=] { memcpy(to, buffer->memory + at, len); });
}

COIRESULT COIBufferCopy(COIBUFFER target, COIBUFFER source, uint64_t to_at, uint64_t from_at,
                        uint64_t len, COI_COPY_TYPE, AFTER) {
    ENTER("");
    BUFFER(to, target);
    BUFFER(from, source);
    RULE(to->kind == Buffer::HOST && to_at + len <= to->size && reaches_sink(from, from_at, len));
    return enqueue(the.copies, count, after, done,
                   [=] { memcpy(to->memory + to_at, from->memory + from_at, len); });
}

COIRESULT COIPipelineStartExecutingRunFunctions() {
    ENTER("");
    return COI_SUCCESS;
}

COIRESULT COIProcessWaitForShutdown() {
    for (;;) pause();
}

COIRESULT COIProcessProxyFlush() {
    ENTER("");
    return COI_SUCCESS;
}

COIRESULT COIBufferAddRef(void *memory) {
    ENTER("");
    RULE(received && received->memory == memory);
    return received->references++, COI_SUCCESS;
}

COIRESULT COIBufferReleaseRef(void *memory) {
    ENTER("");
    RULE(!received);
    for (Buffer *buffer : the.buffers)
        if (buffer->memory == memory && buffer->references) return buffer->references--, COI_SUCCESS;
    RULE(!"the memory has a reference");
    return COI_ERROR;
}
}
#endif
