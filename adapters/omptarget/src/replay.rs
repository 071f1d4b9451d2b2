//! This library as the program behind `offsim replay`.
//!
//! The process becomes the recorded device. Buffers go back to their old addresses, so pointers in
//! them hold. The image lands elsewhere, so each word that pointed into it is moved along.

use std::ffi::{CString, c_int};
use std::fmt::Write as _;
use std::io::Write as _;
use std::ops::Range;
use std::path::Path;
use std::time::Instant;

use offsim_domain::plan::Passing;
use offsim_domain::recording::{Recording, Region};
use offsim_domain::wire::Words;
use offsim_domain::{Address, DeviceAddr, HostAddr};
use offsim_linux::library::{Binding, Library};
use offsim_linux::mapping::{Mapping, PAGE};
use offsim_runtime_host::openmp::DeviceIdentity;
use offsim_runtime_sink::Kernels;
use rangemap::RangeSet;

use crate::elf;
use crate::kernels::OpenMpKernels;
use crate::release::Release;

const DIFFERS: c_int = 1;
const CANNOT_REPLAY: c_int = 125;

type Failure = Box<dyn std::error::Error>;

/// Replays `file`, and returns the exit status.
///
/// # Safety
/// The recorded kernel is sound to run, and no other thread is running.
pub(crate) unsafe fn main(file: &Path) -> c_int {
    // SAFETY: these are the bytes of the recording whose kernel may run, on our only thread.
    let outcome = std::fs::read(file).map_err(Failure::from).and_then(|it| unsafe { replay(&it) });
    outcome.unwrap_or_else(|cause| {
        eprintln!("offsim: error: cannot replay `{}`: {cause}", file.display());
        CANNOT_REPLAY
    })
}

/// # Safety
/// The recorded kernel is sound to run, and no other thread is running.
unsafe fn replay(file: &[u8]) -> Result<c_int, Failure> {
    let recording = Recording::read(file)?;
    let Recording { device, device_count, thread_limit, kernel, place, image, .. } = recording;
    let identity = DeviceIdentity { index: device, count: device_count };
    // SAFETY: no other thread is running.
    let kernels = unsafe { OpenMpKernels::in_own_process(identity, None) };
    // SAFETY: the image is that of the recorded kernel, which is sound to run.
    let function = unsafe { load(image, kernel) };
    let function = function.map_err(|cause| format!("its image cannot be loaded: {cause}"))?;
    let moved = Move::of(&recording, function).ok_or("its kernel is not in its image")?;

    reserve(recording.regions.iter().filter(|region| !moved.holds(region.span().start().get())))?;
    for region in &recording.regions {
        let before = moved.contents(region, region.before());
        // SAFETY: the region is reserved or is one of the image's globals, and no kernel runs. A
        // constant is never written, since it has its value already.
        unsafe {
            if *moved.place_of(region)? != *before {
                (*moved.place_of(region)?).copy_from_slice(&before);
            }
        }
    }
    let arguments: Vec<_> =
        recording.arguments.iter().map(|&word| moved.word(word).to_ne_bytes()).collect();
    let is_by_address = Release::of_image(image).is_some_and(Release::passes_arguments_by_address);
    let passing = if is_by_address { Passing::ByAddress } else { Passing::ByValue };
    let start = Instant::now();
    // SAFETY: the kernel gets its recorded arguments, and its memory is back as it was recorded.
    unsafe {
        kernels.run_words(Words {
            function,
            thread_limit,
            passing,
            loop_scale: 0,
            arguments: &arguments,
        })
    }?;
    let time = start.elapsed();

    let mut differences = String::new();
    for region in &recording.regions {
        // SAFETY: the region is reserved or is one of the image's globals, and the kernel is over.
        let (found, wanted) =
            (unsafe { &*moved.place_of(region)? }, moved.contents(region, region.after()));
        let mut wrong = (0..found.len()).filter(|&at| found[at] != wanted[at]);
        if let Some(first) = wrong.next() {
            let name = Some(region.name()).filter(|name| !name.is_empty());
            let name = name.map_or_else(|| "unnamed data".into(), |name| format!("`{name}`"));
            let (count, span) = (1 + wrong.count(), region.span());
            write!(differences, "\n        {name}: {count} of the {span}, from byte {first}")?;
        }
    }
    let bytes: usize = recording.regions.iter().map(|region| region.before().len()).sum();
    let verdict = if differences.is_empty() { "is the same as" } else { "differs from" };
    writeln!(
        std::io::stdout(),
        "kernel  {place}\ntime    {time:.1?}, recorded as {:.1?}\n\
         output  {verdict} the recorded {bytes} bytes{differences}",
        recording.time
    )?;
    Ok(if differences.is_empty() { 0 } else { DIFFERS })
}

