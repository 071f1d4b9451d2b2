//! A temporary folder in which a test types commands, as a user would.

use std::path::{Path, PathBuf};
use std::process::Command;

use offsim_tests::{Outcome, Program, offsim, plain, run};
use serde_json::Value;
use tempfile::TempDir;

pub(crate) const SOURCE: &str = "helpers/surroundings.c";
pub(crate) const FOUND: Option<i32> = Some(66);
pub(crate) const INCOMPLETE: Option<i32> = Some(68);

pub(crate) struct Workspace(TempDir);

impl Workspace {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A workspace in which `./app` is the helper program, built with these flags.
    pub(crate) fn with_app(flags: &[&str]) -> Self {
        let (workspace, program) = (Self::new(), Program::build(SOURCE, flags));
        run(plain("cp").arg(&program.path).arg(workspace.path("app"))).success();
        workspace
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// A shell that runs `line` here, with `offsim` on its path.
    pub(crate) fn command(&self, line: &str) -> Command {
        let (ours, mut shell) = (offsim(["--version"]), plain("sh"));
        let bin = Path::new(ours.get_program()).parent().unwrap().display();
        shell.envs(ours.get_envs().filter_map(|(name, value)| Some((name, value?))));
        shell.env("PATH", format!("{bin}:{}", std::env::var("PATH").unwrap()));
        shell.args(["-c", line]).current_dir(&self.0);
        shell
    }

    pub(crate) fn shell(&self, line: &str) -> Outcome {
        run(&mut self.command(line))
    }

    /// Runs `line`, and asserts its exit status.
    #[track_caller]
    pub(crate) fn expect(&self, status: Option<i32>, line: &str) -> Outcome {
        let outcome = self.shell(line);
        assert_eq!(outcome.status.code(), status, "{line}\n{}{}", outcome.stdout, outcome.stderr);
        outcome
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), text).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub(crate) fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }
}

/// One field of each element of a JSON array.
pub(crate) fn each<'a>(list: &'a Value, field: &str) -> Vec<&'a Value> {
    list.as_array().unwrap().iter().map(|element| &element[field]).collect()
}
