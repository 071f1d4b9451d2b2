//! Finding the globals that a device has only because it runs the host's own binaries.

use offsim_check::{Checker, Undeclared};
use offsim_domain::check::Remark;
use offsim_domain::{Address, ByteLen, DeviceAddr, HostAddr, Span};
use offsim_linux::modules;

use crate::library::{Device, Library};

/// Has `checker` watch the undeclared globals of `device`, or say why it cannot.
pub(crate) fn watch(library: &Library, device: &Device, checker: &Checker) {
    checker.watch_undeclared(device.index(), modules::generation(), || {
        let platform = library.runtime.platform();
        let surveys = library.binaries.survey(platform);
        if surveys.iter().any(|(_, it)| it.lacks_table) {
            checker.remark(Remark::NoTableOfGlobals);
            return Vec::new();
        }
        let (watched, plain): (Vec<_>, _) =
            surveys.into_iter().partition(|it| it.1.is_instrumented);
        if plain.iter().any(|(_, it)| !it.globals.is_empty()) {
            checker.remark(Remark::UnwatchedGlobals);
        }
        // This loads the images that the survey has added. If it fails, so will the launch.
        let _ = platform.device(device.index().into());
        let globals = watched.into_iter().flat_map(|(code, survey)| {
            let on_device = device.kernel(code).ok();
            survey.globals.into_iter().filter_map(move |(symbol, address, size)| {
                let host = HostAddr::new(address);
                let start: DeviceAddr = on_device?.wrapping_offset(host.offset_from(code));
                Some(Undeclared {
                    symbol,
                    host,
                    device: Span::new(start, ByteLen::new(size)).ok()?,
                })
            })
        });
        globals.collect()
    });
}
