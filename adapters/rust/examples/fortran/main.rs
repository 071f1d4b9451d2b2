//! Fortran passes an array section to Rust, which offloads it. It needs gfortran, with which it
//! builds `caller.f90`.

use std::error::Error;
use std::process::Command;

use offsim::Runtime;
use offsim::fortran::{Array, Descriptor};

/// The kernel: each column becomes its running total.
fn running_totals(rows: usize, elements: &mut [f64]) {
    for column in elements.chunks_mut(rows) {
        (1..rows).for_each(|row| column[row] += column[row - 1]);
    }
}

fn offload(mut section: Array<'_, f64>) -> Result<(), offsim::Error> {
    let (device, shape) = (Runtime::new()?.device(0)?, section.shape().collect::<Vec<_>>());
    device.offload((shape[0], &mut section), running_totals)?;
    println!(
        "a section of shape {shape:?} moved {} bytes each way",
        device.traffic().bytes_received
    );
    Ok(())
}

type Procedure = unsafe extern "C" fn(*const Descriptor);

unsafe extern "C" fn running_total(section: *const Descriptor) {
    // SAFETY: Fortran passes a whole descriptor, and nothing else uses the section during this
    // call.
    if let Err(error) = unsafe { Array::new(section) }.and_then(offload) {
        eprintln!("error: {error}");
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("caller.f90"), include_str!("caller.f90"))?;
    let flags = ["-shared", "-fPIC", "caller.f90", "-o", "caller.so"];
    let built = Command::new("gfortran").args(flags).current_dir(&folder).status();
    if !built.map_err(|error| format!("cannot run gfortran: {error}"))?.success() {
        return Err("gfortran cannot build caller.f90".into());
    }
    // SAFETY: the library was just built from `caller.f90`, which has no constructors and declares
    // `caller` with this type.
    unsafe {
        let library = libloading::Library::new(folder.path().join("caller.so"))?;
        library.get::<unsafe extern "C" fn(Procedure)>("caller")?(running_total);
    }
    Ok(())
}
