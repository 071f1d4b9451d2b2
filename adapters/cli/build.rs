//! Builds the loader module in `redirect/`. It has no standard library and must abort on a panic,
//! which cargo cannot ask of one package alone.

use std::env::var_os;
use std::process::{Command, ExitCode};

const SOURCE: &str = "redirect/redirect.rs";

fn main() -> std::io::Result<ExitCode> {
    println!("cargo::rerun-if-changed={SOURCE}");
    let [rustc, target, folder] =
        ["RUSTC", "TARGET", "OUT_DIR"].map(|name| var_os(name).unwrap_or_default());
    let mut command = Command::new(rustc);
    command
        .args([SOURCE, "--edition=2024", "--crate-type=cdylib", "-Copt-level=s", "-Cstrip=symbols"])
        .args(["-Cpanic=abort", "-Clink-args=-nostartfiles -Wl,--no-undefined"])
        .args(["--target".into(), target, "--out-dir".into(), folder]);
    if let Some(linker) = var_os("RUSTC_LINKER") {
        command.arg(format!("-Clinker={}", linker.display()));
    }
    Ok(if command.status()?.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
