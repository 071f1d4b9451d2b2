//! One launch of a kernel, with all that is needed to run it again, and its file format.
//!
//! Numbers are little-endian and have 8 bytes. A *string* is its length and then its bytes.
//!
//! | Part | Contents |
//! |---|---|
//! | header | `OFFSIMRC`, the version, the length of the file |
//! | launch | the device, the number of devices, the thread limit, the kernel's address, its time in nanoseconds |
//! | code | the kernel's name, its place in the source and its image, as strings |
//! | arguments | their number, then each |
//! | regions | their number, then for each its address, and as strings its name, its bytes before the kernel, and those after it or none if they are the same |

use std::time::Duration;

use crate::{Address, ByteLen, DeviceAddr, Span};

/// The environment variable that names a folder to record kernels in.
pub const FOLDER_VARIABLE: &str = "OFFSIM_RECORD";

const MAGIC: &[u8; 8] = b"OFFSIMRC";
const VERSION: u64 = 1;
const HEADER_LEN: usize = 24;

/// One launch of a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Recording<'a> {
    /// The device's number.
    pub device: u32,
    /// The number of devices.
    pub device_count: u32,
    /// The most threads that the kernel could use, or zero for no limit.
    pub thread_limit: u32,
    /// Where the kernel was on the device.
    pub function: DeviceAddr,
    /// How long the kernel took.
    pub time: Duration,
    /// The kernel's symbol.
    pub kernel: &'a str,
    /// The kernel's place in the user's source, as text to show.
    pub place: &'a str,
    /// The shared library that holds the kernel.
    pub image: &'a [u8],
    /// The kernel's arguments.
    pub arguments: Vec<u64>,
    /// The device's buffers, and the image's globals.
    pub regions: Vec<Region<'a>>,
}

/// A range of device memory, before and after the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region<'a> {
    name: &'a str,
    span: Span<DeviceAddr>,
    before: &'a [u8],
    after: &'a [u8],
}

/// Why a file cannot be read as a recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RecordingError {
    /// The file is not a recording.
    #[error("it is not one of offsim's recordings; make one with `offsim run --record DIR`")]
    Foreign,
    /// The file has this version of the format, which is not supported.
    #[error(
        "it has version {0} of the format, and this offsim reads version {VERSION}; \
         replay it with the offsim that made it, or record it again"
    )]
    Version(u64),
    /// The file ends early, after this many bytes.
    #[error("it is truncated after {0}; copy it whole, or record it again")]
    Truncated(ByteLen),
    /// The file's parts are inconsistent.
    #[error("it is damaged; record it again")]
    Damaged,
}

impl<'a> Region<'a> {
    /// The memory at `start`. Returns `None` if `before` and `after` differ in size, or if the
    /// range overflows the address space.
    pub fn new(
        name: &'a str,
        start: DeviceAddr,
        before: &'a [u8],
        after: &'a [u8],
    ) -> Option<Self> {
        let span = Span::new(start, ByteLen::of(before)).ok()?;
        (before.len() == after.len()).then_some(Self { name, span, before, after })
    }

    /// The name of the variable that the region is a copy of, or an empty string.
    pub fn name(&self) -> &'a str {
        self.name
    }

    /// The region's addresses on the device.
    pub fn span(&self) -> Span<DeviceAddr> {
        self.span
    }

    /// What the kernel found there.
    pub fn before(&self) -> &'a [u8] {
        self.before
    }

    /// What the kernel left there.
    pub fn after(&self) -> &'a [u8] {
        self.after
    }
}

impl<'a> Recording<'a> {
    /// Passes the bytes of the file to `write`, a part at a time.
    pub fn write<E>(&self, write: impl FnMut(&[u8]) -> Result<(), E>) -> Result<(), E> {
        let mut len = HEADER_LEN as u64;
        self.write_body(&mut Writer(|part: &[u8]| {
            len += part.len() as u64;
            Ok(())
        }))?;
        let mut writer = Writer(write);
        writer.numbers(&[u64::from_le_bytes(*MAGIC), VERSION, len])?;
        self.write_body(&mut writer)
    }

    fn write_body<E>(&self, to: &mut Writer<impl FnMut(&[u8]) -> Result<(), E>>) -> Result<(), E> {
        to.numbers(&[self.device, self.device_count, self.thread_limit].map(u64::from))?;
        to.numbers(&[self.function.get(), self.time.as_nanos() as u64])?;
        to.strings(&[self.kernel.as_bytes(), self.place.as_bytes(), self.image])?;
        to.numbers(&[self.arguments.len() as u64])?;
        to.numbers(&self.arguments)?;
        to.numbers(&[self.regions.len() as u64])?;
        self.regions.iter().try_for_each(|&Region { name, span, before, after }| {
            to.numbers(&[span.start().get()])?;
            to.strings(&[name.as_bytes(), before, if before == after { &[] } else { after }])
        })
    }

