//! A process's place in a parallel job.

use serde::{Deserialize, Serialize};

/// The variables in which launchers put a process's rank, each with the one for the number of ranks.
const VARIABLES: [(&str, &str); 4] = [
    (OPEN_MPI_RANK, "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("PMIX_RANK", SLURM_STEP_SIZE),
    (SLURM_RANK, SLURM_STEP_SIZE),
];
const OPEN_MPI_RANK: &str = "OMPI_COMM_WORLD_RANK";
/// MPICH's launcher sets this variable, and Slurm does not.
const MPICH_LOCAL_RANK: &str = "MPI_LOCALRANKID";
const SLURM_RANK: &str = "SLURM_PROCID";
const SLURM_STEP_SIZE: &str = "SLURM_STEP_NUM_TASKS";

/// One of the processes that `mpirun` or `srun` has started.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rank {
    /// Its number, counted from 0.
    pub index: u32,
    /// The number of ranks, if the launcher says.
    pub size: Option<u32>,
}

impl Rank {
    /// Finds a process's rank, if it has one. `variable` reads the process's environment, and
    /// `has_terminal` says whether the process with a given id has a terminal, if that is known.
    pub fn find(
        variable: impl Fn(&str) -> Option<String>,
        has_terminal: impl Fn(u32) -> Option<bool>,
    ) -> Option<Self> {
        let number = |name| variable(name)?.trim().parse().ok();
        let rank = VARIABLES.into_iter().find_map(|(name, size)| {
            let rank = Self { index: number(name)?, size: number(size) };
            // A batch script has Slurm's rank too, but it is no part of a parallel step.
            (name != SLURM_RANK || rank.size.is_some()).then_some(rank)
        })?;

        // `srun --pty` runs a user's shell as task 0 of a step, and may give it PMI's variables too.
        // A job that is started from that shell inherits the port of the terminal. Such a job has
        // the variables of its `mpirun`, or else its `srun` has made tasks that have no terminal.
        let is_from_mpirun = [OPEN_MPI_RANK, MPICH_LOCAL_RANK].map(&variable) != [None, None];
        let is_interactive_shell = rank.index == 0
            && !is_from_mpirun
            && variable("SLURM_PTY_PORT").is_some()
            && number("SLURM_TASK_PID").and_then(has_terminal) != Some(false);
        (!is_interactive_shell).then_some(rank)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Process 7 is the only one that has a terminal.
    fn find(environment: &str) -> Option<(u32, Option<u32>)> {
        let variable = |name: &str| {
            let mut pairs = environment.split(' ').filter_map(|pair| pair.split_once('='));
            pairs.rfind(|(key, _)| *key == name).map(|(_, value)| value.to_owned())
        };
        Rank::find(variable, |process| Some(process == 7)).map(|rank| (rank.index, rank.size))
    }

    #[test]
    fn each_launcher_gives_a_rank_and_a_batch_script_has_none() {
        assert_eq!(find("OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2"), Some((1, Some(2))));
        assert_eq!(find("PMI_RANK=0 PMI_SIZE=1"), Some((0, Some(1))));
        assert_eq!(find("PMIX_RANK=3"), Some((3, None)));
        assert_eq!(find("SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=4"), Some((0, Some(4))));
        assert_eq!([find("SLURM_PROCID=0"), find("")], [None, None]);
    }

    #[test]
    fn an_interactive_shell_is_no_rank_but_the_jobs_that_it_starts_are() {
        let shell = "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=4 SLURM_PTY_PORT=40405 SLURM_TASK_PID=7";
        let with = |more: &str| find(&format!("{shell} {more}"));
        for plugin in ["", "PMIX_RANK=0", "PMI_RANK=0 PMI_SIZE=4"] {
            assert_eq!(with(plugin), None, "{plugin}");
        }
        assert_eq!(with("SLURM_TASK_PID=8 SLURM_STEP_NUM_TASKS=2"), Some((0, Some(2))));
        assert_eq!(with("OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=2"), Some((0, Some(2))));
        assert_eq!(with("PMI_RANK=0 PMI_SIZE=2 MPI_LOCALRANKID=0"), Some((0, Some(2))));
    }
}
