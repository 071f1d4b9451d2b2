//! MPI's reads and writes of the host's buffers count as the host's own, and the runtime hears of the rest.

use std::ops::Range;

use offsim_domain::check::shadow::Mode;
use offsim_linux::stack::Call;
use offsim_ports::hooks::{Event, Loan};

use crate::checker::{self, listeners};
use crate::libraries;

pub(crate) struct Monitor;

impl offsim_mpi::Monitor for Monitor {
    fn is_checking(&self) -> bool {
        checker::is_connected()
    }

    fn reach(&self, address: u64) -> u64 {
        listeners().fold(address, |address, listener| (listener.reach)(address))
    }

    fn use_host(&self, bytes: &Range<u64>, mode: Mode, call: &Call) {
        if mode.is_write() { libraries::write(bytes, call) } else { libraries::read(bytes, call) }
    }

    fn use_device(&self, bytes: &Range<u64>, mode: Mode, call: &Call) {
        for listener in listeners() {
            (listener.used_by_mpi)(bytes.start, bytes.end - bytes.start, call.caller(), mode);
        }
    }

    fn lend(&self, loan: &Loan<'_>) {
        listeners().for_each(|listener| (listener.lent)(loan));
    }

    fn announce(&self, event: &Event) {
        checker::announce(event);
    }
}
