//! The sink's descriptors, which only list its variables.

use offsim_domain::wire::Failure;
use offsim_runtime_sink::{Region, Variable};

use super::VarDesc;

/// Fills the variables that `vars` list. See [`Region::enter`].
///
/// # Safety
/// Each variable is what its kind says, with room for what the host's descriptor names, and stays
/// so until the region is left.
#[inline]
pub unsafe fn enter(region: &mut Region<'_>, vars: &[VarDesc]) -> Result<(), Failure> {
    let variable = |position: usize| {
        // SAFETY: the conditions are the caller's.
        let ends = unsafe { vars[position].ends() };
        let (kinds, source, into) =
            ends.map_err(|cause| Failure::Variable { position, cause: cause.to_string() })?;
        Ok(Variable { kinds, source: source.cast(), into: into.cast() })
    };
    // SAFETY: as above.
    unsafe { region.enter(vars.len(), variable) }
}
