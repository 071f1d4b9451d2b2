//! `--check` with GCC: builds with parts of two sanitizers, and links to offsim's hooks in place of
//! their runtimes.
//!
//! AddressSanitizer marks where variables end, as it does with clang. But GCC leaves out its checks
//! wherever the address is a constant, as for a module's scalar or for `a(1)` in a main program, and
//! also those of a store that follows a load. ThreadSanitizer's pass skips neither, so that pass
//! supplies the accesses. It misses only a struct that a call takes or returns.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSymbol};
use offsim_domain::operation::Build;
use tempfile::TempDir;

use super::accesses;
use crate::error::Error;
use crate::libdir;

/// The last instance of ThreadSanitizer's pass, which is there at every level of optimisation. It is
/// turned on by its name, because GCC refuses the flags of both sanitizers together.
const ACCESS_PASS: &str = "tree-tsan0";

/// Options that go past GCC's driver, which would link the sanitizer's runtime if it saw them.
const OPTIONS: [&str; 10] = [
    "-fsanitize=address",
    "-fsanitize-recover=address",
    "--param=asan-instrumentation-with-call-threshold=2147483647",
    // The check of a call's result comes before the call, which may still read the old value.
    "--param=asan-instrument-writes=0",
    "--param=asan-memintrin=0",
    "--param=asan-use-after-return=0",
    "-Wno-tsan",
    // The pass does not know the compare-and-swap that ends most atomic updates, so that must be a call.
    "-fno-inline-atomics",
    // The hooks find the bounds of a function's frame by it.
    "-fno-omit-frame-pointer",
    "-fno-optimize-sibling-calls",
];

/// The file name of the hooks.
const HOOKS: &str = "liboffsim-hooks.so";
/// How the name of a hook starts if GCC's code is to call it in place of another function.
const STAND_IN: &str = "offsim_gcc_";

/// The variables that give the specs their paths, which cannot be quoted there.
const HOOKS_VARIABLE: &str = "OFFSIM_HOOKS_FOLDER";
const FILES_VARIABLE: &str = "OFFSIM_SPECS_FOLDER";

/// Adds the user's `arguments` to `compiler`, and the flags that instrument a program. The result is
/// a folder of files that the compiler will read.
pub(crate) fn add_flags(
    compiler: &mut Command,
    arguments: &[&OsString],
    build: Build,
    is_fortran: bool,
) -> Result<TempDir, Error> {
    let folder = libdir::ensure()?;
    let failed = |cause| Error::Write { file: std::env::temp_dir(), cause };
    let files = tempfile::tempdir().map_err(failed)?;
    std::fs::write(files.path().join("specs"), specs(is_fortran)).map_err(failed)?;
    // A search for races needs every call.
    let checks = if build == Build::Races { String::new() } else { accesses::inline_checks() };
    for (name, text) in [("aliases.s", aliases(&folder.join(HOOKS))?), ("checks.s", checks)] {
        std::fs::write(files.path().join(name), text).map_err(failed)?;
    }
    let mut flag = OsString::from("-specs=");
    flag.push(files.path().join("specs"));
    compiler.arg(flag).arg("-L").arg(folder.join(libdir::HOOKS_FOLDER));
    // This starts each function with empty instructions, by which the checker knows how it was built.
    compiler.arg(format!("-fpatchable-function-entry={}", build as u8));
    if build == Build::Races {
        compiler.arg(OsString::from_iter([
            "-fplugin=".as_ref(),
            folder.join(libdir::GCC_PLUGIN).as_os_str(),
        ]));
    }
    compiler.env(HOOKS_VARIABLE, folder).env(FILES_VARIABLE, files.path());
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
        // Fortran passes by reference, so AddressSanitizer's checks would add only time.
        compiler.arg("--param=asan-instrument-reads=0");
        // Inline code would load each element of a temporary, even one that nothing has written.
        compiler.args(["-fno-inline-arg-packing", "-fno-frontend-optimize"]);
    }
    Ok(files)
}

/// What GCC's driver adds to the commands of the compiler proper, the assembler and the linker.
fn specs(is_fortran: bool) -> String {
    let compile = format!("{} -fenable-{ACCESS_PASS}", OPTIONS.join(" "));
    let file = |name| format!("%:getenv({FILES_VARIABLE} /{name}.s)");
    // The user's own assembly keeps the plain `call`. An assembler that is given a file reads its standard input only if
    // it is told to.
    let assemble = format!("{} %{{.s|.S|.sx:;:{}}} %{{pipe:-}}", file("aliases"), file("checks"));
    // The linker would drop libgfortran from a program that calls it only by way of the hooks.
    let libraries = if is_fortran { "-loffsim-hooks -lgfortran" } else { "-loffsim-hooks" };
    // The run path lets a build system run what it has built, even without `offsim run`.
    let link = format!(
        "-rpath %:getenv({HOOKS_VARIABLE} /) --push-state --no-as-needed {libraries} --pop-state"
    );
    // With `-save-temps`, the driver would join its next option to the last of ours but for a space.
    format!(
        "*cc1_options:\n+ {compile} \n\n*asm_options:\n+ {assemble}\n\n*link:\n+ %{{!r:{link}}}\n\n"
    )
}

/// Assembly that makes an object file call each stand-in of the `hooks` in place of its function.
/// Unlike the linker's `--wrap`, that holds whichever compiler links the program.
fn aliases(hooks: &Path) -> Result<String, Error> {
    let unreadable = |cause: String| Error::NoLibdir(format!("{}: {cause}", hooks.display()));
    let bytes = std::fs::read(hooks).map_err(|cause| unreadable(cause.to_string()))?;
    let file =
        ElfFile64::<LittleEndian>::parse(&*bytes).map_err(|cause| unreadable(cause.to_string()))?;
    let names = file.dynamic_symbols().filter_map(|it| it.name().ok()?.strip_prefix(STAND_IN));
    let lines = names.map(|name| {
        // An unused `.weakref` leaves no symbol, but only `.set` lets a program define the function.
        let directive = if name.starts_with('_') { ".weakref" } else { ".set" };
        format!("{directive} {name}, {STAND_IN}{name}\n")
    });
    Ok(lines.collect())
}

/// Runs `compiler`, and drops the lines that only our own flags make it print.
pub(crate) fn run(compiler: &mut Command) -> Result<ExitStatus, Error> {
    let program = compiler.get_program().to_owned();
    let failed = |cause| Error::Exec { program: program.clone(), cause };
    let mut child = compiler.stderr(Stdio::piped()).spawn().map_err(failed)?;
    for line in child.stderr.take().into_iter().flat_map(|it| BufReader::new(it).split(b'\n')) {
        let line = line.map_err(failed)?;
        if !is_noise(&line) {
            // The compiler's status tells of a failure even if nobody reads this.
            let _ = std::io::stderr().write_all(&[&line[..], b"\n"].concat());
        }
    }
    child.wait().map_err(failed)
}

/// Whether `line` is the note, in any language, that the pass is on for all functions by number.
fn is_noise(line: &[u8]) -> bool {
    let line = String::from_utf8_lossy(line);
    line.contains(ACCESS_PASS) && line.contains(&u32::MAX.to_string())
}
