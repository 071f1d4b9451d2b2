//! A unified device keeps those rules of `CoiPort` that do not need a process of its own.

#![allow(clippy::unwrap_used)]

use offsim_ports::conformance::{Subject, functions};
use offsim_ports::{SinkProgram, conformance_tests};
use offsim_sim_device::{Config, Placement, Simulator, UnifiedSink};

static SINK: UnifiedSink = UnifiedSink {
    // SAFETY: only the conformance suite calls these functions, and it sends valid inputs.
    functions: unsafe { functions() },
    adapt_image: |_, _| {},
};

fn unified() -> Simulator {
    let simulator = Simulator::new(Config::default().with_memory(64 << 20).unwrap());
    // SAFETY: none of these rules loads an image.
    unsafe { simulator.with_placement(|| Placement::Unified(&SINK)) }
}

conformance_tests!(@each Subject::new(
        unified(),
        SinkProgram::in_this_executable("unused"),
        Vec::new(),
    );
    buffers::a_kernel_sees_writes_and_reads_see_the_kernel,
    buffers::buffers_are_aligned_and_disjoint,
    buffers::zeroed_buffers_hold_zeros,
    buffers::a_full_device_refuses_and_recovers,
    buffers::a_copy_outside_its_buffer_is_refused,
    buffers::sections_move_their_bytes_and_no_others,
    pipelines::messages_of_every_size_arrive,
    pipelines::an_oversized_message_is_refused,
    processes::a_busy_process_can_be_stopped,
);
