//! MPI's reads and writes of the host's buffers count as the host's own, and the runtime hears of the rest.

use offsim_domain::check::shadow::Intent;
use offsim_domain::order::Ranges;
use offsim_linux::stack::Call;
use offsim_ports::hooks::{Event, Loan, Message};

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

    fn use_host(&self, bytes: &Ranges, intent: Intent, call: &Call) {
        match intent {
            Intent::Read => libraries::send(bytes.runs(), call),
            Intent::Reserve => bytes.runs().iter().for_each(|run| libraries::reserve(run, call)),
            Intent::Write => bytes.runs().iter().for_each(|run| libraries::write(run, call)),
        }
    }

    fn use_device(&self, message: &Message<'_>) {
        listeners().for_each(|listener| (listener.used_by_mpi)(message));
    }

    fn lend(&self, loan: &Loan<'_>) {
        listeners().for_each(|listener| (listener.lent)(loan));
    }

    fn announce(&self, event: &Event) {
        checker::announce(event);
    }
}
