//! A plug-in for GCC that marks the start of each iteration of a parallel loop.
//!
//! GCC turns such a loop into an ordinary one, so only the compiler knows where its iterations start.
//! The plug-in runs just before that happens, and adds calls of the hooks that `adapters/hooks` has for it.
//!
//! It needs none of GCC's headers, which few users have installed. [`gcc`] has all that it knows of the
//! compiler, and this file decides what to mark.

#![expect(clippy::cast_possible_truncation, reason = "the numbers are hashes, or below ten")]

mod gcc;

use std::ffi::{CStr, c_char, c_int, c_void};
use std::hash::{DefaultHasher, Hash, Hasher};

use gcc::{Gcc, Kind, Loop, Place};

/// The first pass that looks at directives. They are still nested as the source has them.
const PASS: &CStr = c"*diagnose_omp_blocks";
/// The most indices of collapsed loops that a mark has.
const MAX_DEPTH: usize = 3;

/// GCC loads only a plug-in that says this of its licence.
#[unsafe(no_mangle)]
static plugin_is_GPL_compatible: c_int = 0;

/// GCC's entry point. The record starts with the plug-in's name.
///
/// # Safety
/// GCC is the caller.
#[unsafe(no_mangle)]
unsafe extern "C" fn plugin_init(name: &*const c_char, _: *const c_void) -> c_int {
    // SAFETY: this process is GCC, and the name is the one that it has given.
    let started = unsafe { gcc::before_pass(*name, PASS, mark_function) };
    started.map_or_else(
        |missing| {
            let missing = missing.to_string_lossy();
            eprintln!(
                "offsim: error: this GCC lacks `{missing}`; --check=races needs GCC 12 to 16"
            );
            1
        },
        |()| 0,
    )
}

/// What the loops of a construct were found to be.
#[derive(Clone, Copy)]
enum Marked {
    /// Their iterations run one after another.
    Sequential,
    /// Their iterations are marked, with this identity.
    As(u32),
    /// Their iterations may run at once, but GCC needs the body as it is.
    Unseen,
}

fn mark_function(gcc: &Gcc) {
    gcc.edit_function(&mut |place| _ = mark(gcc, place, ""));
}

/// Marks the statement at `place`, and all within it. `region` is the directive of OpenACC's compute region
/// around it, if there is one.
fn mark(gcc: &Gcc, place: &mut Place<'_>, region: &str) -> Option<Marked> {
    match place.kind() {
        Kind::Call => {
            let text = place.text();
            if text.contains("omp_get_thread_num") || text.contains("omp_get_ancestor_thread_num") {
                place.insert_before(gcc.call(c"__offsim_asks_for_thread", &[], &[]));
            } else if text.contains("omp_get_team_num") {
                place.insert_before(gcc.call(c"__offsim_asks_for_team", &[], &[]));
            }
            None
        }
        Kind::Target => {
            let text = place.text();
            let directive = first_line(&text);
            let inner = if directive.contains(" oacc_") { directive } else { "" };
            place.edit_body(&mut |place| _ = mark(gcc, place, inner));
            None
        }
        Kind::Loop(of_loop) => Some(mark_loop(gcc, place, &of_loop, region)),
        Kind::Other => None,
    }
}

/// A combined construct is a nest of loops, of which the innermost has the body and the outermost the end.
fn mark_loop(gcc: &Gcc, place: &mut Place<'_>, of_loop: &Loop, region: &str) -> Marked {
    let (text, mut inner) = (place.text(), Marked::Sequential);
    place.edit_body(&mut |place| inner = mark(gcc, place, region).unwrap_or(inner));
    let marked = match lanes(of_loop, &text, region) {
        _ if of_loop.has_inner_part => inner,
        _ if first_line(&text).contains("inscan") => Marked::Unseen,
        None => Marked::Sequential,
        // A call beside such a loop would change how GCC cuts the region up, which it then gets wrong.
        Some(_) if region.contains("oacc_kernels") && decomposes_kernels() => {
            place.prepend_to_body(gcc.call(c"__offsim_unseen_loop", &[], &[]));
            Marked::Sequential
        }
        Some(lanes) => {
            let mut hasher = DefaultHasher::new();
            text.hash(&mut hasher);
            let identity = hasher.finish() as u32;
            let indices = &of_loop.indices[of_loop.indices.len().saturating_sub(MAX_DEPTH)..];
            let numbers = [identity, lanes, indices.len() as u32];
            place.prepend_to_body(gcc.call(c"__offsim_iteration", &numbers, indices));
            Marked::As(identity)
        }
    };
    match marked {
        _ if of_loop.has_outer_part => {}
        Marked::As(identity) => {
            if text.contains("lastprivate(") || text.contains("linear(") {
                place.insert_before(gcc.call(c"__offsim_loop_with_result", &[], &[]));
            }
            place.insert_after(gcc.call(c"__offsim_end_of_loop", &[identity], &[]));
        }
        Marked::Unseen => place.insert_before(gcc.call(c"__offsim_unseen_loop", &[], &[])),
        Marked::Sequential => {}
    }
    marked
}

/// How many iterations of a `simd` loop may run at once, or zero for a loop that threads share. There is no
/// number if they run in their order. `text` is the loop as GCC prints it.
fn lanes(of_loop: &Loop, text: &str, region: &str) -> Option<u32> {
    let directive = first_line(text);
    let has = |clause: &str| directive.split([' ', '(']).any(|word| word == clause);
    if directive.contains("acc loop") {
        let is_within_gang = has("worker") || has("vector");
        let is_parallel = match region {
            _ if has("seq") || has("auto") => false,
            _ if region.contains("num_gangs(1)") && has("gang") && !is_within_gang => false,
            _ if region.contains("oacc_kernels") => {
                has("independent") || has("gang") || is_within_gang
            }
            _ => region.is_empty() || region.contains("oacc_parallel"),
        };
        return is_parallel.then_some(0);
    }
    if !directive.contains("omp simd") || of_loop.has_outer_part {
        return (!directive.contains("ordered(")).then_some(0);
    }
    let limit =
        directive.split_once("safelen(").and_then(|(_, rest)| rest.split(')').next()?.parse().ok());
    (!has("if") && !text.contains("omp ordered")).then(|| limit.unwrap_or(u32::MAX))
}

fn decomposes_kernels() -> bool {
    std::env::var("COLLECT_GCC_OPTIONS").is_ok_and(|it| it.contains("openacc-kernels=decompose"))
}

fn first_line(text: &str) -> &str {
    text.lines().next().unwrap_or_default()
}
