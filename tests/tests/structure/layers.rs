//! Which crate may depend on which.

use crate::workspace::{Dependency, Package};

/// Crates that make system calls, which the pure layers must not use.
const SYSTEM_CRATES: [&str; 5] = ["libc", "libloading", "nix", "rustix", "signal-hook"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Layer {
    Domain,
    Ports,
    Linux,
    Runtime,
    Backend,
    /// The one crate that names the backends.
    BackendSelection,
    Observer,
    /// The wrappers of MPI, which the hooks and the front ends both install.
    Mpi,
    Hooks,
    Report,
    FrontEnd,
    Command,
    Tests,
}

impl Layer {
    fn of(folder: &str) -> Option<Self> {
        Some(match folder.split('/').collect::<Vec<_>>()[..] {
            ["domain"] => Self::Domain,
            ["ports"] => Self::Ports,
            ["adapters", "linux"] => Self::Linux,
            ["runtime-host" | "runtime-sink"] => Self::Runtime,
            ["sim-device"] | ["adapters", "coi"] => Self::Backend,
            ["adapters", "backend"] => Self::BackendSelection,
            ["adapters", "check" | "profile"] => Self::Observer,
            ["adapters", "hooks", "mpi"] => Self::Mpi,
            ["adapters", "hooks"] => Self::Hooks,
            ["adapters", "report"] => Self::Report,
            ["adapters", "rust" | "liboffload" | "omptarget" | "gomp", ..] => Self::FrontEnd,
            ["adapters", "cli", ..] => Self::Command,
            ["tests" | "benches", ..] => Self::Tests,
            _ => return None,
        })
    }

    fn may_use(self, other: Self) -> bool {
        let is_base = matches!(other, Self::Domain | Self::Ports | Self::Linux);
        match self {
            Self::Domain => false,
            Self::Ports | Self::Linux => other == Self::Domain,
            Self::Runtime | Self::Backend | Self::Observer | Self::Mpi => is_base,
            Self::Hooks => is_base || other == Self::Mpi,
            Self::BackendSelection => is_base || matches!(other, Self::Runtime | Self::Backend),
            Self::Report => is_base || other == Self::Observer,
            Self::FrontEnd => {
                let is_service =
                    matches!(other, Self::Runtime | Self::BackendSelection | Self::Observer);
                is_base || is_service || matches!(other, Self::Mpi | Self::FrontEnd)
            }
            Self::Command => !matches!(other, Self::Backend | Self::Tests),
            Self::Tests => true,
        }
    }
}

/// Returns a sentence for each dependency that points the wrong way.
pub(crate) fn violations(packages: &[Package]) -> Vec<String> {
    let mut violations = Vec::new();
    for Package { folder, dependencies, .. } in packages {
        let Some(layer) = Layer::of(folder) else {
            violations.push(format!("{folder} has no layer; give it one in {}", file!()));
            continue;
        };
        for dependency in dependencies {
            let (name, is_allowed) = match dependency {
                Dependency::Member(other) => {
                    (other, Layer::of(other).is_some_and(|other| layer.may_use(other)))
                }
                Dependency::External(name) => {
                    let is_pure = matches!(layer, Layer::Domain | Layer::Ports);
                    (name, !(is_pure && SYSTEM_CRATES.contains(&name.as_str())))
                }
            };
            if !is_allowed {
                violations.push(format!("{folder} must not depend on {name}"));
            }
        }
    }
    violations
}

mod tests {
    use super::violations;
    use crate::workspace::{Dependency, Package};

    fn check(folder: &str, dependency: Dependency) -> Vec<String> {
        let dependencies = vec![dependency];
        violations(&[Package { folder: folder.into(), roots: Vec::new(), dependencies }])
    }

    #[test]
    fn a_dependency_that_points_outward_is_named() {
        for (from, to) in [
            ("domain", "ports"),
            ("domain", "adapters/linux"),
            ("ports", "adapters/linux"),
            ("adapters/linux", "ports"),
            ("runtime-host", "adapters/check"),
            ("runtime-host", "adapters/profile"),
            ("runtime-host", "adapters/backend"),
            ("adapters/check", "runtime-host"),
            ("adapters/omptarget", "sim-device"),
            ("adapters/coi", "sim-device"),
            ("adapters/cli", "adapters/coi"),
            ("adapters/rust", "adapters/report"),
            ("adapters/cli", "tests/backend"),
        ] {
            let expected = format!("{from} must not depend on {to}");
            assert_eq!(check(from, Dependency::Member(to.into())), [expected]);
        }
    }

    #[test]
    fn a_dependency_that_points_inward_is_allowed() {
        for (from, to) in [
            ("adapters/linux", "domain"),
            ("runtime-host", "adapters/linux"),
            ("adapters/backend", "sim-device"),
            ("adapters/omptarget", "adapters/check"),
            ("adapters/liboffload/host", "adapters/liboffload/shared"),
            ("tests", "sim-device"),
        ] {
            assert_eq!(check(from, Dependency::Member(to.into())), [""; 0]);
        }
    }

    #[test]
    fn only_the_pure_layers_are_denied_system_calls() {
        let libc = || Dependency::External("libc".into());
        assert_eq!(check("ports", libc()), ["ports must not depend on libc"]);
        assert_eq!(check("sim-device", libc()), [""; 0]);
        assert_eq!(check("domain", Dependency::External("smallvec".into())), [""; 0]);
    }

    #[test]
    fn a_new_crate_must_be_given_a_layer() {
        let violations = check("adapters/new", Dependency::Member("domain".into()));
        assert!(violations[0].starts_with("adapters/new has no layer"), "{violations:?}");
    }
}
