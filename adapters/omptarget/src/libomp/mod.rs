//! What this library needs of libomp, LLVM's OpenMP runtime for the host. Its functions are looked
//! up at run time, since a program need not have it.

mod current_task;
mod marker;
mod monitored_tasks;
mod parallel;
mod settings;
mod short_loops;
mod symbols;
pub(crate) mod target_tasks;
mod tasks;
mod threads;
mod wrappers;

pub(crate) use self::current_task::TaskHandles;
pub(crate) use self::marker::remove_marker_file;
pub(crate) use self::parallel::Parallel;
pub(crate) use self::settings::Settings;
pub(crate) use self::symbols::{file, function};
pub(crate) use self::tasks::{Dependence, Tasks};
pub(crate) use self::threads::DeviceThreads;
pub(crate) use self::wrappers::wrap;
