//! Phrases that several reports use.

/// "`a`, `b` and `c`". If there are more than `most` names, the rest are only counted.
pub(crate) fn names(names: &[impl AsRef<str>], most: usize) -> String {
    let mut parts: Vec<_> =
        names.iter().take(most).map(|it| format!("`{}`", it.as_ref())).collect();
    parts.extend((names.len() > most).then(|| format!("{} more", names.len() - most)));
    match &parts[..] {
        [first @ .., last] if !first.is_empty() => format!("{} and {last}", first.join(", ")),
        _ => parts.concat(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_long_list_ends_with_a_count() {
        let lists = [1, 2, 3, 5].map(|len| super::names(&["a", "b", "c", "d", "e"][..len], 3));
        assert_eq!(lists, ["`a`", "`a` and `b`", "`a`, `b` and `c`", "`a`, `b`, `c` and 2 more"]);
    }
}
