//! The code that comes before each access of a kernel in a build for races, in LLVM's assembly.
//!
//! AddressSanitizer's pass calls a function for each access. The module defines those functions itself, and they
//! are inlined. So an access that continues its instruction's walk along an array costs no call.

use std::mem::offset_of;

use offsim_linux::asan::{GRANULE, SHADOW};
use offsim_ports::hooks::Slot;

/// The functions that the sanitizer's pass will call. `nomerge` leaves each call its own line.
pub(crate) fn hooks() -> String {
    let of = |access| {
        let largest = format!("declare void @__asan_{access}16_noabort(i64) nomerge\n");
        [1, 2, 4, 8].map(|len| inline_hook(access, len)).concat() + &largest
    };
    ["load", "store"].map(of).concat()
}

/// The function for an `access` of `len` bytes. It is weak so that it lasts until the pass has called it, and
/// its assembly gives each inlined copy a slot of its own.
fn inline_hook(access: &str, len: u32) -> String {
    let (size, next, end) = (size_of::<Slot>(), offset_of!(Slot, next), offset_of!(Slot, end));
    let (align, shadow) = (align_of::<Slot>(), SHADOW.start);
    // It follows the instruction, because a change of section drops the line that the next one was to get.
    let slot = format!(".pushsection .bss; .balign {align}; 7: .zero {size}; .popsection");
    format!(
        r#"
declare void @__offsim_{access}{len}(i64, ptr) nomerge nounwind
define weak_odr hidden void @__asan_{access}{len}_noabort(i64 %address) alwaysinline nounwind {{
  %slot = call ptr asm sideeffect "leaq 7f(%rip), $0; {slot}", "=r"() nomerge nounwind
  %next.at = getelementptr i8, ptr %slot, i64 {next}
  %end.at = getelementptr i8, ptr %slot, i64 {end}
  %next = load i64, ptr %next.at
  %end = load i64, ptr %end.at
  %is.next = icmp eq i64 %address, %next
  %is.within = icmp ult i64 %address, %end
  %is.in.run = and i1 %is.next, %is.within
  br i1 %is.in.run, label %in.run, label %hook, !prof !{{!"branch_weights", i32 99, i32 1}}
in.run:
  %granule = udiv i64 %address, {GRANULE}
  %shadow.at = getelementptr i8, ptr inttoptr (i64 {shadow} to ptr), i64 %granule
  %shadow = load volatile i8, ptr %shadow.at
  %is.clean = icmp eq i8 %shadow, 0
  br i1 %is.clean, label %clean, label %hook, !prof !{{!"branch_weights", i32 99, i32 1}}
clean:
  %after = add i64 %address, {len}
  store i64 %after, ptr %next.at
  ret void
hook:
  call void @__offsim_{access}{len}(i64 %address, ptr %slot)
  ret void
}}
"#
    )
}
