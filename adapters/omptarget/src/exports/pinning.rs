//! LLVM's routines that keep host memory resident.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};

use offsim_domain::{Address, ByteLen, HostAddr, MapError, Span};
use offsim_linux::mapping::set_locked;
use offsim_linux::sync::Mutex;
use offsim_runtime_host::Error;

use super::routine::routine;
use crate::runtime::Caller;

/// Disjoint ranges by device and start, each with the number of its locks.
type Locked = BTreeMap<(c_int, HostAddr), (Span<HostAddr>, u64)>;

static LOCKED: Mutex<Locked> = Mutex::new(BTreeMap::new());

/// The last range that has a byte of `span`.
fn overlapping(
    locked: &mut Locked,
    device: c_int,
    span: Span<HostAddr>,
) -> Option<&mut (Span<HostAddr>, u64)> {
    let below = locked.range_mut((device, HostAddr::default())..(device, span.end())).next_back();
    below.map(|(_, lock)| lock).filter(|(range, _)| range.end() > span.start())
}

/// Locks nest. One that reaches out of an earlier one is refused, as it is on a GPU.
#[unsafe(no_mangle)]
extern "C" fn llvm_omp_target_lock_mem(start: *mut c_void, len: u64, device: c_int) -> *mut c_void {
    let lock = |caller: Caller| {
        caller.device(device)?;
        let wanted = Span::new(HostAddr::of(start), ByteLen::new(len))?.check_not_null()?;
        let mut locked = LOCKED.lock();
        match overlapping(&mut locked, device, wanted) {
            _ if wanted.is_empty() => return Err(MapError::ZeroLength.into()),
            Some((range, count)) if range.contains(wanted) => *count += 1,
            Some(&mut (range, _)) => return Err(Error::PartlyLocked { wanted, locked: range }),
            None => {
                // Beyond `ulimit -l` this fails, which is harmless: copies work without it.
                _ = set_locked(wanted.start().get()..wanted.end().get(), true);
                locked.insert((device, wanted.start()), (wanted, 1));
            }
        }
        Ok(start)
    };
    routine("llvm_omp_target_lock_mem", lock).unwrap_or_default()
}

#[unsafe(no_mangle)]
extern "C" fn llvm_omp_target_unlock_mem(start: *mut c_void, device: c_int) {
    routine("llvm_omp_target_unlock_mem", |_| {
        let (byte, mut locked) = (Span::new(HostAddr::of(start), ByteLen::new(1))?, LOCKED.lock());
        match overlapping(&mut locked, device, byte).ok_or(Error::NotLocked(byte.start()))? {
            &mut (range, 1) => {
                locked.remove(&(device, range.start()));
                _ = set_locked(range.start().get()..range.end().get(), false);
            }
            (_, count) => *count -= 1,
        }
        Ok(())
    });
}
