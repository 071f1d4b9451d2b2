//! The manual: its tutorial and its guide to backends print what they say, and its links lead
//! somewhere.

#![allow(clippy::unwrap_used)]

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use offsim_tests::{fixture, offsim, plain, run, socket_libdir};
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd, TextMergeStream};

/// What the tests need to know of one Markdown file.
#[derive(Default)]
struct Page {
    /// The destination of each link and image.
    links: Vec<String>,
    /// The anchor of each heading.
    anchors: HashSet<String>,
    /// Each fenced code block: the words after its opening fence, and its text.
    blocks: Vec<(String, String)>,
}

impl Page {
    fn read(path: &Path) -> Self {
        let markdown = std::fs::read_to_string(path).unwrap();
        let (mut page, mut text) = (Self::default(), String::new());
        let mut fence = None;
        for event in TextMergeStream::new(Parser::new_ext(&markdown, Options::ENABLE_TABLES)) {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string());
                }
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(words))) => {
                    fence = Some(words.into_string());
                    text.clear();
                }
                Event::Text(more) | Event::Code(more) => text.push_str(&more),
                Event::End(TagEnd::Heading(_)) => page.anchors.extend([anchor(&text)]),
                Event::End(TagEnd::CodeBlock) => {
                    page.blocks.extend(fence.take().map(|words| (words, text.clone())));
                }
                _ => {}
            }
        }
        page
    }
}

/// The anchor that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    let is_kept = |character: &char| character.is_alphanumeric() || "-_".contains(*character);
    heading.to_lowercase().replace(' ', "-").chars().filter(is_kept).collect()
}

/// The Markdown files in a folder and below it, except in cargo's output.
fn markdown_files(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in folder.read_dir().unwrap().map(Result::unwrap) {
        let path = entry.path();
        if entry.file_type().unwrap().is_dir() {
            if !path.ends_with("target") && !path.ends_with(".git") {
                files.extend(markdown_files(&path));
            }
        } else if path.extension().is_some_and(|extension| extension == "md") {
            files.push(path.canonicalize().unwrap());
        }
    }
    files
}

/// The file that a relative link on `page` leads to, if the file and the link's anchor exist.
fn resolve(page: &Path, link: &str) -> Option<PathBuf> {
    let (path, anchor) = link.split_once('#').map_or((link, None), |(path, it)| (path, Some(it)));
    let file = match path {
        "" => page.to_owned(),
        _ => page.parent()?.join(path).canonicalize().ok()?,
    };
    anchor.is_none_or(|anchor| Page::read(&file).anchors.contains(anchor)).then_some(file)
}

