//! Making sense of an OpenACC `update` that has no items.
//!
//! GCC leaves out each item that is a whole variable from a module's or a file's `declare` directive,
//! so that on a GPU it copies nothing. The program is correct, though. If no item is left, the update
//! must have been of such variables, and what has changed since the last one shows the direction.

use std::collections::BTreeMap;

use offsim_domain::check::Remark;
use offsim_domain::fortran::name_in_module;
use offsim_domain::{Address, HostAddr, Span};
use offsim_linux::memory::read_own;
use offsim_linux::sync::Mutex;
use offsim_openmp_shared::problem::Problem;
use offsim_runtime_host::Error;

use crate::abi::RawItem;
use crate::library::{Device, Library, abort};

/// The kinds of the items of `update device` and `update self`.
const TO_DEVICE: u16 = 0x81;
const TO_HOST: u16 = 0x82;

/// What each global held on both sides after the last such update, by device and address.
static AGREED: Mutex<BTreeMap<(u32, HostAddr), Vec<u8>>> = Mutex::new(BTreeMap::new());

/// The items that the update most likely had: one for each global that one side has changed. If both
/// sides have changed one, either copy could destroy a result, so the program ends.
pub(crate) fn items(library: &Library, device: &Device) -> Result<Vec<RawItem>, Error> {
    let (mut agreed, mut items) = (AGREED.lock(), Vec::new());
    for global in library.binaries.globals() {
        let mut on_host = vec![0; global.len().as_usize()];
        let address = device.locate(global.start())?;
        let Some(address) =
            address.filter(|_| read_own(global.start().get(), &mut on_host).is_ok())
        else {
            continue;
        };
        let on_device = device.peek(Span::new(address, global.len())?)?;
        let agreed = agreed.entry((device.index(), global.start()));
        let agreed = agreed.or_insert_with(|| library.binaries.initial_value(global));
        let item = |kind| RawItem { address: global.start().get(), size: global.len().get(), kind };
        let (item, value) = match (on_host == *agreed, on_device == *agreed) {
            _ if on_host == on_device => (None, on_host),
            (true, _) => (Some(item(TO_HOST)), on_device),
            (_, true) => (Some(item(TO_DEVICE)), on_host),
            _ => abort(&no_direction(library.binaries.symbol(global).as_deref())),
        };
        items.extend(item);
        *agreed = value;
    }
    if let Some(checker) = &library.checker {
        checker.remark(if items.len() > 1 {
            Remark::GuessedSeveral
        } else {
            Remark::GuessedUpdate
        });
    }
    Ok(items)
}

#[cold]
fn no_direction(symbol: Option<&str>) -> Problem {
    let problem = Problem::new(
        "GCC has dropped every item of an `update`, and both sides have changed this variable of a \
         `declare` directive, so there is no telling which way to copy it",
    );
    let name = symbol.map(|it| name_in_module(it).unwrap_or(it));
    problem.about(name.map(String::from)).help(
        "GCC keeps a section such as `a(:)`; for a scalar, call acc_update_device or acc_update_self",
    )
}
