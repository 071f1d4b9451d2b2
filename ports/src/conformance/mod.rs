//! The contract of [`CoiPort`](crate::CoiPort), as tests.
//!
//! A backend's test executable serves the suite's [`functions()`] on its sink, and calls
//! [`conformance_tests!`](crate::conformance_tests) with a way to make a [`Subject`]:
//!
//! ```text
//! offsim_ports::conformance_tests!(Subject::new(MyPort::new(), program, library));
//! ```
//!
//! [`extended_conformance_tests!`](crate::extended_conformance_tests) takes the same argument, and
//! tests the rest of the contract.
//!
//! The subject needs at least two engines, each with at least 16 MiB. No test depends on timing,
//! and none is skipped: where a capability is absent, the test works around it as the runtime
//! would.

#![allow(clippy::missing_panics_doc, clippy::unwrap_used, reason = "these functions are tests")]

pub mod buffers;
pub mod extended;
mod functions;
mod harness;
pub mod pipelines;
pub mod processes;
mod subject;

#[expect(deprecated, reason = "released backends use it")]
pub use self::functions::FUNCTIONS;
pub use self::functions::{LIBRARY_SOURCE, functions};
pub use self::subject::Subject;

/// Defines a `#[test]` for each rule of the contract. The argument makes a [`Subject`], and is
/// evaluated once for each test.
#[macro_export]
macro_rules! conformance_tests {
    ($subject:expr) => {
        $crate::conformance_tests!(@each $subject;
            processes::engines_are_counted_and_described,
            processes::each_process_has_memory_of_its_own,
            processes::an_unknown_function_is_refused,
            processes::a_missing_program_is_refused,
            processes::a_library_gives_its_symbols,
            processes::a_malformed_library_is_refused,
            processes::death_fails_pending_and_later_work,
            processes::a_busy_process_can_be_stopped,
            buffers::a_kernel_sees_writes_and_reads_see_the_kernel,
            buffers::buffers_are_aligned_and_disjoint,
            buffers::zeroed_buffers_hold_zeros,
            buffers::a_full_device_refuses_and_recovers,
            buffers::a_copy_outside_its_buffer_is_refused,
            buffers::sections_move_their_bytes_and_no_others,
            buffers::wrapped_memory_is_shared_and_not_freed,
            pipelines::messages_of_every_size_arrive,
            pipelines::an_oversized_message_is_refused,
            pipelines::a_pipeline_keeps_its_order,
            pipelines::pipelines_run_side_by_side,
            pipelines::dependencies_order_copies_and_calls,
            pipelines::destroying_a_pipeline_drains_it,
            pipelines::a_mask_confines_its_pipeline_and_no_other,
            pipelines::many_threads_offload_at_once,
        );
    };
    (@each $subject:expr; $($module:ident :: $test:ident,)*) => {$(
        #[test]
        fn $test() {
            $crate::conformance::$module::$test(&$subject);
        }
    )*};
}

/// Defines a `#[test]` for each rule on a process's environment, stack and output, and on which call
/// is blamed for a crash. The argument makes a [`Subject`], and is evaluated once for each test.
///
/// These tests have a macro of their own so that a backend which passes
/// [`conformance_tests!`](crate::conformance_tests) keeps passing it.
#[macro_export]
macro_rules! extended_conformance_tests {
    ($subject:expr) => {
        $crate::conformance_tests!(@each $subject;
            extended::a_process_has_the_environment_of_its_program,
            extended::a_pipeline_has_the_stack_of_its_program,
            extended::the_call_that_crashed_is_blamed,
        );

        #[test]
        fn output_keeps_its_order() {
            let test = concat!(module_path!(), "::output_keeps_its_order");
            $crate::conformance::extended::output_keeps_its_order(&$subject, test);
        }
    };
}
