//! What the web pages share. They have no script, and a content security policy that allows none.

use std::collections::BTreeSet;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use offsim_domain::source::Location;

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

/// A whole page, with its own `style` after the common one.
pub(crate) fn render(title: &str, style: &'static str, body: &Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                style { (PreEscaped(include_str!("page.css"))) (PreEscaped(style)) }
            }
            body { h1 { (title) } (body) }
        }
    };
    page.into_string() + "\n"
}

/// Sets the parts of `text` that stand between backticks as code.
pub(crate) fn with_code(text: &str) -> Markup {
    html! {
        @for (position, part) in text.split('`').enumerate() {
            @if position % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

/// The files that a page names.
pub(crate) struct Paths<'a>(BTreeSet<&'a str>);

impl<'a> Paths<'a> {
    pub(crate) fn of(places: impl IntoIterator<Item = &'a Location>) -> Self {
        Self(places.into_iter().map(|place| &*place.file).collect())
    }

    /// The shortest end of `path` that tells it from the others.
    fn short<'path>(&self, path: &'path str) -> &'path str {
        let mut ends = path.rmatch_indices('/').map(|(at, _)| &path[at + 1..]);
        let is_own = |end: &&str| {
            self.0.iter().all(|&other| other == path || !std::path::Path::new(other).ends_with(end))
        };
        ends.find(is_own).unwrap_or(path)
    }

    /// A place with a short path.
    pub(crate) fn shorten(&self, place: &Location) -> Location {
        Location { file: self.short(&place.file).into(), ..place.clone() }
    }

    /// A file and a line. The whole path shows when the pointer rests on it.
    pub(crate) fn place(&self, place: &Location) -> Markup {
        html! {
            span.place title=(place.file) {
                @if place.file.is_empty() { (place) } @else { (self.short(&place.file)) ":" (place.line) }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_keeps_as_many_folders_as_tell_it_from_the_others() {
        let files = ["/work/app/a/main.c", "/work/app/b/main.c", "/work/app/b/domain.c", "main.c"];
        let places = files.map(|file| Location::new(file, 1));
        let paths = Paths::of(&places);
        assert_eq!(files.map(|it| paths.short(it)), ["a/main.c", "b/main.c", "domain.c", "main.c"]);
    }
}
