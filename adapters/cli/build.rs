//! Builds the two small libraries that other programs load: the loader module in `redirect/`, and GCC's
//! plug-in in `plugin/`. Both must abort on a panic, which cargo cannot ask of one package alone.

use std::env::var_os;
use std::process::{Command, ExitCode};

/// Each library's folder, which is also its name, and its own option. The loader module has no standard
/// library.
const LIBRARIES: [(&str, &str); 2] =
    [("redirect", "-Clink-args=-nostartfiles -Wl,--no-undefined"), ("plugin", "-Clto")];

fn main() -> std::io::Result<ExitCode> {
    let [rustc, target, folder] =
        ["RUSTC", "TARGET", "OUT_DIR"].map(|name| var_os(name).unwrap_or_default());
    for (name, option) in LIBRARIES {
        println!("cargo::rerun-if-changed={name}");
        let mut command = Command::new(&rustc);
        command
            .args([&format!("{name}/{name}.rs"), option, "--edition=2024", "--crate-type=cdylib"])
            .args(["-Copt-level=s", "-Cstrip=symbols", "-Cpanic=abort"])
            .args(["--target".as_ref(), &*target, "--out-dir".as_ref(), &*folder]);
        if let Some(linker) = var_os("RUSTC_LINKER") {
            command.arg(format!("-Clinker={}", linker.display()));
        }
        if !command.status()?.success() {
            return Ok(ExitCode::FAILURE);
        }
    }
    Ok(ExitCode::SUCCESS)
}
