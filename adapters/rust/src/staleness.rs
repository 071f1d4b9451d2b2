//! Finding the reads of a resident's copy whose other copy is newer.
//!
//! A read borrows the whole array, so which elements it uses is not known. A false alarm costs more
//! than a miss. So a copy counts as newer only if its values have really changed, and only until
//! some of them are sent across or the other copy is written. A kernel that may write the array may
//! also just overwrite it, so it does not count as reading.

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
    /// The device's bytes after the last upload or download.
    copied: Vec<u8>,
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
    pub(crate) fn new(checker: Arc<Checker>, device: u32, origin: Place, bytes: &[u8]) -> Self {
        Self { checker, device, origin, newer: Mutex::new(Newer::Neither), copied: bytes.into() }
    }

    /// Takes in that the host may change its copy, which has the bytes `host` now.
    pub(crate) fn host_write(&mut self, host: &[u8]) {
        let newer = self.newer.get_mut();
        if !matches!(newer, Newer::Host(_)) {
            *newer = Newer::Host(host.into());
        }
    }

    /// Takes in an upload or a download, after which the device has the bytes that `fetch` gives.
    pub(crate) fn copy(&mut self, is_section_upload: bool, fetch: impl FnOnce() -> Vec<u8>) {
        match self.newer.get_mut() {
            // The host has still not got what a kernel wrote outside the section.
            Newer::Device { is_known, .. } if is_section_upload => *is_known = false,
            newer => (*newer, self.copied) = (Newer::Neither, fetch()),
        }
    }

    /// Takes in that the host reads its copy. `fetch` gives the device's.
    pub(crate) fn host_read(&self, place: Place, host: &[u8], fetch: impl FnOnce() -> Vec<u8>) {
        let Newer::Device { kernel, is_known } = *self.newer.lock() else { return };
        let is_news = |(now, (copied, host)): (u8, (&u8, &u8))| now != *copied && now != *host;
        // Fetching may wait for a stream, whose callback may read this resident too.
        let is_stale =
            is_known || fetch().into_iter().zip(self.copied.iter().zip(host)).any(is_news);
        *self.newer.lock() =
            if is_stale { Newer::Device { kernel, is_known: true } } else { Newer::Neither };
        if is_stale {
            let mut finding = self.finding(Kind::StaleHost, "a resident".into(), place);
            finding.kernels.push(directive(kernel));
            self.checker.add_finding(finding);
        }
    }

    /// Takes in that a kernel may write the device's copy.
    pub(crate) fn kernel_write(&self, place: Place) {
        *self.newer.lock() = Newer::Device { kernel: place, is_known: false };
    }

    /// Takes in that a kernel reads the device's copy, which `fetch` gives, as its argument at
    /// `position`.
    pub(crate) fn kernel_read(
        &self,
        place: Place,
        position: usize,
        host: &[u8],
        fetch: impl FnOnce() -> Vec<u8>,
    ) {
        let has_changed = matches!(&*self.newer.lock(), Newer::Host(before) if **before != *host);
        // The host may have made the same change as an earlier kernel.
        if has_changed && fetch().iter().zip(host).any(|(device, host)| device != host) {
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
