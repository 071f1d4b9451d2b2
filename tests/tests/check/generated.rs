//! Random correct programs, each of which is then broken by one change at a time.
//!
//! A program has all of its broken forms in it, and its argument chooses one.

use std::fmt::Write;

use offsim_tests::{Program, run};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::{RngAlgorithm, TestRng, TestRunner};

use crate::{check, is_full};

const ARRAYS: usize = 3;

#[derive(Clone, Copy, Debug)]
enum Step {
    Enter(usize),
    Exit(usize),
    HostWrites { array: usize, is_whole: bool },
    HostReads(usize),
    Kernel { from: usize, to: usize, is_whole: bool },
}

#[derive(Clone, Copy)]
struct Array {
    len: usize,
    is_present: bool,
    is_current_on_host: bool,
    is_current_on_device: bool,
}

struct Source {
    text: String,
    arrays: [Array; ARRAYS],
    /// Its argument counts them from 1.
    changes: usize,
}

impl Source {
    /// Adds a directive with these clauses, each of which is a form and an array, and its `body`.
    fn directive(&mut self, name: &str, clauses: &[(&str, usize)], body: &str) {
        let written = |(form, array): (&str, usize), short: usize| {
            let section = format!("a{array}[0:{}]", self.arrays[array].len - short);
            if name.ends_with("update") {
                format!("{form}({section})")
            } else {
                format!("map({form}: {section})")
            }
        };
        let right: Vec<_> = clauses.iter().map(|&clause| written(clause, 0)).collect();
        let mut forms = Vec::new();
        for (at, &(form, array)) in clauses.iter().enumerate() {
            let swapped = match (name, form) {
                ("target enter data", _) => "alloc",
                ("target exit data", _) => "release",
                (_, "from" | "tofrom") => "to",
                _ => "from",
            };
            for wrong in [String::new(), written((form, array), 1), written((swapped, array), 0)] {
                forms.push([&right[..at], &[wrong], &right[at + 1..]].concat().join(" "));
            }
        }
        let block = |clauses: &str| {
            if clauses.is_empty() && body.is_empty() {
                "{}".into()
            } else {
                format!("{{\n#pragma omp {name} {clauses}\n{body}\n}}")
            }
        };
        for form in forms {
            self.changes += 1;
            write!(self.text, "if (change == {}) {} else ", self.changes, block(&form)).unwrap();
        }
        writeln!(self.text, "{}", block(&right.join(" "))).unwrap();
    }

    fn fetch(&mut self, array: usize) {
        if !std::mem::replace(&mut self.arrays[array].is_current_on_host, true) {
            self.directive("target update", &[("from", array)], "");
        }
    }

    fn send(&mut self, array: usize) {
        let it = &mut self.arrays[array];
        if it.is_present && !std::mem::replace(&mut it.is_current_on_device, true) {
            self.directive("target update", &[("to", array)], "");
        }
    }

    fn add(&mut self, step: Step, salt: usize) {
        match step {
            Step::Enter(array) if !self.arrays[array].is_present => {
                self.directive("target enter data", &[("to", array)], "");
                self.arrays[array] =
                    Array { is_present: true, is_current_on_device: true, ..self.arrays[array] };
            }
            Step::Exit(array) if self.arrays[array].is_present => {
                let form = if self.arrays[array].is_current_on_host { "delete" } else { "from" };
                self.directive("target exit data", &[(form, array)], "");
                self.arrays[array] =
                    Array { is_present: false, is_current_on_host: true, ..self.arrays[array] };
            }
            Step::Enter(_) | Step::Exit(_) => {}
            Step::HostWrites { array, is_whole } => {
                if !is_whole {
                    self.fetch(array);
                }
                let (len, step) = (self.arrays[array].len, if is_whole { 1 } else { 3 });
                writeln!(
                    self.text,
                    "for (int i = 0; i < {len}; i += {step}) a{array}[i] = i * {salt} + 1;"
                )
                .unwrap();
                self.arrays[array] = Array {
                    is_current_on_host: true,
                    is_current_on_device: false,
                    ..self.arrays[array]
                };
            }
            Step::HostReads(array) => {
                self.fetch(array);
                writeln!(
                    self.text,
                    "for (int i = 0; i < {}; i++) sum = sum * 31 + a{array}[i];",
                    self.arrays[array].len
                )
                .unwrap();
            }
            Step::Kernel { from, to, is_whole } => {
                self.send(from);
                if !is_whole {
                    self.send(to);
                }
                let clauses = [("to", from), (if is_whole { "from" } else { "tofrom" }, to)];
                let clauses: Vec<_> =
                    clauses.into_iter().filter(|&(_, it)| !self.arrays[it].is_present).collect();
                let (operator, [sources, len]) =
                    (if is_whole { "=" } else { "+=" }, [from, to].map(|it| self.arrays[it].len));
                let body = format!(
                    "for (int i = 0; i < {len}; i++) a{to}[i] {operator} a{from}[{} - i % {sources}] * 3 + {salt};",
                    sources - 1
                );
                self.directive(
                    if salt.is_multiple_of(2) {
                        "target"
                    } else {
                        "target teams distribute parallel for"
                    },
                    &clauses,
                    &body,
                );
                let is_present = self.arrays[to].is_present;
                self.arrays[to] = Array {
                    is_current_on_host: !is_present,
                    is_current_on_device: true,
                    ..self.arrays[to]
                };
            }
        }
    }

