//! Loading a page in a real browser.

use std::path::Path;

use crate::command::plain;
use crate::process::run;

/// The `page`, as Chromium has it once it has loaded.
pub fn document(page: &Path) -> String {
    let (mut command, folder) = (plain("chromium"), tempfile::tempdir().unwrap());
    command.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-sync",
    ]);
    command.args(["--disable-background-networking", "--disable-component-update"]);
    command.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    command.args(["--user-data-dir=browser", "--dump-dom"]).arg(page);
    run(command.current_dir(&folder)).success().stdout
}
