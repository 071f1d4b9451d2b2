//! Links the library so that the loader takes it for GCC's, and then loads GCC's behind it.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, io};

/// The symbol versions of libgomp up to GCC 16, and the next few that it is likely to get. A program
/// asks for some of them by name, and the loader is content if the file defines those.
const VERSIONS: [(&str, &str); 5] = [
    ("OMP", "1.0 2.0 3.0 3.1 4.0 4.5 5.0 5.0.1 5.0.2 5.1 5.1.1 5.2 6.0 6.0.1 6.1"),
    ("GOMP", "1.0 2.0 3.0 4.0 4.0.1 4.5 5.0 5.0.1 5.1 5.1.1 5.1.2 5.1.3 5.2 6.0 6.0.1 6.0.2 6.1"),
    ("OACC", "2.0 2.0.1 2.5 2.5.1 2.6 2.6.1 2.7"),
    ("GOACC", "2.0 2.0.1 2.0.2"),
    ("GOMP_PLUGIN", "1.0 1.1 1.2 1.3 1.4"),
];

/// The name that the command's loader module answers with the path of GCC's own library.
const BEHIND: &str = "liboffsim-behind-gomp.so";

fn main() -> io::Result<()> {
    let folder = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default());
    let (script, behind) = (folder.join("versions.map"), folder.join(BEHIND));
    let nodes = VERSIONS.iter().flat_map(|(family, numbers)| {
        numbers.split(' ').map(move |number| format!("{family}_{number} {{ }};\n"))
    });
    fs::write(&script, nodes.collect::<String>())?;

    // The linker lists a library as needed only if it is shown one of that name.
    let mut linker = Command::new(env::var_os("RUSTC_LINKER").unwrap_or_else(|| "cc".into()));
    linker.args(["-shared", "-nostdlib", "-xc", "/dev/null", &format!("-Wl,-soname,{BEHIND}")]);
    if !linker.arg("-o").arg(&behind).status()?.success() {
        return Err(io::Error::other(format!("cannot link {BEHIND}")));
    }
    for argument in [
        &*format!("-Wl,--version-script={}", script.display()),
        &format!("-Wl,--push-state,--no-as-needed,{},--pop-state", behind.display()),
        "-Wl,-soname,libgomp.so.1",
        // Its threads and its signal handler must survive the `dlclose` of the last user.
        "-Wl,-z,nodelete",
        // The bounds of the list of registered backends are no part of the interface.
        "-Wl,-z,start-stop-visibility=hidden",
    ] {
        println!("cargo::rustc-link-arg-cdylib={argument}");
    }
    println!("cargo::rerun-if-changed=build.rs");
    Ok(())
}
