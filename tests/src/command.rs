//! Commands whose results do not depend on the caller's environment.

use std::env::var_os;
use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use crate::process::run;

/// The prefixes of the variables that change how offsim, OpenMP or the loader behaves.
const SETTINGS: [&str; 5] = ["OFFSIM_", "OMP", "KMP_", "LD_", "LIBOMPTARGET_"];

static OFFSIM: LazyLock<PathBuf> =
    LazyLock::new(|| var_os("OFFSIM").map_or_else(build_offsim, PathBuf::from));

/// Builds the command with the profile of the running test, and returns its path.
fn build_offsim() -> PathBuf {
    // Cargo puts a test at TARGET/PROFILE/deps/NAME.
    let test = std::env::current_exe().unwrap();
    let folder = test.ancestors().nth(2).unwrap();
    let profile = folder.file_name().filter(|&name| name != "debug").unwrap_or("dev".as_ref());

    // With an example among the targets, cargo resolves the same features as for `cargo test
    // --workspace --all-features`, so it need not compile every crate a second time.
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--workspace", "--all-features", "--bin=offsim", "--example=halo"]);
    cargo.arg("--profile").arg(profile).arg("--target-dir").arg(folder.parent().unwrap());
    let built = cargo.output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    folder.join("offsim")
}

/// The `offsim` command under test, without the caller's settings.
pub fn offsim<S: AsRef<OsStr>>(arguments: impl IntoIterator<Item = S>) -> Command {
    let mut command = plain(&*OFFSIM);
    command.args(arguments).env("XDG_CACHE_HOME", OFFSIM.with_file_name("test-cache"));
    if let Some(prefix) = var_os("TEST_CLANG").map(PathBuf::from) {
        // An unpacked Debian package has some of its libraries beside the prefix.
        let libraries = ["lib", "../x86_64-linux-gnu"].map(|folder| prefix.join(folder));
        command.env("LD_LIBRARY_PATH", std::env::join_paths(libraries).unwrap());
        command.env("OFFSIM_CC", prefix.join("bin/clang"));
        command.env("OFFSIM_CXX", prefix.join("bin/clang++"));
    }
    command
}

/// Any command, without the caller's settings for offsim, OpenMP and the loader.
pub fn plain(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        if SETTINGS.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command
}

/// The folder that holds LLVM's own libomptarget.
pub fn llvm_libdir() -> String {
    run(plain("llvm-config-19").arg("--libdir")).success().stdout.trim().to_owned()
}
