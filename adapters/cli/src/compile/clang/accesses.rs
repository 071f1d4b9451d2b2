//! The code that comes before each access of a kernel, in LLVM's assembly.
//!
//! AddressSanitizer's pass calls a function for each access. The module defines those functions itself, and they
//! are inlined. They are weak so that they last until the pass has called them. `nomerge` leaves each call its own line.

use std::mem::offset_of;

use offsim_domain::operation::Build;
use offsim_linux::asan::{GRANULE, SHADOW};
use offsim_ports::hooks::Slot;

/// What [`check`] needs. No program's own code declares the function for such a type.
const FOR_CHECKS: &str = "declare i1 @llvm.is.constant.i7(i7)\n";

/// The functions that the sanitizer's pass will call in this kind of build.
pub(crate) fn hooks(build: Build) -> String {
    if build != Build::Races {
        let of = |access| [1, 2, 4, 8, 16].map(|len| check(access, len)).concat();
        return ["load", "store"].map(of).concat() + FOR_CHECKS;
    }
    let of = |access| {
        let largest = format!("declare void @__asan_{access}16_noabort(i64) nomerge\n");
        [1, 2, 4, 8].map(|len| trace(access, len)).concat() + &largest
    };
    ["load", "store"].map(of).concat()
}

/// AddressSanitizer's own check of an `access` of `len` bytes, which vanishes if the optimiser finds that the bytes are of
/// a local variable whose address goes nowhere. Nothing can poison such a variable, and it can then live in registers.
///
/// Only such a variable is known to differ from an unknown address. The assembly reads the address without counting as a
/// place where it goes.
fn check(access: &str, len: u32) -> String {
    let (shadow, shift, last) = (SHADOW.start, GRANULE.ilog2(), len - 1);
    let kind = if len == 16 { "i16" } else { "i8" };
    // A positive shadow byte is the number of a granule's bytes that may be used.
    let is_beyond =
        if u64::from(len) < GRANULE { "sge i8 %last, %shadow" } else { "eq i1 %is.clean, false" };
    format!(
        r#"
declare void @__asan_report_{access}{len}_noabort(ptr nocapture) nomerge nounwind
define weak_odr hidden void @__asan_{access}{len}_noabort(i64 %address) alwaysinline nounwind {{
  %place = inttoptr i64 %address to ptr
  %unknown = call ptr asm "", "=r"() nounwind willreturn memory(none)
  %is.same = icmp eq ptr %place, %unknown
  %answer = zext i1 %is.same to i7
  %is.local = call i1 @llvm.is.constant.i7(i7 %answer)
  br i1 %is.local, label %done, label %look
look:
  %granule = call i64 asm "shrq $${shift}, $0", "=r,0,~{{flags}}"(ptr nocapture %place) nounwind willreturn memory(none)
  %shadow.at = getelementptr i8, ptr inttoptr (i64 {shadow} to ptr), i64 %granule
  %shadow = load {kind}, ptr %shadow.at, align 1
  %is.clean = icmp eq {kind} %shadow, 0
  br i1 %is.clean, label %done, label %partly, !prof !{{!"branch_weights", i32 100000, i32 1}}
partly:
  %offset = call i64 asm "andq $$7, $0", "=r,0,~{{flags}}"(ptr nocapture %place) nounwind willreturn memory(none)
  %first = trunc i64 %offset to i8
  %last = add i8 %first, {last}
  %is.beyond = icmp {is_beyond}
  br i1 %is.beyond, label %report, label %done
report:
  call void @__asan_report_{access}{len}_noabort(ptr nocapture %place)
  br label %done
done:
  ret void
}}
"#
    )
}

/// The function for an `access` of `len` bytes in a build for races. An access that continues its instruction's walk along
/// an array costs no call. The assembly gives each inlined copy a slot of its own.
fn trace(access: &str, len: u32) -> String {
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
