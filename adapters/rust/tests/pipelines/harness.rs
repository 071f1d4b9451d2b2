//! Devices, a gate that holds a kernel back, and a small executor.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use offsim::{Builder, Device, Error, Runtime};

static GATE_IS_OPEN: AtomicBool = AtomicBool::new(false);

/// A kernel that ends once its device's gate is open.
pub(crate) fn wait_at_gate() {
    while !GATE_IS_OPEN.load(SeqCst) {
        thread::sleep(Duration::from_millis(1));
    }
}

pub(crate) fn open_gate(device: &Device) -> Result<(), Error> {
    device.offload((), || GATE_IS_OPEN.store(true, SeqCst))
}

pub(crate) fn builder() -> Builder {
    Runtime::builder().devices(2).memory(16 << 20)
}

pub(crate) fn device() -> Device {
    builder().build().unwrap().device(0).unwrap()
}

pub(crate) fn two_devices(builder: &Builder) -> [Device; 2] {
    let runtime = builder.build().unwrap();
    [0, 1].map(|index| runtime.device(index).unwrap())
}

/// Runs a future on this thread, which sleeps until it is woken.
pub(crate) fn block_on<F: Future>(future: F) -> F::Output {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let (mut future, waker) = (pin!(future), Waker::from(Arc::new(Unpark(thread::current()))));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::park(),
        }
    }
}
