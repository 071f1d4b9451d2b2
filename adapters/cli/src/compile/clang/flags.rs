//! The flags that make clang and flang build for the simulated device.

use std::process::Command;

use crate::compile::installation::{DEVICE_TARGET, Installation};
use crate::error::Error;
use crate::libdir;

pub(crate) fn add_for_clang(compiler: &mut Command) -> Result<(), Error> {
    // Build systems also use the compiler to preprocess and assemble, often with `-Werror`.
    compiler.arg("--start-no-unused-arguments");
    add_offload_flags(compiler)?;
    compiler.arg("--end-no-unused-arguments");
    Ok(())
}

pub(crate) fn add_for_flang(compiler: &mut Command) -> Result<(), Error> {
    add_offload_flags(compiler)?;
    // With `-c` flang would warn of our `-L`, and it cannot be told to ignore only some flags.
    compiler.arg("-Qunused-arguments");
    Ok(())
}

fn add_offload_flags(compiler: &mut Command) -> Result<(), Error> {
    compiler.arg("-fopenmp").arg(format!("-fopenmp-targets={DEVICE_TARGET}"));
    if let Some(installation) = Installation::of(compiler.get_program().as_ref()) {
        // Some packages leave out the libraries for GPUs.
        if !installation.has("libomptarget.devicertl.a") {
            compiler.arg("-nogpulib");
        }
        // Release 20 asks for link-time optimisation of every device image.
        if installation.is_release(20) && !installation.links_bitcode() {
            compiler.args(["-Xlinker", "--device-compiler=-fno-lto"]);
        }
        compiler.arg("-L").arg(libdir::for_linking(|library| installation.has(library))?);
    }
    Ok(())
}
