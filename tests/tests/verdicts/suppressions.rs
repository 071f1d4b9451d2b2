//! A written suppression hides its own finding, and no other.

use crate::workspace::{FOUND, Workspace};

/// Builds a program called `name` whose kernel overruns the section `p[0:4]`.
fn build(here: &Workspace, name: &str, flags: &str) {
    let source = "int main(void) {\n int data[8], *p = data;\n\
                  #pragma omp target map(from: p[0:4])\n for (int i = 0; i < 5; i++) p[i] = i;\n}\n";
    here.write(&format!("{name}.c"), source);
    here.shell(&format!("offsim cc {flags} './{name}.c' -o '{name}'")).success();
}

#[test]
fn a_finding_without_a_name_gets_no_entry() {
    let here = Workspace::new();
    build(&here, "old", "");
    let writing = here.expect(FOUND, "offsim check --write-suppressions known.toml ./old");
    assert!(writing.stderr.contains("left out 1 of the findings"), "{}", writing.stderr);
    assert!(!here.read("known.toml").contains("kind"));
    here.expect(FOUND, "offsim check --suppressions known.toml ./old");
}

#[test]
fn wildcards_in_a_name_are_escaped() {
    let here = Workspace::new();
    build(&here, "a*", "-g");
    build(&here, "another", "-g");
    here.expect(FOUND, "offsim check --write-suppressions known.toml './a*'");
    here.shell("offsim check --suppressions known.toml './a*'").success();
    here.expect(FOUND, "offsim check --suppressions known.toml ./another");
}

#[test]
fn an_empty_name_matches_only_an_unknown_one_and_a_blank_variable_is_unset() {
    let here = Workspace::new();
    build(&here, "named", "-g");
    build(&here, "nameless", "");
    here.write("known.toml", "[[suppress]]\nkind = 'out-of-bounds'\nvariable = ''\n");
    here.shell("OFFSIM_SUPPRESSIONS=known.toml offsim check ./nameless").success();
    for file in ["known.toml", "", "' '"] {
        here.expect(FOUND, &format!("OFFSIM_SUPPRESSIONS={file} offsim check ./named"));
    }
}
