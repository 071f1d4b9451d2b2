//! A kernel's use of a global that no directive declares for the device.
//!
//! An offload compiler refuses such a program when it links. But where the device runs a copy of the
//! host's own executable, the global is there, with the value that it had when it was loaded.

use std::collections::BTreeMap;
use std::ops::Range;

use offsim_domain::check::{Basis, Kind};
use offsim_domain::source::Variable;
use offsim_domain::{Address, DeviceAddr, HostAddr, Span};
use offsim_linux::asan::WATCHED;

use crate::draft::Draft;
use crate::memory::addresses;
use crate::model::View;

/// Only so many bytes of each global are watched, since a static array may have gigabytes.
const WATCHED_LEN: u64 = 64 << 10;

/// A writable global that no directive declares.
#[derive(Debug)]
pub struct Undeclared {
    /// Its symbol.
    pub symbol: String,
    /// Where the host has it.
    pub host: HostAddr,
    /// The bytes that the device has for it, and that no kernel may use.
    pub device: Span<DeviceAddr>,
}

/// The undeclared globals of one device.
#[derive(Debug, Default)]
pub(crate) struct Globals {
    pub(crate) generation: Option<u64>,
    by_start: BTreeMap<DeviceAddr, Undeclared>,
}

impl Globals {
    /// Watches `globals` through `view`, in place of the earlier ones.
    pub(crate) fn replace(
        &mut self,
        generation: u64,
        globals: Vec<Undeclared>,
        view: Option<&View>,
    ) {
        let new = globals.into_iter().map(|it| (it.device.start(), it)).collect();
        let old = std::mem::replace(&mut self.by_start, new);
        self.generation = Some(generation);
        if let Some(view) = view {
            for global in old.values() {
                view.shadow().unpoison(&global.watched());
            }
            for global in self.by_start.values() {
                view.shadow().poison(&global.watched(), WATCHED);
            }
        }
    }

    /// The finding for a kernel's access to `at`, if one of the globals is there.
    pub(crate) fn use_of(&self, device: u32, at: DeviceAddr) -> Option<Draft> {
        let (&start, global) = self.by_start.range(..=at).next_back()?;
        (at < global.device.end()).then_some(())?;
        let mut draft = Draft { module: Some(global.host), ..Draft::new(Kind::HostAccess, device) };
        let finding = &mut draft.finding;
        finding.variable = Some(Variable::named(&global.symbol));
        finding.basis = Basis::Undeclared;
        finding.offset = Some(at.offset_from(start));
        finding.extent = Some(0..global.device.end().offset_from(start));
        Some(draft)
    }
}

impl Undeclared {
    fn watched(&self) -> Range<u64> {
        let Range { start, end } = addresses(self.device);
        start..end.min(start + WATCHED_LEN)
    }
}
