//! Heat spreads through a plate that stays on the device. At each step the host sets the
//! temperature along the left edge and reads it along a line of sensors: two strided transfers.

use offsim::{Axis, Error, Runtime};

const ROWS: usize = 512;
const COLUMNS: usize = 256;
const STEPS: u32 = 100;
const SENSORS: usize = 4;

/// The kernel: each inner cell becomes the mean of its neighbours.
fn diffuse(plate: &mut [f64], scratch: &mut [f64]) {
    scratch.copy_from_slice(plate);
    for row in 1..ROWS - 1 {
        for column in 1..COLUMNS - 1 {
            let at = row * COLUMNS + column;
            let around = [at - COLUMNS, at - 1, at + 1, at + COLUMNS];
            plate[at] = around.iter().map(|&near| scratch[near]).sum::<f64>() / 4.0;
        }
    }
}

fn heat_left_edge(plate: &mut [f64], step: u32) {
    plate.iter_mut().step_by(COLUMNS).for_each(|cell| *cell = 20.0 + f64::from(step));
}

fn column(index: usize) -> [Axis; 2] {
    [Axis::new(ROWS), Axis::new(COLUMNS).index(index)]
}

fn main() -> Result<(), Error> {
    let device = Runtime::new()?.device(0)?;
    let start = vec![20.0; ROWS * COLUMNS];
    let (mut plate, mut scratch) = (device.resident(&start)?, device.resident(&start)?);
    let set_up = device.traffic();

    let mut reading = 0.0;
    for step in 0..STEPS {
        heat_left_edge(plate.host_mut(), step);
        plate.upload_section(&column(0))?;
        device.offload((&mut plate, &mut scratch), diffuse)?;
        reading = plate.download_section(&column(SENSORS))?[ROWS / 2 * COLUMNS + SENSORS];
    }
    let stepped = device.traffic();

    let (mut expected, mut spare) = (start.clone(), start);
    for step in 0..STEPS {
        heat_left_edge(&mut expected, step);
        diffuse(&mut expected, &mut spare);
    }
    assert!(plate.download()? == expected, "the device and the host disagree");

    let process = device.offload((), std::process::id)?;
    println!(
        "{STEPS} steps on a {ROWS} x {COLUMNS} plate, in process {process} (the host is {})",
        std::process::id()
    );
    println!("the middle sensor reads {reading:.3}, and every cell matches the host's own result");
    println!("set-up: {:>8} bytes sent", set_up.bytes_sent);
    println!(
        "steps:  {:>8} bytes sent and {} received, in columns of {ROWS} cells that lie {} bytes apart",
        stepped.bytes_sent - set_up.bytes_sent,
        stepped.bytes_received,
        COLUMNS * size_of::<f64>(),
    );
    Ok(())
}
