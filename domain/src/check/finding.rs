//! A mapping bug as the running program sees it: in addresses and offsets, without types or lines.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::conflict::{Cause, Conflict, Race, Storage};
use super::event::Event;
use super::frame::Frame;
use super::kind::{Kind, Severity};
use crate::fortran::Bounds;
use crate::source::{Directive, Model, Variable};

/// The size of the largest struct that a call passes in registers. Larger ones are copied as blocks.
pub const STRUCT_IN_REGISTERS: usize = 16;

/// A load or a store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Touch {
    /// Whether it is a store.
    pub is_write: bool,
    /// Whether the host made it.
    pub is_on_host: bool,
}

/// What a finding's variable stands for, and so where its offsets count from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Basis {
    /// The variable is an item of a clause. Offsets count from the start of that item's object.
    #[default]
    Item,
    /// The variable is a pointer that a kernel was given. Offsets count from where it points.
    Pointer,
    /// The variable is a struct. Its clause lists some members, but not the one that is at fault.
    UnlistedMember,
    /// The variable is a global that no directive declares. Offsets count from its start.
    Undeclared,
}

/// The name that a kernel has for a finding's data.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Alias {
    /// A pointer or an array that is in scope at the kernel.
    pub name: String,
    /// Where that points, counted as the finding's offsets are.
    pub offset: i64,
    /// Its bounds, if it is a Fortran array.
    pub bounds: Option<Bounds>,
}

/// How a kernel or a copy died.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Crash {
    /// The number of the signal.
    pub signal: i32,
    /// Whether the signal came from an access through a null pointer.
    pub is_null: bool,
    /// Whether the thread had run out of stack.
    pub is_stack_overflow: bool,
}

/// What a kernel tried to call on the host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Callee {
    /// The function that starts at this instruction.
    Function(Frame),
    /// A virtual function, by way of the host's vtable.
    Virtual,
}

/// A mapping bug. Its offsets are in bytes, and [`Basis`] says where they count from. Its stacks
/// have the innermost frame first.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub struct Finding {
    /// What is wrong.
    pub kind: Kind,
    /// The device's number.
    pub device: u32,
    /// The data that the finding is about.
    pub variable: Option<Variable>,
    /// What the variable stands for.
    pub basis: Basis,
    /// The latest kernel's name for the data, if that kernel is not in the mapping's function.
    pub alias: Option<Alias>,
    /// If the data lies behind a pointer that is stored in the variable, that pointer's offset.
    pub pointer: Option<i64>,
    /// The bounds that follow that pointer, if it may be the start of a Fortran array descriptor.
    pub bounds: Option<Bounds>,
    /// If the kernel was given null for the variable, because its target is not mapped, the names of
    /// the kernel's other null pointers. The access may have gone through one of those instead.
    pub other_nulls: Option<Vec<String>>,
    /// The first byte that is at fault.
    pub offset: Option<i64>,
    /// The bytes that are mapped. For an oversized section, they are the bytes that the host has.
    pub extent: Option<Range<i64>>,
    /// The bytes that the directive names. For an overrun, they are all that the kernel used.
    pub wanted: Option<Range<i64>>,
    /// The access that is at fault, unless a directive is.
    pub touch: Option<Touch>,
    /// Whether MPI made that access.
    pub is_by_mpi: bool,
    /// Whether that access loads unwritten bytes only to copy them, and nothing is known to use the copy.
    pub is_only_copied: bool,
    /// The stack of that access, or of the `free`. It is empty for a store that only left traces.
    pub frames: Vec<Frame>,
    /// The directive that is at fault, or whose kernel is.
    pub during: Option<Directive>,
    /// The directive that mapped the data.
    pub mapped: Option<Directive>,
    /// The stack of that directive, or of the routine that allocated the data. A target region's
    /// own mappings have none.
    pub mapping_stack: Vec<Frame>,
    /// Whether that directive's map type copies the data back.
    pub is_mapped_from: bool,
    /// A later directive that mapped the data again, and whose reference is the one that is left.
    pub unmatched: Option<Directive>,
    /// Whether an `exit data` would have copied the data back, had it dropped the last reference.
    pub is_kept_from_copy: bool,
    /// The directive that released the data.
    pub released: Option<Directive>,
    /// The kernels that may have changed the data, the latest first.
    pub kernels: Vec<Directive>,
    /// The stack of a routine such as `omp_target_memcpy`, if that changed the device's copy last.
    pub routine_write: Vec<Frame>,
    /// The stack of the host's first store since the two copies were equal.
    pub host_write: Vec<Frame>,
    /// For stale data, whether an update of the whole mapping may overwrite the reader's own values.
    pub is_update_risky: bool,
    /// For a load of unwritten bytes, the whole run of such bytes that it lies in. The run is followed
    /// only for as far as a struct in registers can reach.
    pub unwritten: Option<Range<i64>>,
    /// Another variable that a kernel copied while nothing had written it, perhaps into this one.
    pub copied_from: Option<String>,
    /// What had happened to the data, the latest last.
    pub history: Vec<Event>,
    /// The details of a [`Kind::Crash`].
    pub crash: Option<Crash>,
    /// The details of a [`Kind::HostCall`].
    pub callee: Option<Callee>,
    /// The details of a [`Kind::MissingWait`] or a [`Kind::Race`].
    pub conflict: Option<Box<Conflict>>,
}

