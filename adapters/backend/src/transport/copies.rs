//! Copies between the host's memory and a device's, as requests of a bounded size.

use offsim_domain::section::{Section, paired_runs};
use offsim_domain::{Address, DeviceAddr, HostAddr, Offset, Span};
use offsim_ports::CoiError;
use zerocopy::IntoBytes;

use super::client::Client;
use super::message::{Message, Operation, Run};

/// The most runs in one request.
const MAX_RUNS: usize = 4096;

/// The part of a copy that one request makes.
#[derive(Default)]
struct Part {
    on_device: Vec<Run>,
    /// Where each run starts on the host.
    on_host: Vec<*mut u8>,
    len: usize,
}

impl Part {
    fn request(&self, operation: Operation) -> Message {
        Message::request(operation, [self.on_device.len() as u64, 0, 0], self.on_device.as_bytes())
    }

    fn host_runs(&self) -> impl Iterator<Item = (*mut u8, usize)> {
        self.on_host.iter().zip(&self.on_device).map(|(&start, run)| (start, run.len as usize))
    }
}

/// A copy whose two sides have the same size, and which stays inside its buffer.
pub(super) struct Transfer<'a> {
    on_device: Section<DeviceAddr>,
    on_host: &'a Section<HostAddr>,
}

impl<'a> Transfer<'a> {
    pub(super) fn new(
        buffer: Span<DeviceAddr>,
        section: &Section<Offset>,
        on_host: &'a Section<HostAddr>,
    ) -> Result<Self, CoiError> {
        let fits = section.extent().end().get() <= buffer.len().get()
            && section.check_same_size(on_host).is_ok();
        let start = buffer.start().wrapping_offset(section.start().get().cast_signed());
        let on_device = Section::new(start, section.shape().clone()).ok().filter(|_| fits);
        Ok(Self { on_device: on_device.ok_or(CoiError::OutOfRange(buffer.len()))?, on_host })
    }

    /// # Safety
    /// The host's section must be readable, and must not change meanwhile.
    pub(super) unsafe fn write(&self, client: &Client) -> Result<(), CoiError> {
        self.for_each_part(|part| {
            let mut request = part.request(Operation::Write);
            request.bytes.reserve_exact(part.len);
            for (start, len) in part.host_runs() {
                // SAFETY: the run is in the host's section, which our caller keeps readable and
                // unchanged.
                request.bytes.extend_from_slice(unsafe { std::slice::from_raw_parts(start, len) });
            }
            client.ask(request, |_| self.bad_address()).map(drop)
        })
    }

    /// # Safety
    /// The host's section must be writable, and nothing else may use it meanwhile.
    pub(super) unsafe fn read(&self, client: &Client) -> Result<(), CoiError> {
        self.for_each_part(|part| {
            let request = part.request(Operation::Read);
            let (_, bytes) = client.fetch(request, part.len, |_| self.bad_address())?;
            let mut rest = &bytes[..];
            for (start, len) in part.host_runs() {
                // SAFETY: the source is a slice of `len` bytes, and the run is in the host's
                // section, which our caller keeps writable and unused.
                unsafe { rest[..len].as_ptr().copy_to(start, len) };
                rest = &rest[len..];
            }
            Ok(())
        })
    }

    fn bad_address(&self) -> CoiError {
        CoiError::BadAddress(self.on_device.extent())
    }

    fn for_each_part(
        &self,
        mut copy: impl FnMut(&Part) -> Result<(), CoiError>,
    ) -> Result<(), CoiError> {
        let mut part = Part::default();
        for (on_device, on_host) in paired_runs(&self.on_device, self.on_host) {
            let (mut done, total) = (0, on_device.len().as_usize());
            while done < total {
                let len = (total - done).min(Message::MAX_COPY - part.len);
                let address = on_device.start().get() + done as u64;
                part.on_device.push(Run { address, len: len as u64 });
                part.on_host.push(on_host.start().as_ptr::<u8>().wrapping_add(done));
                part.len += len;
                done += len;
                if part.len == Message::MAX_COPY || part.on_device.len() == MAX_RUNS {
                    copy(&std::mem::take(&mut part))?;
                }
            }
        }
        if part.len == 0 { Ok(()) } else { copy(&part) }
    }
}
