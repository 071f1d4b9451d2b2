//! Marking the iterations of parallel loops in LLVM's assembly, as clang emits it before any pass.
//!
//! clang gives the blocks of each loop that has a directive the same names, in the same order: `cond`,
//! `body`, `inc` and `end`, after `omp.inner.for.`. The marks are calls of hooks that `adapters/hooks` has.

use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};

const DECLARATIONS: &str = "
declare void @__offsim_iteration(i32, i32, i32, i32, i32, i32) nounwind
declare void @__offsim_end_of_loop(i32) nounwind
declare void @__offsim_asks_for_thread() nounwind
declare void @__offsim_asks_for_team() nounwind
declare void @__offsim_atomic_load(ptr, i64, i32) nomerge nounwind
declare void @__offsim_atomic_update(ptr, i64, i32) nomerge nounwind
";

/// The atomic updates that ThreadSanitizer's pass replaces with calls.
const KNOWN_UPDATES: [&str; 7] = ["xchg", "add", "sub", "and", "or", "xor", "nand"];

/// A loop whose blocks are being read.
#[derive(Default)]
struct Loop<'a> {
    /// The lines of its first block, which loads the number of the iteration and compares it.
    condition: &'a [&'a str],
    /// The position of its body's label.
    body: usize,
    /// Whether the body is the user's. If not, it only hands a chunk of iterations to a team's threads.
    has_own_body: bool,
    /// The name of the loop's metadata, if it has any.
    metadata: Option<&'a str>,
}

/// A module's lines, and the changes to them.
struct Module<'a> {
    lines: &'a [&'a str],
    /// The definition of each piece of metadata, by its name.
    metadata: HashMap<&'a str, &'a str>,
    /// The text that takes the place of a line, by its position.
    changes: BTreeMap<usize, String>,
}

/// The module in `text`, with its marks.
pub(crate) fn mark(text: &str) -> String {
    let lines: Vec<_> = text.lines().collect();
    let metadata =
        lines.iter().filter(|it| it.starts_with('!')).filter_map(|it| it.split_once(" = "));
    let mut module =
        Module { lines: &lines, metadata: metadata.collect(), changes: BTreeMap::new() };
    module.mark_loops();
    module.mark_instructions();
    let changed =
        (0..lines.len()).map(|at| module.changes.get(&at).map_or(lines[at], String::as_str));
    let changed: Vec<_> = changed.collect();
    let functions = changed.split_inclusive(|&line| line == "}");
    let functions = functions.map(|function| module.with_source_names(function));
    functions.chain([DECLARATIONS.into()]).collect()
}

/// The name of the block that `line` starts, without the number that makes it unique.
fn label(line: &str) -> Option<&str> {
    let (name, _) = line.split_once(':').filter(|_| line.starts_with(['.', 'o']))?;
    Some(name.trim_end_matches(|it: char| it.is_ascii_digit()))
}

/// The word that follows `lead` in `line`.
fn word_after<'a>(line: &'a str, lead: &str) -> Option<&'a str> {
    line.split_once(lead)?.1.split([',', ' ', ')', '}', '"']).next()
}

impl<'a> Module<'a> {
    fn mark_loops(&mut self) {
        let mut open = Vec::<Loop<'a>>::new();
        // The identities of loops that take their chunks one by one, and so end later than their blocks do.
        let mut dispatched = Vec::new();
        for (at, line) in self.lines.iter().enumerate() {
            match (label(line), open.last_mut()) {
                (Some("omp.inner.for.cond"), _) => {
                    open.push(Loop { condition: self.block(at), ..Loop::default() });
                }
                (Some("omp.inner.for.body"), Some(it)) => it.body = at,
                (Some("omp.body.continue" | ".omp.sections.exit"), Some(it)) => {
                    it.has_own_body = true;
                }
                (Some("omp.inner.for.inc"), Some(it)) => {
                    it.metadata =
                        self.block(at).iter().find_map(|line| word_after(line, "!llvm.loop "));
                }
                (Some("omp.inner.for.end"), _) => {
                    let identity = open.pop().and_then(|it| self.mark_iteration(&it));
                    if self.block(at).iter().any(|line| line.contains("label %omp.dispatch.inc")) {
                        dispatched.push(identity);
                    } else {
                        self.mark_end(at, identity);
                    }
                }
                (Some("omp.dispatch.end"), _) => self.mark_end(at, dispatched.pop().flatten()),
                _ => {}
            }
        }
    }

