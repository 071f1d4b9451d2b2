//! Making the first edit that a finding's help offers, as a user would, in C++ or in Fortran.

use regex_lite::Regex;
use serde_json::Value;

use crate::changes::is_directive;

/// Follows the help of `finding`, unless it offers no edit. Where it leaves a length open, the `original` has that.
pub(crate) fn follow(lines: &mut Vec<String>, finding: &Value, original: &[String]) -> Option<()> {
    let offer =
        Regex::new(r"([^`]*)`((?:#pragma|!\$|map\(|copy\w*\(|private\(|reduction\()[^`]*)`([^`]*)")
            .unwrap();
    let offer = offer.captures(finding["help"].as_str()?)?;
    let (before, code, after) = (&offer[1], &offer[2], &offer[3]);
    let own = index_of(finding)?;
    let noted = |words: &str| {
        let mut notes = finding["notes"].as_array().unwrap().iter();
        notes
            .find(|it| it["message"].as_str().unwrap().contains(words))
            .and_then(index_of)
            .unwrap_or(own)
    };
    let kernel = noted("in this ");
    if is_directive(code) {
        let at = match after {
            _ if after.contains("the kernel") && !after.starts_with(" before") => {
                end_of(lines, noted("changed by this"))? + 1
            }
            _ if after.starts_with(" before the data region ends") => end_of(lines, own)?,
            _ => kernel,
        };
        lines.insert(at, code.into());
    } else if before.ends_with("add ") {
        let name = item_of(code).split('[').next()?;
        let clause = code.replace(":N]", &format!(":{}]", length_of(name, original)?));
        lines[kernel].extend([" ", &clause]);
    } else {
        let at = if finding["kind"] == "race" { kernel } else { noted("mapped here") };
        lines[at] =
            format!("{} {}", without_item(&lines[at], item_of(code)), code.replace("OP", "+"));
    }
    Some(())
}

fn index_of(finding_or_note: &Value) -> Option<usize> {
    Some(finding_or_note["location"]["line"].as_u64()? as usize - 1)
}

/// `a[0:n]`, for `map(to: a[0:n])`.
fn item_of(clause: &str) -> &str {
    let inside = &clause[clause.find('(').unwrap() + 1..clause.len() - 1];
    inside.split_once(": ").map_or(inside, |(_, item)| item)
}

/// The length with which `lines` map the array `name`, or else the one whose name it extends.
fn length_of(name: &str, lines: &[String]) -> Option<String> {
    let text = lines.iter().filter(|line| is_directive(line)).cloned().collect::<String>();
    let mut names = std::iter::successors(Some(name), |name| Some(name.rsplit_once('_')?.0));
    names.find_map(|name| {
        Some(Regex::new(&format!(r"\b{name}\[0?:([^\]]*)\]")).unwrap().captures(&text)?[1].into())
    })
}

/// `directive` without the variable of `item` in its data clauses, and without a clause that is then empty.
fn without_item(directive: &str, item: &str) -> String {
    let name = item.split(['[', '(']).next().unwrap();
    let replace = |text: &str, pattern: &str, with: &str| {
        Regex::new(pattern).unwrap().replace(text, with).into_owned()
    };
    let clause = r"(\b(?:map\(\w+:|create\(|copy\w*\()(?:[^()]|\([^()]*\))*?)";
    let removed = replace(directive, &format!(r"{clause}\b{name}\b(\[[^\]]*\])?\s*,?"), "$1");
    replace(&replace(&removed, r",\s*\)", ")"), r"\b(map\(\w+:|create\(|copy\w*\()\s*\)", "")
}

/// The index of the last line of the construct whose directive is at `start`.
fn end_of(lines: &[String], start: usize) -> Option<usize> {
    let (is_fortran, mut depth) = (lines[start].trim_start().starts_with('!'), 0);
    if is_fortran && lines[start].contains(" data") {
        return (start..lines.len()).find(|&at| {
            is_directive(&lines[at]) && lines[at].contains(" end ") && lines[at].contains(" data")
        });
    }
    let mut ends = |line: &str| {
        if is_fortran {
            let words = line.trim().to_lowercase().replace("end do", "enddo");
            depth += i32::from(words.starts_with("do ")) - i32::from(words.starts_with("enddo"));
            return depth == 0 && words.starts_with("enddo");
        }
        line.split("//").next().unwrap().chars().fold(false, |has_ended, symbol| {
            depth += i32::from("({".contains(symbol)) - i32::from(")}".contains(symbol));
            has_ended || (depth == 0 && ";}".contains(symbol))
        })
    };
    (start..lines.len()).find(|&at| !is_directive(&lines[at]) && ends(&lines[at]))
}
