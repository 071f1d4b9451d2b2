//! The sink's descriptors, which only list its variables.

use offsim_domain::wire::Failure;
use offsim_runtime_sink::{Region, Variable};

use super::VarDesc;

/// Fills the variables that `vars` list. See [`Region::enter`].
///
/// # Safety
/// Each variable must be what its kind says, be large enough for what the host's descriptor names,
/// and stay valid until the region is left.
#[inline]
pub unsafe fn enter(region: &mut Region<'_>, vars: &[VarDesc]) -> Result<(), Failure> {
    let variable = |position: usize| {
        // SAFETY: each variable is what its kind says, so one of the extended kind points at an
        // `ExtendedType`.
        let ends = unsafe { vars[position].ends() };
        let (kinds, source, into) =
            ends.map_err(|cause| Failure::Variable { position, cause: cause.to_string() })?;
        Ok(Variable { kinds, source: source.cast(), into: into.cast() })
    };
    // SAFETY: `variable` returns the addresses of our caller's variables, which are large enough
    // and stay valid until the region is left.
    unsafe { region.enter(vars.len(), variable) }
}
