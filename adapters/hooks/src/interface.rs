//! The rest of AddressSanitizer's and ThreadSanitizer's functions, which serve checks that offsim does not make.
//!
//! Compiled code calls some. Libraries call the public ones when they see that a sanitizer is
//! on. Each answers as that sanitizer does when nothing is poisoned and nothing has gone wrong.

use std::ffi::c_void;

use offsim_linux::asan::{GRANULE, SHADOW};

/// Defines functions that ignore their arguments, which C's calling convention allows.
macro_rules! returning {
    ($result:literal: $($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> usize {
            $result
        }
    )*};
}

returning! { 0:
    __asan_addr_is_in_fake_stack __asan_address_is_poisoned __asan_after_dynamic_init
    __asan_before_dynamic_init __asan_describe_address __asan_get_alloc_stack
    __asan_get_current_fake_stack __asan_get_free_stack __asan_get_report_access_size
    __asan_get_report_access_type __asan_get_report_address __asan_get_report_bp
    __asan_get_report_description __asan_get_report_pc __asan_get_report_sp
    __asan_poison_cxx_array_cookie __asan_poison_memory_region __asan_print_accumulated_stats
    __asan_region_is_poisoned __asan_report_error __asan_report_present __asan_set_death_callback
    __asan_set_error_report_callback __asan_unpoison_memory_region __asan_update_allocation_context

    __lsan_disable __lsan_do_leak_check __lsan_do_recoverable_leak_check __lsan_enable
    __lsan_ignore_object __lsan_register_root_region __lsan_unregister_root_region

    __sanitizer_annotate_contiguous_container __sanitizer_annotate_double_ended_contiguous_container
    __sanitizer_contiguous_container_find_bad_address
    __sanitizer_copy_contiguous_container_annotations
    __sanitizer_double_ended_contiguous_container_find_bad_address __sanitizer_finish_switch_fiber
    __sanitizer_get_allocated_begin __sanitizer_get_allocated_size
    __sanitizer_get_allocated_size_fast __sanitizer_get_current_allocated_bytes
    __sanitizer_get_free_bytes __sanitizer_get_heap_size __sanitizer_get_module_and_offset_for_pc
    __sanitizer_get_ownership __sanitizer_get_report_path __sanitizer_get_unmapped_bytes
    __sanitizer_install_malloc_and_free_hooks __sanitizer_print_memory_profile
    __sanitizer_print_stack_trace __sanitizer_purge_allocator __sanitizer_sandbox_on_notify
    __sanitizer_set_death_callback __sanitizer_set_report_fd __sanitizer_set_report_path
    __sanitizer_start_switch_fiber

    __tsan_acquire __tsan_create_fiber __tsan_destroy_fiber __tsan_get_current_fiber
    __tsan_ignore_thread_begin __tsan_ignore_thread_end __tsan_init __tsan_mutex_create
    __tsan_mutex_destroy __tsan_mutex_post_divert __tsan_mutex_post_lock __tsan_mutex_post_signal
    __tsan_mutex_post_unlock __tsan_mutex_pre_divert __tsan_mutex_pre_lock __tsan_mutex_pre_signal
    __tsan_mutex_pre_unlock __tsan_release __tsan_set_fiber_name __tsan_switch_to_fiber

    AnnotateBenignRace AnnotateBenignRaceSized AnnotateEnableRaceDetection AnnotateHappensAfter
    AnnotateHappensBefore AnnotateIgnoreReadsBegin AnnotateIgnoreReadsEnd AnnotateIgnoreSyncBegin
    AnnotateIgnoreSyncEnd AnnotateIgnoreWritesBegin AnnotateIgnoreWritesEnd AnnotateNewMemory
    AnnotateRWLockAcquired AnnotateRWLockCreate AnnotateRWLockCreateStatic AnnotateRWLockDestroy
    AnnotateRWLockReleased AnnotateThreadName
}

returning! { 1:
    __sanitizer_acquire_crash_state __sanitizer_verify_contiguous_container
    __sanitizer_verify_double_ended_contiguous_container
}

/// C++ reads the count that `new[]` keeps through this function.
#[unsafe(no_mangle)]
extern "C" fn __asan_load_cxx_array_cookie(count: &usize) -> usize {
    *count
}

#[unsafe(no_mangle)]
extern "C" fn __asan_get_shadow_mapping(scale: Option<&mut u64>, offset: Option<&mut u64>) {
    for (place, value) in [(scale, GRANULE.ilog2().into()), (offset, SHADOW.start)] {
        if let Some(place) = place {
            *place = value;
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn __sanitizer_get_estimated_allocated_size(len: usize) -> usize {
    len
}

/// Defines functions that describe an address in a text, and leave that text empty.
macro_rules! describing {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(_: *const c_void, _: *const c_void, text: Option<&mut u8>, len: usize) {
            if let Some(first) = text.filter(|_| len > 0) {
                *first = 0;
            }
        }
    )*};
}

describing!(__sanitizer_symbolize_global __sanitizer_symbolize_pc);

macro_rules! unaligned {
    ($($load:ident $store:ident $type:ty;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $load(place: &[u8; size_of::<$type>()]) -> $type {
            <$type>::from_ne_bytes(*place)
        }

        #[unsafe(no_mangle)]
        extern "C" fn $store(place: &mut [u8; size_of::<$type>()], value: $type) {
            *place = value.to_ne_bytes();
        }
    )*};
}

unaligned! {
    __sanitizer_unaligned_load16 __sanitizer_unaligned_store16 u16;
    __sanitizer_unaligned_load32 __sanitizer_unaligned_store32 u32;
    __sanitizer_unaligned_load64 __sanitizer_unaligned_store64 u64;
}
