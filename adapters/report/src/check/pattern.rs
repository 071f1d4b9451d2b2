//! The patterns in a file of suppressions.

use wildmatch::WildMatchPattern;

/// Two characters that no name has, which stand for the wildcards once escapes are taken out.
const ANY_TEXT: char = '\u{0}';
const ANY_CHARACTER: char = '\u{1}';
const SPECIAL: [char; 3] = ['*', '?', '\\'];

/// Text in which `*` and `?` are wildcards, unless a backslash stands before them.
#[derive(Clone, Debug)]
pub(super) struct Pattern(WildMatchPattern<ANY_TEXT, ANY_CHARACTER>);

impl Pattern {
    pub(super) fn new(text: &str) -> Self {
        let (mut symbols, mut pattern) = (text.chars().peekable(), String::new());
        while let Some(symbol) = symbols.next() {
            pattern.push(match symbol {
                '*' => ANY_TEXT,
                '?' => ANY_CHARACTER,
                '\\' => symbols.next_if(|next| SPECIAL.contains(next)).unwrap_or(symbol),
                _ => symbol,
            });
        }
        Self(WildMatchPattern::new(&pattern))
    }

    pub(super) fn matches(&self, text: &str) -> bool {
        self.0.matches(text)
    }
}

/// The text of the pattern that matches `name` and nothing else.
pub(super) fn escape(name: &str) -> String {
    let escaped = name.chars().flat_map(|it| [SPECIAL.contains(&it).then_some('\\'), Some(it)]);
    escaped.flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_escaped_name_matches_only_itself() {
        let names = ["*p", "p", "grid.p", "a[i?1:0]", "a[i+1:0]", r"a\*", r"a\b", r"a\"];
        for name in names {
            let pattern = Pattern::new(&escape(name));
            assert_eq!(
                names.into_iter().filter(|it| pattern.matches(it)).collect::<Vec<_>>(),
                [name]
            );
        }
    }

    #[test]
    fn wildcards_match_and_a_lone_backslash_is_itself() {
        assert!(Pattern::new("a[*].?").matches("a[12].x"));
        assert!(Pattern::new(r"a\b*").matches(r"a\b.c"));
        assert!(!Pattern::new("a?").matches("a"));
    }
}
