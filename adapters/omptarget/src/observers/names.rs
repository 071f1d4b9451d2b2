//! Finding a device and the names of its mappings, for observers that list what a device holds.

use offsim_domain::Address;
use offsim_domain::table::Entry;

use crate::abi::c_text;
use crate::runtime::{Device, Runtime};
use crate::source;

/// The started device with this number.
pub(super) fn device(runtime: &Runtime, index: u32) -> Option<&Device> {
    runtime.platform().started().map(|device| &**device).find(|device| device.index() == index)
}

/// The name of the variable that a mapping is of, if that is known.
pub(super) fn of_mapping(runtime: &Runtime, entry: &Entry) -> Option<String> {
    // The library that has the label may have been closed since the mapping was made.
    let labelled = entry.label.and_then(|label| {
        offsim_linux::modules::with_module_at(label.get(), |_| {
            // SAFETY: a label is one of the compiler's strings, and its module cannot be unloaded
            // while it is being visited.
            source::expression(unsafe { c_text(label.as_ptr()) }).map(str::to_owned)
        })?
    });
    labelled.or_else(|| runtime.platform().symbol_name(entry.host.start()))
}
