//! A finding that is still being put together.

use offsim_domain::check::{Finding, Frame, Kind};
use offsim_domain::{Address, HostAddr};
use offsim_ports::{Stack, with_module};

/// A finding whose host addresses are not yet put in their modules. That takes the loader's lock,
/// under which the loader frees memory, so the checker must not hold its own meanwhile.
#[derive(Debug)]
pub(crate) struct Draft {
    pub(crate) finding: Finding,
    /// The module that knows its variable's type.
    pub(crate) module: Option<HostAddr>,
    pub(crate) stack: Option<Stack>,
    pub(crate) host_write: Option<Stack>,
}

impl Draft {
    pub(crate) fn new(kind: Kind, device: u32) -> Self {
        Self { finding: Finding::new(kind, device), module: None, stack: None, host_write: None }
    }

    pub(crate) fn finish(self) -> Finding {
        let Self { mut finding, module, stack, host_write } = self;
        let frames =
            |stack: Stack| stack.addresses().iter().filter_map(|&it| frame_at(it)).collect();
        finding.frames = stack.map_or(finding.frames, frames);
        finding.host_write = host_write.map(frames).unwrap_or_default();
        if let Some(variable) = &mut finding.variable {
            variable.module = module.and_then(|it| frame_at(it.get())).map(|frame| frame.module);
        }
        finding
    }
}

/// The place of one of this process's addresses in its module.
pub(crate) fn frame_at(address: u64) -> Option<Frame> {
    let (path, address) = with_module(address, |path, within| (path.to_owned(), within))?;
    let module =
        if path.is_empty() { "/proc/self/exe".into() } else { path.to_string_lossy().into() };
    Some(Frame { module, address })
}
