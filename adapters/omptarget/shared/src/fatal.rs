//! Ending the program with a message that says which side did what, and where.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use offsim_backend::simulator::HostFault;
use offsim_check::Checker;
use offsim_domain::Address;
use offsim_linux::{modules, stdio};

use crate::problem::Problem;
use crate::{activity, mpi};

/// A front end's state in the host's process.
pub trait Host {
    /// The checker, if the front end has started and the program is being checked.
    fn checker() -> Option<&'static Checker>;

    /// Stops the devices that have started.
    fn stop_devices();

    /// Removes what the process would leave behind if it died now. A signal handler calls this too.
    fn clean_up() {}

    /// Ends the process with `SIGABRT`.
    fn die() -> ! {
        offsim_linux::signal::abort()
    }
}

/// How long a thread that fails because of another waits for that one, which knows more, to report.
const WAIT_FOR_CAUSE: Duration = Duration::from_secs(5);

/// Reports the problem and aborts, leaving no process and no file behind.
#[cold]
pub fn abort<H: Host>(problem: &Problem) -> ! {
    static IS_ABORTING: AtomicBool = AtomicBool::new(false);
    if problem.is_caused_by_another_thread() {
        std::thread::sleep(WAIT_FOR_CAUSE);
    }
    while IS_ABORTING.swap(true, SeqCst) {
        std::thread::sleep(WAIT_FOR_CAUSE);
    }
    report::<H>(problem);
    H::stop_devices();
    H::die()
}

/// Prints the problem, unless `offsim check` will explain it better.
fn report<H: Host>(problem: &Problem) {
    stdio::flush_pending();
    if !H::checker().is_some_and(Checker::abandon) {
        // The message is one write, so that other threads' output does not cut into it.
        let _ = std::io::stderr().write_all(format!("offsim: error: {problem}\n").as_bytes());
    }
    H::clean_up();
}

/// Reports a fault that is about to end the host, if the fault has to do with offloading.
///
/// This allocates although it runs in a signal handler. Such a fault comes from following one of
/// the program's pointers, so it does not interrupt the allocator at work.
pub fn report_fault<H: Host>(fault: HostFault) {
    if let Some(device) = fault.device {
        offsim_check::host_faulted(device, fault.device_address(), fault.access, fault.instruction);
    } else {
        offsim_check::host_crashed(fault.signal, fault.address, fault.access);
    }
    let (place, help) = match (activity::place(), fault.device) {
        (None, None) => return,
        (Some(place), None) => {
            (place, "a range to copy runs past the host's memory, or is read-only")
        }
        (Some(place), Some(_)) => (place, "a device pointer stands where a host pointer belongs"),
        (None, Some(_)) => (
            format!("outside any target region, in the host's code at {}", code_of(&fault)),
            if modules::has_library("libmpi") && !*mpi::IS_GPU_AWARE {
                "if MPI is meant to take a device's addresses, run with --gpu-aware-mpi; or else copy the \
                 data with `target update`"
            } else {
                "copy the data with omp_target_memcpy or `target update`, or use it in a region"
            },
        ),
    };
    report::<H>(&Problem::new(fault).at(place).help(help));
}

/// The faulting instruction, as a file and an address that `addr2line` takes.
fn code_of(fault: &HostFault) -> String {
    let Some((file, address)) = modules::file_at(fault.instruction.get()) else {
        return fault.instruction.to_string();
    };
    let is_executable = file.as_os_str().is_empty();
    let file = if is_executable { std::env::current_exe().unwrap_or(file) } else { file };
    format!("{}+{address:#x}", file.display())
}
