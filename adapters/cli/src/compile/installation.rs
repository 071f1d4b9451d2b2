//! What a clang's installation has. Distributions package different parts of LLVM.

use std::path::{Path, PathBuf};

/// The target for which device code is compiled.
pub(crate) const DEVICE_TARGET: &str = "x86_64-pc-linux-gnu";

/// The installation prefix of a clang that has the tools for offloading.
pub(crate) struct Installation(PathBuf);

impl Installation {
    pub(crate) fn of(compiler: &Path) -> Option<Self> {
        let compiler = compiler.canonicalize().ok()?;
        let has_tools = compiler.with_file_name("clang-linker-wrapper").exists();
        compiler.ancestors().nth(2).filter(|_| has_tools).map(|prefix| Self(prefix.into()))
    }

    /// Whether one of the installation's library folders has this file.
    pub(crate) fn has(&self, file: &str) -> bool {
        let folders = ["lib", "lib64", "lib/x86_64-unknown-linux-gnu", "lib/x86_64-pc-linux-gnu"];
        folders.iter().any(|folder| self.0.join(folder).join(file).exists())
    }

    /// Whether this is the given major release, whose number names the compiler's resource folder.
    pub(crate) fn is_release(&self, release: u32) -> bool {
        self.has(&format!("clang/{release}"))
    }

    /// Whether the system's linker can optimise at link time, for which it needs LLVM's plug-in.
    /// conda-forge does not package that.
    pub(crate) fn links_bitcode(&self) -> bool {
        self.has("LLVMgold.so")
    }
}
