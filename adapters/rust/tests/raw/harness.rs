//! Short ways to write entries and descriptors.

use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use offsim::raw::{
    ArrayDesc, ArrayDim, ExtendedType, Flags, Kind, Offload, Status, Tables, VarDesc,
};
use offsim::{Error, ErrorKind, Runtime};

/// An entry: its variables, each of which becomes a pointer to itself, then its list of them, then
/// its kernel.
macro_rules! entry {
    ($($name:ident: $type:ty = $value:expr;)* [$($var:expr),*] $($kernel:block)?) => {
        |region| unsafe {
            $(let mut $name: $type = $value; let $name = &raw mut $name;)*
            region.enter(&[$($var),*])?;
            $($kernel)?
            region.leave()
        }
    };
}

pub(crate) const NOCOPY: u8 = VarDesc::NOCOPY;
pub(crate) const IN: u8 = VarDesc::IN;
pub(crate) const OUT: u8 = VarDesc::OUT;
pub(crate) const INOUT: u8 = VarDesc::INOUT;
pub(crate) const DIRECTIONS: [u8; 4] = [NOCOPY, IN, OUT, INOUT];

static IS_HOST: AtomicBool = AtomicBool::new(false);

/// For tables that differ between the sides.
pub(crate) fn is_host() -> bool {
    IS_HOST.load(SeqCst)
}

pub(crate) fn runtime(tables: fn() -> Tables) -> Runtime {
    IS_HOST.store(true, SeqCst);
    Runtime::builder().tables(tables).build().unwrap()
}

pub(crate) trait Offloads {
    fn try_run(&self, offload: Offload<'_>, vars: &[VarDesc]) -> Result<Status, Error>;

    #[track_caller]
    fn run(&self, entry: &str, vars: &[VarDesc]) -> Status {
        self.try_run(Offload::kernel(entry), vars).unwrap()
    }

    #[track_caller]
    fn transfer(&self, vars: &[VarDesc]) -> Status {
        self.try_run(Offload::transfer(None), vars).unwrap()
    }

    /// Whether the first `len` bytes behind the pointer are on the device.
    #[track_caller]
    fn has<T>(&self, pointer: *mut T, len: i64) -> bool {
        let mut copy = vec![0u8; len.cast_unsigned() as usize];
        let read = var(Kind::DataPtr, &pointer).moving(OUT, 1, len);
        let read = read.with_into(Kind::Data, copy.as_mut_ptr());
        let kind = self.try_run(Offload::transfer(None), &[read]).err().map(|error| error.kind());
        assert!(matches!(kind, None | Some(ErrorKind::Unmapped)), "{kind:?}");
        kind.is_none()
    }

    /// The device's copy of the first elements behind the pointer.
    #[track_caller]
    fn copy_of<const N: usize>(&self, pointer: *mut i32) -> [i32; N] {
        let mut copy = [-1; N];
        let read = var(Kind::DataPtr, &pointer).moving(OUT, 4, N as i64);
        self.transfer(&[read.with_into(Kind::Data, &raw mut copy)]);
        copy
    }
}

impl Offloads for Runtime {
    #[track_caller]
    fn try_run(&self, offload: Offload<'_>, vars: &[VarDesc]) -> Result<Status, Error> {
        unsafe { self.raw().offload(&offload, vars) }
    }
}

pub(crate) fn var<T>(kind: Kind, ptr: *const T) -> VarDesc {
    VarDesc::new(kind, ptr)
}

pub(crate) fn value<T>(direction: u8, variable: *const T) -> VarDesc {
    var(Kind::Data, variable).moving(direction, size_of::<T>() as i64, 1)
}

/// A variable whose kind needs the extended type. That is leaked, to outlive any offload.
pub(crate) fn extended<T>(kind: Kind, ptr: *const T) -> VarDesc {
    let ptr = ptr.cast_mut().cast();
    var(Kind::ExtendedType, Box::leak(Box::new(ExtendedType { kind: kind as u32, ptr })))
}

pub(crate) trait Modifiers {
    fn moving(self, direction: u8, size: i64, count: i64) -> Self;
    fn alloc(self) -> Self;
    fn free(self) -> Self;
    fn flags(self, flags: Flags) -> Self;
}

impl Modifiers for VarDesc {
    fn moving(self, direction: u8, size: i64, count: i64) -> Self {
        Self { direction, size, count, ..self }
    }

    fn alloc(self) -> Self {
        Self { alloc_if: 1, ..self }
    }

    fn free(self) -> Self {
        Self { free_if: 1, ..self }
    }

    fn flags(self, flags: Flags) -> Self {
        Self { flags: self.flags | flags, ..self }
    }
}

/// `[start:length:stride]` in a dimension whose indices are `size` bytes apart.
pub(crate) fn dim(size: i64, [start, length, stride]: [i64; 3]) -> ArrayDim {
    ArrayDim { size, lindex: 0, lower: start, upper: start + (length - 1) * stride, stride }
}

pub(crate) fn section<T, const RANK: usize>(
    base: *const T,
    dims: [ArrayDim; RANK],
) -> ArrayDesc<RANK> {
    ArrayDesc { base: erased(base).cast_mut(), rank: RANK as i64, dims }
}

/// A section of integers.
pub(crate) fn ints<T>(base: *const T, triplet: [i64; 3]) -> ArrayDesc<1> {
    section(base, [dim(4, triplet)])
}

pub(crate) fn erased<T>(pointer: *const T) -> *const c_void {
    pointer.cast()
}

/// What a side has after a move in `direction`, if it had `before` and the other side `other`.
pub(crate) fn after<T>(direction: u8, way: u8, before: T, other: T) -> T {
    if direction & way == 0 { before } else { other }
}

static GATE: AtomicBool = AtomicBool::new(false);

/// Holds a kernel until [`open_gate`], and then shuts the gate again.
pub(crate) fn pass_gate() {
    while !GATE.swap(false, SeqCst) {
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
}

pub(crate) fn open_gate(runtime: &Runtime, device: u32) {
    runtime.device(device).unwrap().offload((), || GATE.store(true, SeqCst)).unwrap();
}
