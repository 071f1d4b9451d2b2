//! Views with any strides, against `ndarray`'s own arithmetic.

#![allow(clippy::unwrap_used)]

use ndarray::{Array, ArrayD, ArrayViewMutD, Axis, IxDyn, Slice, array};
use offsim::ndarray::{inout, input, output};
use offsim::{ErrorKind, Runtime};
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

/// For each axis: its length, and the start and the step of a slice.
type Cuts = Vec<(usize, isize, isize)>;

fn cut<'a>(array: &'a mut ArrayD<u32>, cuts: &Cuts, is_transposed: bool) -> ArrayViewMutD<'a, u32> {
    let mut view = array.view_mut();
    for (axis, &(len, start, step)) in cuts.iter().enumerate() {
        view.slice_axis_inplace(Axis(axis), Slice::new(start.min(len.cast_signed()), None, step));
    }
    if is_transposed { view.reversed_axes() } else { view }
}

/// It tells each element from its neighbours, and from itself in another place.
fn number(mut view: ArrayViewMutD<'_, u32>) {
    view.iter_mut().zip(1..).for_each(|(element, place)| *element = 1000 * *element + place);
}

#[test]
fn a_view_moves_exactly_its_elements_in_order() {
    let device = Runtime::new().unwrap().device(0).unwrap();
    let axis = (1..6usize, 0..2isize, prop::sample::select(&[1isize, 1, 2, 3, -1, -2][..]));
    let cases = (prop::collection::vec(axis, 0..6), any::<bool>(), any::<bool>());
    let config = ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let outcome = TestRunner::new(config).run(&cases, |(cuts, is_transposed, goes_in)| {
        let (shape, mut counter) = (cuts.iter().map(|cut| cut.0).collect::<Vec<_>>(), 1..);
        let mut real = ArrayD::from_shape_simple_fn(IxDyn(&shape), || counter.next().unwrap());
        let mut expected = real.clone();
        let mut model = cut(&mut expected, &cuts, is_transposed);
        if !goes_in {
            model.fill(0);
        }
        let (sent_before, bytes) = (device.traffic().bytes_sent, 4 * model.len() as u64);
        number(model);

        let view = cut(&mut real, &cuts, is_transposed);
        device.offload((if goes_in { inout(view) } else { output(view) },), number).unwrap();
        prop_assert_eq!(real, expected);
        prop_assert_eq!(device.traffic().bytes_sent - sent_before, if goes_in { bytes } else { 0 });
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

#[test]
fn the_kernel_gets_the_same_shape_in_the_standard_layout() {
    let device = Runtime::new().unwrap().device(0).unwrap();
    let (matrix, mut copy) = (array![[1, 2, 3], [4, 5, 6]], Array::zeros((3, 2)));
    let seen = device.offload((input(matrix.t()), output(copy.view_mut())), |from, mut to| {
        to.assign(&from);
        [from.nrows(), from.ncols(), from.is_standard_layout().into()]
    });
    assert_eq!((seen, copy), (Ok([3, 2, 1]), array![[1, 4], [2, 5], [3, 6]]));
}

#[test]
fn a_failure_names_the_argument_and_not_its_parts() {
    let device = Runtime::builder().memory(100).build().unwrap().device(0).unwrap();
    let (small, large) = (array![1u8], Array::<u8, _>::zeros(100));
    let full = device.offload((input(small.view()), input(large.view())), |_, _| ()).unwrap_err();
    assert_eq!((full.kind(), full.argument()), (ErrorKind::OutOfMemory, Some(1)));
    let broadcast = device.offload((0, input(small.broadcast(3).unwrap())), |_, _| ()).unwrap_err();
    assert!(broadcast.to_string().starts_with("argument 1: the section has a stride of zero"));
}
