//! Taking a project's flags for a GPU out of its commands, so that it builds for the simulator as it is.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process::Command;

/// How the names of GPUs and of their targets start.
const GPUS: [&str; 5] = ["nvptx", "amdgcn", "spir", "sm_", "gfx"];

/// How the options start that mean something only for a GPU, and are one word.
const FOR_GPUS: [&str; 17] = [
    "--offload-arch=",
    "--no-offload-arch=",
    "--cuda-",
    "--ptxas-path=",
    "--rocm-",
    "--libomptarget-nvptx-",
    "--libomptarget-amdg",
    "-fopenmp-cuda-",
    "-fno-openmp-cuda-",
    "-fcuda-",
    "-fgpu-",
    "-munsafe-fp-atomics",
    "-foffload=",
    "-foffload-options=",
    // These are NVIDIA's compiler's.
    "-gpu=",
    "-ta=",
    "-Minfo",
];

/// The options whose value is the next word, and is for a GPU whatever it is.
const WITH_VALUE: [&str; 3] = ["--offload-arch", "-Xcuda-ptxas", "-Xcuda-fatbinary"];
/// The options that may name a target or a processor.
const CHOOSING: [&str; 4] = ["-fopenmp-targets=", "--offload-targets=", "-march=", "-mcpu="];
/// The options that pass the next word on, and may name a target or a processor for it.
const PASSING: [&str; 5] =
    ["-Xclang", "-Xopenmp-target", "-Xarch", "-Xoffload-linker", "-Xoffload-compiler"];

/// The libraries of GPUs, which projects often link without calling them.
const LIBRARIES: [&str; 5] = ["cuda", "cudart", "cudart_static", "amdhip64", "hsa-runtime64"];

/// `arguments` without those that are for a GPU. NVIDIA's spellings of the two models become the usual ones.
pub(crate) fn retarget(arguments: &[OsString]) -> Vec<OsString> {
    let open = |word: &OsString| telling_response_file(word).unwrap_or_else(|| vec![word.clone()]);
    without_gpu(&arguments.iter().flat_map(open).collect::<Vec<_>>())
}

/// The words of the file that `@FILE` names, if any of them matters to us. Other such files stay closed, since they
/// may have more than fits in a command.
fn telling_response_file(word: &OsString) -> Option<Vec<OsString>> {
    let text = std::fs::read(OsStr::from_bytes(word.as_bytes().strip_prefix(b"@")?)).ok()?;
    let words: Vec<_> = shlex::bytes::split(&text)?.into_iter().map(OsString::from_vec).collect();
    let tells = |word: &str| {
        word == "-fopenacc"
            || word.starts_with("--check")
            || word.strip_prefix("-l").is_some_and(|name| LIBRARIES.contains(&name))
    };
    (without_gpu(&words) != words || words.iter().filter_map(|it| it.to_str()).any(tells))
        .then_some(words)
}

fn without_gpu(arguments: &[OsString]) -> Vec<OsString> {
    let (mut kept, mut words) = (Vec::new(), arguments.iter().peekable());
    while let Some(word) = words.next() {
        let text = word.to_string_lossy();
        let destination = PASSING.iter().find_map(|option| text.strip_prefix(option));
        let next = words.peek().map(|it| it.to_string_lossy()).unwrap_or_default();
        if WITH_VALUE.contains(&&*text)
            || destination.is_some_and(|it| names_gpu(it) || is_for_gpu(&next))
        {
            words.next();
        } else if matches!(text.split('=').next(), Some("-acc")) {
            kept.push("-fopenacc".into());
        } else if matches!(text.split('=').next(), Some("-mp")) {
            kept.push("-fopenmp".into());
        } else if !is_for_gpu(&text) {
            kept.push(word.clone());
        }
    }
    kept
}

fn is_for_gpu(word: &str) -> bool {
    FOR_GPUS.iter().any(|start| word.starts_with(start))
        || CHOOSING.iter().filter_map(|option| word.strip_prefix(option)).any(names_gpu)
}

