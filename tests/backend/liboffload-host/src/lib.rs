//! offsim's `liboffloadmic_host.so`, with the socket backend linked in.

use offsim_liboffload_host as _;
use offsim_socket as _;
