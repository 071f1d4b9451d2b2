//! offsim's `liboffloadmic_target.so`, with the socket backend linked in.

use offsim_liboffload_target as _;
use offsim_socket as _;
