use std::ffi::OsStr;

use super::{Collector, Received, State, Writer};

fn collect(run: impl FnOnce(&OsStr)) -> Vec<Received> {
    let (collector, mut logs) = (Collector::new().unwrap(), Vec::new());
    let addresses = collector.addresses(None);
    collector.collect_during(|log| logs.push(log.unwrap()), || run(&addresses)).unwrap();
    logs
}

fn log(bytes: &[u8], state: State) -> Received {
    Received { bytes: bytes.to_vec(), state, has_crashed: false }
}

#[test]
fn a_log_has_whole_writes_and_says_if_one_did_not_fit() {
    let logs = collect(|addresses| {
        let mut full = Writer::open(addresses, 5).unwrap();
        full.append(b"ab");
        full.append(b"cde");
        drop(full);
        let mut overflowing = Writer::open(addresses, 5).unwrap();
        overflowing.append(b"ab");
        overflowing.append(b"cdef");
    });
    assert!(logs.contains(&log(b"abcde", State::Closed)), "{logs:?}");
    assert!(logs.contains(&log(b"ab", State::Overflowed)), "{logs:?}");
}

#[test]
fn replacing_keeps_the_last_contents_that_fit() {
    for (last, expected) in
        [(&b"ghij"[..], log(b"ghij", State::Closed)), (b"ghijk", log(b"ef", State::Overflowed))]
    {
        let logs = collect(|addresses| {
            let mut writer = Writer::open(addresses, 8).unwrap();
            for bytes in [b"abcd", &b"ef"[..], last] {
                writer.replace(bytes);
            }
        });
        assert_eq!(logs, [expected]);
    }
}

#[test]
fn more_logs_arrive_than_a_process_has_descriptors() {
    let logs = collect(|addresses| (0..3000).for_each(|_| _ = Writer::open(addresses, 1).unwrap()));
    assert_eq!(logs.len(), 3000);
}

#[test]
fn a_log_reaches_each_collector_in_the_list() {
    let mut inner = Vec::new();
    let outer = collect(|outer| {
        let collector = Collector::new().unwrap();
        let both = collector.addresses(Some(outer));
        let write = || Writer::open(&both, 8).unwrap().append(b"both");
        collector.collect_during(|log| inner.push(log.unwrap()), write).unwrap();
    });
    assert_eq!([inner, outer], [[log(b"both", State::Closed)], [log(b"both", State::Closed)]]);
}

#[test]
fn a_log_without_the_secret_is_ignored() {
    let logs = collect(|addresses| {
        let (name, _) = addresses.to_str().unwrap().split_once(',').unwrap();
        Writer::open(format!("{name},stale,").as_ref(), 8).unwrap().append(b"other");
    });
    assert_eq!(logs, []);
}

#[test]
fn a_collector_that_has_gone_cannot_be_reached() {
    let addresses = Collector::new().unwrap().addresses(None);
    assert!(Writer::open(&addresses, 8).is_err());
    assert!(Writer::open("/a/folder".as_ref(), 8).is_err());
}
