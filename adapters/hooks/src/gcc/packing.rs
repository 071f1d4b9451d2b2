//! libgfortran's routines that pack a section into a temporary for a call, and unpack it afterwards.

use std::arch::naked_asm;
use std::ops::ControlFlow;
use std::sync::atomic::Ordering::Relaxed;

use crate::access::{copy_from, hooks, store_block};
use crate::array::Array;
use crate::next::Next;
use crate::{checker, heap, temporaries};

// SAFETY: it takes a descriptor, and returns the address of the contiguous elements.
static PACK: Next<unsafe extern "C" fn(u64) -> u64> =
    unsafe { Next::new(c"_gfortran_internal_pack") };
// SAFETY: it takes a descriptor, and what `PACK` returned for it.
static UNPACK: Next<unsafe extern "C" fn(u64, u64)> =
    unsafe { Next::new(c"_gfortran_internal_unpack") };

/// # Safety
/// `descriptor` is the address of one.
unsafe extern "C" fn pack(descriptor: u64, caller: u64) -> u64 {
    // SAFETY: both take the address of a descriptor.
    let (section, packed) = unsafe { (Array::at(descriptor), PACK.get_anywhere()(descriptor)) };
    // A section that is contiguous is passed where it is.
    if let Some(section) = section.filter(|it| it.first != packed)
        // SAFETY: the routine has just made this copy on the heap, whose `free` is seen.
        && (heap::MISSES_FREES.load(Relaxed) || !unsafe { temporaries::follow(packed, &section) })
    {
        let _ = section.for_each_run(u64::MAX, |run| {
            let is_finding = copy_from(&run, caller).is_finding;
            if is_finding { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
    }
    packed
}

/// # Safety
/// `descriptor` is the address of one, and `packed` that of as many elements as it has.
unsafe extern "C" fn unpack(descriptor: u64, packed: u64, caller: u64) {
    // SAFETY: it is the address of a descriptor.
    if let Some(section) = unsafe { Array::at(descriptor) }.filter(|it| it.first != packed) {
        temporaries::give_up(packed, &|bytes, usage| checker::tell(bytes, usage, caller));
        let _ = section.for_each_run(u64::MAX, |run| {
            store_block(run.start, run.end - run.start, caller);
            ControlFlow::Continue(())
        });
    }
    // SAFETY: the routine gets the arguments that the program meant for it.
    unsafe { UNPACK.get_anywhere()(descriptor, packed) }
}

hooks! {
    offsim_gcc__gfortran_internal_pack: "mov rsi, [rsp]" => pack;
    offsim_gcc__gfortran_internal_unpack: "mov rdx, [rsp]" => unpack;
}
