//! Breaks an application one directive at a time, and then mends it as the check's help says.
//!
//! Usage: `mutants SOURCE BUILD RUN LABEL`. `SOURCE` is changed and put back, so give it a copy. `BUILD` is a shell
//! command, `RUN` is the command that is checked, and the answer is the number that it prints after `LABEL`.
//! The status is 0 unless a bug was missed or misnamed, or following the helps did not end in the right answer.

#![allow(clippy::unwrap_used, reason = "a failure here fails a test")]

mod changes;
mod editor;

use std::collections::BTreeMap;
use std::process::ExitCode;

use offsim_tests::{offsim, plain, run};
use serde_json::Value;

use self::changes::Mutant;

/// A clause may have many items, each of which needs an edit at each kernel.
const MAX_EDITS: usize = 40;

struct Application {
    source: String,
    build: String,
    command: String,
    label: String,
}

/// What one version of the application does under the check.
struct Outcome {
    first_error: Option<Value>,
    answer: Option<f64>,
}

impl Application {
    fn attempt(&self, lines: &[String]) -> Option<Outcome> {
        std::fs::write(&self.source, lines.join("\n") + "\n").unwrap();
        run(plain("sh").args(["-c", &self.build])).status.success().then_some(())?;
        let json = tempfile::NamedTempFile::new().unwrap();
        let printed = run(offsim(["check", "--json"])
            .arg(json.path())
            .arg("--")
            .args(self.command.split(' ')))
        .stdout;
        let report: Value = serde_json::from_reader(json).unwrap();
        let after_label = printed.rsplit_once(&self.label).map(|(_, rest)| rest);
        Some(Outcome {
            first_error: report["findings"]
                .as_array()
                .unwrap()
                .iter()
                .find(|it| it["severity"] == "error")
                .cloned(),
            answer: after_label.and_then(|rest| rest.split_whitespace().next()?.parse().ok()),
        })
    }

    /// A word for how the check has done on `mutant`, and the number of helps that were followed.
    fn judge(&self, mutant: Mutant, original: &[String], answer: f64) -> (&'static str, usize) {
        let is_right =
            |it: &Outcome| it.answer.is_some_and(|got| (got - answer).abs() <= 1e-4 * answer.abs());
        let Mutant { mut lines, kinds, .. } = mutant;
        let Some(mut outcome) = self.attempt(&lines) else { return ("unbuilt", 0) };
        match &outcome.first_error {
            None => return (if is_right(&outcome) { "silent" } else { "missed" }, 0),
            Some(error) if !kinds.iter().any(|&kind| error["kind"] == kind) => {
                return ("misnamed", 0);
            }
            Some(_) => {}
        }
        for edits in 0..MAX_EDITS {
            let Some(error) = outcome.first_error.clone() else {
                return (if is_right(&outcome) { "mended" } else { "hidden" }, edits);
            };
            let Some(next) =
                editor::follow(&mut lines, &error, original).and_then(|()| self.attempt(&lines))
            else {
                println!("this help could not be followed: {}", error["help"]);
                return ("unmended", edits);
            };
            outcome = next;
        }
        ("unmended", MAX_EDITS)
    }
}

fn main() -> ExitCode {
    let Ok([source, build, command, label]) =
        <[_; 4]>::try_from(std::env::args().skip(1).collect::<Vec<_>>())
    else {
        eprintln!("usage: mutants SOURCE BUILD RUN LABEL");
        return ExitCode::from(2);
    };
    let text = std::fs::read_to_string(&source).unwrap();
    let (application, original) =
        (Application { source, build, command, label }, changes::lines_of(&text));
    let sound = application.attempt(&original).expect("the application builds");
    assert_eq!(sound.first_error, None, "the application is correct");
    let mut counts = BTreeMap::<_, usize>::new();
    for mutant in changes::mutants(&original) {
        let name = mutant.name.clone();
        let (verdict, edits) =
            application.judge(mutant, &original, sound.answer.expect("it prints an answer"));
        println!("{verdict:9}{edits:3} edits  {name}");
        *counts.entry(verdict).or_default() += 1;
    }
    std::fs::write(&application.source, text).unwrap();
    println!("{}: {counts:?}", application.source);
    let is_good =
        counts.contains_key("mended") && counts.keys().all(|it| ["mended", "silent"].contains(it));
    if is_good { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