    /// One array is on the heap, one on the stack, and one is a global.
    fn of(lens: [usize; ARRAYS], steps: &[Step]) -> Self {
        let [heap, stack, global] = lens;
        let text = format!(
            "#include <stdio.h>\n#include <stdlib.h>\nstatic unsigned global[{global}];\n\
             int main(int argc, char **argv) {{\nunsigned change = atoi(argv[1]), sum = 0, local[{stack}] = {{0}};\n\
             unsigned *a0 = calloc({heap}, sizeof *a0), *a1 = local, *a2 = global;\n"
        );
        let array = |len| Array {
            len,
            is_present: false,
            is_current_on_host: true,
            is_current_on_device: false,
        };
        let mut source = Self { text, arrays: lens.map(array), changes: 0 };
        let ending = (0..ARRAYS).flat_map(|array| [Step::Exit(array), Step::HostReads(array)]);
        for (step, salt) in steps.iter().copied().chain(ending).zip(2..) {
            source.add(step, salt);
        }
        source.text += "printf(\"%u\\n\", sum);\n}\n";
        source
    }
}

fn step() -> impl Strategy<Value = Step> {
    let array = || 0..ARRAYS;
    prop_oneof![
        3 => array().prop_map(Step::Enter),
        1 => array().prop_map(Step::Exit),
        2 => (array(), any::<bool>()).prop_map(|(array, is_whole)| Step::HostWrites { array, is_whole }),
        1 => array().prop_map(Step::HostReads),
        4 => (array(), 1..ARRAYS, any::<bool>())
            .prop_map(|(from, on, is_whole)| Step::Kernel { from, to: (from + on) % ARRAYS, is_whole }),
    ]
}

#[test]
fn no_correct_program_is_flagged_and_every_change_of_result_is_caught() {
    let mut runner = TestRunner::new_with_rng(
        <_>::default(),
        TestRng::deterministic_rng(RngAlgorithm::default()),
    );
    let len = || prop_oneof![3 => 2..70usize, 1 => 4000..9000usize];
    let (programs, folder) = (if is_full() { 40 } else { 3 }, tempfile::tempdir().unwrap());
    let (mut broken, mut changed, mut needing_strict) = (0, 0, 0);
    for index in 0..programs {
        let random = ([len(), len(), len()], prop::collection::vec(step(), 6..14));
        let (lens, steps) = random.new_tree(&mut runner).unwrap().current();
        let (source, path) = (Source::of(lens, &steps), folder.path().join("generated.c"));
        std::fs::write(&path, &source.text).unwrap();
        let program = Program::build(&path, &["--check", "-g", ["-O0", "-O1"][index % 2]]);
        let correct = check(&["--strict"], &[&program.path, &"0"]);
        assert_eq!(correct.kinds(), [""; 0], "{}\n{}", source.text, correct.outcome.stderr);
        let expected = correct.outcome.success().stdout;

        for change in (1..=source.changes).map(|change| change.to_string()) {
            broken += 1;
            if run(program.under(&[]).arg(&change)).stdout == expected {
                continue;
            }
            changed += 1;
            let is_caught = |options| {
                check(options, &[&program.path, &change]).kinds().iter().any(|&it| it != "leak")
            };
            if !is_caught(&[]) {
                needing_strict += 1;
                assert!(is_caught(&["--strict"]), "change {change} of\n{}", source.text);
            }
        }
    }
    println!(
        "{programs} correct; {broken} broken, of which {changed} change the result; {needing_strict} need --strict"
    );
    assert!(changed > 10 * programs);
}
