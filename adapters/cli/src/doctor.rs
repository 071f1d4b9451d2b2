//! `offsim doctor`: tries the runtime, the devices and the compilers by using each of them.

use std::io::Write;
use std::ops::RangeInclusive;
use std::process::{Command, ExitCode};

use offsim_backend::simulator::Config;

use crate::compile::{Compiler, Family, Language, Model};
use crate::error::Error;
use crate::{libdir, probe, run};

/// A description of a part that works, or of what is wrong with it.
type Diagnosis = Result<String, Box<dyn std::error::Error>>;

type Trial = fn() -> Diagnosis;

/// One word on a part, and the details.
type Verdict = (&'static str, String);

/// The releases of GCC whose programs offsim runs.
const GCC_RELEASES: RangeInclusive<u32> = 12..=16;

const FAILED: &str = "FAILED";

pub(crate) fn examine() -> Result<ExitCode, Error> {
    let trials: [(&str, Trial); 5] = [
        ("runtime", || Ok(libdir::ensure()?.display().to_string())),
        ("devices", devices),
        ("C", || described(&Language::C.find(Model::OpenMp)?)),
        ("C++", || described(&Language::Cxx.find(Model::OpenMp)?)),
        ("OpenMP", openmp),
    ];
    let mut output = std::io::stdout().lock();
    writeln!(output, "offsim {}", env!("CARGO_PKG_VERSION")).map_err(Error::Output)?;
    let needed = trials.into_iter().map(|(name, trial)| (name, verdict_on(trial())));
    // Many users need only clang, and most machines have no card, so an absence is no failure.
    let optional: [(_, fn() -> _); 3] = [
        ("OpenACC", || optional_compiler(Language::C, Model::OpenAcc)),
        ("Fortran", || optional_compiler(Language::Fortran, Model::OpenMp)),
        ("COI", cards),
    ];
    let mut status = ExitCode::SUCCESS;
    for (name, (word, text)) in needed.chain(optional.into_iter().map(|(name, it)| (name, it()))) {
        if word == FAILED {
            status = ExitCode::FAILURE;
        }
        writeln!(output, "{word:8}{name:9}{text}").map_err(Error::Output)?;
    }
    Ok(status)
}

fn verdict_on(diagnosis: Diagnosis) -> Verdict {
    diagnosis.map_or_else(|error| (FAILED, error.to_string()), |text| ("ok", text))
}

fn cards() -> Verdict {
    match offsim_backend::probe_coi() {
        Ok(count) => ("ok", format!("{count} through libcoi, for OFFSIM_BACKEND=coi")),
        Err(cause) => ("absent", format!("0 devices: {cause}")),
    }
}

fn devices() -> Diagnosis {
    let (config, runtime) = (Config::from_env()?, offsim::Runtime::new()?);
    let pid = runtime.device(0)?.offload((), std::process::id)?;
    let (count, mebibytes) = (config.devices(), config.memory().get() >> 20);
    Ok(format!(
        "{count} simulated, with {mebibytes} MiB each; device 0 ran a kernel in process {pid}"
    ))
}

fn described(compiler: &Compiler) -> Diagnosis {
    let version = output_of(Command::new(&compiler.path).arg("--version"), "it does not run")?;
    Ok(format!("{} ({})", compiler.path.display(), version.lines().next().unwrap_or_default()))
}

fn openmp() -> Diagnosis {
    let compiler = Language::C.find(Model::OpenMp)?;
    build_and_run(&compiler)?;
    let limit = limit_of(compiler.family).map(|limit| format!("; {limit}")).unwrap_or_default();
    Ok(format!("a test program was built, and ran on the device{limit}"))
}

fn optional_compiler(language: Language, model: Model) -> Verdict {
    let compiler = match language.find(model) {
        Ok(compiler) => compiler,
        Err(error) => return ("absent", error.to_string()),
    };
    if let Err(error @ Error::NoOpenAcc { .. }) = compiler.command() {
        return ("absent", error.to_string());
    }
    let tried = described(&compiler).and_then(|text| {
        build_and_run(&compiler).map_err(|error| format!("{text}: {error}"))?;
        Ok(format!("{text} built a test program, which ran on the device"))
    });
    match (tried, limit_of(compiler.family)) {
        (Ok(text), Some(limit)) => ("limited", format!("{text}; {limit}")),
        (tried, _) => verdict_on(tried),
    }
}

/// What a compiler that works cannot do.
fn limit_of(family: Family) -> Option<String> {
    match family {
        Family::Clang => None,
        Family::Flang => Some("flang cannot build with --check, nor OpenACC".into()),
        Family::Gcc(build) if !build.lists_globals => Some(
            "this GCC was configured without offloading, so it does not list the variables of \
             `declare target` and `acc declare`, and kernels cannot share them with the host"
                .into(),
        ),
        Family::Gcc(build) => (!GCC_RELEASES.contains(&build.release)).then(|| {
            format!("offsim knows only GCC {} to {}", GCC_RELEASES.start(), GCC_RELEASES.end())
        }),
    }
}

fn build_and_run(compiler: &Compiler) -> Diagnosis {
    let (folder, (file, text)) =
        (tempfile::tempdir()?, probe::source(compiler.language, compiler.model));
    std::fs::write(folder.path().join(file), text)?;
    let mut command = compiler.command()?;
    if matches!(compiler.family, Family::Gcc(build) if !build.lists_globals) {
        command.arg("-DNO_GLOBALS");
    }
    let failure = match compiler.family {
        Family::Clang => {
            "clang cannot build an offload program (Debian: install clang-tools-19 and libomp-19-dev)"
        }
        _ => "it cannot build an offload program",
    };
    // A Fortran compiler writes its modules into the current folder.
    output_of(command.args([file, "-o", "probe"]).current_dir(&folder), failure)?;
    output_of(
        &mut run::on_simulator(folder.path().join("probe").as_os_str(), Config::from_env()?)?,
        "a test program did not run on the device",
    )
}

fn output_of(command: &mut Command, failure: &str) -> Diagnosis {
    let output = command.output()?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let details = String::from_utf8_lossy(&output.stderr);
    Err(format!("{failure}: {}\n{details}", output.status).trim_end().into())
}
