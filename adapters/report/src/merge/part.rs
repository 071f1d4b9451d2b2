//! What merging needs of a stored format.

use offsim_domain::Rank;
use serde::de::DeserializeOwned;

use crate::caveats::Caveats;
use crate::check::Report;
use crate::process::Process;
use crate::profile::Profile;

/// The contents of one file.
pub(super) trait Part: DeserializeOwned + PartialEq {
    /// The subcommand that writes this format.
    const COMMAND: &str;
    /// A field that no other format has.
    const FIELD: &str;
    const VERSION: u32;

    fn version(&self) -> u32;

    /// The rank whose file it is.
    fn rank(&self) -> Option<Rank>;

    /// Any one of the part's processes, which quickly tells most parts apart.
    fn first_process(&self) -> Option<&Process>;

    fn caveats(&mut self) -> &mut Caveats;

    /// Adds up all that `parts` have, except their caveats.
    fn sum(parts: Vec<Self>) -> Self;
}

impl Part for Report {
    const COMMAND: &str = "check";
    const FIELD: &str = "findings";
    const VERSION: u32 = Self::VERSION;

    fn version(&self) -> u32 {
        self.version
    }

    fn rank(&self) -> Option<Rank> {
        self.rank
    }

    fn first_process(&self) -> Option<&Process> {
        self.processes.first().map(|checked| &checked.process)
    }

    fn caveats(&mut self) -> &mut Caveats {
        &mut self.caveats
    }

    fn sum(parts: Vec<Self>) -> Self {
        Self::sum(parts)
    }
}

impl Part for Profile {
    const COMMAND: &str = "profile";
    const FIELD: &str = "rows";
    const VERSION: u32 = Self::VERSION;

    fn version(&self) -> u32 {
        self.version
    }

    fn rank(&self) -> Option<Rank> {
        self.rank
    }

    fn first_process(&self) -> Option<&Process> {
        self.processes.first().map(|share| &share.process)
    }

    fn caveats(&mut self) -> &mut Caveats {
        &mut self.caveats
    }

    fn sum(parts: Vec<Self>) -> Self {
        Self::sum(parts)
    }
}
