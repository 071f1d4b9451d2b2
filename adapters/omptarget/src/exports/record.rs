//! LLVM's entry points for recording kernels, and for tools that replay them.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};

use offsim_domain::openmp::{Kernel, MapItem};
use offsim_domain::plan::Way;
use offsim_domain::{Address, ByteLen, DeviceAddr, HostAddr, Span};
use offsim_linux::sync::Mutex;
use offsim_runtime_host::Error;

use crate::abi::{Ident, c_array};
use crate::directive::{find_device, launch};
use crate::library::Library;
use crate::problem::Problem;
use crate::runtime::Device;
use crate::{fatal, start};

/// The memory in which a device replays kernels.
#[derive(Clone, Copy)]
struct ReplayMemory {
    memory: Span<DeviceAddr>,
    saves_output: bool,
}

static REPLAY_MEMORY: Mutex<BTreeMap<u32, ReplayMemory>> = Mutex::new(BTreeMap::new());

/// Runs `body` on a device. The result is 0, or -1 if the number is the host's.
fn on_device(
    name: &str,
    number: i64,
    body: impl FnOnce(&Library, &Device) -> Result<(), Problem>,
) -> c_int {
    let Some(library) = start::library() else { return -1 };
    let device = find_device(library, number);
    match device.and_then(|device| device.map(|device| body(library, device)).transpose()) {
        Ok(outcome) => outcome.map_or(-1, |()| 0),
        Err(problem) => fatal::abort(&problem.at(format!("in {name}"))),
    }
}

/// Records the device's kernels from now on, or sets `size` bytes aside for a replay. `shift` is
/// what the caller must subtract from pointers to the `recorded` place of that memory.
#[unsafe(no_mangle)]
extern "C" fn __tgt_activate_record_replay(
    device: i64,
    size: u64,
    recorded: *const c_void,
    records: bool,
    saves_output: bool,
    shift: &mut u64,
) -> c_int {
    *shift = 0;
    on_device("__tgt_activate_record_replay", device, |library, device| {
        if records {
            library.observers.recorder.start(device.index());
            return Ok(());
        }
        let len = ByteLen::new(size.max(1));
        let memory = Span::new(device.allocate(len)?, len)?;
        if !recorded.is_null() {
            *shift = HostAddr::of(recorded).get().wrapping_sub(memory.start().get());
        }
        let earlier =
            REPLAY_MEMORY.lock().insert(device.index(), ReplayMemory { memory, saves_output });
        Ok(earlier.map_or(Ok(()), |aside| device.free(aside.memory.start()))?)
    })
}

/// Fills the memory that was set aside, and runs a kernel whose arguments point into it.
#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_target_kernel_replay(
    _: Option<&Ident>,
    device: i64,
    id: *const c_void,
    memory: *const c_void,
    size: u64,
    arguments: *const u64,
    offsets: *const i64,
    count: u32,
    teams: i32,
    thread_limit: i32,
) -> c_int {
    on_device("__tgt_target_kernel_replay", device, |library, device| {
        let memory = Span::new(HostAddr::of(memory), ByteLen::new(size))?;
        let aside = REPLAY_MEMORY.lock().get(&device.index()).copied();
        let aside = aside.filter(|aside| aside.memory.len() >= memory.len()).ok_or_else(|| {
            Problem::new(format!("the device has not set {} aside for a replay", memory.len()))
                .help("call __tgt_activate_record_replay first, with at least that size")
        })?;
        let (id, used) = (HostAddr::of(id), Span::new(aside.memory.start(), memory.len())?);
        let thread_limit = launch(id, 3, teams, thread_limit).thread_limit;
        // SAFETY: LLVM's interface requires both lists to have `count` entries, `memory` to have
        // `size` readable bytes, and the arguments to suit the kernel once they point there.
        unsafe {
            let offsets = c_array(offsets, count as usize).iter().chain(std::iter::repeat(&0));
            let words = c_array(arguments, count as usize).iter().zip(offsets);
            let words = words.map(|(word, &offset)| word.wrapping_add_signed(offset));
            // The first argument is the launch environment.
            let items: Vec<_> = [u64::MAX].into_iter().chain(words).map(MapItem::Literal).collect();
            device.copy(None, Way::ToDevice, &memory.into(), &used.into())?;
            device.target(
                None,
                Kernel { thread_limit, ..Kernel::new(device.kernel(id)?) },
                &items,
            )?;
        }
        if aside.saves_output {
            let name =
                library.runtime.platform().symbol_name(id).ok_or(Error::UnknownKernel(id))?;
            let file = format!("{name}.replay.output");
            std::fs::write(&file, device.peek(used)?)
                .map_err(|cause| Problem::new(format!("cannot write `{file}`: {cause}")))?;
        }
        Ok(())
    })
}
