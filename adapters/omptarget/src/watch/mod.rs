//! Those who watch what constructs and devices do.

mod info;
mod ompt;
mod recorder;

use std::sync::OnceLock;

use offsim_domain::table::Entry;
use offsim_ports::observer::{Edge, Interest, Observer, Origin, Step};

use self::info::Info;
pub(crate) use self::info::describe_table;
use self::ompt::Tool;
pub(crate) use self::ompt::{Pairing, StartTool};
use self::recorder::Recorder;
use crate::abi::c_text;
use crate::activity::Activity;
use crate::construct::Construct;
use crate::runtime::Runtime;
use crate::{loader, source};

/// One of them. Both calls come on the thread that does the work.
trait Watcher {
    fn construct(&self, edge: Edge, construct: &Construct<'_>);

    /// `construct` is the one that the step is a part of, if any.
    fn step(&self, device: u32, edge: Edge, step: &Step<'_>, construct: Option<&Construct<'_>>);
}

/// All of them, as the engine's one observer.
pub(crate) struct Watchers {
    pub(crate) info: Info,
    pub(crate) recorder: Recorder,
    tool: OnceLock<Option<Tool>>,
}

impl Watchers {
    pub(crate) fn from_env() -> Self {
        Self { info: Info::from_env(), recorder: Recorder::from_env(), tool: OnceLock::new() }
    }

    /// Asks libomp for the program's tool. That starts libomp, so it waits for the first device.
    pub(crate) fn connect_tool(&self) {
        self.tool.get_or_init(Tool::connect);
    }

    /// # Safety
    /// As for [`Tool::introduce`].
    pub(crate) unsafe fn connect_component(&self, component: &'static StartTool) {
        if let Some(tool) = self.tool.get_or_init(Tool::connect) {
            // SAFETY: the conditions are the caller's.
            unsafe { tool.introduce(component) };
        }
    }

    #[inline]
    fn tool(&self) -> Option<&Tool> {
        self.tool.get()?.as_ref().filter(|tool| tool.is_attached())
    }

    #[inline]
    pub(crate) fn are_on(&self) -> bool {
        self.info.is_on() || self.recorder.is_on() || self.tool().is_some()
    }

    /// Tells each that is on. Those who take times are nearest to the work at both of its edges.
    fn tell(&self, edge: Edge, news: impl Fn(&dyn Watcher)) {
        let mut all: [Option<&dyn Watcher>; 3] = [
            self.info.is_on().then_some(&self.info),
            self.recorder.is_on().then_some(&self.recorder),
            self.tool().map(|tool| tool as _),
        ];
        if edge == Edge::End {
            all.reverse();
        }
        all.into_iter().flatten().for_each(news);
    }

    /// Runs `body`, which carries out `construct`.
    #[inline]
    pub(crate) fn around<E>(
        &self,
        construct: &Construct<'_>,
        body: impl FnOnce() -> Result<(), E>,
    ) -> Result<(), E> {
        if !self.are_on() {
            return body();
        }
        let tell = |edge| self.tell(edge, |watcher| watcher.construct(edge, construct));
        Activity::with_current(|outer| {
            let place = outer.map_or(&String::new as _, |outer| outer.place);
            tell(Edge::Begin);
            Activity { place, construct: Some(construct) }
                .during(body)
                .inspect(|()| tell(Edge::End))
        })
    }

    /// The program has run its last construct, and the tool has not been finalised yet.
    pub(crate) fn before_exit(&self) {
        if let Some(tool) = self.tool() {
            tool.detach();
        }
    }
}

impl Observer for Watchers {
    fn interest(&self) -> Interest {
        if self.are_on() { Interest::STEPS } else { Interest::empty() }
    }

    fn step(&self, Origin { device, .. }: Origin<'_>, edge: Edge, step: &Step<'_>) {
        Activity::with_current(|activity| {
            let construct = activity.and_then(|activity| activity.construct);
            self.tell(edge, |watcher| watcher.step(device, edge, step, construct));
        });
    }
}

/// The name of the variable that a mapping is of, if it is known.
fn name_of(runtime: &Runtime, entry: &Entry) -> Option<String> {
    // The library that has the label may have been closed since.
    let label = entry.label.filter(|&label| loader::file_at(label).is_some());
    // SAFETY: a label is one of the compiler's strings, in a file that is loaded.
    let labelled = label.and_then(|label| source::expression(unsafe { c_text(label.as_ptr()) }));
    labelled.map(str::to_owned).or_else(|| runtime.engine.symbol_name(entry.host.start()))
}
