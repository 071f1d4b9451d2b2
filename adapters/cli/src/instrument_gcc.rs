//! `--check` with GCC: builds with parts of two sanitizers, and links to offsim's hooks in place of
//! their runtimes.
//!
//! AddressSanitizer marks where variables end, as it does with clang. But GCC leaves out its checks
//! wherever the address is a constant, as for a module's scalar or for `a(1)` in a main program, and
//! also those of a store that follows a load. ThreadSanitizer's pass skips neither, so that pass
//! supplies the accesses.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSymbol};
use tempfile::NamedTempFile;

use crate::error::Error;
use crate::libdir;

/// The last instance of ThreadSanitizer's pass, which is there at every level of optimisation. It is
/// turned on by its name, because GCC refuses the flags of both sanitizers together.
const ACCESS_PASS: &str = "tree-tsan0";

/// Options that go past GCC's driver, which would link the sanitizer's runtime if it saw them.
const OPTIONS: [&str; 9] = [
    "-fsanitize=address",
    "--param=asan-instrument-reads=0",
    "--param=asan-instrument-writes=0",
    "--param=asan-memintrin=0",
    "--param=asan-use-after-return=0",
    "-Wno-tsan",
    // The hooks find the bounds of a function's frame by it.
    "-fno-omit-frame-pointer",
    "-fno-optimize-sibling-calls",
    // This starts each function with a `nop`, by which the checker knows an instrumented kernel.
    "-fpatchable-function-entry=1",
];

/// The file name of the hooks.
const HOOKS: &str = "liboffsim-hooks.so";
/// The variable that gives the specs the folder of the hooks. A path cannot be quoted in the specs.
const FOLDER_VARIABLE: &str = "OFFSIM_HOOKS_FOLDER";

/// Adds the user's `arguments` to `compiler`, and the flags that instrument a program. The result is
/// a file that the compiler will read.
pub(crate) fn add_flags(
    compiler: &mut Command,
    arguments: &[&OsString],
    is_fortran: bool,
) -> Result<NamedTempFile, Error> {
    let folder = libdir::ensure()?;
    let text = specs(&wrapped(&folder.join(HOOKS))?, is_fortran);
    let file = NamedTempFile::new()
        .and_then(|mut file| file.write_all(text.as_bytes()).map(|()| file))
        .map_err(|cause| Error::Write { file: std::env::temp_dir(), cause })?;
    let mut flag = OsString::from("-specs=");
    flag.push(file.path());
    compiler.arg(flag).arg("-L").arg(folder.join(libdir::HOOKS_FOLDER));
    compiler.env(FOLDER_VARIABLE, folder);
    // The hooks pass calls on to the shared libgfortran.
    compiler.args(arguments.iter().filter(|&&argument| argument != "-static-libgfortran"));

    // Higher levels move loads out of loops and branches, and so invent accesses and lose lines.
    let level = arguments.iter().rfind(|argument| argument.as_bytes().starts_with(b"-O"));
    if level.is_some_and(|&level| level != "-O0") {
        compiler.arg("-Og");
    }
    // The first would put off the passes until the link, and the second renames `memcpy`.
    compiler.args(["-fno-lto", "-U_FORTIFY_SOURCE"]);
    if is_fortran {
        // Inline code would load each element of a temporary, even one that nothing has written.
        compiler.args(["-fno-inline-arg-packing", "-fno-frontend-optimize"]);
    }
    Ok(file)
}

/// What GCC's driver adds to the commands of the compiler proper and of the linker.
fn specs(wrapped: &[String], is_fortran: bool) -> String {
    let options = OPTIONS.join(" ");
    let wraps = wrapped.iter().map(|name| format!("--wrap={name}")).collect::<Vec<_>>().join(" ");
    // The linker would drop libgfortran from a program that calls only its wrapped functions.
    let libraries = if is_fortran { "-loffsim-hooks -lgfortran" } else { "-loffsim-hooks" };
    // The run path lets a build system run what it has built, even without `offsim run`.
    format!(
        "*cc1_options:\n+ {options} -fenable-{ACCESS_PASS}\n\n\
         *link:\n+ %{{!r:{wraps} -rpath %:getenv({FOLDER_VARIABLE} /) \
         --push-state --no-as-needed {libraries} --pop-state}}\n\n"
    )
}

/// The functions of libc and libgfortran for which the `hooks` have a wrapper.
fn wrapped(hooks: &Path) -> Result<Vec<String>, Error> {
    let unreadable = |cause: String| Error::NoLibdir(format!("{}: {cause}", hooks.display()));
    let bytes = std::fs::read(hooks).map_err(|cause| unreadable(cause.to_string()))?;
    let file =
        ElfFile64::<LittleEndian>::parse(&*bytes).map_err(|cause| unreadable(cause.to_string()))?;
    let names = file.dynamic_symbols().filter_map(|symbol| symbol.name().ok());
    Ok(names.filter_map(|name| name.strip_prefix("__wrap_")).map(String::from).collect())
}

/// Whether `line` is the note, in any language, that the pass is on for all functions by number.
pub(crate) fn is_noise(line: &[u8]) -> bool {
    let line = String::from_utf8_lossy(line);
    line.contains(ACCESS_PASS) && line.contains(&u32::MAX.to_string())
}
