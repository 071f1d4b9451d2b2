//! Which of the program's directives the run has reached.

use std::collections::{BTreeMap, BTreeSet};

use offsim_domain::source::Location;
use serde::{Deserialize, Serialize};

use super::explain::sites_in;

/// One directive in the program's binaries. This type is also a part of the JSON format.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Directive {
    pub(super) location: Location,
    /// Whether it runs a kernel. If not, it is a data directive.
    pub(super) is_region: bool,
    /// Whether any process has run it for a device.
    pub(super) has_run: bool,
}

/// What the processes have logged of their directives.
#[derive(Debug, Default)]
pub(super) struct Runs {
    /// The paths of the binaries that have directives.
    pub(super) modules: BTreeSet<String>,
    /// The file, as the program names it, and the line of each directive that has run.
    pub(super) lines: BTreeSet<(String, u32)>,
}

impl Runs {
    /// All the directives of the binaries, in the order of the source.
    pub(super) fn directives(&self) -> Vec<Directive> {
        let sites = self.modules.iter().filter_map(|path| sites_in(path)).flatten();
        combine(sites.map(|site| Directive {
            has_run:
                site.names.into_iter().any(|file| self.lines.contains(&(file, site.location.line))),
            location: site.location,
            is_region: site.is_region,
        }))
    }
}

/// Makes one of all the `directives` on a line, which has run if any of them has.
pub(super) fn combine(directives: impl IntoIterator<Item = Directive>) -> Vec<Directive> {
    let mut all = BTreeMap::<Location, Directive>::new();
    for next in directives {
        let known = all.entry(next.location.clone());
        known
            .and_modify(|it| {
                (it.is_region, it.has_run) =
                    (it.is_region | next.is_region, it.has_run | next.has_run);
            })
            .or_insert(next);
    }
    all.into_values().collect()
}

/// "2 of 9 regions and 1 of 4 data directives never ran on a device", unless all have.
pub(super) fn summary(directives: &[Directive]) -> Option<String> {
    let of_sort = |(is_region, noun)| {
        let all = || directives.iter().filter(|it| it.is_region == is_region);
        let (missed, count) = (all().filter(|it| !it.has_run).count(), all().count());
        (missed > 0)
            .then(|| format!("{missed} of {count} {noun}{}", if count == 1 { "" } else { "s" }))
    };
    let parts: Vec<_> =
        [(true, "region"), (false, "data directive")].into_iter().filter_map(of_sort).collect();
    (!parts.is_empty()).then(|| format!("{} never ran on a device", parts.join(" and ")))
}
