//! The help of each case's finding, applied to its source as a user would apply it.
//!
//! A help that is no question must mend the bug. Where it says `N`, the case's `// length:` line
//! gives that. Where it speaks of the end of the data's use, `// <- last use` marks the statement.

use std::ops::Range;
use std::path::Path;

use offsim_tests::{Program, header, sample};
use serde_json::Value;

use crate::cases::check_correct;
use crate::check;

/// A case's text, and the finding whose help is being applied to it.
struct Editor<'a> {
    lines: Vec<String>,
    finding: &'a Value,
}

impl Editor<'_> {
    /// The index of the line of the finding itself.
    fn own_line(&self) -> usize {
        index_of(self.finding)
    }

    /// The index of the line of the note that has `words`. A directive that stands in for the
    /// finding's place has no note.
    fn line_of(&self, words: &str) -> usize {
        let mut notes = self.finding["notes"].as_array().unwrap().iter();
        let note = notes.find(|note| note["message"].as_str().unwrap().contains(words));
        note.map_or_else(|| self.own_line(), index_of)
    }

    /// The index of the last line of the statement that follows the directive at `directive`.
    fn end_of_statement(&self, directive: usize) -> usize {
        let (mut depth, lines) = (0, self.lines.iter().enumerate().skip(directive));
        let mut code = lines.filter(|(_, line)| !line.starts_with('#'));
        let ends = |(_, line): &(usize, &String)| {
            line.chars().fold(false, |has_ended, symbol| {
                depth += i32::from("({".contains(symbol)) - i32::from(")}".contains(symbol));
                has_ended || (depth == 0 && ";}".contains(symbol))
            })
        };
        code.find(ends).unwrap().0
    }

    /// Puts `before` and `after` around the construct at `directive`, in one block with it.
    fn surround(&mut self, directive: usize, before: &str, after: &str) {
        let end = self.end_of_statement(directive);
        self.lines.insert(end + 1, format!("{after}\n}}"));
        self.lines.insert(directive, format!("{{\n{before}"));
    }

    /// Where a map clause of the directive at `directive` has the array or the scalar of `item`.
    fn find_item(&self, directive: usize, item: &str) -> Range<usize> {
        let (line, name) = (&self.lines[directive], item.split('[').next().unwrap());
        let name = name.trim_start_matches("this->");
        let is_whole = |&(at, _): &(usize, &str)| {
            line[..at].ends_with([' ', '(', '>'])
                && line[at + name.len()..].starts_with(['[', ',', ')'])
        };
        let clauses = line.find("map(").unwrap();
        let (start, _) =
            line.match_indices(name).filter(|it| it.0 > clauses).find(is_whole).unwrap();
        let mut depth = 0;
        let len = line[start..].find(|symbol| {
            depth += i32::from(symbol == '[') - i32::from(symbol == ']');
            depth == 0 && ",)".contains(symbol)
        });
        start..start + len.unwrap()
    }

    /// Takes `item` out of its map clause, and adds `clause` for it.
    fn remap(&mut self, directive: usize, clause: &str) {
        let item = clause.split_once(": ").unwrap().1.strip_suffix(')').unwrap();
        let (Range { start, end }, line) =
            (self.find_item(directive, item), &mut self.lines[directive]);
        let removed = match (line[..start].ends_with(", "), line[end..].starts_with(", ")) {
            (_, true) => start..end + 2,
            (true, false) => start - 2..end,
            (false, false) => line[..start].rfind("map(").unwrap()..end + 1,
        };
        line.replace_range(removed, "");
        line.extend([" ", clause]);
    }

    /// Makes the edit that `help` describes.
    fn apply(&mut self, help: &str) {
        let mut parts = help.rsplit('`');
        let (after, code, before) =
            (parts.next().unwrap(), parts.next().unwrap(), parts.next().unwrap());
        let (kernel, mapped) = (self.line_of("in this target region"), self.line_of("mapped here"));
        if before.ends_with("map it with ") {
            self.remap(mapped, code);
        } else if before == "map " {
            let item = self.find_item(mapped, code);
            self.lines[mapped].replace_range(item, code.trim_start_matches("this->"));
        } else if before == "list " {
            self.lines[mapped] = self.lines[mapped].replacen(": ", &format!(": {code}, "), 1);
        } else if code.starts_with("map(") {
            self.lines[kernel].extend([" ", code]);
        } else if after == " before the kernel" {
            self.surround(kernel, code, "");
        } else if after == " after the kernel" {
            self.surround(self.line_of("changed by this kernel"), "", code);
        } else if after == " before it is freed" {
            self.lines.insert(self.own_line(), code.into());
        } else if after == " after its last use" || after == " to match it" {
            let last_use = self.lines.iter().position(|line| line.contains("<- last use"));
            self.lines.insert(last_use.unwrap() + 1, code.into());
        } else {
            panic!("no edit is known for the help: {help}");
        }
    }
}

fn index_of(finding_or_note: &Value) -> usize {
    finding_or_note["location"]["line"].as_u64().unwrap() as usize - 1
}

/// Applies the help of the case's first finding, and says whether that help is an edit.
fn follow_help(source: &Path) -> bool {
    let checked = check(&[], &[&Program::build(source, &["--check", "-g", "-w"]).path]);
    let finding = &checked.findings()[0];
    let help = finding["help"].as_str().unwrap();
    if help.is_empty() || help.ends_with('?') {
        return false;
    }
    println!("{}: {help}", source.display());
    let text = std::fs::read_to_string(source).unwrap();
    let without_comment = |line: &str| match line.split_once(" //") {
        Some((directive, _)) if line.starts_with('#') => directive.into(),
        _ => line.into(),
    };
    let mut editor = Editor { lines: text.lines().map(without_comment).collect(), finding };
    let length = header(source, "length").unwrap_or_else(|| "N".into());
    editor.apply(&help.replace(":N]", &format!(":{length}]")));

    let folder = tempfile::tempdir().unwrap();
    let edited = folder.path().join(source.file_name().unwrap());
    std::fs::write(&edited, editor.lines.join("\n")).unwrap();
    check_correct(&edited, &["--check"]);
    true
}

#[test]
fn each_edit_that_a_help_suggests_gives_a_clean_run_with_the_right_answer() {
    let is_buggy = |source: &&std::path::PathBuf| header(source, "expect").unwrap() != "clean";
    let sources = sample("cases", 4);
    let edits = sources.iter().filter(is_buggy).filter(|source| follow_help(source)).count();
    assert!(edits >= sources.len() / 5, "only {edits} helps are edits");
}
