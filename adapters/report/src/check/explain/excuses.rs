//! Loads of unwritten bytes that the compiler has made of correct code. Only the source tells.

use offsim_domain::check::{Kind, Location};

use super::modules::Modules;
use super::naming::split_name;
use crate::check::logged::Logged;

/// The operators whose load and store have one place, and that use the old value.
const UPDATES: [&str; 12] =
    ["++", "--", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>="];

pub(super) fn is_excused(Logged { finding, rewrite, .. }: &Logged, modules: &mut Modules) -> bool {
    let Some(load) = finding.frames.first().filter(|_| finding.kind == Kind::Uninitialized) else {
        return false;
    };
    let Some(module) = modules.get(&load.module) else { return false };
    let place = module.places(load.address).into_iter().next();
    let text = place.as_ref().and_then(text_from).unwrap_or_default();

    // A store to a bit-field first loads its neighbours.
    let is_one_expression =
        rewrite.as_ref().is_some_and(|it| module.places(it.address).into_iter().next() == place);
    let is_bit_field =
        is_one_expression && !UPDATES.iter().any(|operator| text.starts_with(operator));

    // C loads a struct that is passed by value where it lies, and at the place of the call.
    let (name, rest) = split_name(&text);
    let is_c = place
        .is_some_and(|it| std::path::Path::new(&it.file).extension().is_some_and(|it| it == "c"));
    is_bit_field || (is_c && rest.trim_start().starts_with('(') && module.types.has_function(name))
}

/// The rest of a place's line.
fn text_from(place: &Location) -> Option<String> {
    let source = std::fs::read(&place.file).ok()?;
    let line = source.split(|&byte| byte == b'\n').nth(place.line as usize - 1)?;
    Some(String::from_utf8_lossy(line.get(place.column? as usize - 1..)?).into())
}
