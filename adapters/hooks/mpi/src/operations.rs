//! Which of its buffers each of MPI's operations reads and writes.

use std::ffi::c_int;
use std::ops::Range;
use std::sync::Arc;

use offsim_linux::stack::Call;
use offsim_linux::wrap::Wrapper;
use offsim_ports::hooks::Event;

use crate::datatypes::Elements;
use crate::library::{self, Handle, Mpi};
use crate::monitor::monitor;
use crate::reach::reaching;
use crate::requests::{self, Usage};
use crate::statuses::Statuses;

/// A list with a number for each rank.
type Ints = *const c_int;
type Buffer = Vec<Elements>;

/// An operation's buffers, as its description lists them.
struct Buffers<'a> {
    mpi: &'a Mpi,
    read: Buffer,
    written: Buffer,
    /// Whether what is written is a message that may be shorter.
    may_be_short: bool,
    /// Bytes that have no datatype, which are read and which are written.
    packed: [Range<u64>; 2],
    /// Whether the description has given up.
    is_unseen: bool,
}

/// When an operation uses its buffers.
#[derive(Clone, Copy)]
enum Form<'a> {
    Blocking,
    /// Until the call returns, and has filled this status.
    Receiving(&'a Statuses),
    /// Until the request at this address is over.
    Immediate(u64),
    /// Each time that the request at this address is started.
    Persistent(u64),
    /// Until the epoch of this window is over.
    InEpoch(Handle),
}

fn block(start: u64, count: impl Into<i64>, datatype: Handle) -> Buffer {
    vec![Elements { start, skipped: 0, count: count.into(), datatype }]
}

/// A block for each of `ranks`.
fn blocks(start: u64, count: c_int, datatype: Handle, ranks: c_int) -> Buffer {
    block(start, i64::from(count) * i64::from(ranks), datatype)
}

/// The number that a `list` has for `rank`.
fn of_rank(list: Ints, rank: c_int) -> i64 {
    // SAFETY: the descriptions below read only lists that MPI is about to read, at a rank of the communicator.
    unsafe { *list.offset(rank as isize) }.into()
}

/// A block of its own length and place for each of `ranks`.
fn varied(start: u64, [counts, places]: [Ints; 2], datatype: Handle, ranks: c_int) -> Buffer {
    let part = |rank| Elements {
        start,
        skipped: of_rank(places, rank),
        count: of_rank(counts, rank),
        datatype,
    };
    (0..ranks).map(part).collect()
}

impl Buffers<'_> {
    fn send(&mut self, peer: c_int, buffer: Buffer) {
        self.read.extend(buffer.into_iter().filter(|_| peer != self.mpi.no_process));
    }

    fn get(&mut self, peer: c_int, buffer: Buffer) {
        self.written.extend(buffer.into_iter().filter(|_| peer != self.mpi.no_process));
    }

    fn receive(&mut self, peer: c_int, buffer: Buffer) {
        self.get(peer, buffer);
        self.may_be_short = true;
    }

    /// The bytes that `count` elements take in a packed `buffer`, from the offset that is stored at `position`.
    fn packed(&self, buffer: u64, position: Ints, count: c_int, datatype: Handle) -> Range<u64> {
        let start = buffer.wrapping_add_signed(of_rank(position, 0));
        let len = if count > 0 { self.mpi.measure(datatype).size * i64::from(count) } else { 0 };
        start..start.wrapping_add_signed(len)
    }

    /// Has `describe` list the buffers of a collective, given this process's rank and the number of ranks.
    fn among(&mut self, comm: Handle, describe: impl FnOnce(&mut Self, c_int, c_int)) {
        match self.mpi.place_in(comm) {
            Some([rank, ranks]) => describe(self, rank, ranks),
            None => self.is_unseen = true,
        }
    }

    /// Reads `own`, or else `in_place` if its `start` says so.
    fn input(
        &mut self,
        start: u64,
        own: impl FnOnce() -> Buffer,
        in_place: impl FnOnce() -> Buffer,
    ) {
        self.read = if start == self.mpi.in_place { in_place() } else { own() };
    }

    /// Reads `own` unless that is in place, and then gathers into `all`, which has a part for each rank.
    fn gather(
        &mut self,
        (from, count, datatype): (u64, c_int, Handle),
        rank: c_int,
        mut all: Buffer,
    ) {
        self.input(
            from,
            || block(from, count, datatype),
            || vec![all.remove(rank.unsigned_abs() as usize)],
        );
        self.written = all;
    }

    fn scatter(&mut self, all: Buffer, (to, count, datatype): (u64, c_int, Handle)) {
        self.read = all;
        self.written
            .extend(block(to, count, datatype).into_iter().filter(|_| to != self.mpi.in_place));
    }

    fn reduce(&mut self, [from, to]: [u64; 2], [given, got]: [i64; 2], datatype: Handle) {
        self.input(from, || block(from, given, datatype), || block(to, given, datatype));
        self.written = block(to, got, datatype);
    }

    /// Exchanges the blocks that `at` gives for each side: 0 for the sending one, and 1 for the receiving one.
    fn exchange(&mut self, from: u64, at: impl Fn(usize) -> Buffer) {
        self.input(from, || at(0), || at(1));
        self.written = at(1);
    }
}

