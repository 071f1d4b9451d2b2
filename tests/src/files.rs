//! The input files under `tests/`, and what their comments say about them.

use std::panic::{RefUnwindSafe, catch_unwind};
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

/// One in `step` of the [`fixtures`] in a folder, or all of them in a [full](is_full) run or on
/// another clang.
pub fn sample(folder: &str, step: usize) -> Vec<PathBuf> {
    let wants_all = is_full() || std::env::var_os("TEST_CLANG").is_some();
    fixtures(folder).into_iter().step_by(if wants_all { 1 } else { step }).collect()
}

/// Runs `test` on each file and its index. It goes on after a failure, and then names all that failed.
pub fn test_each(files: &[PathBuf], test: impl Fn(usize, &Path) + RefUnwindSafe) {
    let fails = |&(index, file): &(usize, &PathBuf)| catch_unwind(|| test(index, file)).is_err();
    let failed: Vec<_> = files.iter().enumerate().filter(fails).map(|(_, file)| file).collect();
    assert!(failed.is_empty(), "these files failed: {failed:#?}");
}

/// The rest of the first line of `source` that starts with `// key: `, or in Fortran `! key: `.
pub fn header(source: &Path, key: &str) -> Option<String> {
    let text = std::fs::read_to_string(source).unwrap();
    let mut comments =
        text.lines().filter_map(|it| it.strip_prefix("// ").or(it.strip_prefix("! ")));
    comments.find_map(|comment| comment.strip_prefix(&format!("{key}: ")).map(str::to_owned))
}

/// The number of the line that ends with `// @label` in `source`, a file under `tests/`.
pub fn marked_line(source: &str, label: &str) -> usize {
    let text = std::fs::read_to_string(fixture(source)).unwrap();
    1 + text.lines().position(|line| line.ends_with(&format!("// @{label}"))).unwrap()
}
