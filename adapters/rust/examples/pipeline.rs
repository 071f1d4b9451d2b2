//! A double-buffered pipeline. The data does not fit the device, so it goes through in chunks.
//! Two streams take turns: while one chunk is computed, the next is copied in.

use std::collections::VecDeque;

use offsim::{Error, Runtime, Signal, input, output};

const CHUNK: usize = 1 << 16;
const CHUNKS: usize = 32;
/// Enough device memory for the input and the output of two chunks, but not of three.
const MEMORY: usize = 5 * CHUNK * size_of::<u32>();

/// The kernel: the length of each number's Collatz sequence. It returns the longest.
fn collatz(starts: &[u32], lengths: &mut [u32]) -> u32 {
    let next = |&n: &u64| (n > 1).then(|| if n % 2 == 0 { n / 2 } else { 3 * n + 1 });
    for (length, &start) in lengths.iter_mut().zip(starts) {
        *length = std::iter::successors(Some(start.into()), next).map(|_| 1).sum();
    }
    lengths.iter().copied().max().unwrap_or(0)
}

fn main() -> Result<(), Error> {
    let device = Runtime::builder().memory(MEMORY as u64).build()?.device(0)?;
    let streams = [device.stream()?, device.stream()?];
    let starts: Vec<u32> = (1..100_000).cycle().take(CHUNK * CHUNKS).collect();
    let mut lengths = vec![0; starts.len()];

    let longest = offsim::scope(|scope| {
        let (mut in_flight, mut longest) = (VecDeque::<Signal<u32>>::new(), 0);
        let chunks = starts.chunks(CHUNK).zip(lengths.chunks_mut(CHUNK));
        for (stream, (starts, lengths)) in streams.iter().cycle().zip(chunks) {
            // The oldest chunk must finish first, to free its device memory.
            if in_flight.len() == streams.len()
                && let Some(oldest) = in_flight.pop_front()
            {
                longest = oldest.wait()?.max(longest);
            }
            in_flight.push_back(scope.offload(
                stream,
                (input(starts), output(lengths)),
                collatz,
            )?);
        }
        in_flight.iter().try_fold(longest, |longest, signal| Ok(signal.wait()?.max(longest)))
    })?;

    // Below 100,000, the longest sequence is that of 77,031.
    assert_eq!((longest, lengths[77_030], lengths[77_030 + 20 * 99_999]), (351, 351, 351));
    let moved = device.traffic();
    println!("the longest sequence has {longest} terms");
    println!(
        "{} bytes went in and {} came back, through {MEMORY} bytes of device memory",
        moved.bytes_sent, moved.bytes_received
    );
    Ok(())
}
