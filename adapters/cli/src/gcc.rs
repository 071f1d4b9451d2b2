//! The flags that make GCC build for the simulated device, whose kernels are the host's functions.

use std::process::Command;

use crate::family::Gcc;

/// The routines whose result GCC takes for known in code that it compiles for the host.
const FOLDED: [&str; 4] =
    ["acc_on_device", "omp_is_initial_device", "omp_get_initial_device", "omp_get_num_devices"];

/// The first gfortran that folds any of them. Earlier ones warn of the flags that prevent it.
const FIRST_FOLDING_GFORTRAN: u32 = 15;

pub(crate) fn add_flags(compiler: &mut Command, build: Gcc, is_fortran: bool) {
    // An offload compiler that happens to be installed would only take time.
    compiler.arg("-foffload=disable");
    if !is_fortran || build.release >= FIRST_FOLDING_GFORTRAN {
        compiler.args(FOLDED.map(|routine| format!("-fno-builtin-{routine}")));
    }
}
