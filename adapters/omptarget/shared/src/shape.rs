//! The shape of a region that asks for none, as the environment gives it.

use offsim_domain::shape::{BadExtent, Extent};

const WAIT_POLICY: &str = "OMP_WAIT_POLICY";

/// The number that the user has set, if any.
pub fn extent(extent: Extent) -> Result<Option<u32>, BadExtent> {
    let text = std::env::var_os(extent.variable()).unwrap_or_default();
    Extent::read(extent.variable(), &text.to_string_lossy())
}

/// Refuses a bad number. A host does this as it starts, so its devices need not.
pub fn check() -> Result<(), BadExtent> {
    [Extent::Teams, Extent::Threads].into_iter().try_for_each(|it| extent(it).map(drop))
}

/// The variables by which OpenMP's library on a device gets the shape.
pub fn variables() -> Vec<(&'static str, String)> {
    let [teams, threads] = [Extent::Teams, Extent::Threads].map(|it| extent(it).ok().flatten());
    let cores = || std::thread::available_parallelism().map_or(1, |it| it.get() as u32);
    // LLVM's library would otherwise give all teams together no more threads than there are cores.
    let total = teams.or(threads).map(|_| teams.unwrap_or(1) * threads.unwrap_or_else(cores));
    let numbers = [
        ("OMP_NUM_TEAMS", teams),
        ("OMP_NUM_THREADS", threads),
        ("OMP_TEAMS_THREAD_LIMIT", threads),
        ("KMP_TEAMS_THREAD_LIMIT", total.map(|total| total.max(Extent::MAX))),
    ];
    let numbers = numbers.into_iter().filter_map(|(name, it)| Some((name, it?.to_string())));
    // There may now be more threads than cores, and a check for races runs only one at a time.
    let sleeps = total.is_some() && std::env::var_os(WAIT_POLICY).is_none();
    numbers.chain(sleeps.then(|| (WAIT_POLICY, "passive".into()))).collect()
}
