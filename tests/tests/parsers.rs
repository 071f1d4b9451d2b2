//! The fuzz targets, on what fuzzing has found and on seeded inputs.

#![allow(clippy::unwrap_used)]

#[path = "../fuzz/src/mod.rs"]
#[allow(unreachable_pub, reason = "it is also the root of a library")]
mod fuzz;

use offsim_domain::SplitMix64;
use offsim_tests::fixture;

/// Gives `parser` each input that once failed, and then `sample` with seeded changes.
fn try_inputs(name: &str, parser: fn(&[u8]), sample: &[u8]) {
    // A parser of which nothing was found has no folder.
    for file in fixture("fuzz/found").join(name).read_dir().into_iter().flatten() {
        let path = file.unwrap().path();
        println!("{}", path.display());
        parser(&std::fs::read(path).unwrap());
    }
    let mut random = SplitMix64::new(1);
    for _ in 0..2000 {
        let mut input = sample.to_vec();
        for _ in 0..random.next_u64() % 32 {
            input[random.next_u64() as usize % sample.len().min(256)] = random.next_u64() as u8;
        }
        parser(&input);
    }
}

#[test]
fn descriptors() {
    try_inputs("descriptors", fuzz::descriptors, &[17; 256]);
}

#[test]
fn images() {
    try_inputs("images", fuzz::images, &std::fs::read("/bin/true").unwrap());
}

#[test]
fn recordings() {
    let sample = std::fs::read(fixture("formats/version-1.offsim")).unwrap();
    try_inputs("recordings", fuzz::recordings, &sample);
}

#[test]
fn wire() {
    let entry_with_two_steps = [&[4, 0, 0, 0, 2][..], &[0; 200]].concat();
    try_inputs("wire", fuzz::wire, &entry_with_two_steps);
}
