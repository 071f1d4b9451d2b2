//! Taking a project's flags for a GPU out of its commands, so that it builds for the simulator as it is.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use crate::archives::library_folders;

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
const PASSING: [&str; 4] = ["-Xopenmp-target", "-Xarch", "-Xoffload-linker", "-Xoffload-compiler"];

/// The libraries of GPUs, which projects often link without calling them.
const LIBRARIES: [&str; 5] = ["cuda", "cudart", "cudart_static", "amdhip64", "hsa-runtime64"];

/// `arguments` without those that are for a GPU. NVIDIA's spellings of the two models become the usual ones.
pub(crate) fn retarget(arguments: &[OsString]) -> Vec<OsString> {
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

/// Drops the libraries of GPUs that `compiler` would not find. If the program does call one, the linker
/// then names the function.
pub(crate) fn drop_missing_libraries(arguments: &mut Vec<OsString>, compiler: &Path) {
    let folders = library_folders(arguments);
    let exists = |file: String| {
        let answer = Command::new(compiler).arg(format!("-print-file-name={file}")).output();
        answer.is_ok_and(|it| it.stdout.starts_with(b"/"))
            || folders.iter().any(|folder| folder.join(&file).exists())
    };
    arguments.retain(|word| {
        let name = word.to_str().and_then(|it| it.strip_prefix("-l"));
        name.filter(|name| LIBRARIES.contains(name))
            .is_none_or(|name| exists(format!("lib{name}.so")) || exists(format!("lib{name}.a")))
    });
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
            ("-o gfx.o gfx.c -Xopenmp-target -O1", "-o gfx.o gfx.c -Xopenmp-target -O1"),
        ] {
            assert_eq!(retarget(&words(given)), words(kept), "{given}");
        }
    }

    #[test]
    fn a_gpu_s_library_is_kept_if_it_is_there() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("libcudart.a"), "").unwrap();
        let kept = format!("-L {} -lcudart -lmissing", folder.path().display());
        let mut arguments = words(&format!("{kept} -lcuda"));
        drop_missing_libraries(&mut arguments, Path::new("true"));
        assert_eq!(arguments, words(&kept));
    }
}
