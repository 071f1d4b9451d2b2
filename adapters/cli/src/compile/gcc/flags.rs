//! The flags that make GCC build for the simulated device, whose kernels are the host's functions.

use std::process::Command;

use crate::compile::family::Gcc;

/// The routines whose result GCC takes for known in code that it compiles for the host. Each has the
/// first gfortran that does so, since earlier ones warn of the flag that prevents it.
const FOLDED: [(&str, u32); 4] = [
    ("acc_on_device", 15),
    ("omp_is_initial_device", 15),
    ("omp_get_initial_device", 16),
    ("omp_get_num_devices", 16),
];

pub(crate) fn add(compiler: &mut Command, build: Gcc, is_fortran: bool) {
    // An offload compiler that happens to be installed would only take time.
    compiler.arg("-foffload=disable");
    for (routine, first_gfortran) in FOLDED {
        if !is_fortran || build.release >= first_gfortran {
            compiler.arg(format!("-fno-builtin-{routine}"));
        }
    }
}