/// A part for each of `ranks`, all of one length.
fn parts(start: u64, count: c_int, datatype: Handle, ranks: c_int) -> Buffer {
    let count = i64::from(count);
    (0..ranks.into())
        .map(|rank: i64| Elements { start, skipped: rank * count, count, datatype })
        .collect()
}

/// Runs the `call` of an operation whose buffers `describe` lists.
fn operate(
    form: Form<'_>,
    call: impl FnOnce() -> c_int,
    describe: impl FnOnce(&mut Buffers<'_>),
) -> c_int {
    let Some(mpi) = library::find().filter(|_| monitor().is_checking()) else { return call() };
    let (read, written, packed) = Default::default();
    let mut buffers = Buffers { mpi, read, written, may_be_short: false, packed, is_unseen: false };
    describe(&mut buffers);
    let [packed_read, packed_written] = buffers.packed;
    let [read, written] =
        [(buffers.read, packed_read), (buffers.written, packed_written)].map(|(all, packed)| {
            let bytes = all
                .into_iter()
                .map(|it| it.bytes(mpi))
                .inspect(|it| buffers.is_unseen |= it.is_none());
            bytes
                .flatten()
                .flat_map(Vec::from)
                .chain(Some(packed).filter(|it| !it.is_empty()))
                .collect()
        });
    if buffers.is_unseen {
        monitor().announce(&Event::UnseenMpi);
    }
    let (usage, site) =
        (Usage { read, written, may_be_short: buffers.may_be_short }, Call::default());
    if !matches!(form, Form::Persistent(_)) {
        usage.announce(&site);
    }
    let status = call();
    // SAFETY: MPI has stored a handle at the request's address, since the call has succeeded.
    let request = |address| unsafe { mpi.handle_in(address, 0) };
    match form {
        _ if status != 0 => {}
        Form::Blocking => {}
        Form::Receiving(status) => {
            // SAFETY: MPI has filled the status, since the call has succeeded.
            usage.conclude(|| Some(unsafe { status.arrived(mpi, 0) }), &site);
        }
        Form::Immediate(address) => requests::lend(request(address), Arc::new(usage), &site),
        Form::Persistent(address) => requests::prepare(request(address), usage),
        Form::InEpoch(window) => requests::lend(mpi.plain(window), Arc::new(usage), &site),
    }
    status
}

/// The wrappers of operations. Each has the names of its blocking, immediate and persistent forms, the
/// parameters that those share, and its description. `$extra` are the parameters that the last form has
/// before its request.
macro_rules! operations {
    ($it:ident, $extra:tt; $($blocking:tt $immediate:tt $persistent:tt $parameters:tt $body:block)*) => {
        std::iter::empty()$(.chain(operations!(@forms $it $extra $blocking $immediate $persistent $parameters $body)))*
    };
    (@forms $it:ident ($($extra:ident)?) $blocking:tt $immediate:tt $persistent:tt
        ($($parameter:ident: $type:ty),*) $body:block
    ) => {
        reaching! { |call|
            $blocking ($($parameter: $type),*) {
                operate(Form::Blocking, call, |$it| $body)
            }
            $immediate ($($parameter: $type,)* request: u64) {
                operate(Form::Immediate(request), call, |$it| $body)
            }
            $persistent ($($parameter: $type,)* $($extra: u64,)? request: u64) {
                operate(Form::Persistent(request), call, |$it| $body)
            }
        }
    };
}

pub(crate) fn wrappers() -> impl Iterator<Item = Wrapper> {
    point_to_point().chain(rooted()).chain(among_all()).chain(one_sided())
}

fn point_to_point() -> impl Iterator<Item = Wrapper> {
    let sends = operations! { it, ();
        [PMPI_Send PMPI_Bsend PMPI_Ssend PMPI_Rsend] [PMPI_Isend PMPI_Ibsend PMPI_Issend PMPI_Irsend]
        [PMPI_Send_init PMPI_Bsend_init PMPI_Ssend_init PMPI_Rsend_init]
        (from: u64, count: c_int, datatype: Handle, peer: c_int, tag: c_int, comm: Handle) {
            it.send(peer, block(from, count, datatype));
        }
    };
    // The last parameter of each is its status, or its request.
    let others = reaching! { |call|
        [PMPI_Recv] (to: u64, count: c_int, datatype: Handle, peer: c_int, tag: c_int, comm: Handle, last: u64)
        [let status = Statuses::new(last, 1); let last = status.address();] {
            operate(Form::Receiving(&status), call, |it| it.receive(peer, block(to, count, datatype)))
        }
        [PMPI_Irecv] (to: u64, count: c_int, datatype: Handle, peer: c_int, tag: c_int, comm: Handle, last: u64) {
            operate(Form::Immediate(last), call, |it| it.receive(peer, block(to, count, datatype)))
        }
        [PMPI_Recv_init] (to: u64, count: c_int, datatype: Handle, peer: c_int, tag: c_int, comm: Handle, last: u64) {
            operate(Form::Persistent(last), call, |it| it.receive(peer, block(to, count, datatype)))
        }
        [PMPI_Mrecv] (to: u64, count: c_int, datatype: Handle, message: u64, last: u64)
        [let status = Statuses::new(last, 1); let last = status.address();] {
            operate(Form::Receiving(&status), call, |it| it.receive(0, block(to, count, datatype)))
        }
        [PMPI_Imrecv] (to: u64, count: c_int, datatype: Handle, message: u64, last: u64) {
            operate(Form::Immediate(last), call, |it| it.receive(0, block(to, count, datatype)))
        }
        [PMPI_Sendrecv] (
            from: u64, sent: c_int, from_type: Handle, receiver: c_int, from_tag: c_int,
            to: u64, got: c_int, to_type: Handle, sender: c_int, to_tag: c_int, comm: Handle, last: u64
        ) [let status = Statuses::new(last, 1); let last = status.address();] {
            operate(Form::Receiving(&status), call, |it| {
                it.send(receiver, block(from, sent, from_type));
                it.receive(sender, block(to, got, to_type));
            })
        }
        [PMPI_Sendrecv_replace] (
            both: u64, count: c_int, datatype: Handle, receiver: c_int, from_tag: c_int,
            sender: c_int, to_tag: c_int, comm: Handle, last: u64
        ) [let status = Statuses::new(last, 1); let last = status.address();] {
            operate(Form::Receiving(&status), call, |it| {
                it.send(receiver, block(both, count, datatype));
                it.receive(sender, block(both, count, datatype));
            })
        }
        [PMPI_Pack] (from: u64, count: c_int, datatype: Handle, to: u64, size: c_int, position: Ints, comm: Handle) {
            operate(Form::Blocking, call, |it| {
                (it.read, it.packed[1]) = (block(from, count, datatype), it.packed(to, position, count, datatype));
            })
        }
        [PMPI_Unpack] (from: u64, size: c_int, position: Ints, to: u64, count: c_int, datatype: Handle, comm: Handle) {
            operate(Form::Blocking, call, |it| {
                (it.packed[0], it.written) = (it.packed(from, position, count, datatype), block(to, count, datatype));
            })
        }
        [PMPI_Reduce_local] (from: u64, both: u64, count: c_int, datatype: Handle, operator: Handle) {
            operate(Form::Blocking, call, |it| {
                it.written = block(both, count, datatype);
                it.read = [block(from, count, datatype), it.written.clone()].concat();
            })
        }
    };
    sends.chain(others)
}

fn rooted() -> impl Iterator<Item = Wrapper> {
    operations! { it, (info);
        [PMPI_Bcast] [PMPI_Ibcast] [PMPI_Bcast_init] (both: u64, count: c_int, datatype: Handle, root: c_int, comm: Handle) {
            it.among(comm, |it, rank, _| {
                *(if rank == root { &mut it.read } else { &mut it.written }) = block(both, count, datatype);
            });
        }
        [PMPI_Reduce] [PMPI_Ireduce] [PMPI_Reduce_init]
        (from: u64, to: u64, count: c_int, datatype: Handle, operator: Handle, root: c_int, comm: Handle) {
            it.among(comm, |it, rank, _| {
                it.reduce([from, to], [count, if rank == root { count } else { 0 }].map(i64::from), datatype);
            });
        }
        [PMPI_Gather] [PMPI_Igather] [PMPI_Gather_init]
        (from: u64, sent: c_int, from_type: Handle, to: u64, got: c_int, to_type: Handle, root: c_int, comm: Handle) {
            it.among(comm, |it, rank, ranks| {
                it.gather((from, sent, from_type), rank, parts(to, got, to_type, if rank == root { ranks } else { 0 }));
            });
        }
        [PMPI_Gatherv] [PMPI_Igatherv] [PMPI_Gatherv_init] (
            from: u64, sent: c_int, from_type: Handle, to: u64, counts: Ints, places: Ints, to_type: Handle,
            root: c_int, comm: Handle
        ) {
            it.among(comm, |it, rank, ranks| {
                let all = varied(to, [counts, places], to_type, if rank == root { ranks } else { 0 });
                it.gather((from, sent, from_type), rank, all);
            });
        }
        [PMPI_Scatter] [PMPI_Iscatter] [PMPI_Scatter_init]
        (from: u64, sent: c_int, from_type: Handle, to: u64, got: c_int, to_type: Handle, root: c_int, comm: Handle) {
            it.among(comm, |it, rank, ranks| {
                it.scatter(blocks(from, sent, from_type, if rank == root { ranks } else { 0 }), (to, got, to_type));
            });
        }
        [PMPI_Scatterv] [PMPI_Iscatterv] [PMPI_Scatterv_init] (
            from: u64, counts: Ints, places: Ints, from_type: Handle, to: u64, got: c_int, to_type: Handle,
            root: c_int, comm: Handle
        ) {
            it.among(comm, |it, rank, ranks| {
                let all = varied(from, [counts, places], from_type, if rank == root { ranks } else { 0 });
                it.scatter(all, (to, got, to_type));
            });
        }
    }
}

fn among_all() -> impl Iterator<Item = Wrapper> {
    operations! { it, (info);
        [PMPI_Allreduce PMPI_Scan] [PMPI_Iallreduce PMPI_Iscan] [PMPI_Allreduce_init PMPI_Scan_init]
        (from: u64, to: u64, count: c_int, datatype: Handle, operator: Handle, comm: Handle) {
            it.reduce([from, to], [count.into(); 2], datatype);
        }
        [PMPI_Exscan] [PMPI_Iexscan] [PMPI_Exscan_init]
        (from: u64, to: u64, count: c_int, datatype: Handle, operator: Handle, comm: Handle) {
            it.among(comm, |it, rank, _| {
                it.reduce([from, to], [count, if rank == 0 { 0 } else { count }].map(i64::from), datatype);
            });
        }
        [PMPI_Reduce_scatter_block] [PMPI_Ireduce_scatter_block] [PMPI_Reduce_scatter_block_init]
        (from: u64, to: u64, count: c_int, datatype: Handle, operator: Handle, comm: Handle) {
            it.among(comm, |it, _, ranks| {
                it.reduce([from, to], [i64::from(count) * i64::from(ranks), count.into()], datatype);
            });
        }
        [PMPI_Reduce_scatter] [PMPI_Ireduce_scatter] [PMPI_Reduce_scatter_init]
        (from: u64, to: u64, counts: Ints, datatype: Handle, operator: Handle, comm: Handle) {
            it.among(comm, |it, rank, ranks| {
                let total = (0..ranks).map(|other| of_rank(counts, other)).sum();
                it.reduce([from, to], [total, of_rank(counts, rank)], datatype);
            });
        }
        [PMPI_Allgather] [PMPI_Iallgather] [PMPI_Allgather_init]
        (from: u64, sent: c_int, from_type: Handle, to: u64, got: c_int, to_type: Handle, comm: Handle) {
            it.among(comm, |it, rank, ranks| it.gather((from, sent, from_type), rank, parts(to, got, to_type, ranks)));
        }
        [PMPI_Allgatherv] [PMPI_Iallgatherv] [PMPI_Allgatherv_init]
        (from: u64, sent: c_int, from_type: Handle, to: u64, counts: Ints, places: Ints, to_type: Handle, comm: Handle) {
            it.among(comm, |it, rank, ranks| {
                it.gather((from, sent, from_type), rank, varied(to, [counts, places], to_type, ranks));
            });
        }
        [PMPI_Alltoall] [PMPI_Ialltoall] [PMPI_Alltoall_init]
        (from: u64, sent: c_int, from_type: Handle, to: u64, got: c_int, to_type: Handle, comm: Handle) {
            it.among(comm, |it, _, ranks| {
                it.exchange(from, |side| blocks([from, to][side], [sent, got][side], [from_type, to_type][side], ranks));
            });
        }
        [PMPI_Alltoallv] [PMPI_Ialltoallv] [PMPI_Alltoallv_init] (
            from: u64, sent: Ints, from_places: Ints, from_type: Handle,
            to: u64, got: Ints, to_places: Ints, to_type: Handle, comm: Handle
        ) {
            let lists = [[sent, from_places], [got, to_places]];
            it.among(comm, |it, _, ranks| {
                it.exchange(from, |side| varied([from, to][side], lists[side], [from_type, to_type][side], ranks));
            });
        }
        [PMPI_Alltoallw] [PMPI_Ialltoallw] [PMPI_Alltoallw_init] (
            from: u64, sent: Ints, from_offsets: Ints, from_types: u64,
            to: u64, got: Ints, to_offsets: Ints, to_types: u64, comm: Handle
        ) {
            let (mpi, sides) = (it.mpi, [(from, sent, from_offsets, from_types), (to, got, to_offsets, to_types)]);
            let part = |(start, counts, offsets, types): (u64, Ints, Ints, u64), rank: c_int| {
                // SAFETY: the program passes a datatype for each rank.
                let datatype = unsafe { mpi.handle_in(types, rank.unsigned_abs().into()) };
                block(start.wrapping_add_signed(of_rank(offsets, rank)), of_rank(counts, rank), datatype)
            };
            it.among(comm, |it, _, ranks| {
                it.exchange(from, |side| (0..ranks).flat_map(|rank| part(sides[side], rank)).collect());
            });
        }
    }
}

fn one_sided() -> impl Iterator<Item = Wrapper> {
    let wrappers = reaching! { |call|
        [PMPI_Put] (
            from: u64, count: c_int, datatype: Handle, peer: c_int, at: i64, there: c_int, of: Handle, window: Handle
        ) {
            operate(Form::InEpoch(window), call, |it| it.send(peer, block(from, count, datatype)))
        }
        [PMPI_Get] (
            to: u64, count: c_int, datatype: Handle, peer: c_int, at: i64, there: c_int, of: Handle, window: Handle
        ) {
            operate(Form::InEpoch(window), call, |it| it.get(peer, block(to, count, datatype)))
        }
        [PMPI_Accumulate] (
            from: u64, count: c_int, datatype: Handle, peer: c_int, at: i64, there: c_int, of: Handle,
            operator: Handle, window: Handle
        ) {
            operate(Form::InEpoch(window), call, |it| it.send(peer, block(from, count, datatype)))
        }
    };
    wrappers.into_iter()
}
