//! offsim's `liboffloadmic_target.so`, with the socket backend linked in.

// The library has an entry point of its own, so it cannot be linked into a test harness.
#![cfg(not(test))]

use offsim_liboffload_target as _;
use offsim_socket as _;