    /// The instructions of the block whose label is at this position.
    fn block(&self, at: usize) -> &'a [&'a str] {
        let rest = &self.lines[at + 1..];
        &rest[..rest.iter().take_while(|line| line.starts_with(' ')).count()]
    }

    /// Marks the start of a loop's body, unless its iterations run in their order, and gives its identity.
    fn mark_iteration(&mut self, of_loop: &Loop<'_>) -> Option<u32> {
        // Threads that share a loop each get an upper bound from the library.
        let is_shared = of_loop.condition.iter().any(|line| line.contains(".ub"));
        let lanes = if is_shared { 0 } else { self.lanes(of_loop.metadata?)? };
        let load = of_loop.condition.first().filter(|_| of_loop.has_own_body)?;
        let (number, width) = (word_after(load, "  ")?, word_after(load, "= load ")?);
        let (at, mut hasher) = (of_loop.body, DefaultHasher::new());
        (self.lines.first(), at).hash(&mut hasher);
        let identity = hasher.finish() as u32;
        let (conversion, index) =
            (if width == "i32" { "bitcast" } else { "trunc" }, format!("%offsim.{at}"));
        let [shown, lanes] = [identity, lanes].map(u32::cast_signed);
        let call = format!(
            "@__offsim_iteration(i32 {shown}, i32 {lanes}, i32 1, i32 {index}, i32 0, i32 0)"
        );
        let label = self.lines[at];
        self.changes.insert(
            at,
            format!(
                "{label}\n  {index} = {conversion} {width} {number} to i32\n  call void {call}"
            ),
        );
        Some(identity)
    }

    fn mark_end(&mut self, at: usize, identity: Option<u32>) {
        if let Some(identity) = identity.map(u32::cast_signed) {
            self.changes.insert(
                at,
                format!("{}\n  call void @__offsim_end_of_loop(i32 {identity})", self.lines[at]),
            );
        }
    }

    /// How many iterations may run at once in the `simd` loop that has this metadata, if more than one.
    fn lanes(&self, name: &str) -> Option<u32> {
        let parts = self
            .metadata
            .get(name)?
            .split([',', ' ', '{', '}'])
            .filter_map(|it| self.metadata.get(it));
        parts.into_iter().find_map(|part| match word_after(part, "!{!\"")? {
            "llvm.loop.parallel_accesses" => Some(u32::MAX),
            "llvm.loop.vectorize.width" => word_after(part, "i32 ")?.parse().ok(),
            _ => None,
        })
    }

    fn mark_instructions(&mut self) {
        for (at, line) in self.lines.iter().enumerate().filter(|(_, line)| line.starts_with(' ')) {
            let calls = |name: &str| line.contains(&format!(" @{name}("));
            let change = if !line.contains(" @omp_get_") {
                mark_atomic(line)
            } else if calls("omp_get_thread_num") || calls("omp_get_ancestor_thread_num") {
                Some(format!("  call void @__offsim_asks_for_thread()\n{line}"))
            } else {
                calls("omp_get_team_num")
                    .then(|| format!("  call void @__offsim_asks_for_team()\n{line}"))
            };
            self.changes.extend(change.map(|change| (at, change)));
        }
    }

    /// The lines of one function as a text. LLVM makes a name unique by appending a number, so a private copy
    /// of `x` may be `x2`. Such a number is set off by a dot here, and a report can then leave it out.
    fn with_source_names(&self, function: &[&str]) -> String {
        let new_name = |line: &&'_ str| {
            let (_, declaration) =
                line.split_once("dbg_declare(").or(line.split_once("dbg.declare("))?;
            let (value, variable) =
                (word_after(declaration, "ptr %")?, word_after(declaration, " !")?);
            let name = word_after(self.metadata.get(&*format!("!{variable}"))?, "name: \"")?;
            let number = value.strip_prefix(name).filter(|it| it.parse::<u32>().is_ok())?;
            Some((value.to_owned(), format!("{name}.copy{number}")))
        };
        let names: HashMap<_, _> = function.iter().filter_map(new_name).collect();
        let text = function.join("\n") + "\n";
        let renamed = text.split('%').enumerate().map(|(at, part)| {
            let end = part
                .find(|it: char| !it.is_alphanumeric() && !"._$-".contains(it))
                .unwrap_or(part.len());
            let new = names.get(&part[..end]).filter(|_| at > 0);
            new.map_or_else(|| part.to_owned(), |new| format!("{new}{}", &part[end..]))
        });
        renamed.collect::<Vec<_>>().join("%")
    }
}

/// An atomic operation that the sanitizers would get wrong, with a call before it that says what it is.
/// They know only some of the updates, and show a load twice, once as an ordinary one.
fn mark_atomic(line: &str) -> Option<String> {
    const ORDERINGS: [&str; 6] = ["monotonic", "", "acquire", "release", "acq_rel", "seq_cst"];
    let (instruction, rest) = line.split_once(", align ")?;
    let (instruction, ordering) = instruction.rsplit_once(' ')?;
    let ordering = ORDERINGS.iter().position(|&it| it == ordering)?;
    let (hook, place) = match instruction.split_once("= atomicrmw ") {
        Some((_, operands)) => {
            let (operation, operands) = operands.trim_start_matches("volatile ").split_once(' ')?;
            (
                "update",
                operands.rsplit_once(", ").filter(|_| !KNOWN_UPDATES.contains(&operation))?.0,
            )
        }
        None => ("load", instruction.split_once("= load atomic ")?.1.split_once(", ")?.1),
    };
    // An atomic value is as large as its alignment.
    let size = rest.split(',').next()?;
    let location = word_after(rest, "!dbg ").map(|it| format!(", !dbg {it}")).unwrap_or_default();
    let call = format!("call void @__offsim_atomic_{hook}({place}, i64 {size}, i32 {ordering})");
    Some(format!("  {call}{location}\n{line}, !nosanitize !{{}}"))
}
