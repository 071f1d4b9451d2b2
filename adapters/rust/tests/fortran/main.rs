//! Arrays that gfortran really passes.

#![allow(clippy::unwrap_used)]

use std::cell::RefCell;
use std::process::Command;
use std::sync::LazyLock;

use libloading::Library;
use offsim::fortran::{Array, Descriptor};
use offsim::{Error, ErrorKind, Runtime, output};

static LIBRARY: LazyLock<Library> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("arrays.f90"), include_str!("arrays.f90")).unwrap();
    let flags = ["-shared", "-fPIC", "arrays.f90", "-o", "arrays.so"];
    assert!(Command::new("gfortran").args(flags).current_dir(&folder).status().unwrap().success());
    // SAFETY: the library was just built from `arrays.f90`, which has no constructors.
    unsafe { Library::new(folder.path().join("arrays.so")) }.unwrap()
});

#[derive(Debug, PartialEq)]
struct Visit {
    shape: Vec<usize>,
    lower_bounds: Vec<i64>,
    /// The elements as the kernel saw them.
    elements: Vec<i64>,
}

thread_local! {
    static VISITS: RefCell<Vec<Result<Visit, Error>>> = const { RefCell::new(Vec::new()) };
}

type Visitor = unsafe extern "C" fn(*const Descriptor);

unsafe extern "C" fn visit(descriptor: *const Descriptor) {
    // SAFETY: Fortran passes a whole descriptor, and nothing else uses the array during this call.
    let visit = unsafe { Array::<i64>::new(descriptor) }.and_then(|mut array| {
        let (device, mut elements) = (Runtime::new()?.device(0)?, vec![0; array.shape().product()]);
        device
            .offload((&array, output(&mut elements)), |array, seen| seen.copy_from_slice(array))?;
        device
            .offload((&mut array,), |array| array.iter_mut().for_each(|element| *element *= 2))?;
        assert_eq!(device.traffic().bytes_sent, 2 * size_of_val(&*elements) as u64);
        Ok(Visit {
            shape: array.shape().collect(),
            lower_bounds: array.lower_bounds().collect(),
            elements,
        })
    });
    VISITS.with_borrow_mut(|visits| visits.push(visit));
}

#[track_caller]
fn assert_refused(visit: &Result<Visit, Error>, cause: &str) {
    let error = visit.as_ref().unwrap_err();
    assert!(error.kind() == ErrorKind::BadArgument && error.to_string().contains(cause), "{error}");
}

#[test]
fn sections_of_any_rank_and_step_move_exactly_their_elements() {
    // SAFETY: `arrays.f90` declares `pass_arrays` with this type.
    let wrong = unsafe {
        LIBRARY.get::<unsafe extern "C" fn(Visitor) -> i32>("pass_arrays").unwrap()(visit)
    };
    let visits = VISITS.take();
    let expected: [(&[usize], &[i64]); 5] = [
        (&[5, 2], &[29, 27, 25, 23, 21, 59, 57, 55, 53, 51]),
        (&[], &[2]),
        (&[0, 6], &[]),
        (&[2, 1, 1, 1, 1, 1, 1, 2, 1, 1, 1, 1, 1, 1, 1], &[8, 7, 12, 11]),
        (&[3], &[1, 2, 3]),
    ];
    for (visit, expected) in visits.iter().zip(expected) {
        let Visit { shape, elements, .. } = visit.as_ref().unwrap();
        assert_eq!((&shape[..], &elements[..]), expected);
    }
    assert_refused(&visits[5], "elements have 4 bytes, and i64 has 8");
    assert_refused(&visits[6], "an absent argument");
    assert_refused(&visits[7], "assumed-size");
    assert_eq!([8, 9].map(|at| visits[at].as_ref().unwrap().shape.clone()), [vec![0, 6], vec![0]]);
    assert_eq!(wrong, 0);
}

#[test]
fn an_allocatable_array_keeps_its_bounds_and_must_be_allocated() {
    // SAFETY: `arrays.f90` declares `pass_allocatable` with this type.
    unsafe { LIBRARY.get::<unsafe extern "C" fn(Visitor)>("pass_allocatable").unwrap()(visit) };
    let visits = VISITS.take();
    assert_refused(&visits[0], "not allocated");
    assert_eq!(
        visits[1],
        Ok(Visit { shape: vec![2, 2], lower_bounds: vec![-7, 100], elements: vec![5; 4] })
    );
}

#[test]
fn what_is_no_descriptor_is_refused() {
    let not_one = [8u64; 6];
    // SAFETY: it is as long as a descriptor with no dimensions, and is refused before any is read.
    unsafe { visit(not_one.as_ptr().cast()) };
    assert_refused(&VISITS.take()[0], "bind(c)");
}