fn names_gpu(list: &str) -> bool {
    let mut names = list.trim_start_matches(['=', '_', '-']).split(',');
    names.any(|name| GPUS.iter().any(|gpu| name.starts_with(gpu)))
}

/// The folders that the `-L` options among `arguments` name.
fn library_folders(arguments: &[OsString]) -> Vec<PathBuf> {
    let apart =
        arguments.array_windows().filter(|[option, _]| option == "-L").map(|[_, it]| it.into());
    let joined = arguments.iter().filter_map(|it| Some(it.to_str()?.strip_prefix("-L")?.into()));
    apart.chain(joined).collect()
}

/// Drops the libraries of GPUs that `compiler` would not find. If the program does call one, the linker
/// then names the function.
pub(crate) fn drop_missing_libraries(arguments: &mut Vec<OsString>, compiler: &Path) {
    let folders = library_folders(arguments);
    let exists = |file: String| {
        let answer = Command::new(compiler).arg(format!("-print-file-name={file}")).output();
        answer.is_ok_and(|it| it.stdout.starts_with(b"/"))
            || folders.iter().any(|folder| folder.join(&file).exists())
    };
    let is_missing = |word: &OsString| {
        let name = word.to_str().and_then(|it| it.trim_start_matches("-Wl,").strip_prefix("-l"));
        name.filter(|name| LIBRARIES.contains(name))
            .is_some_and(|name| !exists(format!("lib{name}.so")) && !exists(format!("lib{name}.a")))
    };
    for word in std::mem::take(arguments) {
        if is_missing(&word) {
            arguments.pop_if(|before| before == "-Xlinker");
        } else {
            arguments.push(word);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &str) -> Vec<OsString> {
        text.split_whitespace().map(Into::into).collect()
    }

    #[test]
    fn only_what_is_for_a_gpu_is_dropped() {
        for (given, kept) in [
            ("-fopenmp-targets=nvptx64-nvidia-cuda -Xopenmp-target -march=sm_80 a.c", "a.c"),
            ("-fopenmp-targets=amdgcn-amd-amdhsa -Xopenmp-target=amdgcn-amd-amdhsa -O3 -O2", "-O2"),
            ("--offload-arch=native --offload-arch gfx90a -march=native", "-march=native"),
            ("-Xarch_sm_80 -DX -Xarch_host -DY -Xcuda-ptxas -v", "-Xarch_host -DY"),
            ("-foffload=nvptx-none -foffload-options=-lm -foffload-lto", "-foffload-lto"),
            ("-acc=gpu -gpu=cc80 -Minfo=accel -mp=gpu -mpclmul", "-fopenacc -fopenmp -mpclmul"),
            (
                "-fopenmp-targets=x86_64-unknown-linux-gnu",
                "-fopenmp-targets=x86_64-unknown-linux-gnu",
            ),
            ("-Xclang -fcuda-is-device -Xclang -O1", "-Xclang -O1"),
            ("-o gfx.o gfx.c -Xopenmp-target -O1", "-o gfx.o gfx.c -Xopenmp-target -O1"),
        ] {
            assert_eq!(retarget(&words(given)), words(kept), "{given}");
        }
    }

    #[test]
    fn a_response_file_is_opened_only_if_it_has_a_flag_for_us() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let given = words(&format!("-g @{}", file.path().display()));
        std::fs::write(&file, "a.o\nb.o").unwrap();
        assert_eq!(retarget(&given), given);
        std::fs::write(&file, "--offload-arch=sm_80 \"a.c\"").unwrap();
        assert_eq!(retarget(&given), words("-g a.c"));
    }

    #[test]
    fn a_gpu_s_library_is_kept_if_it_is_there() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("libcudart.a"), "").unwrap();
        let kept = format!("-L {} -lcudart -lmissing", folder.path().display());
        let mut arguments = words(&format!("{kept} -lcuda -Xlinker -lamdhip64 -Wl,-lcuda"));
        drop_missing_libraries(&mut arguments, Path::new("true"));
        assert_eq!(arguments, words(&kept));
    }
}
