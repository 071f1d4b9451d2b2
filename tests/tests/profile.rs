//! `offsim profile`, on programs whose traffic is known.

#![allow(clippy::unwrap_used)]

use std::collections::BTreeSet;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::sync::LazyLock;

use offsim_tests::{Outcome, Program, fixture, marked_line, offsim, plain, run};
use serde_json::{Value, json};
use tempfile::TempDir;

const SOURCE: &str = "helpers/profiled.c";
/// The bytes of each of its arrays.
const ARRAY: u64 = 8192;
const MARKED_UP_FILE: &str = "</title><script>document.title='run'</script>&amp;\"\x1b[31m.c";

/// A static is never dropped, so this lies where cargo cleans up.
static PROGRAM: LazyLock<std::path::PathBuf> = LazyLock::new(|| {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("profiled");
    let built = Program::build(SOURCE, &["-g", "-O1"]);
    let draft =
        tempfile::NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap().into_temp_path();
    run(plain("cp").arg("-p").arg(&built.path).arg(&draft)).success();
    draft.persist(&path).unwrap();
    path
});

/// A run, with all of its files.
struct Profiled {
    outcome: Outcome,
    figures: Value,
    folder: TempDir,
}

impl Profiled {
    fn new(options: &[&str], arguments: &[&str]) -> Self {
        Self::of(&PROGRAM, options, arguments)
    }

    fn of(program: &Path, options: &[&str], arguments: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut command =
            offsim("profile --json figures --trace trace --html page.html".split(' '));
        let outcome = run(command.args(options).arg(program).args(arguments).current_dir(&folder));
        let figures = std::fs::read(folder.path().join("figures")).expect(&outcome.stderr);
        Self { outcome, figures: serde_json::from_slice(&figures).unwrap(), folder }
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.folder.path().join(name)).unwrap()
    }

    fn row(&self, mark: &str) -> &Value {
        let line = marked_line(SOURCE, mark);
        list(&self.figures["rows"]).find(|row| row["location"]["line"] == line).unwrap()
    }

    fn events(&self) -> Vec<Value> {
        let trace: Value = serde_json::from_str(&self.read("trace")).unwrap();
        list(&trace["traceEvents"]).cloned().collect()
    }

    /// The page, as Chromium has it once it has loaded.
    fn document(&self) -> String {
        offsim_tests::document(&self.folder.path().join("page.html"))
    }

    #[track_caller]
    fn says(&self, words: &str) {
        assert!(self.outcome.stderr.contains(words), "no {words:?} in:\n{}", self.outcome.stderr);
    }
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().unwrap().iter()
}

fn counts(row: &Value) -> [u64; 5] {
    ["launches", "bytes_to_device", "bytes_to_host", "allocations", "peak_memory"]
        .map(|name| row[name].as_u64().unwrap())
}

#[test]
fn each_directive_has_a_row_with_exact_figures() {
    let run = Profiled::new(&[], &["tidy"]);
    assert_eq!(counts(run.row("data")), [0, ARRAY, 0, 1, ARRAY]);
    assert_eq!(counts(run.row("kernel")), [5, 0, 0, 0, ARRAY]);
    assert_eq!(counts(run.row("update")), [0, 0, ARRAY / 2, 0, ARRAY]);
    assert_eq!(counts(&run.figures["total"]), [5, ARRAY, ARRAY / 2, 1, ARRAY]);
    assert!(run.row("kernel")["kernel_ns"].as_u64() > Some(0));
    assert_eq!((list(&run.figures["rows"]).count(), &run.figures["waste"]), (3, &json!([])));

    let place = format!("profiled.c:{} ", marked_line(SOURCE, "data"));
    let line = run.outcome.stderr.lines().find(|line| line.contains(&place)).unwrap();
    let cells: Vec<_> = line.split_whitespace().skip(1).collect();
    assert_eq!(cells.join(" "), "target data - - 8.00 KiB - 1 8.00 KiB");
    assert!(run.outcome.status.success());
}

#[test]
fn offloads_of_intels_dialect_have_rows_and_waste_too() {
    let run = Profiled::of(env!("CARGO_BIN_EXE_rust-program").as_ref(), &[], &[]);
    let row = &run.figures["rows"][0];
    assert!(row["location"]["file"].as_str().unwrap().ends_with("rust-program.rs"), "{row}");
    assert_eq!((&row["directive"], &counts(row)[..3]), (&json!("offload"), &[2, 80, 80][..]));
    assert!(row["kernel_ns"].as_u64() >= Some(4_000_000), "each kernel sleeps for 2 ms");

    let run = Profiled::of(env!("CARGO_BIN_EXE_rust-program").as_ref(), &[], &["wasteful"]);
    assert_eq!(run.figures["processes"][0]["is_complete"], true, "though no device was dropped");
    run.says("`argument 0` is sent to the device again, unchanged");
    run.says("(in Rust, a `Resident`)");
}