/// Loads `image` for good, and gives the address of its `kernel`.
///
/// # Safety
/// The image's constructors are sound to run.
unsafe fn load(image: &[u8], kernel: &str) -> Result<DeviceAddr, Failure> {
    elf::check(image)?;
    // SAFETY: the constructors are sound to run, and the library is never unloaded.
    let library = unsafe { Library::from_bytes(image, Binding::Local) }?.leak();
    let symbol = library.symbol(&CString::new(kernel)?);
    Ok(DeviceAddr::new(symbol.ok_or_else(|| format!("it has no symbol `{kernel}`"))?.address()))
}

/// How the image has moved since the recording.
struct Move {
    from: Range<u64>,
    by: i64,
}

impl Move {
    /// `function` is where the kernel is now.
    fn of(recording: &Recording<'_>, function: DeviceAddr) -> Option<Self> {
        let (_, offset) = offsim_linux::modules::file_at(function.get())?;
        let start = recording.function.get().checked_sub(offset)?;
        let end = start.checked_add(elf::loaded_len(recording.image)?)?;
        Some(Self { from: start..end, by: function.offset_from(recording.function) })
    }

    fn holds(&self, address: u64) -> bool {
        self.from.contains(&address)
    }

    fn word(&self, word: u64) -> u64 {
        if self.holds(word) { word.wrapping_add_signed(self.by) } else { word }
    }

    /// `bytes`, which are a state of `region`, with their pointers into the image moved.
    fn contents(&self, region: &Region<'_>, bytes: &[u8]) -> Vec<u8> {
        let mut bytes = bytes.to_vec();
        let unaligned = (region.span().start().get().wrapping_neg() % 8) as usize;
        for word in bytes.get_mut(unaligned..).unwrap_or_default().as_chunks_mut().0 {
            *word = self.word(u64::from_ne_bytes(*word)).to_ne_bytes();
        }
        bytes
    }

    fn place_of(&self, region: &Region<'_>) -> Result<*mut [u8], Failure> {
        let (start, end) = (region.span().start().get(), region.span().end().get());
        if self.holds(start) && end > self.from.end {
            return Err("it is damaged: a global lies outside the image; record it again".into());
        }
        let start = HostAddr::new(self.word(start)).as_ptr();
        Ok(std::ptr::slice_from_raw_parts_mut(start, region.before().len()))
    }
}

/// Maps the pages that hold `regions`, at their own addresses.
fn reserve<'a>(regions: impl Iterator<Item = &'a Region<'a>>) -> Result<(), Failure> {
    let spans = regions.map(Region::span).filter(|span| !span.is_empty());
    let pages: RangeSet<u64> =
        spans.map(|it| it.start().get() / PAGE..it.end().get().div_ceil(PAGE)).collect();
    for Range { start, end } in pages {
        let address = DeviceAddr::new(start * PAGE);
        Mapping::zeroed(address.get(), (end - start) * PAGE)
            .map_err(|cause| format!("its memory at {address} cannot be mapped: {cause}"))?
            .leak();
    }
    Ok(())
}
