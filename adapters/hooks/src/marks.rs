//! The calls that a build for races puts in parallel loops. `offsim cc` knows these names.

use offsim_ports::hooks::{Event, Mark};

use crate::checker::announce_if_watched;

#[unsafe(no_mangle)]
extern "C" fn __offsim_iteration(identity: u32, lanes: u32, depth: u32, i: i32, j: i32, k: i32) {
    announce_if_watched(&Event::Iteration(Mark { identity, lanes, depth, indices: [i, j, k] }));
}

#[unsafe(no_mangle)]
extern "C" fn __offsim_end_of_loop(identity: u32) {
    announce_if_watched(&Event::EndOfLoop(identity));
}

#[unsafe(no_mangle)]
extern "C" fn __offsim_loop_with_result() {
    announce_if_watched(&Event::LoopWithResult);
}

#[unsafe(no_mangle)]
extern "C" fn __offsim_unseen_loop() {
    announce_if_watched(&Event::UnseenLoop);
}

#[unsafe(no_mangle)]
extern "C" fn __offsim_asks_for_thread() {
    announce_if_watched(&Event::AsksForThread);
}

#[unsafe(no_mangle)]
extern "C" fn __offsim_asks_for_team() {
    announce_if_watched(&Event::AsksForTeam);
}
