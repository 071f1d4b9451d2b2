//! Recording the first launch of each kernel, for `offsim replay`.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use offsim_domain::operation::{Launch, Operation};
use offsim_domain::plan::{Backing, Plan, SlotBuffer};
use offsim_domain::recording::{FOLDER_VARIABLE, Recording, Region};
use offsim_domain::{DeviceAddr, Span};
use offsim_linux::sync::Mutex;
use offsim_ports::observer::{Edge, Origin, Step};
use offsim_runtime_host::openmp::Memory;
use offsim_runtime_host::{Error, Image, SymbolKind};

use super::names;
use crate::runtime::{Device, Runtime};
use crate::source;

type Failure = Box<dyn std::error::Error>;

pub(crate) struct Recorder {
    folder: PathBuf,
    /// The devices whose kernels are recorded, as bits.
    devices: AtomicU64,
    /// The kernels that have had their first launch.
    seen: Mutex<HashSet<String>>,
}

/// A target region whose kernel is about to run, or has just run.
#[derive(Clone, Copy)]
struct Subject<'a> {
    runtime: &'a Runtime,
    device: &'a Device,
    operation: &'a Operation,
    launch: &'a Launch,
}

/// The recording of a kernel that is still running.
struct Unfinished {
    /// The recording's position among the recordings of this process, from 1.
    number: usize,
    arguments: Vec<u64>,
    /// Each region's name and bytes.
    before: Vec<(Span<DeviceAddr>, String, Vec<u8>)>,
    start: Instant,
}

thread_local! {
    static UNFINISHED: RefCell<Option<Unfinished>> = const { RefCell::new(None) };
}

impl Recorder {
    pub(super) fn from_env() -> Self {
        let folder = std::env::var_os(FOLDER_VARIABLE)
            .filter(|it| !it.as_encoded_bytes().trim_ascii().is_empty());
        let devices = AtomicU64::new(if folder.is_some() { u64::MAX } else { 0 });
        // The program may change its directory.
        let folder = folder.map_or_else(|| PathBuf::from("."), PathBuf::from);
        let folder = std::path::absolute(&folder).unwrap_or(folder);
        Self { folder, devices, seen: Mutex::default() }
    }

    pub(crate) fn start(&self, device: u32) {
        self.devices.fetch_or(1 << device, Relaxed);
    }

    #[inline]
    pub(super) fn is_on(&self) -> bool {
        self.devices.load(Relaxed) != 0
    }

    pub(super) fn step(&self, runtime: &Runtime, origin: Origin<'_>, edge: Edge, step: &Step<'_>) {
        if let (&Step::Call { plan, addresses, .. }, Some(operation)) = (step, origin.operation)
            && let Some(launch) = &operation.launch
            && self.devices.load(Relaxed) & 1 << origin.device != 0
            && let Some(device) = names::device(runtime, origin.device)
            && let subject = (Subject { runtime, device, operation, launch })
            && let Err(cause) = match edge {
                Edge::Begin => self.begin(subject, plan, addresses),
                Edge::End => self.end(subject),
            }
        {
            tracing::warn!(
                "the kernel at {} is not recorded: {cause}",
                operation.directive.place()
            );
        }
    }

    fn begin(
        &self,
        subject: Subject<'_>,
        plan: &Plan,
        addresses: &[DeviceAddr],
    ) -> Result<(), Failure> {
        if subject.runtime.requirements().memory() == Memory::Shared {
            static WARNING: Once = Once::new();
            WARNING.call_once(|| {
                tracing::warn!(
                    "no kernel is recorded: under `requires unified_shared_memory` its data is \
                     all of the host's memory"
                );
            });
            return Ok(());
        }
        let mut seen = self.seen.lock();
        if !seen.insert(subject.launch.symbol.to_string()) {
            return Ok(());
        }
        let number = seen.len();
        drop(seen);
        let regions = regions(subject, plan, addresses)?.into_values();
        let before = regions.map(|(span, name)| Ok((span, name, subject.device.peek(span)?)));
        let unfinished = Unfinished {
            number,
            arguments: plan.words().iter().map(|word| word.resolve(addresses)).collect(),
            before: before.collect::<Result<_, Error>>()?,
            start: Instant::now(),
        };
        Ok(UNFINISHED.try_with(|slot| _ = slot.replace(Some(unfinished)))?)
    }

    fn end(
        &self,
        Subject { runtime, device, operation, launch }: Subject<'_>,
    ) -> Result<(), Failure> {
        let Ok(Some(unfinished)) = UNFINISHED.try_with(RefCell::take) else { return Ok(()) };
        let time = unfinished.start.elapsed();
        let after = unfinished.before.iter().map(|(span, ..)| device.peek(*span));
        let after = after.collect::<Result<Vec<_>, _>>()?;
        let regions = unfinished.before.iter().zip(&after);
        let image =
            runtime.platform().with_image_of(launch.id, |image| image.code().map(<[u8]>::to_vec));
        let recording = Recording {
            device: device.index(),
            device_count: runtime.device_count(),
            thread_limit: launch.thread_limit,
            function: device.kernel(launch.id)?,
            time,
            kernel: &launch.symbol,
            place: &operation.directive.place(),
            image: &image.flatten().ok_or(Error::UnknownKernel(launch.id))?,
            arguments: unfinished.arguments,
            regions: regions
                .filter_map(|((span, name, before), after)| {
                    Region::new(name, span.start(), before, after)
                })
                .collect(),
        };
        let name = source::short_kernel_name(&launch.symbol);
        let path =
            self.folder.join(format!("{}-{}-{name}.offsim", std::process::id(), unfinished.number));
        let save = || {
            std::fs::create_dir_all(&self.folder)?;
            let mut file = BufWriter::new(File::create(&path)?);
            recording.write(|part| file.write_all(part))?;
            file.flush()
        };
        save().map_err(|cause| format!("cannot write `{}`: {cause}", path.display()).into())
    }
}

/// All that a kernel may reach, with names: each buffer on the device, and its image's globals.
fn regions(
    Subject { runtime, device, operation, launch }: Subject<'_>,
    plan: &Plan,
    addresses: &[DeviceAddr],
) -> Result<BTreeMap<DeviceAddr, (Span<DeviceAddr>, String)>, Error> {
    let variables = |image: &Image| -> HashSet<_> {
        let kinds = image.symbols().iter().map(|symbol| symbol.kind);
        kinds
            .filter_map(
                |kind| if let SymbolKind::Variable(it) = kind { Some(it.start()) } else { None },
            )
            .collect()
    };
    let globals = runtime.platform().with_image_of(launch.id, variables).unwrap_or_default();
    let mut regions = BTreeMap::new();
    let mut add = |start, len, name: Option<String>| {
        regions.insert(start, (Span::new(start, len)?, name.unwrap_or_default()));
        Ok::<(), Error>(())
    };
    device.allocations()?.into_iter().try_for_each(|span| add(span.start(), span.len(), None))?;
    for (entry, address) in device.mappings()? {
        if !entry.is_permanent || globals.contains(&entry.host.start()) {
            add(address, entry.host.len(), names::of_mapping(runtime, &entry))?;
        }
    }
    for (slot, &address) in plan.slots().iter().zip(addresses) {
        if let SlotBuffer::Keep(_, Backing::Fresh(layout))
        | SlotBuffer::Temporary(Backing::Fresh(layout)) = slot.buffer
        {
            add(address, layout.size(), operation.expression(slot.item).map(str::to_owned))?;
        }
    }
    Ok(regions)
}
