//! Hooks that compiled code calls for the sake of checks that we do not make.

/// C++ code brackets its globals' constructors with these.
#[unsafe(no_mangle)]
extern "C" fn __asan_before_dynamic_init() {}

#[unsafe(no_mangle)]
extern "C" fn __asan_after_dynamic_init() {}

/// And it tells of the count that `new[]` keeps.
#[unsafe(no_mangle)]
extern "C" fn __asan_poison_cxx_array_cookie() {}

#[unsafe(no_mangle)]
extern "C" fn __asan_load_cxx_array_cookie(count: &usize) -> usize {
    *count
}

/// Containers of C++'s library tell which of their room is in use.
#[unsafe(no_mangle)]
extern "C" fn __sanitizer_annotate_contiguous_container() {}

#[unsafe(no_mangle)]
extern "C" fn __sanitizer_annotate_double_ended_contiguous_container() {}