    /// Reads the bytes of a file.
    pub fn read(file: &'a [u8]) -> Result<Self, RecordingError> {
        if file.is_empty() || !MAGIC.starts_with(&file[..file.len().min(MAGIC.len())]) {
            return Err(RecordingError::Foreign);
        }
        let truncated = RecordingError::Truncated(ByteLen::of(file));
        let mut reader = Reader(file.get(MAGIC.len()..).ok_or(truncated)?);
        match (reader.number().ok_or(truncated)?, reader.number().ok_or(truncated)?) {
            (VERSION, len) if len > file.len() as u64 => Err(truncated),
            (VERSION, _) => {
                reader.recording().filter(|_| reader.0.is_empty()).ok_or(RecordingError::Damaged)
            }
            (version, _) => Err(RecordingError::Version(version)),
        }
    }
}

struct Writer<F>(F);

impl<E, F: FnMut(&[u8]) -> Result<(), E>> Writer<F> {
    fn numbers(&mut self, numbers: &[u64]) -> Result<(), E> {
        numbers.iter().try_for_each(|number| self.0(&number.to_le_bytes()))
    }

    fn strings(&mut self, strings: &[&[u8]]) -> Result<(), E> {
        strings.iter().try_for_each(|bytes| {
            self.numbers(&[bytes.len() as u64])?;
            self.0(bytes)
        })
    }
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn recording(&mut self) -> Option<Recording<'a>> {
        Some(Recording {
            device: self.number()?.try_into().ok()?,
            device_count: self.number()?.try_into().ok()?,
            thread_limit: self.number()?.try_into().ok()?,
            function: DeviceAddr::new(self.number()?),
            time: Duration::from_nanos(self.number()?),
            kernel: self.text()?,
            place: self.text()?,
            image: self.string()?,
            arguments: (0..self.number()?).map(|_| self.number()).collect::<Option<_>>()?,
            regions: (0..self.number()?).map(|_| self.region()).collect::<Option<_>>()?,
        })
    }

    fn region(&mut self) -> Option<Region<'a>> {
        let (start, name) = (DeviceAddr::new(self.number()?), self.text()?);
        let (before, after) = (self.string()?, self.string()?);
        Region::new(name, start, before, if after.is_empty() { before } else { after })
    }

    fn number(&mut self) -> Option<u64> {
        Some(u64::from_le_bytes(self.0.split_off(..8)?.try_into().ok()?))
    }

    fn string(&mut self) -> Option<&'a [u8]> {
        let len = self.number()?;
        self.0.split_off(..len as usize)
    }

    fn text(&mut self) -> Option<&'a str> {
        std::str::from_utf8(self.string()?).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> (Recording<'static>, Vec<u8>) {
        let region = |name, at, after| Region::new(name, DeviceAddr::new(at), b"old", after);
        let recording = Recording {
            device: 1,
            device_count: 4,
            thread_limit: 2,
            function: DeviceAddr::new(0x7000),
            time: Duration::from_micros(3),
            kernel: "saxpy",
            place: "größe.c:3",
            image: b"\x7fELF",
            arguments: vec![u64::MAX, 0x3000],
            regions: vec![region("x", 0x3000, b"old").unwrap(), region("", 64, b"new").unwrap()],
        };
        let mut file = Vec::new();
        recording.write(|part| std::io::Write::write_all(&mut file, part)).unwrap();
        (recording, file)
    }

    #[test]
    fn what_is_written_is_read() {
        let (recording, file) = sample();
        assert_eq!(Recording::read(&file), Ok(recording));
    }

    #[test]
    fn every_shortening_is_noticed() {
        let (_, file) = sample();
        for len in 1..file.len() {
            let error = RecordingError::Truncated(ByteLen::new(len as u64));
            assert_eq!(Recording::read(&file[..len]), Err(error));
        }
    }

    #[test]
    fn other_files_are_told_apart() {
        let (_, file) = sample();
        let with = |at: usize, byte| {
            let mut file = file.clone();
            file[at] = byte;
            Recording::read(&file).err()
        };
        assert_eq!(Recording::read(b""), Err(RecordingError::Foreign));
        assert_eq!(with(0, b'#'), Some(RecordingError::Foreign));
        assert_eq!(with(8, 2), Some(RecordingError::Version(2)));
        assert_eq!(with(HEADER_LEN + 47, 0xFF), Some(RecordingError::Damaged));
        assert_eq!(Recording::read(&[&file[..], b"!"].concat()), Err(RecordingError::Damaged));
    }
}