#[test]
fn every_relative_link_and_anchor_resolves() {
    let (mut checked, mut broken) = (0, Vec::new());
    for page in markdown_files(&fixture("..")) {
        for link in Page::read(&page).links.iter().filter(|link| !link.contains("://")) {
            checked += 1;
            if resolve(&page, link).is_none() {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "these links lead nowhere:\n{}", broken.join("\n"));
    assert!(checked > 0);
}

#[test]
fn the_index_lists_every_page() {
    let index = fixture("../docs/README.md").canonicalize().unwrap();
    let listed: HashSet<_> =
        Page::read(&index).links.iter().filter_map(|link| resolve(&index, link)).collect();
    let mut missing = markdown_files(&fixture("../docs"));
    missing.retain(|page| *page != index && !listed.contains(page));
    assert!(missing.is_empty(), "the index lacks {missing:?}");
}

/// Applies a `diff` block to a file, in which the old lines must occur exactly once.
fn edit(file: &Path, diff: &str) {
    let without = |sign: char| -> String {
        let lines = diff.split_inclusive('\n');
        lines.filter(|line| !line.starts_with(sign)).map(|line| &line[1..]).collect()
    };
    let (text, old, new) = (std::fs::read_to_string(file).unwrap(), without('+'), without('-'));
    assert_eq!(text.matches(&old).count(), 1, "this edit does not apply:\n{diff}");
    std::fs::write(file, text.replace(&old, &new)).unwrap();
}

/// Runs the `$` lines of a `console` block in one shell. They must print the block's other lines.
fn replay(session: &str, folder: &Path) {
    let (mut script, mut expected) = (String::from("exec 2>&1\n"), String::new());
    for line in session.split_inclusive('\n') {
        match line.strip_prefix("$ ") {
            Some(command) => script.push_str(command),
            None => expected.push_str(line),
        }
    }

    // The shell must find the `offsim` of this checkout, and give it the tests' settings.
    let command = offsim::<&str>([]);
    let mut path = vec![Path::new(command.get_program()).parent().unwrap().to_owned()];
    path.extend(std::env::split_paths(&std::env::var_os("PATH").unwrap()));
    let mut shell = plain("sh");
    shell.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell.env("PATH", std::env::join_paths(path).unwrap()).env("SOURCE", fixture(".."));

    let printed = run(shell.args(["-c", &script]).current_dir(folder)).stdout;
    assert!(printed == expected, "the tutorial shows:\n{session}\nbut the output is:\n{printed}");
}

/// Does what a reader does: saves or edits the file of each block that has `file=NAME` after its
/// language, and types each `console` block.
#[test]
fn the_tutorial_prints_what_it_says() {
    let folder = tempfile::tempdir().unwrap();
    let mut sessions = 0;
    for (words, text) in Page::read(&fixture("../docs/checking/tutorial.md")).blocks {
        match words.split_once(" file=") {
            Some(("diff", name)) => edit(&folder.path().join(name), &text),
            Some((_, name)) => std::fs::write(folder.path().join(name), text).unwrap(),
            None if words == "console" => {
                replay(&text, folder.path());
                sessions += 1;
            }
            None => assert_eq!(words, "yaml", "only the workflow may go untested"),
        }
    }
    assert!(sessions > 0 && folder.path().join("offsim.xml").exists());
}

/// Saves the files of the guide to writing a backend in `folder`, where a file's blocks follow one
/// another. Returns their names, and the blocks that are not files.
fn save_backend_guide(folder: &Path) -> (HashSet<String>, Vec<(String, String)>) {
    let (mut names, mut others) = (HashSet::new(), Vec::new());
    for (words, text) in Page::read(&fixture("../docs/backends/writing.md")).blocks {
        let Some((_, name)) = words.split_once(" file=") else {
            others.push((words, text));
            continue;
        };
        let path = folder.join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        let start = std::fs::read_to_string(&path).map_or(String::new(), |start| start + "\n");
        std::fs::write(path, start + &text).unwrap();
        names.insert(name.to_owned());
    }
    (names, others)
}

/// The workspace builds the example and runs its conformance tests, so this need not.
#[test]
fn the_backend_guide_shows_the_example_and_its_output() {
    let folder = tempfile::tempdir().unwrap();
    let (mut names, blocks) = save_backend_guide(folder.path());
    names.retain(|name| Path::new(name).extension().unwrap() == "rs");
    assert_eq!(names.len(), 5);
    for name in names {
        let [shown, real] = [folder.path(), &fixture("backend")]
            .map(|folder| std::fs::read_to_string(folder.join(&name)).unwrap());
        assert!(shown == real, "the guide's {name} is not the example's:\n{shown}");
    }
    std::os::unix::fs::symlink(socket_libdir(), folder.path().join("libraries")).unwrap();
    replay(&blocks.iter().find(|(words, _)| words == "console").unwrap().1, folder.path());
}

#[test]
#[ignore = "it builds offsim again, outside the workspace"]
fn the_backend_guide_works_in_an_empty_folder() {
    let (folder, checkout) = (tempfile::tempdir().unwrap(), fixture(".."));
    let (_, blocks) = save_backend_guide(folder.path());
    // The guide's crates come from this checkout, and all others have its versions.
    let patches = ["domain", "ports", "adapters/backend", "adapters/omptarget"].map(|path| {
        let (name, path) = (path.rsplit('/').next().unwrap(), checkout.join(path));
        format!("patch.crates-io.offsim-{name}.path = '{}'\n", path.display())
    });
    std::fs::create_dir(folder.path().join(".cargo")).unwrap();
    std::fs::write(folder.path().join(".cargo/config.toml"), patches.concat()).unwrap();
    for lock in ["Cargo.lock", "omptarget/Cargo.lock"] {
        std::fs::copy(checkout.join("Cargo.lock"), folder.path().join(lock)).unwrap();
    }
    let mut printed = String::new();
    for (words, text) in blocks {
        if words == "sh" {
            // A build takes longer than `run` allows.
            let output = plain("sh").args(["-ec", &text]).current_dir(&folder).output().unwrap();
            printed += &String::from_utf8_lossy(&[output.stdout, output.stderr].concat());
            assert!(output.status.success(), "{printed}");
        } else if words == "console" {
            replay(&text, folder.path());
        }
    }
    assert!(printed.contains("output_keeps_its_order ... ok"), "{printed}");
    assert!(folder.path().join("sum").exists());
}

/// Each `text` block is the finding of the instrumented build in the block, or in the script, before it.
#[test]
fn the_readme_shows_real_findings() {
    let (blocks, folder) =
        (Page::read(&fixture("../README.md")).blocks, tempfile::tempdir().unwrap());
    let app = folder.path().join("app");
    let examples: Vec<_> =
        blocks.array_windows().filter(|[_, (words, _)]| words == "text").collect();
    assert_eq!(examples.len(), 2);
    for [(_, commands), (_, finding)] in examples {
        let script = std::fs::read_to_string(fixture("..").join(commands.trim()));
        let commands = script.as_ref().unwrap_or(commands);
        let build = commands.lines().find(|line| line.contains(" --check ")).unwrap();
        let words = build.split(' ').skip(1).take_while(|&word| word != "-o");
        run(offsim(words).arg("-o").arg(&app).current_dir(fixture(".."))).success();
        let stderr = run(offsim(["check", "--"]).arg(&app).current_dir(fixture(".."))).stderr;
        assert!(stderr.contains(finding), "{stderr}");
    }
}
