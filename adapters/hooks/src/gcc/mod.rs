//! What only code from GCC calls.
//!
//! That code has AddressSanitizer's red zones, but announces each access by a call with one of
//! ThreadSanitizer's names. Where this library exports `offsim_gcc_NAME`, the code is assembled to
//! call that in place of `NAME`, which is how its calls of libc and of libgfortran come here.

mod accesses;
mod call;
mod effects;
mod frames;
mod libgfortran;
mod namelist;
mod packing;
