//! LLVM's own ways to watch a program, as one observer of the runtime.

mod info;
mod names;
mod ompt;
mod recorder;

use std::sync::{Arc, OnceLock, Weak};

use offsim_domain::operation::Operation;
use offsim_ports::observer::{Edge, Interest, Observer, Origin, Step};

use self::info::Info;
pub(crate) use self::info::describe_table;
pub(crate) use self::ompt::StartTool;
use self::ompt::Tool;
use self::recorder::Recorder;
use crate::runtime::Runtime;

/// The information lines, the recorder and the OMPT tool. They are one observer so that, while
/// all are off, the runtime learns that from one call.
pub(crate) struct LlvmObservers {
    pub(crate) info: Info,
    pub(crate) recorder: Recorder,
    /// The runtime that is observed, which owns this.
    runtime: OnceLock<Weak<Runtime>>,
}

impl LlvmObservers {
    pub(crate) fn from_env() -> Self {
        Self { info: Info::from_env(), recorder: Recorder::from_env(), runtime: OnceLock::new() }
    }

    /// Lets the observers look into the devices of `runtime`.
    pub(crate) fn attach(&self, runtime: &Arc<Runtime>) {
        self.runtime.get_or_init(|| Arc::downgrade(runtime));
    }

    fn runtime(&self) -> Option<Arc<Runtime>> {
        self.runtime.get()?.upgrade()
    }

    /// Asks libomp for the program's tool. That starts libomp, so it is left until a device starts.
    pub(crate) fn connect_tool(&self) -> Option<&'static Tool> {
        Tool::connect(self.runtime()?.device_count())
    }

    #[inline]
    pub(crate) fn are_on(&self) -> bool {
        self.info.is_on() || self.recorder.is_on() || Tool::attached().is_some()
    }

    /// Tells a tool that the program has run its last construct, before libomp finalises the tool.
    #[expect(clippy::unused_self, reason = "a process has one tool, but callers need not know")]
    pub(crate) fn before_exit(&self) {
        Tool::attached().map(Tool::detach);
    }

    /// Runs `others` and tells the tool. The tool may take times, so it is the nearest to the work.
    fn around_tool(edge: Edge, others: impl FnOnce(), tell: impl FnOnce(&Tool)) {
        if edge == Edge::Begin {
            others();
            Tool::attached().map(tell);
        } else {
            Tool::attached().map(tell);
            others();
        }
    }
}

impl Observer for LlvmObservers {
    #[inline]
    fn interest(&self) -> Interest {
        if self.are_on() { Interest::STEPS } else { Interest::empty() }
    }

    fn operation(&self, device: u32, edge: Edge, operation: &Arc<Operation>) {
        let others = || {
            self.runtime().inspect(|runtime| self.info.operation(runtime, device, edge, operation));
        };
        Self::around_tool(edge, others, |tool| tool.operation(device, edge, operation));
    }

    fn step(&self, origin: Origin<'_>, edge: Edge, step: &Step<'_>) {
        let others = || {
            self.info.step(origin, edge, step);
            self.runtime().inspect(|runtime| self.recorder.step(runtime, origin, edge, step));
        };
        Self::around_tool(edge, others, |tool| tool.step(origin, edge, step));
    }
}
