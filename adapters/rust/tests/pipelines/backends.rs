//! What each backend must do for itself.

use offsim::{Error, ErrorKind};

use crate::harness::{builder, device};

#[test]
fn what_a_backend_cannot_do_is_refused() -> Result<(), Error> {
    let runtime = builder().build()?;
    let (can, stream) = (runtime.capabilities(), runtime.device(0)?.stream_on_threads(1));
    let errors = [builder().check(true).build().err(), stream.err()];
    let expected =
        [can.checking, can.confined_streams].map(|it| (!it).then_some(ErrorKind::Unsupported));
    assert_eq!(errors.map(|error| error.map(|it| it.kind())), expected);
    assert_eq!(can.checking, runtime.backend() == "sim");
    Ok(())
}

#[test]
fn a_kernels_stack_overflow_is_named() {
    fn descend(depth: u64) -> u8 {
        let frame = std::hint::black_box([1u8; 4096]);
        if depth == 0 { 0 } else { descend(depth - 1) ^ std::hint::black_box(frame)[0] }
    }
    let error = device().offload((u64::MAX,), descend).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::KernelCrashed);
    assert!(error.to_string().contains("the kernel overflowed its stack"), "{error}");
}
