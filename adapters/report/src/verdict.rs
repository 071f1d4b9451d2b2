//! What a report or a profile means for a CI job.

/// The outcome of a check or of a profile's budgets, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// The whole run was observed, and nothing is wrong with it.
    Passed,
    /// Nothing is known to be wrong, but a part of the run was not observed.
    Incomplete,
    /// There is an error finding, or a budget does not hold.
    Failed,
}

impl Verdict {
    pub(crate) fn new(has_failed: bool, is_complete: bool) -> Self {
        match (has_failed, is_complete) {
            (true, _) => Self::Failed,
            (false, false) => Self::Incomplete,
            (false, true) => Self::Passed,
        }
    }
}
