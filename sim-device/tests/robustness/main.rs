//! The simulator under misuse, crashes and sandboxes.

#![allow(clippy::unwrap_used)]

mod crashes;
mod device;
mod loader_lock;
mod sandbox;
mod stale_buffers;

use offsim_ports::SinkPort;

offsim_sim_device::sink_constructor!(device::SINK_NAME, |sink| sink.serve(device::FUNCTIONS));
