//! Which kernels take a *launch environment* as their first argument. Only a GPU's kernels use it,
//! but the other arguments come after it.

use std::collections::HashSet;

use offsim_domain::HostAddr;
use offsim_runtime_host::{Image, SymbolKind};
use parking_lot::RwLock;

use crate::abi::USE_KNOWN_CLANG;
use crate::elf;
use crate::problem::Problem;

#[derive(Default)]
pub(crate) struct Conventions {
    /// Clang 18 added the argument without changing the version, so its kernels are listed.
    of_clang_18: RwLock<HashSet<HostAddr>>,
}

impl Conventions {
    /// Takes note of a new image, whose kernels may have the addresses of a closed one's.
    pub(crate) fn add(&self, image: &Image) {
        let comment = image.code().and_then(elf::comment).unwrap_or_default();
        let is_of_clang_18 = String::from_utf8_lossy(comment).contains("clang version 18.");
        let mut kernels = self.of_clang_18.write();
        for symbol in image.symbols() {
            match symbol.kind {
                SymbolKind::Kernel(id) if is_of_clang_18 => _ = kernels.insert(id),
                SymbolKind::Kernel(id) => _ = kernels.remove(&id),
                _ => {}
            }
        }
    }

    /// Whether `kernel` takes the argument, given the `version` of its launch.
    #[inline]
    pub(crate) fn has_environment(&self, kernel: HostAddr, version: u32) -> Result<bool, Problem> {
        match version {
            1 => Ok(false),
            2 => Ok(self.of_clang_18.read().contains(&kernel)),
            3 => Ok(true),
            _ => Err(Problem::new(format!(
                "the kernel's arguments have the unknown version {version}"
            ))
            .help(format!("versions 1 to 3 are known; {USE_KNOWN_CLANG}"))),
        }
    }
}
