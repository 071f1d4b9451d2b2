//! Ending the program after a failure.

use offsim_backend::simulator::HostFault;
use offsim_check::Checker;
use offsim_openmp_shared::fatal::{self, Host};

use crate::libomp;
use crate::library::{self, LIBRARY};
use crate::problem::Problem;

/// This front end, for the code that it shares with GCC's.
pub(crate) struct Llvm;

impl Host for Llvm {
    fn checker() -> Option<&'static Checker> {
        LIBRARY.get()?.checker.as_deref()
    }

    fn stop_devices() {
        library::stop_devices();
    }

    fn clean_up() {
        libomp::remove_marker_file(std::process::id());
    }
}

/// Reports the problem and aborts, leaving no process and no file behind.
#[cold]
pub(crate) fn abort(problem: &Problem) -> ! {
    fatal::abort::<Llvm>(problem)
}

/// Reports a fault that is about to end the host, if the fault has to do with offloading.
pub(crate) fn report_fault(fault: HostFault) {
    fatal::report_fault::<Llvm>(fault);
}
