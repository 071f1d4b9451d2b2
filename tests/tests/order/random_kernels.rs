//! Random kernels, whose races must agree with a search of all pairs of accesses.

use std::collections::BTreeSet;
use std::fmt::Write;

use proptest::prelude::*;

use crate::{Compiler, generate};

/// The size of each array. Their elements have different sizes too.
const BYTES: usize = 1 << 16;
const ARRAYS: [(&str, usize); 2] = [("a", 4), ("b", 8)];
const THREADS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mode {
    Read,
    Write,
    AtomicRead,
    AtomicUpdate,
}

/// Iteration `i` uses `count` values of `width` bytes in an array, from the `step * i + offset`th on.
#[derive(Clone, Copy, Debug)]
struct Access {
    array: usize,
    mode: Mode,
    width: usize,
    step: usize,
    offset: usize,
    count: usize,
}

#[derive(Clone, Debug)]
enum Kernel {
    /// One loop with this many iterations, across all teams.
    Loop(usize, Vec<Access>),
    /// One team's loops, each with an iteration for each thread, and perhaps a barrier after it.
    Team(Vec<(Vec<Access>, bool)>),
}

/// One access at run time. Only a barrier, which starts the next `phase`, orders different threads.
struct Event {
    access: Access,
    thread: usize,
    phase: usize,
    line: usize,
}

fn access(count: usize) -> impl Strategy<Value = Access> {
    use Mode::{AtomicRead, AtomicUpdate, Read, Write};
    let mode = prop::sample::select(vec![Read, Read, Write, Write, AtomicRead, AtomicUpdate]);
    let step = prop::sample::select(vec![count - 1, count, count, count, count, count + 1]);
    let offset = prop::sample::select(vec![0, 0, 0, 1, 5, 17]);
    (0..ARRAYS.len(), mode, step, offset, prop::bool::weighted(0.1)).prop_map(
        move |(array, mode, step, offset, is_narrow)| Access {
            array,
            mode,
            width: if is_narrow { 2 } else { ARRAYS[array].1 },
            step,
            offset,
            count,
        },
    )
}

/// Each iteration has one element of an array, or a row that is longer than half a page.
fn loop_kernel() -> impl Strategy<Value = Kernel> {
    let body = prop_oneof![Just(1), Just(300)]
        .prop_flat_map(|count| prop::collection::vec(access(count), 1..5));
    (2..24usize, body).prop_map(|(count, body)| Kernel::Loop(count, body))
}

fn team_kernel() -> impl Strategy<Value = Kernel> {
    prop::collection::vec((prop::collection::vec(access(1), 1..3), any::<bool>()), 2..5)
        .prop_map(Kernel::Team)
}

impl Access {
    fn bytes(self, iteration: usize) -> std::ops::Range<usize> {
        let start = (self.step * iteration + self.offset) * self.width;
        start..start + self.count * self.width
    }

    fn text(self, model: &str) -> String {
        let Self { array, mode, width, step, offset, count } = self;
        let place =
            format!("((int{}_t *){})[{step} * i + {offset} + k]", 8 * width, ARRAYS[array].0);
        let statement = match mode {
            Mode::Read => format!("kept += {place};"),
            Mode::Write => format!("{place} = i;"),
            Mode::AtomicRead => format!("#pragma {model} atomic read\nkept = {place};"),
            Mode::AtomicUpdate => format!("#pragma {model} atomic\n{place} += 1;"),
        };
        format!("for (int k = 0; k < {count}; k++)\n{statement}")
    }
}

impl Event {
    fn races_with(&self, other: &Self) -> bool {
        let [one, two] = [self, other].map(|it| it.access.bytes(it.thread));
        let modes = [self.access.mode, other.access.mode];
        self.access.array == other.access.array
            && (self.phase == other.phase && self.thread != other.thread)
            && (one.start < two.end && two.start < one.end)
            && modes.iter().any(|it| matches!(it, Mode::Write | Mode::AtomicUpdate))
            && modes.iter().any(|it| matches!(it, Mode::Write | Mode::Read))
    }
}

