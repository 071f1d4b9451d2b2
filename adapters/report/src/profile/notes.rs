//! The sentences that explain a profile's figures, which the text and the page share.

use offsim_domain::check::Directive;

use super::figures::Profile;
use super::units::{count, time};
use super::wording::directive;

/// Lists what the reader must know to trust the figures.
pub(super) fn all(profile: &Profile) -> Vec<String> {
    let estimate = profile.link.iter().map(|link| {
        format!(
            "transfer time is an estimate, not a measurement: {} is taken as {} MB/s and {} for each \
             transfer, with no overlap",
            link.name,
            count(link.bytes_per_second / 1_000_000),
            time(link.latency_ns)
        )
    });
    let cut_short = profile.cut_short().map(|it| {
        format!("{it} lost a device or did not exit normally, so its figures are lower bounds")
    });
    let lacks_lines = profile.rows.iter().any(|row| match &row.location {
        Some(location) => location.file.is_empty(),
        None => row.directive != directive(&Directive::ROUTINE),
    });
    let lines = lacks_lines.then(|| "build with -g to see all files, lines and variables".into());
    estimate.chain(cut_short).chain(lines).chain(profile.caveats.remarks.iter().cloned()).collect()
}
