//! Finding the reads of a resident's copy whose other copy is newer.
//!
//! A read borrows the whole array, so which elements it uses is not known. A false alarm costs more
//! than a miss. So a copy counts as newer only if its values have really changed, and only until
//! some of them are sent across or the other copy is written.

use std::panic::Location;
use std::sync::Arc;

use offsim_check::Checker;
use offsim_domain::check::{Finding, Kind, Touch};
use offsim_domain::source::{Directive, Variable, Verb};
use offsim_linux::sync::Mutex;

type Place = &'static Location<'static>;

/// Which of one resident's copies is newer.
#[derive(Debug)]
pub(crate) struct Staleness {
    checker: Arc<Checker>,
    device: u32,
    origin: Place,
    newer: Mutex<Newer>,
}

#[derive(Debug)]
enum Newer {
    Neither,
    /// The host's copy has been lent for writing, when it had these bytes.
    Host(Box<[u8]>),
    /// The device's copy has been lent for writing to the kernel at this place. `is_known` says
    /// that it was found to differ.
    Device {
        kernel: Place,
        is_known: bool,
    },
}

impl Staleness {
    pub(crate) fn new(checker: Arc<Checker>, device: u32, origin: Place) -> Self {
        Self { checker, device, origin, newer: Mutex::new(Newer::Neither) }
    }

    /// Takes in that the host may change its copy, which has the bytes `host` now.
    pub(crate) fn host_write(&mut self, host: &[u8]) {
        let newer = self.newer.get_mut();
        if !matches!(newer, Newer::Host(_)) {
            *newer = Newer::Host(host.into());
        }
    }

    /// Takes in an upload, of the whole array or of a section.
    pub(crate) fn upload(&mut self, is_whole: bool) {
        let newer = self.newer.get_mut();
        if is_whole || matches!(newer, Newer::Host(_)) {
            *newer = Newer::Neither;
        }
    }

    /// Takes in a download.
    pub(crate) fn download(&mut self) {
        *self.newer.get_mut() = Newer::Neither;
    }

    /// Takes in that the host reads its copy. `differs` compares that with the device's.
    pub(crate) fn host_read(&self, place: Place, differs: impl FnOnce() -> bool) {
        let Newer::Device { kernel, is_known } = *self.newer.lock() else { return };
        // Comparing may wait for a stream, whose callback may read this resident too.
        let is_stale = is_known || differs();
        *self.newer.lock() =
            if is_stale { Newer::Device { kernel, is_known: true } } else { Newer::Neither };
        if is_stale {
            let mut finding = self.finding(Kind::StaleHost, "a resident".into(), place);
            finding.kernels.push(directive(kernel));
            self.checker.add_finding(finding);
        }
    }

    /// Takes in that a kernel gets the device's copy as its argument at `position`.
    pub(crate) fn kernel(&self, place: Place, position: usize, host: &[u8], is_write: bool) {
        let mut newer = self.newer.lock();
        let is_stale = matches!(&*newer, Newer::Host(before) if **before != *host);
        if is_write {
            *newer = Newer::Device { kernel: place, is_known: false };
        }
        drop(newer);
        if is_stale {
            let name = format!("argument {position}");
            self.checker.add_finding(self.finding(Kind::StaleDevice, name, place));
        }
    }

    fn finding(&self, kind: Kind, name: String, place: Place) -> Finding {
        let mut finding = Finding::new(kind, self.device);
        finding.variable = Some(Variable::named(name));
        finding.touch = Some(Touch { is_write: false, is_on_host: kind == Kind::StaleHost });
        (finding.during, finding.mapped) = (Some(directive(place)), Some(directive(self.origin)));
        finding
    }
}

fn directive(place: Place) -> Directive {
    Directive::new(Verb::Offload, Some(place.into()))
}