#[test]
fn waste_is_named_with_its_line_and_its_fix() {
    let run = Profiled::new(&[], &["wasteful"]);
    let found: BTreeSet<_> = list(&run.figures["waste"])
        .map(|it| {
            format!("{} {} {} {}", it["kind"], it["variable"], it["location"]["line"], it["count"])
        })
        .collect();
    let expected = [
        ("sent-again", "a", "loop", 3),
        ("sent-again", "b", "loop", 3),
        ("device-round-trip", "b", "loop", 4),
        ("host-round-trip", "c", "loop", 3),
        ("allocation-in-loop", "a", "loop", 3),
        ("allocation-in-loop", "b", "loop", 3),
        ("allocation-in-loop", "c", "loop", 3),
        ("fetched-again", "c", "refetch", 1),
    ];
    let expected = expected.map(|(kind, name, mark, count)| {
        format!("{kind:?} {name:?} {} {count}", marked_line(SOURCE, mark))
    });
    assert_eq!(found, expected.into());
    run.says("4 needless copies, 32.0 KiB in all");
    run.says("help: if no kernel ever writes it, map it `to`");
    run.says(&format!(
        "had moved at {}:{}",
        fixture(SOURCE).display(),
        marked_line(SOURCE, "fetch")
    ));
}

#[test]
fn data_that_differs_in_one_byte_or_in_its_place_is_no_waste() {
    let run = Profiled::new(&[], &["frugal"]);
    assert_eq!(run.figures["waste"], json!([]));
    assert_eq!(counts(&run.figures["total"]), [0, 202 * ARRAY, 0, 3, 2 * ARRAY]);
}

#[test]
fn transfer_time_is_estimated_only_for_a_stated_link() {
    let run = Profiled::new(&["--link", "1 GB/s, 5us"], &["tidy"]);
    assert_eq!(run.row("data")["estimated_transfer_ns"], 5000 + ARRAY);
    assert_eq!(run.figures["total"]["estimated_transfer_ns"], 10_000 + ARRAY * 3 / 2);
    run.says("transfer (estimate)");
    run.says("an estimate, not a measurement");
    assert!(!Profiled::new(&[], &["tidy"]).outcome.stderr.contains("estimate"));
}

#[test]
fn a_budget_holds_to_the_byte() {
    for (option, enough, too_little, words) in [
        ("--max-transfer", "12 KiB", "12287", "12.0 KiB is 1 B over --max-transfer"),
        ("--max-memory", "8k", "7.5kb", "8.00 KiB is 512 B over --max-memory 7.50 KiB"),
        ("--max-launches", "5", "4", "5 is 1 over --max-launches 4; most at"),
    ] {
        Profiled::new(&[option, enough], &["tidy"]).outcome.success();
        let run = Profiled::new(&[option, too_little], &["tidy"]);
        assert_eq!(
            (run.outcome.status.code(), &run.figures["budgets"][0]["holds"]),
            (Some(67), &json!(false))
        );
        run.says(words);
    }
}

#[test]
fn bad_options_are_refused_before_the_program_runs() {
    for (option, value, words) in [
        ("--max-transfer", "1,5M", "give a size such as"),
        ("--max-memory", "-1", "give a size such as"),
        ("--max-transfer=1", "MiB", "write a size as one word"),
        ("--max-launches", "many", "give a whole number"),
        ("--link", "pcie9", "the presets are"),
        ("--html", "/dev/null/page.html", "cannot write"),
    ] {
        let Outcome { status, stdout, stderr } =
            run(&mut offsim(["profile", option, value, "echo", "ran"]));
        assert!(!status.success() && stdout.is_empty() && stderr.contains(words), "{stderr}");
    }
}

#[test]
fn the_end_of_a_program_is_passed_on_and_never_hides_a_gap() {
    assert_eq!(
        Profiled::new(&["--max-launches", "1"], &["tidy", "fails"]).outcome.status.code(),
        Some(3)
    );
    let killed = Profiled::new(&[], &["killed"]);
    assert_eq!(killed.outcome.status.signal(), Some(9));
    killed.says("its figures are lower bounds");
    let abrupt = Profiled::new(&["--max-launches", "1"], &["skips-exit"]);
    assert_eq!(abrupt.outcome.status.code(), Some(67));
    let forked = Profiled::new(&["--max-launches", "10"], &["forks"]);
    assert_eq!((forked.outcome.status.code(), counts(&forked.figures["total"])[0]), (Some(0), 10));
    Profiled::new(&[], &["nothing"]).says("the program never offloaded");
}

#[test]
fn a_lost_device_leaves_the_figures_so_far() {
    let run = Profiled::new(&["--lose-device", "5"], &["tidy"]);
    assert_eq!(counts(&run.figures["total"])[..2], [4, ARRAY]);
    assert_eq!(run.figures["is_complete"], false);
}

