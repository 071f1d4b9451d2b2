//! What the compiler's strings say about the user's source.

use offsim_domain::openmp::Step;
use offsim_domain::source::{Location, Variable};

use super::flang_source;

/// Where a directive is, from `;file;function;line;column;;`.
/// Without `-g` there is no answer.
pub(crate) fn directive_place(ident: &[u8]) -> Option<Location> {
    let mut place = Location::of_ident(&String::from_utf8_lossy(ident))?;
    if place.file == flang_source::NO_FILE {
        place.file.clear();
    }
    // flang says that a target region is in its own kernel.
    if let Some(kernel) = place.function.as_deref().and_then(kernel_place) {
        place.function = kernel.function;
    }
    Some(place)
}

/// Where a target region is, from its kernel's name, which has the form
/// `__omp_offloading_DEVICE_FILE_FUNCTION_lLINE` even without `-g`.
pub(crate) fn kernel_place(name: &str) -> Option<Location> {
    let (function, line) = function_and_line(name)?.rsplit_once("_l")?;
    let function = flang_source::procedure(function).unwrap_or(function);
    let (line, function) = (line.split('_').next()?.parse().ok()?, Some(function.into()));
    Some(Location { file: String::new(), line, column: None, function })
}

/// The telling part of a kernel's name, in a form that suits a file's name.
pub(crate) fn short_kernel_name(name: &str) -> String {
    let plain = |symbol: char| if symbol.is_ascii_alphanumeric() { symbol } else { '_' };
    function_and_line(name).unwrap_or(name).chars().take(100).map(plain).collect()
}

fn function_and_line(kernel: &str) -> Option<&str> {
    kernel.strip_prefix("__omp_offloading_")?.splitn(3, '_').nth(2)
}

/// An item as the user wrote it, from `;expression;file;line;column;;`.
pub(crate) fn expression(name: &[u8]) -> Option<&str> {
    if let Some(name) = flang_source::Name::parse(name) {
        return name.expression();
    }
    let text = std::str::from_utf8(
        name.strip_prefix(b";").unwrap_or(name).split(|&byte| byte == b';').next()?,
    );
    text.ok().filter(|text| !matches!(*text, "" | "unknown"))
}

/// An item as the user wrote it, with its line, from the same string as [`expression`].
pub(crate) fn variable(name: &[u8]) -> Option<Variable> {
    let line = name
        .rsplit(|&byte| byte == b';')
        .nth(3)
        .and_then(|it| str::from_utf8(it).ok()?.parse().ok());
    Some(Variable { line, ..Variable::named(expression(name)?) })
}

/// What `expression` says of the step of each of its subscripts, last first. Where it has no more
/// to say, the step is unknown.
pub(crate) fn steps_from_last(expression: &str) -> impl Iterator<Item = Step> {
    let mut rest = expression;
    let subscripts = std::iter::from_fn(move || {
        let inside = rest.strip_suffix(']')?;
        let (open, _) = outermost(inside).find(|&(_, symbol)| symbol == '[')?;
        rest = &inside[..open];
        Some(step_of(&inside[open + 1..]))
    });
    subscripts.chain(std::iter::repeat(Step::Unknown))
}

/// The step of `first:count:step`.
fn step_of(subscript: &str) -> Step {
    if subscript.contains('?') {
        return Step::Unknown;
    }
    // A C++ scope has a name on its right. The `::` of an omitted count has a step there.
    let is_scope = |at: usize| {
        let after = subscript[at..]
            .strip_prefix("::")
            .or_else(|| subscript[..at].ends_with(':').then(|| &subscript[at + 1..]));
        after.is_some_and(|name| name.starts_with(|c: char| c.is_alphabetic() || c == '_'))
    };
    let mut colons = outermost(subscript).filter(|&(at, symbol)| symbol == ':' && !is_scope(at));
    match (colons.next(), colons.next()) {
        (Some((last, _)), Some(_)) => {
            match subscript[last + 1..].trim().trim_end_matches(['u', 'U', 'l', 'L']) {
                "" => Step::Known(1),
                step => step.parse().map_or(Step::Computed, Step::Known),
            }
        }
        _ if subscript.contains("::") => Step::Unknown,
        _ => Step::Known(1),
    }
}

/// The characters that no closed pair of brackets holds, last first.
fn outermost(text: &str) -> impl Iterator<Item = (usize, char)> {
    let mut depth = 0;
    text.char_indices().rev().filter(move |&(_, symbol)| {
        let is_outermost = depth == 0;
        depth += i32::from(matches!(symbol, ']' | ')')) - i32::from(matches!(symbol, '[' | '('));
        is_outermost
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn places_are_read_from_both_kinds_of_string() {
        assert_eq!(
            directive_place(b";a;b.c;main;12;1;;").unwrap().to_string(),
            "a;b.c:12:1 in `main`"
        );
        assert_eq!(directive_place(b";unknown;unknown;0;0;;"), None);
        assert_eq!(directive_place(b""), None);
        let place = kernel_place("__omp_offloading_fe00_1b2_sum_lanes_l41_1");
        assert_eq!(place.unwrap().to_string(), "line 41 in `sum_lanes`");
        assert_eq!(kernel_place("saxpy"), None);
        let flangs =
            directive_place(b";FIRModule;__omp_offloading_fe00_9f__QMheatPstep_l13;13;9;;");
        assert_eq!(flangs.unwrap().to_string(), "line 13:9 in `step`");
    }

    #[test]
    fn an_expression_may_lack_its_separators() {
        assert_eq!(expression(b";a[0:n];app.c;3;7;;"), Some("a[0:n]"));
        assert_eq!(expression(b"grid"), Some("grid"));
        assert_eq!(expression(b";unknown;unknown;0;0;;"), None);
    }

    #[test]
    fn steps_are_read_from_the_last_subscript_back() {
        use Step::{Computed, Known, Unknown};
        let cases = [
            ("m[1:2:3][0:4]", [Known(1), Known(3), Unknown]),
            ("s.m[i][at[0]:f(x[1], 2):2UL][1::4]", [Known(4), Known(2), Known(1)]),
            ("m[1:2:k][ns::a:ns::b:ns::c][1:2:]", [Known(1), Computed, Computed]),
            ("m[c ? 1 : 2:3][1::k]", [Unknown, Unknown, Unknown]),
            ("", [Unknown; 3]),
        ];
        for (text, steps) in cases {
            assert_eq!(steps_from_last(text).take(3).collect::<Vec<_>>(), steps, "{text}");
        }
    }
}
