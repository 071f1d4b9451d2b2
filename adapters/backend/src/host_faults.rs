//! Explaining the crash of a host that has touched a device's memory.

use offsim_domain::{DeviceAddr, HostAddr};
use offsim_ports::Access;

/// Takes the device's index, the address, the kind of access and the host's instruction.
type Listener = fn(u32, DeviceAddr, Access, HostAddr);

/// From now on, if the host crashes by touching a simulated device's memory, tells `listener` and
/// prints the cause. Only the first call has an effect. Other backends cannot recognise such a crash.
pub fn explain_faults(listener: Listener) {
    static LISTENER: std::sync::OnceLock<Listener> = std::sync::OnceLock::new();
    LISTENER.get_or_init(|| listener);
    #[cfg(feature = "sim")]
    offsim_sim_device::handle_host_faults(|fault| {
        if let Some((device, listener)) = fault.device.zip(LISTENER.get()) {
            listener(device, fault.device_address(), fault.access, fault.instruction);
            eprintln!("offsim: error: {fault}, outside any offload");
        }
    });
}
