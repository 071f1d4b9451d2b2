//! The mistakes that are put into an application.

use regex_lite::Regex;

const OF_DATA: &[&str] =
    &["host-access", "not-present", "uninitialized", "stale-device", "stale-host"];
const OF_ORDER: &[&str] = &["missing-wait"];
const OF_THREADS: &[&str] = &["race"];

/// A part of a directive, what takes its place, and the kinds of finding that name that mistake.
const MISTAKES: [(&str, &str, &[&str]); 12] = [
    (r"^.* (update|enter data) .*", "", OF_DATA),
    (r"\bmap\(([^()]|\([^()]*\))*\)", "", OF_DATA),
    (r"\bmap\((to|from):", "map(alloc:", OF_DATA),
    (r"\bmap\(tofrom:", "map(from:", OF_DATA),
    (r"\bcopy(in|out)?\(", "create(", OF_DATA),
    (r"^.* (taskwait|wait)\s*$", "", OF_ORDER),
    (r"\bdepend\(([^()]|\([^()]*\))*\)", "", OF_ORDER),
    (r"\basync\b(\(\w*\))?", "async(9)", OF_ORDER),
    (r"(omp .*)\bprivate\(", "${1}map(alloc:", OF_THREADS),
    (r"(acc .*)\bprivate\(", "${1}create(", OF_THREADS),
    (r"(omp .*)\breduction\(\W+:", "${1}map(tofrom:", OF_THREADS),
    (r"(acc .*)\breduction\(\W+:", "${1}copy(", OF_THREADS),
];

/// The application with one mistake.
pub(crate) struct Mutant {
    pub(crate) name: String,
    pub(crate) lines: Vec<String>,
    pub(crate) kinds: &'static [&'static str],
}

pub(crate) fn is_directive(line: &str) -> bool {
    ["#pragma omp", "#pragma acc", "!$omp", "!$acc"]
        .iter()
        .any(|lead| line.trim_start().starts_with(lead))
}

/// The lines of `text`, with each directive on one.
pub(crate) fn lines_of(text: &str) -> Vec<String> {
    let mut lines = Vec::<String>::new();
    for line in text.lines() {
        match lines
            .last_mut()
            .filter(|last| is_directive(last) && last.trim_end().ends_with(['\\', '&']))
        {
            Some(last) => {
                let rest =
                    line.trim_start().trim_start_matches("!$omp").trim_start_matches("!$acc");
                *last = format!(
                    "{} {}",
                    last.trim_end().trim_end_matches(['\\', '&']),
                    rest.trim_start_matches('&')
                );
            }
            None => lines.push(line.into()),
        }
    }
    lines
}

pub(crate) fn mutants(lines: &[String]) -> Vec<Mutant> {
    let mut all = Vec::new();
    for (at, line) in lines.iter().enumerate().filter(|(_, line)| is_directive(line)) {
        for (pattern, replacement, kinds) in MISTAKES {
            for found in Regex::new(pattern).unwrap().captures_iter(line) {
                let (mut changed, mut new, old) =
                    (lines.to_vec(), String::new(), found.get(0).unwrap());
                found.expand(replacement, &mut new);
                changed[at].replace_range(old.range(), &new);
                all.push(Mutant {
                    name: format!("line {}: {:.60}", at + 1, old.as_str().trim()),
                    lines: changed,
                    kinds,
                });
            }
        }
    }
    all
}
