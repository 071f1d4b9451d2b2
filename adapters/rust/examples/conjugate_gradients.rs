//! Conjugate gradients for Poisson's equation on a square. The matrix and all the vectors stay on
//! the device, so each iteration moves only a few numbers.

use offsim::{Error, IntoArgument, Runtime};

const SIDE: usize = 48;
const LEN: usize = SIDE * SIDE;
/// The iteration ends once the residual's square is below this.
const TOLERANCE: f64 = 1e-16;

/// A sparse matrix in compressed rows. Its arrays are vectors or buffers on the host, and slices in
/// a kernel.
#[derive(Clone, Copy, Default, IntoArgument)]
struct Sparse<Indices, Values> {
    row_ends: Indices,
    columns: Indices,
    values: Values,
}

/// The five-point stencil.
fn laplacian() -> Sparse<Vec<usize>, Vec<f64>> {
    let mut matrix: Sparse<Vec<_>, Vec<_>> = Sparse::default();
    for at in 0..LEN {
        let (row, column) = (at / SIDE, at % SIDE);
        let entries = [
            (row > 0).then(|| (at - SIDE, -1.0)),
            (column > 0).then(|| (at - 1, -1.0)),
            Some((at, 4.0)),
            (column + 1 < SIDE).then_some((at + 1, -1.0)),
            (row + 1 < SIDE).then_some((at + SIDE, -1.0)),
        ];
        for (column, value) in entries.into_iter().flatten() {
            matrix.columns.push(column);
            matrix.values.push(value);
        }
        matrix.row_ends.push(matrix.values.len());
    }
    matrix
}

/// `y = matrix x`
fn multiply(matrix: Sparse<&[usize], &[f64]>, x: &[f64], y: &mut [f64]) {
    let mut start = 0;
    for (y, &end) in y.iter_mut().zip(matrix.row_ends) {
        *y = (start..end).map(|at| matrix.values[at] * x[matrix.columns[at]]).sum();
        start = end;
    }
}

fn dot(x: &[f64], y: &[f64]) -> f64 {
    x.iter().zip(y).map(|(x, y)| x * y).sum()
}

/// `y = a x + b y`
fn combine((a, x): (f64, &[f64]), (b, y): (f64, &mut [f64])) {
    y.iter_mut().zip(x).for_each(|(y, x)| *y = a * x + b * *y);
}

fn main() -> Result<(), Error> {
    let Sparse { row_ends, columns, values } = laplacian();
    let expected: Vec<f64> = (0..).map(|at: u32| f64::from(at * 37 % 101)).take(LEN).collect();
    let mut right_side = vec![0.0; LEN];
    let on_host = Sparse { row_ends: &*row_ends, columns: &*columns, values: &*values };
    multiply(on_host, &expected, &mut right_side);

    let device = Runtime::new()?.device(0)?;
    let matrix = Sparse {
        row_ends: &device.buffer_from(&row_ends)?,
        columns: &device.buffer_from(&columns)?,
        values: &device.buffer_from(&values)?,
    };
    let (mut solution, mut residual) = (device.buffer(LEN)?, device.buffer_from(&right_side)?);
    let (mut direction, mut product) = (device.buffer(LEN)?, device.buffer(LEN)?);

    let (stream, before) = (device.stream()?, device.traffic());
    let start = stream.record()?;
    stream.copy(&residual, &mut direction)?;
    let (mut square, mut iterations) = (stream.offload((&residual, &residual), dot)?.wait()?, 0);
    while square > TOLERANCE && iterations < LEN {
        // The host waits only where it needs a number.
        stream.offload((matrix, &direction, &mut product), multiply)?;
        let step = square / stream.offload((&direction, &product), dot)?.wait()?;
        stream.offload(((step, &direction), (1.0, &mut solution)), combine)?;
        stream.offload(((-step, &product), (1.0, &mut residual)), combine)?;
        let next = stream.offload((&residual, &residual), dot)?.wait()?;
        stream.offload(((1.0, &residual), (next / square, &mut direction)), combine)?;
        (square, iterations) = (next, iterations + 1);
    }
    let time = stream.record()?.duration_since(&start);
    stream.wait()?;
    let after = device.traffic();
    let moved = after.bytes_sent - before.bytes_sent + after.bytes_received - before.bytes_received;

    let solution = solution.to_vec()?;
    assert!(
        solution.iter().zip(&expected).all(|(found, expected)| (found - expected).abs() < 1e-6)
    );
    // Each iteration sends six numbers, and gets two back.
    assert_eq!(moved, 8 * (1 + 8 * iterations as u64));
    println!("{iterations} iterations solved for {LEN} unknowns in {time:.1?}");
    println!("they moved {moved} bytes, and one vector has {}", size_of_val(&*solution));
    Ok(())
}
