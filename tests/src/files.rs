//! The input files under `tests/`, and what their comments say about them.

use std::path::{Path, PathBuf};

/// Whether each sweep should try all of its inputs, as `tests/run --full` asks, and not a sample.
pub fn is_full() -> bool {
    std::env::var_os("PROPTEST_CASES").is_some()
}

/// The path of a file or a folder under `tests/`.
pub fn fixture(path: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The files in a folder under `tests/`, sorted by name.
pub fn fixtures(folder: &str) -> Vec<PathBuf> {
    let excepted = std::env::var("TEST_EXCEPT").unwrap_or_default();
    let mut files: Vec<_> = (fixture(folder).read_dir().unwrap().map(|file| file.unwrap().path()))
        .filter(|file| !excepted.split_whitespace().any(|name| file.ends_with(name)))
        .collect();
    files.sort();
    assert!(!files.is_empty(), "{folder} is empty");
    files
}

/// One in `step` of the [`fixtures`] in a folder, or all of them in a [full](is_full) run.
pub fn sample(folder: &str, step: usize) -> Vec<PathBuf> {
    fixtures(folder).into_iter().step_by(if is_full() { 1 } else { step }).collect()
}

/// The rest of the first line of `source` that starts with `// key: `.
pub fn header(source: &Path, key: &str) -> Option<String> {
    let text = std::fs::read_to_string(source).unwrap();
    text.lines().find_map(|line| line.strip_prefix(&format!("// {key}: ")).map(str::to_owned))
}

/// The number of the line that ends with `// @label` in `source`, a file under `tests/`.
pub fn marked_line(source: &str, label: &str) -> usize {
    let text = std::fs::read_to_string(fixture(source)).unwrap();
    1 + text.lines().position(|line| line.ends_with(&format!("// @{label}"))).unwrap()
}
