//! A process's place in a parallel job.

use serde::{Deserialize, Serialize};

/// Where launchers put a process's rank, and the number of ranks.
const VARIABLES: [(&str, &str); 4] = [
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("PMIX_RANK", SLURM_STEP_SIZE),
    (SLURM_RANK, SLURM_STEP_SIZE),
];
const SLURM_RANK: &str = "SLURM_PROCID";
const SLURM_STEP_SIZE: &str = "SLURM_STEP_NUM_TASKS";

/// One of the processes that `mpirun` or `srun` has started.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rank {
    /// Counted from 0.
    pub index: u32,
    /// The number of ranks, if the launcher says.
    pub size: Option<u32>,
}

impl Rank {
    /// The rank of the process whose environment `variable` reads, if it has one.
    pub fn find(variable: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let number = |name| variable(name)?.trim().parse().ok();
        VARIABLES.into_iter().find_map(|(name, size)| {
            let rank = Self { index: number(name)?, size: number(size) };
            // A batch script has Slurm's rank too, and is no part of a parallel step.
            (name != SLURM_RANK || rank.size.is_some()).then_some(rank)
        })
    }
}