/// Adds a kernel to `source`, and gives all its accesses.
fn write(source: &mut String, kernel: Kernel, model: &str) -> Vec<Event> {
    let mut line = |text: &str| {
        writeln!(source, "{text}").unwrap();
        source.lines().count()
    };
    let (start, loops) = match kernel {
        Kernel::Loop(count, body) => {
            let directive = if model == "acc" {
                "acc parallel loop"
            } else {
                "omp target teams distribute parallel for"
            };
            ("{".into(), vec![(directive, count, body, false)])
        }
        Kernel::Team(loops) => {
            let directive = |waits| {
                if waits { "omp for schedule(static)" } else { "omp for schedule(static) nowait" }
            };
            let loops =
                loops.into_iter().map(|(body, waits)| (directive(waits), THREADS, body, waits));
            (format!("#pragma omp target parallel num_threads({THREADS})\n{{"), loops.collect())
        }
    };
    line(&start);
    let (mut events, mut phase) = (Vec::new(), 0);
    for (directive, count, body, waits) in loops {
        line(&format!(
            "#pragma {directive}\nfor (int i = 0; i < {count}; i++) {{ volatile long kept = 0;"
        ));
        for access in body {
            let line = line(&access.text(model));
            events.extend((0..count).map(|thread| Event { access, thread, phase, line }));
        }
        line("}");
        phase += usize::from(waits);
    }
    line("}");
    events
}

fn agree(compiler: Compiler, model: &str, kernel: impl Strategy<Value = Kernel>) {
    let mut source = format!(
        "#include <stdint.h>\nint main(void) {{ int a[{BYTES} / 4] = {{0}}; long b[{BYTES} / 8] = {{0}};\n"
    );
    let mut kernels = Vec::new();
    for kernel in generate(kernel) {
        let first = source.lines().count() + 1;
        let events = write(&mut source, kernel, model);
        kernels.push((first..=source.lines().count(), events));
    }
    source.push_str("}\n");
    let flags = [
        "--check=races",
        "-O1",
        "-fno-strict-aliasing",
        if model == "acc" { "-fopenacc" } else { "-fopenmp" },
    ];
    let checked = compiler.build_text(&source, &flags).check(&[], &[]);
    assert!(checked.findings().iter().all(|it| it["kind"] == "race"), "{}", checked.outcome.stderr);

    let mut verdicts = BTreeSet::new();
    for ((lines, events), array) in kernels.iter().flat_map(|it| [(it, 0), (it, 1)]) {
        let is_racing = |it: &&Event| {
            it.access.array == array && events.iter().any(|other| it.races_with(other))
        };
        let racing: BTreeSet<_> = events.iter().filter(is_racing).map(|it| it.line).collect();
        let of_array = checked.findings().iter().filter(|it| it["variable"] == ARRAYS[array].0);
        let found: Vec<_> =
            of_array.map(crate::line_of).filter(|line| lines.contains(line)).collect();
        // A compiler may give an atomic operation the line of its directive.
        let is_right = |line: &usize| racing.contains(line) || racing.contains(&(line + 1));
        let text: Vec<_> = (1..).zip(source.lines()).filter(|(at, _)| lines.contains(at)).collect();
        let agrees = found.len() == usize::from(!racing.is_empty()) && found.iter().all(is_right);
        assert!(
            agrees,
            "expected one of {racing:?} for array {array}, and found {found:?}, in {text:#?}"
        );
        verdicts.insert(racing.is_empty());
    }
    assert_eq!(verdicts.len(), 2, "there must be kernels with races, and without");
}

#[test]
fn clang_s_kernels_agree_with_the_model() {
    agree(Compiler::Clang, "omp", prop_oneof![loop_kernel(), team_kernel()]);
}

#[test]
fn gcc_s_kernels_agree_with_the_model() {
    agree(Compiler::Gcc, "omp", prop_oneof![loop_kernel(), team_kernel()]);
}

#[test]
fn openacc_s_loops_agree_with_the_model() {
    agree(Compiler::Gcc, "acc", loop_kernel());
}
