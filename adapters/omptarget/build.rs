//! Links the library so that the loader takes it for LLVM's.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    // Programs ask for the version `VERS1.0`. The loader is content if the file defines it.
    let script = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default()).join("versions.map");
    fs::write(&script, "VERS1.0 { };\n")?;
    let link_args = [
        &*format!("-Wl,--version-script={}", script.display()),
        "-Wl,-soname,libomptarget.so.19.1",
        // Its threads and its signal handler must survive the `dlclose` of the last user.
        "-Wl,-z,nodelete",
        // The bounds of the list of registered backends are no part of the interface.
        "-Wl,-z,start-stop-visibility=hidden",
    ]
    .join("\t");
    link_args.split('\t').for_each(|argument| println!("cargo::rustc-link-arg={argument}"));
    // A library that adds a backend to this one needs the same arguments.
    println!("cargo::metadata=link_args={link_args}");
    println!("cargo::rerun-if-changed=build.rs");
    Ok(())
}
