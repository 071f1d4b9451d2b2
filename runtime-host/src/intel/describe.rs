//! Describing an offload of Intel's model for observers.

use offsim_domain::intel::{Clause, Operand, Parameter, VarDescs};
use offsim_domain::operation::{Item, Operation, Purpose};
use offsim_domain::source::{Directive, Location, Variable, Verb};
use offsim_domain::{Address, HostAddr};

/// An offload of `parameters` at `location`. `name` is asked for the name at each position.
#[cold]
pub fn describe_parameters(
    location: Location,
    parameters: &[Parameter<'_>],
    name: impl Fn(usize) -> Option<String>,
) -> Operation {
    let item = |parameter: &Parameter<'_>| match *parameter {
        Parameter::Data { span, .. } => (word_at(span.start()), Purpose::Word),
        Parameter::Pointer { span, .. } | Parameter::Cean { array: span, .. } => {
            (Some(span.start()), Purpose::Bytes(Some(span)))
        }
        _ => (None, Purpose::Bytes(None)),
    };
    offload(location, parameters.iter().map(item), name)
}

/// An offload of a compiler's descriptors at `location`. `name` is asked for the name at each
/// position.
#[cold]
pub fn describe_variables(
    location: Location,
    vars: &(impl VarDescs + ?Sized),
    name: impl Fn(usize) -> Option<String>,
) -> Operation {
    let item = |position| match vars.get(position).map(|var| var.clause) {
        Ok(Clause::Data(sides, _)) => match *sides.split().1 {
            Operand::Variable(at, _) => (word_at(at), Purpose::Word),
            Operand::Pointer(at, _) => (word_at(at), Purpose::Bytes(None)),
        },
        Ok(Clause::Frame(locals)) => (Some(locals.start()), Purpose::Frame),
        _ => (None, Purpose::Bytes(None)),
    };
    offload(location, (0..vars.count()).map(item), name)
}

fn offload(
    location: Location,
    items: impl Iterator<Item = (Option<HostAddr>, Purpose)>,
    name: impl Fn(usize) -> Option<String>,
) -> Operation {
    let items = items.enumerate().map(|(position, (base, purpose))| Item {
        variable: name(position).map(Variable::named),
        base,
        purpose,
        ..Item::default()
    });
    Operation::new(Directive::new(Verb::Offload, Some(location)), items.collect())
}

/// The word at `at`. The read cannot fault, since the descriptor has not been checked yet.
fn word_at(at: HostAddr) -> Option<HostAddr> {
    let mut word = [0; 8];
    offsim_linux::memory::read_own(at.get(), &mut word).ok()?;
    Some(HostAddr::new(u64::from_ne_bytes(word)))
}
