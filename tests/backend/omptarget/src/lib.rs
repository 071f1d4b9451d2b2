//! offsim's `libomptarget.so`, with the socket backend linked in.

use offsim_omptarget as _;
use offsim_socket as _;
