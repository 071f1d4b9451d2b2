//! Streams and signals. A stream or a signal that does not exist counts as complete, so that a
//! program which polls it does not loop for ever.

use std::ffi::{c_int, c_void};

use offsim_domain::HostAddr;
use offsim_runtime_host::intel::StreamId;

use crate::problem::routine;
use crate::runtime::Runtime;

/// A program may ask for as many threads as a Xeon Phi has, so the number is cut to what this
/// device has.
#[unsafe(no_mangle)]
extern "C" fn _Offload_stream_create(device: c_int, threads: c_int) -> i64 {
    let create = || {
        let host = Runtime::host()?;
        let device = host.select(device)?;
        let most = host.device(device)?.thread_count();
        let threads = u32::try_from(threads).ok().filter(|&count| count > 0);
        Ok(host.streams().create(host.device(device)?, threads.map(|count| count.min(most)))?)
    };
    routine("_Offload_stream_create", create).map_or(0, |stream| stream.0)
}

#[unsafe(no_mangle)]
extern "C" fn _Offload_stream_delete(stream: i64) -> c_int {
    let delete = || {
        let (host, stream) = (Runtime::host()?, StreamId(stream));
        host.streams().device_of(stream)?;
        // An offload that failed has reported that itself.
        let _ = host.streams().destroy(stream);
        Ok(())
    };
    routine("_Offload_stream_delete", delete).is_some().into()
}

#[unsafe(no_mangle)]
extern "C" fn _Offload_stream_destroy(_device: c_int, stream: i64) -> c_int {
    _Offload_stream_delete(stream)
}

/// The stream 0 stands for all of the device's, and the device -1 then for all devices.
#[unsafe(no_mangle)]
extern "C" fn _Offload_stream_completed(device: c_int, stream: i64) -> c_int {
    let is_idle = || {
        let host = Runtime::host()?;
        Ok(match (stream, device) {
            (0, -1) => host.streams().are_idle(None),
            (0, _) => host.streams().are_idle(Some(host.select(device)?)),
            _ => host.streams().is_idle(StreamId(stream))?,
        })
    };
    routine("_Offload_stream_completed", is_idle).unwrap_or(true).into()
}

#[unsafe(no_mangle)]
extern "C" fn _Offload_stream_is_empty(stream: i64) -> c_int {
    _Offload_stream_completed(-1, stream)
}

#[unsafe(no_mangle)]
extern "C" fn _Offload_device_streams_completed(device: c_int) -> c_int {
    _Offload_stream_completed(device, 0)
}

#[unsafe(no_mangle)]
extern "C" fn _Offload_signaled(device: c_int, tag: *const c_void) -> c_int {
    let is_over = || {
        let host = Runtime::host()?;
        Ok(host.signal(host.select(device)?, HostAddr::of(tag))?.poll().is_some())
    };
    routine("_Offload_signaled", is_over).unwrap_or(true).into()
}
