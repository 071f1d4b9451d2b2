//! What the program has asked for, in its own words.

use std::cell::Cell;
use std::ptr::NonNull;
use std::sync::Arc;

use offsim_domain::check::{Directive, Location, Variable, Verb};
use offsim_domain::intel::{Clause, Operand, Parameter, VarDescs};
use offsim_domain::{Address, HostAddr, Span};

use super::memory::read_host;
use crate::Site;

/// A directive, or an offload.
#[derive(Clone, Debug)]
pub struct Operation {
    /// What it is, and where.
    pub directive: Directive,
    /// An address in the module that has it, if that may know its variables' types.
    pub module: Option<HostAddr>,
    /// By their positions in the planner's input.
    pub items: Vec<Item>,
    /// The bytes among its values that are the front end's own, and none of the user's.
    pub overhead: u64,
    /// Whether its bytes pass through the host only because a port cannot move them in place.
    pub is_within_device: bool,
}

/// One of an [`Operation`]'s items.
#[derive(Clone, Debug, Default)]
pub struct Item {
    /// Its name, if the compiler gives one.
    pub variable: Option<Variable>,
    /// The start of its object. For a bare pointer, or any word, it is the value.
    pub base: Option<HostAddr>,
    /// What it does with that.
    pub purpose: Purpose,
}

/// What an [`Item`] is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Purpose {
    /// It passes a word to the kernel.
    #[default]
    Word,
    /// It puts bytes on the device: these, if they are known before the plan.
    Bytes(Option<Span<HostAddr>>),
    /// It is a stack buffer, which no program releases.
    Frame,
}

thread_local! {
    // It has no destructor, so exit handlers can use it too.
    static CURRENT: Cell<Option<NonNull<Arc<Operation>>>> = const { Cell::new(None) };
}

impl Operation {
    /// Runs `body`. What this thread does to devices meanwhile is a part of `operation`.
    #[inline]
    pub fn during<T>(operation: Option<&Arc<Self>>, body: impl FnOnce() -> T) -> T {
        struct Restore(Option<NonNull<Arc<Operation>>>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0);
            }
        }
        let _outer = operation.map(|it| Restore(CURRENT.replace(Some(it.into()))));
        body()
    }

    #[inline]
    pub(crate) fn current() -> Option<Arc<Self>> {
        // SAFETY: `during` is still on this thread's stack.
        CURRENT.get().map(|operation| Arc::clone(unsafe { operation.as_ref() }))
    }

    /// Outside any operation, the work is that of a routine with no items.
    pub(super) fn current_or_routine() -> Arc<Self> {
        Self::current().unwrap_or_else(|| Self::routine(Vec::new()))
    }

    /// A call of a routine, which says nothing of itself.
    pub(super) fn routine(items: Vec<Item>) -> Arc<Self> {
        Arc::new(Self {
            directive: Directive { verb: Verb::Routine, location: None },
            module: None,
            items,
            overhead: 0,
            is_within_device: false,
        })
    }

    /// A call of a routine that copies or sets bytes within one device.
    pub(crate) fn within_device() -> Arc<Self> {
        Arc::new(Self { is_within_device: true, ..Arc::unwrap_or_clone(Self::routine(Vec::new())) })
    }

    /// An offload of `parameters`. `name` is given the position of each.
    #[cold]
    pub fn of_parameters(
        site: Option<Site>,
        parameters: &[Parameter<'_>],
        name: impl Fn(usize) -> Option<String>,
    ) -> Arc<Self> {
        let item = |parameter: &Parameter<'_>| match *parameter {
            Parameter::Data { span, .. } => (word_at(span.start()), Purpose::Word),
            Parameter::Pointer { span, .. } | Parameter::Cean { array: span, .. } => {
                (Some(span.start()), Purpose::Bytes(Some(span)))
            }
            _ => (None, Purpose::Bytes(None)),
        };
        Self::offload(site, parameters.iter().map(item), name)
    }

    /// As [`of_parameters`](Self::of_parameters), for a compiler's descriptors.
    #[cold]
    pub fn of_variables(
        site: Option<Site>,
        vars: &(impl VarDescs + ?Sized),
        name: impl Fn(usize) -> Option<String>,
    ) -> Arc<Self> {
        let item = |position| match vars.get(position).map(|var| var.clause) {
            Ok(Clause::Data(sides, _)) => match *sides.split().1 {
                Operand::Variable(at, _) => (word_at(at), Purpose::Word),
                Operand::Pointer(at, _) => (word_at(at), Purpose::Bytes(None)),
            },
            Ok(Clause::Frame(locals)) => (Some(locals.start()), Purpose::Frame),
            _ => (None, Purpose::Bytes(None)),
        };
        Self::offload(site, (0..vars.count()).map(item), name)
    }

    fn offload(
        site: Option<Site>,
        items: impl Iterator<Item = (Option<HostAddr>, Purpose)>,
        name: impl Fn(usize) -> Option<String>,
    ) -> Arc<Self> {
        let location = site.map(|Site { file, line }| Location {
            file: file.into(),
            line,
            column: None,
            function: None,
        });
        let items = items.enumerate().map(|(position, (base, purpose))| {
            let variable =
                name(position).map(|expression| Variable { expression, ..Variable::default() });
            Item { variable, base, purpose }
        });
        Arc::new(Self {
            directive: Directive { verb: Verb::Offload, location },
            module: None,
            items: items.collect(),
            overhead: 0,
            is_within_device: false,
        })
    }
}

impl Item {
    /// The distance from its base to `address`, if that can be of the same object.
    pub(super) fn offset_of(&self, address: HostAddr) -> Option<i64> {
        Some(address.offset_from(self.base?)).filter(|offset| offset.unsigned_abs() < 1 << 40)
    }
}

fn word_at(at: HostAddr) -> Option<HostAddr> {
    let mut word = [0; 8];
    read_host(at, &mut word).then(|| HostAddr::new(u64::from_ne_bytes(word)))
}
