//! How a kernel takes its arguments, by the version of the record that launches it.
//!
//! Most kernels also take a *launch environment*, which only a GPU's kernels use.
//!
//! | Version | clang | The launch environment | The arguments |
//! |---|---|---|---|
//! | 1, 2 | up to 17 | there is none | by value |
//! | 2, 3 | 18 to 22 | the runtime adds it, before the others | by value |
//! | 5 | 23 | the compiler lists it, after the others | by address |

use std::collections::HashSet;

use offsim_domain::HostAddr;
use offsim_linux::sync::RwLock;
use offsim_runtime_host::{Image, SymbolKind};

use crate::abi::USE_KNOWN_CLANG;
use crate::problem::Problem;
use crate::release::Release;

/// The version whose kernels take the addresses of their arguments.
pub(crate) const BY_ADDRESS: u32 = 5;

#[derive(Default)]
pub(crate) struct Conventions {
    /// Clang 18 added the argument without changing the version, so its kernels are listed.
    of_clang_18: RwLock<HashSet<HostAddr>>,
}

impl Conventions {
    /// Takes note of a new image, whose kernels may have the addresses of a closed one's.
    pub(crate) fn add(&self, image: &Image, release: Release) {
        let is_of_clang_18 = release == Release(18);
        let mut kernels = self.of_clang_18.write();
        for symbol in image.symbols() {
            match symbol.kind {
                SymbolKind::Kernel(id) if is_of_clang_18 => _ = kernels.insert(id),
                SymbolKind::Kernel(id) => _ = kernels.remove(&id),
                _ => {}
            }
        }
    }

    /// Whether the runtime must add a launch environment for `kernel`, given its launch's `version`.
    #[inline]
    pub(crate) fn needs_environment(
        &self,
        kernel: HostAddr,
        version: u32,
    ) -> Result<bool, Problem> {
        match version {
            1 | BY_ADDRESS => Ok(false),
            2 => Ok(self.of_clang_18.read().contains(&kernel)),
            3 => Ok(true),
            _ => Err(Problem::new(format!(
                "the kernel's arguments have the unknown version {version}"
            ))
            .help(format!("versions 1 to 3 and 5 are known; {USE_KNOWN_CLANG}"))),
        }
    }
}
