//! Files of one crate that import each other in a circle.
//!
//! A file imports another when it names an item that the other defines. A `mod` line and a
//! re-export are no imports, and an import through a re-export is one of the defining file.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::{Path, PathBuf};

use crate::modules::Crate;

/// A group of files in which each leads to every other.
#[derive(Debug, Default)]
pub(crate) struct Circle {
    /// The names that one file of the group imports from another.
    imports: BTreeMap<(PathBuf, PathBuf), BTreeSet<String>>,
}

impl Circle {
    /// Lists the imports, with the files' paths relative to `base`.
    pub(crate) fn describe(&self, base: &Path) -> String {
        let mut text = String::from("these files import each other in a circle:\n");
        for ((from, to), names) in &self.imports {
            let [from, to] = [from, to].map(|file| file.strip_prefix(base).unwrap().display());
            let names = names.iter().cloned().collect::<Vec<_>>().join(", ");
            writeln!(text, "  {from} -> {to}: {names}").unwrap();
        }
        text
    }
}

/// Finds the circles of the crate whose root file is `root`.
pub(crate) fn find(root: &Path) -> Vec<Circle> {
    let parsed = Crate::parse(root);
    let references = parsed.references();

    let mut imported = BTreeMap::<&Path, BTreeSet<&Path>>::new();
    for reference in &references {
        imported.entry(reference.from).or_default().insert(reference.to);
    }
    let reachable: BTreeMap<_, _> =
        imported.keys().map(|&file| (file, reachable_from(file, &imported))).collect();

    // The files of one circle, and only they, reach exactly the same files.
    let mut circles = BTreeMap::<_, Circle>::new();
    for reference in &references {
        if let Some(files) = reachable.get(reference.to).filter(|it| it.contains(reference.from)) {
            let pair = (reference.from.into(), reference.to.into());
            let imports = &mut circles.entry(files).or_default().imports;
            imports.entry(pair).or_default().insert(reference.name.into());
        }
    }
    circles.into_values().collect()
}

fn reachable_from<'a>(
    start: &'a Path,
    imported: &BTreeMap<&'a Path, BTreeSet<&'a Path>>,
) -> BTreeSet<&'a Path> {
    let (mut reached, mut unvisited) = (BTreeSet::new(), vec![start]);
    while let Some(file) = unvisited.pop() {
        unvisited
            .extend(imported.get(file).into_iter().flatten().filter(|&&it| reached.insert(it)));
    }
    reached
}

mod tests {
    /// Writes a crate with these files, and returns the imports of its circles.
    fn circles(files: &[(&str, &str)]) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        let base = folder.path().canonicalize().unwrap();
        for (name, text) in files {
            std::fs::create_dir_all(base.join(name).parent().unwrap()).unwrap();
            std::fs::write(base.join(name), text).unwrap();
        }
        let imports =
            |text: String| text.lines().skip(1).map(str::trim).collect::<Vec<_>>().join("; ");
        super::find(&base.join("lib.rs")).iter().map(|it| imports(it.describe(&base))).collect()
    }

    /// Whether there is a circle when `a.rs` uses `b.rs`, and `b.rs` has this text.
    fn closes_a_circle(text: &str) -> bool {
        let root = "mod a; mod b; pub use a::{A as Renamed, function}; pub use self::a::*;";
        let a = "use crate::b::B; pub struct A; pub fn function() {} pub trait Trait {}
                 #[macro_export] macro_rules! exported { () => {} }
                 thread_local!(pub static GENERATED: u8 = 0);
                 unsafe extern \"C\" { pub fn foreign(); }";
        let b = format!("pub struct B; {text}");
        !circles(&[("lib.rs", root), ("a.rs", a), ("b.rs", &b)]).is_empty()
    }

    #[test]
    fn each_way_to_name_an_item_is_an_import() {
        for text in [
            "use crate::a::A;",
            "use super::a::{Trait as _};",
            "use crate::Renamed;",
            "use crate::Trait;",
            "use crate::a::GENERATED;",
            "use crate::a::foreign;",
            "use crate::a::{self}; fn f(_: a::A) {}",
            "use crate::a::*; fn f() { function() }",
            "use crate::a::*; fn f() { let function = function(); }",
            "pub use crate::a::A; fn f(_: Vec<A>) {}",
            "fn f() { use crate::a::A; }",
            "fn f() { crate::a::A::new(); }",
            "fn f() { crate::exported!(); }",
            "fn f() { println!(\"{}\", crate::function()); }",
            "macro_rules! m { () => { use $crate::a::{A}; } }",
            "mod inner { impl super::super::a::Trait for u8 {} }",
        ] {
            assert!(closes_a_circle(text), "{text}");
        }
    }

    #[test]
    fn re_exports_tests_and_documentation_are_no_imports() {
        for text in [
            "pub use crate::a::A;",
            "pub(crate) use crate::a::*;",
            "#[cfg(test)] mod tests { use crate::a::A; }",
            "#[cfg(test)] mod in_a_file_that_is_never_read;",
            "impl B { #[cfg(test)] fn f(_: crate::a::A) {} }",
            "/// See [`crate::a::A`].\nfn f() {}",
            "use other_crate::a::A;",
            "use crate::a::*; use other_crate::A; fn f(_: A) {}",
            "use crate::a::*; fn f(function: u8) -> u8 { function }",
            "use crate::a::*; fn f() { assert!(B.function()); }",
        ] {
            assert!(!closes_a_circle(text), "{text}");
        }
    }

    #[test]
    fn a_parent_may_use_its_child_or_be_used_by_it_but_not_both() {
        let with = |parent, child| {
            circles(&[("lib.rs", "mod m;"), ("m/mod.rs", parent), ("m/child.rs", child)])
        };
        let (user, idle) =
            ("mod child; struct P(child::C);", "mod child; pub use child::C; struct P;");
        assert_eq!(with(user, "pub struct C;"), [""; 0]);
        assert_eq!(with(idle, "pub struct C(super::P);"), [""; 0]);
        assert_eq!(
            with(user, "pub struct C(super::P);"),
            ["m/child.rs -> m/mod.rs: P; m/mod.rs -> m/child.rs: C"]
        );
        assert_eq!(
            with("macro_rules! m { () => {} } mod child; use child::f;", "pub fn f() { m!() }"),
            ["m/child.rs -> m/mod.rs: m; m/mod.rs -> m/child.rs: f"]
        );
    }

    #[test]
    fn each_circle_is_reported_whole_and_without_the_files_around_it() {
        let found = circles(&[
            ("lib.rs", "mod a; mod b; #[path = \"far/c.rs\"] mod c; mod x; use a::A;"),
            ("a.rs", "pub struct A(crate::b::B);"),
            ("b.rs", "pub struct B(crate::c::C);"),
            ("far/c.rs", "pub struct C(crate::a::A, crate::x::X);"),
            ("x.rs", "mod y; pub struct X(y::Y);"),
            ("x/y.rs", "pub struct Y(super::X);"),
        ]);
        let long = "a.rs -> b.rs: B; b.rs -> far/c.rs: C; far/c.rs -> a.rs: A";
        assert_eq!(found, [long, "x/y.rs -> x.rs: X; x.rs -> x/y.rs: Y"]);
    }
}
