//! `offsim run --record` and `offsim replay`.

#![allow(clippy::unwrap_used)]

use std::path::{Path, PathBuf};

use offsim_tests::{Outcome, Program, fixture, offsim, run};

const FIXTURE: &str = "formats/version-1.offsim";

fn replay(file: &Path) -> Outcome {
    run(offsim(["replay"]).arg(file))
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> = folder.read_dir().unwrap().map(|file| file.unwrap().path()).collect();
    files.sort();
    files
}

#[test]
fn a_kernel_is_replayed_without_its_program() {
    for placement in ["0", "1"] {
        let temporary = tempfile::tempdir().unwrap();
        let program = Program::build("helpers/recorded.c", &["-g", "-O1"]);
        let mut command = program.under(&["--record", "new/folder"]);
        command.current_dir(&temporary).env("OFFSIM_UNIFIED", placement);
        assert_eq!(run(&mut command).success().stderr, "");
        drop(program);

        let [repeatable, other] = &files_in(&temporary.path().join("new/folder"))[..] else {
            panic!("each kernel is recorded once");
        };
        let same = replay(repeatable).success().stdout;
        assert!(same.contains("recorded.c:19:1") && same.contains("output  is the same"), "{same}");
        let differing = replay(other);
        assert_eq!(differing.status.code(), Some(1));
        assert!(differing.stdout.contains("differs") && differing.stdout.contains("`pid`: "));
    }
}

#[test]
fn the_first_version_of_the_format_is_still_read() {
    assert!(replay(&fixture(FIXTURE)).success().stdout.contains("output  is the same"));
}

#[test]
fn a_bad_file_is_refused_with_its_cause_and_a_remedy() {
    let (whole, folder) = (std::fs::read(fixture(FIXTURE)).unwrap(), tempfile::tempdir().unwrap());
    let with = |at: usize, byte: u8| [&whole[..at], &[byte], &whole[at + 1..]].concat();
    let image = whole.windows(4).position(|bytes| bytes == b"\x7fELF").unwrap();
    for (contents, cause) in [
        (whole[..1000].to_vec(), "truncated after 1000 bytes; copy it whole"),
        (b"{}".to_vec(), "not one of offsim's recordings; make one with"),
        (with(8, 9), "version 9 of the format, and this offsim reads version 1"),
        (with(image + 18, 190), "built for another processor"),
    ] {
        let file = folder.path().join("bad");
        std::fs::write(&file, contents).unwrap();
        let outcome = replay(&file);
        assert!(
            outcome.status.code() == Some(125) && outcome.stderr.contains(cause),
            "{outcome:?}"
        );
    }
    assert!(replay(&folder.path().join("absent")).stderr.contains("No such file"));
    let unusable = run(&mut offsim(["run", "--record", "/dev/null/folder", "--", "true"]));
    assert!(unusable.status.code() == Some(125) && unusable.stderr.contains("cannot record in"));
}

#[test]
fn kernels_on_shared_memory_are_not_recorded() {
    let (program, folder) =
        (Program::build("helpers/where.c", &["-DUNIFIED"]), tempfile::tempdir().unwrap());
    let outcome = run(program.under(&[]).env("OFFSIM_RECORD", folder.path())).success();
    assert!(outcome.stderr.contains("no kernel is recorded") && files_in(folder.path()).is_empty());
}

#[test]
fn the_entry_points_record_and_replay() {
    let (program, folder) =
        (Program::build("helpers/replay-tool.c", &[]), tempfile::tempdir().unwrap());
    run(program.under(&[]).current_dir(&folder)).success();
    let [recording, output] = &files_in(folder.path())[..] else { panic!("each makes a file") };
    replay(recording).success();
    assert_eq!(std::fs::read(output).unwrap(), [1i32, 42, 43].map(i32::to_ne_bytes).concat());
}
