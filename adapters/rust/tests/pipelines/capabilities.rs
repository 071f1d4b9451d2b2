//! What differs between backends.

use offsim::{Error, ErrorKind};

use crate::harness::builder;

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
