//! The message for a failure: what went wrong, with which variable, where, and what may help.

use std::borrow::Cow;
use std::fmt;

use offsim_backend::{Fault, variables};
use offsim_domain::MapError;
use offsim_ports::{Blame, Cause, CoiError};
use offsim_runtime_host::Error;

/// A failure, in words for the user. It is boxed to keep results small on the fast path.
#[derive(Debug)]
pub struct Problem(Box<Details>);

#[derive(Debug, Default)]
struct Details {
    message: String,
    variable: Option<String>,
    place: Option<String>,
    help: Option<Cow<'static, str>>,
    is_caused_by_another_thread: bool,
}

impl Problem {
    /// A problem of which only the message is known so far.
    #[cold]
    pub fn new(message: impl fmt::Display) -> Self {
        Self(Box::new(Details { message: message.to_string(), ..Details::default() }))
    }

    /// Names the variable that is at fault.
    #[must_use]
    pub fn about(mut self, variable: Option<String>) -> Self {
        self.0.variable = variable;
        self
    }

    /// Says where in the program the problem arose.
    #[must_use]
    pub fn at(mut self, place: String) -> Self {
        self.0.place = Some(place);
        self
    }

    /// Adds advice, in place of any that the error came with.
    #[must_use]
    pub fn help(mut self, help: impl Into<Cow<'static, str>>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    /// Whether the cause is another thread's crash, which that thread will report, or its exit.
    pub fn is_caused_by_another_thread(&self) -> bool {
        self.0.is_caused_by_another_thread
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { message, variable, place, help, .. } = &*self.0;
        variable.iter().try_for_each(|variable| write!(f, "`{variable}`: "))?;
        f.write_str(message)?;
        place.iter().try_for_each(|place| write!(f, "\n  {place}"))?;
        help.iter().try_for_each(|help| write!(f, "\n  help: {help}"))
    }
}

impl From<MapError> for Problem {
    #[cold]
    fn from(error: MapError) -> Self {
        Error::from(error).into()
    }
}

impl From<Error> for Problem {
    #[cold]
    fn from(error: Error) -> Self {
        let mut problem = Self::new(&error);
        problem.0.help = help_for(&error);
        if let Error::Port { cause: CoiError::ProcessDied(death), .. } = error {
            problem.0.is_caused_by_another_thread =
                death.blame == Blame::AnotherCall || death.cause == Cause::Stopped;
        }
        problem
    }
}

fn help_for(error: &Error) -> Option<Cow<'static, str>> {
    Some(match error {
        Error::Map { cause: MapError::PartialOverlap { .. }, .. } => {
            "a mapping cannot grow; map the whole range first, or end the other".into()
        }
        Error::Port { cause: CoiError::OutOfMemory { .. }, .. } => {
            format!("map less at once, or raise --memory ({})", variables::MEMORY).into()
        }
        Error::Port { cause: CoiError::NoSuchEngine { .. }, .. } => {
            format!("--devices ({}) sets their number", variables::DEVICES).into()
        }
        Error::Port { cause: CoiError::ProcessDied(death), .. } => match death.cause {
            Cause::HostAccess(..) => {
                "a device cannot reach host memory; map what the pointer points at, which \
                 `offsim check` can name"
                    .into()
            }
            Cause::Overdue(_) => {
                format!("--timeout ({}) sets the limit", Fault::Timeout.variable()).into()
            }
            Cause::Garbled => "a kernel has written through a wild pointer".into(),
            _ => return None,
        },
        Error::UnknownKernel(_) => {
"the compiler has emitted this region for the host alone; look for a `metadirective`, a variant or an `#if` that hides it from the device's build".into()
        }
        Error::ConflictingRequirement(clause) => {
            format!("put `#pragma omp requires {clause}` in every file that offloads").into()
        }
        Error::LateRequirement(_) => {
            format!("run the program with --unified ({}=1)", variables::UNIFIED).into()
        }
        _ => return None,
    })
}