#[test]
fn a_profile_counts_the_work_of_one_inside_it() {
    let (inner, program) = (offsim(["profile"]), PROGRAM.to_str().unwrap());
    let arguments = ["profile", "--json", "-", program, "tidy"];
    let run = Profiled::of(inner.get_program().as_ref(), &["--max-launches", "4"], &arguments);
    let inner: Value = serde_json::from_str(&run.outcome.stdout).unwrap();
    assert_eq!([&inner, &run.figures].map(|it| counts(&it["total"])[0]), [5, 5]);
    assert_eq!(run.outcome.status.code(), Some(67));
}

#[test]
fn the_trace_has_a_track_for_each_host_thread_and_pipeline() {
    let events = Profiled::new(&[], &["threads"]).events();
    let bars = |prefix: &str, activity: &str| -> Vec<usize> {
        let is_named =
            |it: &&Value| it["args"]["name"].as_str().is_some_and(|name| name.starts_with(prefix));
        let tracks = events.iter().filter(|it| it["name"] == "thread_name").filter(is_named);
        let count = |track: &Value| {
            events.iter().filter(|it| it["tid"] == track["tid"] && it["cat"] == activity).count()
        };
        tracks.map(count).collect()
    };
    assert_eq!(bars("host thread", "copy to device"), [1, 1]);
    assert_eq!(bars("host thread", "wait for device"), [5, 5]);
    assert_eq!(bars("device 0, pipeline", "kernel").iter().sum::<usize>(), 10);
    let memory = events.iter().rfind(|it| it["ph"] == "C").unwrap();
    assert_eq!((&memory["name"], &memory["args"]["bytes"]), (&json!("device 0 memory"), &json!(0)));
}

#[test]
fn the_page_loads_in_a_browser_and_markup_stays_text() {
    let run = Profiled::new(&[], &["marked-up"]);
    let document = run.document();
    for element in ["<script", "<img", "<b>", "<link", "href=", "url("] {
        assert!(!document.contains(element), "{element} in {document}");
    }
    assert!(document.contains("<title>offsim profile of `profiled`"));
    assert!(document.contains("<td class=\"\">script&gt;&amp;amp;\""), "the end of the path");
    assert!(document.contains("&lt;img src=x&gt;&lt;b&gt;bold&lt;/b&gt;"), "the variable");
    assert_eq!(document.matches("<rect class=\"kernel\"").count(), 3);
    assert!(document.split_once("id=\"memory\"").unwrap().1.contains("<path d=\"M0"));

    let line = format!("{MARKED_UP_FILE}:7");
    assert_eq!(
        run.events()
            .iter()
            .filter(|it| it["cat"] == "kernel" && it["args"]["line"] == line)
            .count(),
        3
    );
    assert_eq!(run.figures["rows"][0]["location"]["file"], MARKED_UP_FILE);
    assert!(!run.outcome.stderr.contains('\x1b'), "a terminal would obey it");
}

#[test]
fn waste_is_grouped_by_its_cause_and_the_dearest_comes_first() {
    let run = Profiled::of(&Program::build("helpers/every-waste.c", &["-g"]).path, &[], &[]);
    let heads: Vec<_> = run.outcome.stderr.lines().filter(|it| it.starts_with("waste[")).collect();
    assert!(heads[0].contains("`constant`, `result` and `unchanged` are allocated"), "{heads:?}");
    assert!(heads.len() == 5 && heads[4].starts_with("waste[fetched-again]"), "{heads:?}");
    assert_eq!(list(&run.figures["waste"]).count(), 8, "tools still get each variable");

    let document = run.document();
    let at = |text: &str| document.find(text).unwrap();
    assert!(at("<h2>Waste") < at("<h2>Directives") && at("<h2>Directives") < at("<h2>Timeline"));
    // The line that only allocates costs least, although it is the second in the source.
    assert!(at(">every-waste.c:15</td>") < at(">every-waste.c:10</td>"));
}

/// The run, once it is shown to take no more memory than one that has just filled its timeline.
fn bounded_run(launches: u64) -> Profiled {
    let [short, long] =
        [30_000, launches].map(|it| Profiled::new(&[], &["launch", &it.to_string()]));
    let [before, after] =
        [&short, &long].map(|it| it.outcome.stdout.trim().parse::<u64>().unwrap());
    println!("heap in use: {before} KiB, and {after} KiB with {launches} launches");
    assert!(after < before + 2048);
    assert_eq!(long.figures["total"]["launches"], launches);
    let kernels = long.events().into_iter().filter(|it| it["cat"] == "kernel");
    assert_eq!(kernels.map(|it| it["args"]["steps"].as_u64().unwrap()).sum::<u64>(), launches);
    assert!(long.read("trace").len() < 16 << 20 && long.read("page.html").len() < 1 << 20);
    long
}

#[test]
fn a_long_run_takes_bounded_space() {
    bounded_run(150_000);
}

#[test]
#[ignore = "it is long; tests/run --full has it"]
fn ten_million_launches_take_bounded_space_and_their_page_is_small() {
    let document = bounded_run(10_000_000).document();
    assert!(document.contains("<dd>10,000,000</dd>"));
    assert!((500..=4000).contains(&document.matches("<rect").count()));
}
