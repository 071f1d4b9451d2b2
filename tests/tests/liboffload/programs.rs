//! Correct programs that were linked to GCC's libraries.

use offsim_tests::{offsim, run};

use crate::BACKENDS;
use crate::build::{Built, On, Pair, REFERENCE};

#[test]
fn every_probe_passes_on_each_backend_with_either_type_of_sink() {
    let mut pair = Pair::new("intel/probe.cpp", &[], &["-no-pie"]);
    let cases = run(&mut On::Simulator.command(&pair.host.path)).success().stdout;
    assert_eq!(cases.lines().count(), 21);
    let position_independent = Built::new("intel/probe.cpp", "sink", false, &["-fPIE", "-pie"]);
    for next in [Some(position_independent), None] {
        for (on, name) in cases.lines().flat_map(|name| BACKENDS.map(|on| (on, name))) {
            assert_eq!(run(&mut pair.case(on, name)).success().stdout, "ok\n", "{name} on {on:?}");
        }
        pair.sink = next.unwrap_or(pair.sink);
    }
}

#[test]
fn the_command_serves_a_program_that_has_the_path_of_gccs_libraries() {
    let rpath = format!("-Wl,--disable-new-dtags,-rpath,{}/lib", *REFERENCE);
    let Pair { host, sink } = Pair::new("intel/probe.cpp", &[&rpath], &[&rpath]);
    // GCC's runtime aborts in this case.
    let served = run(offsim(["run", "--"]).args([&host.path, &sink.path]).arg("preallocated"));
    assert_eq!(served.success().stdout, "ok\n");
}

#[test]
fn library_images_load_into_the_bare_sink_and_into_one_that_needs_them() {
    let host = Built::new("intel/library.cpp", "host", true, &[]);
    let flags = ["-shared", "-fPIC", "-Wl,-soname,libkernels.so"];
    let library = Built::new("intel/library.cpp", "libkernels.so", false, &flags);
    let sink = Built::new(
        "intel/linked.cpp",
        "sink",
        false,
        &[library.path.to_str().unwrap(), "-Wl,--allow-shlib-undefined"],
    );
    for on in BACKENDS {
        let bare = run(on.command(&host.path).arg(&library.path)).success();
        assert_eq!(bare.stdout, "ok\n");
        for words in ["goes on without `libkernels.so`", "no entry `accumulate`"] {
            assert!(bare.stderr.contains(words), "{}", bare.stderr);
        }
        let linked = run(on.command(&host.path).args([&library.path, &sink.path])).success();
        assert_eq!((&*linked.stdout, &*linked.stderr), ("ok\n", ""));
    }
}

#[test]
fn gccs_plugin_for_libgomp_works() {
    let (sources, folder) = (format!("{}/src", *REFERENCE), tempfile::tempdir().unwrap());
    let [begin, main, end] = ["runtime/ofldbegin", "plugin/offload_target_main", "runtime/ofldend"]
        .map(|name| format!("{sources}/{name}.cpp"));
    let sink = Built::new(&begin, "sink", false, &[&main, &end, "-O0", "-no-pie", "-lgomp"]);
    let elf = std::fs::read(&sink.path).unwrap();
    let (len, bytes) = (elf.len(), format!("{elf:?}").replace(['[', ']'], ""));
    let image = format!(
        "const struct {{ long size; char name[5]; unsigned char data[{len}]; }} \
         main_target_image = {{{len}, \"sink\", {{{bytes}}}}};"
    );
    std::fs::write(folder.path().join("main_target_image.h"), image).unwrap();
    let headers = [folder.path().to_str().unwrap(), &sources, &format!("{sources}/plugin")]
        .map(|it| format!("-I{it}"));
    let host =
        Built::new("intel/plugin.cpp", "host", true, &headers.each_ref().map(String::as_str));
    let library = Built::new("intel/plugin-kernel.cpp", "kernel.so", false, &["-shared", "-fPIC"]);
    for on in BACKENDS {
        let printed = run(on.command(&host.path).arg(&library.path)).success().stdout;
        assert_eq!(printed, "2 entries, 10\n2 entries, 11\n");
    }
}

#[test]
fn random_programs_leave_the_same_bytes_as_on_gccs_runtime() {
    const OFFLOADS: usize = 60;
    let pair = Pair::new("intel/random.cpp", &[], &["-no-pie"]);
    let cases = std::env::var("PROPTEST_CASES").map_or(256, |cases| cases.parse().unwrap());
    for seed in 0..=cases / 100 {
        let printed = |on| {
            run(pair.case(on, "random").args([seed, OFFLOADS].map(|it: usize| it.to_string())))
                .success()
                .stdout
        };
        let expected = printed(On::Gcc);
        let expected: Vec<_> = expected.split("offload").collect();
        assert_eq!(expected.len(), 1 + OFFLOADS);
        for on in BACKENDS {
            let ours = printed(on);
            assert_eq!(ours.split("offload").count(), expected.len());
            for (step, (ours, expected)) in ours.split("offload").zip(&expected).enumerate() {
                assert_eq!(ours, *expected, "offload {step} of seed {seed} on {on:?}");
            }
        }
    }
}
