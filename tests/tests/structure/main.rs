//! The shape of the workspace: crates depend only inward, and no files import each other in a
//! circle.

#![allow(clippy::unwrap_used)]

mod circles;
mod layers;
mod modules;
mod paths;
mod workspace;

#[test]
fn the_workspace_has_no_files_that_import_each_other_in_a_circle() {
    let mut circles = std::collections::BTreeSet::new();
    let workspace = workspace::load();
    for root in workspace.packages.iter().flat_map(|package| &package.roots) {
        circles.extend(circles::find(root).iter().map(|circle| circle.describe(&workspace.root)));
    }
    assert!(circles.is_empty(), "\n{}", Vec::from_iter(circles).join("\n"));
}

#[test]
fn the_workspace_has_only_dependencies_that_point_inward() {
    let violations = layers::violations(&workspace::load().packages);
    assert!(violations.is_empty(), "\n{}", violations.join("\n"));
}
