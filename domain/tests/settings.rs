//! Intel's environment variables, as people type them.

use offsim_domain::ByteLen;
use offsim_domain::intel::{Environment, Init, Settings, Verbosity};

fn environment(pairs: &[(&str, &str)]) -> Environment {
    pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect()
}

/// On a backend with four devices. Each warning is given as its variable.
fn read(pairs: &[(&str, &str)]) -> (Settings, Vec<String>) {
    let (settings, warnings) = Settings::read(&environment(pairs), 4);
    (settings, warnings.into_iter().map(|warning| warning.name).collect())
}

#[test]
fn each_variable_sets_its_own_setting() {
    let (settings, warnings) = read(&[
        ("OFFLOAD_REPORT", " 3\r"),
        ("H_TRACE", "0x2"),
        ("H_TIME", "1"),
        ("OMP_DEFAULT_DEVICE", "1"),
        ("OFFLOAD_INIT", "ON_START"),
        ("MIC_PROXY_IO", "0"),
        ("MIC_USE_2MB_BUFFERS", "64k"),
        ("OFFLOAD_ACTIVE_WAIT", "0"),
    ]);
    assert_eq!(settings.verbosity, Verbosity { report: 3, trace: 2, timers: true });
    assert_eq!(
        (settings.default_device, settings.init, settings.shows_output),
        (1, Init::OnStart, false)
    );
    assert!(warnings.is_empty(), "{warnings:?}");
    assert_eq!(read(&[("OFFLOAD_INIT", "on_offload_all")]).0.init, Init::OnOffloadAll);
}

#[test]
fn a_bare_size_counts_kibibytes() {
    let sizes = [("64", 64 << 10), ("16384B", 16 << 10), ("12m", 12 << 20), ("1.5 GiB", 3 << 29)];
    for (text, bytes) in sizes {
        assert_eq!(read(&[("MIC_STACKSIZE", text)]).0.stack_size, Some(ByteLen::new(bytes)));
    }
}

#[test]
fn a_bad_value_is_named_and_ignored_and_a_blank_one_is_unset() {
    let comparable = |mut settings: Settings| {
        settings.forwarding = read(&[]).0.forwarding;
        settings
    };
    for (name, value) in [
        ("OFFLOAD_REPORT", "4"),
        ("H_TRACE", "yes"),
        ("H_TIME", "-1"),
        ("OFFLOAD_DEVICES", "0;1"),
        ("OMP_DEFAULT_DEVICE", "-1"),
        ("OFFLOAD_INIT", "soon"),
        ("MIC_STACKSIZE", "12K"),
        ("MIC_STACKSIZE", "17K"),
        ("MIC_PROXY_IO", "off"),
        ("MIC_BUFFERSIZE", "99999999999999999T"),
        ("OFFLOAD_DMA_CHANNEL_COUNT", "two"),
    ] {
        for (value, warnings) in [(value, vec![name.to_owned()]), (" ", vec![])] {
            let (settings, found) = read(&[(name, value)]);
            assert_eq!((comparable(settings), found), (read(&[]).0, warnings));
        }
    }
}

#[test]
fn devices_are_chosen_by_the_backends_numbers() {
    let chosen = |list| {
        let (settings, warnings) = read(&[("OFFLOAD_DEVICES", list)]);
        (settings.devices, warnings.len())
    };
    assert_eq!(read(&[]).0.devices, [0, 1, 2, 3]);
    assert_eq!(chosen("3, 1,1,"), (vec![1, 3], 0));
    assert_eq!(chosen("2,4"), (vec![2], 1));
    assert_eq!(chosen("None"), (vec![], 0));
}

#[test]
fn with_no_prefix_a_device_has_the_hosts_environment() {
    let host = [("HOME", "/home"), ("MIC_ENV_PREFIX", ""), ("MIC_A", "1")];
    assert_eq!(read(&host).0.forwarding.for_device(0), environment(&host));
}

#[test]
fn a_prefix_forwards_only_its_own_variables() {
    let (settings, warnings) = read(&[
        ("HOME", "/home"),
        ("MICROBE", "no"),
        ("MIC_ENV_PREFIX", "MIC"),
        ("MIC_A", "all"),
        ("MIC_Z", "all"),
        ("MIC_1_ENV", r#"A=list|Z=list| B="x|y z"|C=a\|b|D="#),
        ("MIC_1_A", "own"),
        ("MIC_1_Z", "own"),
        ("MIC_2_ENV", r#""Z=quoted""#),
        ("MIC_3_ENV", "A=1|broken"),
        ("MIC_4K_BUFFER_RESERVE_SIZE", "1M"),
        ("MIC_LD_LIBRARY_PATH", "/mic"),
        ("LD_LIBRARY_PATH", "/host"),
    ]);
    let with = |own: &[_]| {
        environment(
            &[&[("A", "all"), ("Z", "all"), ("LD_LIBRARY_PATH", "/mic:/host")], own].concat(),
        )
    };
    let second = with(&[("A", "own"), ("Z", "own"), ("B", "x|y z"), ("C", "a|b"), ("D", "")]);
    let expected = [with(&[]), second, with(&[("Z", "quoted")]), with(&[])];
    assert_eq!([0, 1, 2, 3].map(|index| settings.forwarding.for_device(index)), expected);
    assert_eq!(warnings, ["MIC_3_ENV"]);
}
