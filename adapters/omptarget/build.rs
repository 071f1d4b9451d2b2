//! Links the library so that the loader takes it for LLVM's.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    // Programs ask for the version `VERS1.0`. The loader is content if the file defines it.
    let script = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default()).join("versions.map");
    fs::write(&script, "VERS1.0 { };\n")?;
    println!("cargo::rustc-link-arg=-Wl,--version-script={}", script.display());
    println!("cargo::rustc-link-arg=-Wl,-soname,libomptarget.so.19.1");
    // Its threads and its signal handler must survive the `dlclose` of the last user.
    println!("cargo::rustc-link-arg=-Wl,-z,nodelete");
    println!("cargo::rerun-if-changed=build.rs");
    Ok(())
}
