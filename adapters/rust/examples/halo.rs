//! A halo exchange. Each of two devices keeps half of a grid, with a copy of the other's nearest
//! column. They take each step side by side, and then only those columns move.

use offsim::{Axis, Error, Resident, Runtime};

const ROWS: usize = 64;
/// The columns that one device owns. It has a further one on each side.
const OWNED: usize = 32;
const WIDTH: usize = OWNED + 2;
const STEPS: usize = 50;

/// The kernel: each inner cell of a grid with `width` columns becomes the mean of its neighbours.
fn relax(width: usize, grid: &mut [f64]) {
    let old = grid.to_vec();
    for at in (width..grid.len() - width).filter(|at| (1..width - 1).contains(&(at % width))) {
        grid[at] = (old[at - width] + old[at - 1] + old[at + 1] + old[at + width]) / 4.0;
    }
}

/// Copies a column from one device to a column on the other.
fn send(
    from: &mut Resident<f64>,
    source: usize,
    to: &mut Resident<f64>,
    target: usize,
) -> Result<(), Error> {
    let column = |index| [Axis::new(ROWS), Axis::new(WIDTH).index(index)];
    let fetched = from.download_section(&column(source))?.chunks(WIDTH);
    for (to, from) in to.host_mut().chunks_mut(WIDTH).zip(fetched) {
        to[target] = from[source];
    }
    to.upload_section(&column(target))
}

fn main() -> Result<(), Error> {
    let width = 2 * OWNED + 2;
    let mut whole: Vec<f64> =
        (0..).map(|at: u32| f64::from(at * 37 % 101)).take(ROWS * width).collect();
    let part = |grid: &[f64], first: usize| -> Vec<f64> {
        grid.chunks(width).flat_map(|row| &row[first..first + WIDTH]).copied().collect()
    };

    let runtime = Runtime::builder().devices(2).build()?;
    let streams = [runtime.device(0)?.stream()?, runtime.device(1)?.stream()?];
    let mut left = streams[0].device().resident(&part(&whole, 0))?;
    let mut right = streams[1].device().resident(&part(&whole, OWNED))?;
    for _ in 0..STEPS {
        offsim::scope(|scope| {
            scope.offload(&streams[0], (WIDTH, &mut left), relax)?;
            scope.offload(&streams[1], (WIDTH, &mut right), relax)?;
            relax(width, &mut whole);
            Ok(())
        })?;
        send(&mut left, OWNED, &mut right, 0)?;
        send(&mut right, 1, &mut left, OWNED + 1)?;
    }
    let halo_bytes = streams[0].device().traffic().bytes_received;

    assert!(left.download()? == part(&whole, 0) && right.download()? == part(&whole, OWNED));
    println!("after {STEPS} steps, both halves match the host's own result");
    println!("each device passed {halo_bytes} bytes of halo to the other");
    Ok(())
}
