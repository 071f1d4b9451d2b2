//! `offsim doctor`: tries the runtime, the devices and the compilers by using each of them.

use std::io::Write;
use std::process::{Command, ExitCode};

use offsim_backend::simulator::Config;

use crate::compiler::{Language, Model};
use crate::error::Error;
use crate::{libdir, run};

/// A description of a part that works, or of what is wrong with it.
type Diagnosis = Result<String, Box<dyn std::error::Error>>;

type Trial = fn() -> Diagnosis;

/// A program that fails on a runtime that shares the host's memory, or cannot reach the device's globals.
const PROBE: &str = "\
int global = 1;
#pragma omp declare target to(global)
int main(void) {
  int local = 1;
#pragma omp target map(to : local)
  global = ++local;
  int unchanged = global == 1 && local == 1;
#pragma omp target update from(global)
  return !(unchanged && global == 2);
}
";

pub(crate) fn examine() -> Result<ExitCode, Error> {
    let trials: [(&str, Trial); 5] = [
        ("runtime", || Ok(libdir::ensure()?.display().to_string())),
        ("devices", devices),
        ("C", || compiler(Language::C)),
        ("C++", || compiler(Language::Cxx)),
        ("OpenMP", openmp),
    ];
    let mut output = std::io::stdout().lock();
    writeln!(output, "offsim {}", env!("CARGO_PKG_VERSION")).map_err(Error::Output)?;
    let mut status = ExitCode::SUCCESS;
    for (name, trial) in trials {
        let (verdict, text) = match trial() {
            Ok(text) => ("ok", text),
            Err(error) => {
                status = ExitCode::FAILURE;
                ("FAILED", error.to_string())
            }
        };
        writeln!(output, "{verdict:8}{name:9}{text}").map_err(Error::Output)?;
    }
    // Most machines have no card, so that is no failure.
    let (verdict, text) = cards();
    writeln!(output, "{verdict:8}{:9}{text}", "COI").map_err(Error::Output)?;
    Ok(status)
}

fn cards() -> (&'static str, String) {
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

fn compiler(language: Language) -> Diagnosis {
    let path = language.find(Model::OpenMp)?.path;
    let version = output_of(Command::new(&path).arg("--version"), "it does not run")?;
    Ok(format!("{} ({})", path.display(), version.lines().next().unwrap_or_default()))
}

fn openmp() -> Diagnosis {
    let folder = tempfile::tempdir()?;
    let (source, program) = (folder.path().join("probe.c"), folder.path().join("probe"));
    std::fs::write(&source, PROBE)?;
    output_of(
        Language::C.find(Model::OpenMp)?.command()?.arg(&source).arg("-o").arg(&program),
        "clang cannot build an offload program (Debian: install clang-tools-19 and libomp-19-dev)",
    )?;
    output_of(
        &mut run::on_simulator(program.as_os_str(), Config::from_env()?)?,
        "a test program did not run on the device",
    )?;
    Ok("a test program was built, and ran on the device".into())
}

fn output_of(command: &mut Command, failure: &str) -> Diagnosis {
    let output = command.output()?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let details = String::from_utf8_lossy(&output.stderr);
    Err(format!("{failure}: {}\n{details}", output.status).trim_end().into())
}