impl Finding {
    /// A finding of which nothing more is known yet.
    pub fn new(kind: Kind, device: u32) -> Self {
        Self {
            kind,
            device,
            variable: None,
            basis: Basis::Item,
            alias: None,
            pointer: None,
            bounds: None,
            other_nulls: None,
            offset: None,
            extent: None,
            wanted: None,
            touch: None,
            is_by_mpi: false,
            is_only_copied: false,
            frames: Vec::new(),
            during: None,
            mapped: None,
            mapping_stack: Vec::new(),
            is_mapped_from: false,
            unmatched: None,
            is_kept_from_copy: false,
            released: None,
            kernels: Vec::new(),
            routine_write: Vec::new(),
            host_write: Vec::new(),
            is_update_risky: false,
            unwritten: None,
            copied_from: None,
            history: Vec::new(),
            crash: None,
            callee: None,
            conflict: None,
        }
    }

    /// How bad the finding is. A race that can change no value is only a warning, and so is a mere copy.
    pub fn severity(&self) -> Severity {
        let is_harmless = self.is_only_copied || self.race().is_some_and(|race| race.is_same_value);
        if is_harmless { Severity::Warning } else { Severity::of(self.kind) }
    }

    /// The details of a [`Kind::Race`].
    pub fn race(&self) -> Option<&Race> {
        match &self.conflict.as_ref()?.cause {
            Cause::Race(race) => Some(race),
            Cause::Wait(_) => None,
        }
    }

    /// The programming model of the directive that is nearest to the finding.
    pub fn model(&self) -> Model {
        self.nearest_directive().map(|it| it.model).unwrap_or_default()
    }

    /// The directive beside which an edit would most likely go.
    pub(super) fn nearest_directive(&self) -> Option<&Directive> {
        let earlier = self.conflict.as_ref().and_then(|it| it.earlier_directive.as_ref());
        self.during.as_ref().or(earlier).or(self.kernels.first()).or(self.mapped.as_ref())
    }

    /// Every path of an executable or a library that the finding has.
    pub fn modules_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let callee = match &mut self.callee {
            Some(Callee::Function(frame)) => Some(frame),
            _ => None,
        };
        let stacks = [
            &mut self.frames,
            &mut self.mapping_stack,
            &mut self.routine_write,
            &mut self.host_write,
        ];
        let of_conflict = self.conflict.iter_mut().flat_map(|conflict| {
            let global = match &mut conflict.cause {
                Cause::Race(Race { storage: Storage::Global(frame), .. }) => Some(frame),
                _ => None,
            };
            conflict.earlier_frames.iter_mut().chain(global)
        });
        let frames = stacks.into_iter().flatten().chain(callee).chain(of_conflict);
        let frames = frames.chain(self.history.iter_mut().filter_map(|event| event.frame.as_mut()));
        let frames = frames.map(|frame| &mut frame.module);
        frames.chain(self.variable.as_mut().and_then(|variable| variable.module.as_mut()))
    }
}
