//! A finding on its way to the log.

use offsim_domain::check::{Bits, Finding, Frame, Kind, STRUCT_IN_REGISTERS};
use offsim_domain::{Address, HostAddr};
use offsim_linux::modules::{file_at, path_of};
use offsim_linux::stack::Stack;

/// A finding whose host addresses are not yet places in files. Looking those up walks the loader's
/// list of modules, which must wait until the checker has let go of its locks.
#[derive(Debug)]
pub(crate) struct Draft {
    pub(crate) finding: Finding,
    /// An address in the module whose debug information has the variable's type.
    pub(crate) module: Option<HostAddr>,
    /// Each of these stacks becomes the finding's field of the same name.
    pub(crate) frames: Option<Stack>,
    pub(crate) mapping_stack: Option<Stack>,
    pub(crate) routine_write: Option<Stack>,
    pub(crate) host_write: Option<Stack>,
    /// This one is the field of the finding's conflict.
    pub(crate) earlier_frames: Option<Stack>,
    /// The instruction of each event in the finding's history, if it has one.
    pub(crate) history: Vec<Option<u64>>,
}

impl Draft {
    pub(crate) fn new(kind: Kind, device: u32) -> Self {
        Self {
            finding: Finding::new(kind, device),
            module: None,
            frames: None,
            mapping_stack: None,
            routine_write: None,
            host_write: None,
            earlier_frames: None,
            history: Vec::new(),
        }
    }

    /// Notes which bytes near the one at fault are `unwritten` too. That byte is at `position`.
    pub(crate) fn note_unwritten(&mut self, unwritten: &Bits, position: usize) {
        let run = unwritten.run_around(position, STRUCT_IN_REGISTERS);
        let [before, after] =
            [position - run.start, run.end - position].map(|it| it.cast_signed() as i64);
        self.finding.unwritten = self.finding.offset.map(|at| at - before..at + after);
    }

    pub(crate) fn finish(self) -> Finding {
        let mut finding = self.finding;
        let earlier =
            finding.conflict.as_mut().map(|it| (self.earlier_frames, &mut it.earlier_frames));
        let stacks = [
            (self.frames, &mut finding.frames),
            (self.mapping_stack, &mut finding.mapping_stack),
            (self.routine_write, &mut finding.routine_write),
            (self.host_write, &mut finding.host_write),
        ];
        for (stack, frames) in stacks.into_iter().chain(earlier) {
            frames.extend(stack.iter().flat_map(frames_of));
        }
        for (event, code) in finding.history.iter_mut().zip(self.history) {
            event.frame = code.and_then(frame_at);
        }
        if let Some(variable) = &mut finding.variable {
            variable.module = self.module.and_then(|it| frame_at(it.get())).map(|it| it.module);
        }
        finding
    }
}

/// The places of those of a stack's calls that are in a module.
pub(crate) fn frames_of(stack: &Stack) -> impl Iterator<Item = Frame> {
    stack.addresses().iter().filter_map(|&address| frame_at(address))
}

/// The place that one of this process's addresses has in its module's file.
pub(crate) fn frame_at(address: u64) -> Option<Frame> {
    let (path, address) = file_at(address)?;
    let module = path_of(&path).to_string_lossy().into();
    Some(Frame { module, address })
}
