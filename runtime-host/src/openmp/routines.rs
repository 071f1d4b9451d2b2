//! OpenMP's device routines, such as `omp_target_alloc`.
//!
//! A C program passes device addresses in the same type as the host's, so both are a [`HostAddr`]
//! here, and a device number says which side is meant.

use std::fmt;

use offsim_domain::{Address, ByteLen, DeviceAddr, HostAddr, MapError, Span};
use offsim_ports::observer::{Interest, Step};
use offsim_ports::{CoiError, CoiPort};

use super::{HostSettings, Memory, Pointer, Runtime};
use crate::{Device, Error};

/// Which device a process is.
#[derive(Clone, Copy, Debug)]
pub struct DeviceIdentity {
    /// The device's number.
    pub index: u32,
    /// The number of devices that the host has.
    pub count: u32,
}

/// Where allocated memory can be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryKind {
    /// Only the device can use the memory.
    Device,
    /// The host can use the memory too, at the same address.
    Shared,
}

/// The code that calls a routine.
pub enum Caller<'a, P: CoiPort, S> {
    /// The host, which can reach each of its devices.
    Host(&'a Runtime<P, S>),
    /// A kernel in a device's own process. It can reach only that device's memory.
    Kernel(DeviceIdentity),
}

impl<'a, P: CoiPort, S: HostSettings> Caller<'a, P, S> {
    /// `omp_get_num_devices`, which is also `omp_get_initial_device`.
    pub fn device_count(&self) -> u32 {
        match self {
            Self::Host(runtime) => runtime.device_count(),
            Self::Kernel(identity) => identity.count,
        }
    }

    /// `omp_get_device_num`.
    pub fn device_number(&self) -> u32 {
        match self {
            Self::Host(runtime) => runtime.device_count(),
            Self::Kernel(identity) => identity.index,
        }
    }

    /// The device with this number, started. There is none if the number means the caller's own
    /// process, whose memory needs no device to be reached.
    pub fn device(&self, number: i32) -> Result<Option<&'a Device<P>>, Error> {
        match *self {
            Self::Host(runtime) if runtime.is_host(number.into()) => Ok(None),
            Self::Host(runtime) if runtime.device_count() > 0 => {
                Ok(Some(runtime.platform().device(number.into())?))
            }
            Self::Kernel(identity) if identity.index.cast_signed() == number => Ok(None),
            _ => Err(CoiError::NoSuchEngine { index: number.into(), count: 0 }.into()),
        }
    }

    /// A pointer into the memory of the device with this number, for copying and filling.
    pub fn pointer(&self, address: HostAddr, number: i32) -> Result<Pointer<'a, P>, Error> {
        Ok(Pointer::new(self.device(number)?, address))
    }

    /// `omp_target_alloc`. The address is zero if `len` is, or if the caller's own heap is full.
    pub fn allocate(&self, kind: MemoryKind, len: ByteLen, number: i32) -> Result<HostAddr, Error> {
        let address = match (self.device(number)?, kind) {
            _ if len == ByteLen::ZERO => return Ok(HostAddr::default()),
            // SAFETY: `malloc` takes any size, and the program gets the only pointer to the block.
            (None, _) => return Ok(HostAddr::of(unsafe { libc::malloc(len.as_usize()) })),
            (Some(device), MemoryKind::Device) => device.allocate(len)?,
            (Some(device), MemoryKind::Shared) => device.allocate_shared(len)?,
        };
        Ok(HostAddr::new(address.get()))
    }

    /// `omp_target_free`.
    ///
    /// # Safety
    /// If `number` means the caller's own process, `address` is zero or comes from
    /// [`allocate`](Self::allocate), and is not used again.
    pub unsafe fn free(&self, address: HostAddr, number: i32) -> Result<(), Error> {
        if address == HostAddr::default() {
            return Ok(());
        }
        match self.device(number)? {
            // SAFETY: in the caller's own process, `allocate` got this block from `malloc`.
            None => unsafe { libc::free(address.as_ptr()) },
            Some(device) => device.free(DeviceAddr::new(address.get()))?,
        }
        Ok(())
    }

    /// `omp_target_is_present`.
    pub fn is_present(&self, host: HostAddr, number: i32) -> Result<bool, Error> {
        Ok(self.locate(host, number)?.is_some_and(|address| address != HostAddr::default()))
    }

    /// `omp_get_mapped_ptr`. Under unified shared memory, data with no copy is its own.
    pub fn mapped_pointer(&self, host: HostAddr, number: i32) -> Result<Option<HostAddr>, Error> {
        let is_shared = matches!(self, Self::Host(runtime) if runtime.requirements().memory() == Memory::Shared);
        Ok(self.locate(host, number)?.or(is_shared.then_some(host)))
    }

    fn locate(&self, host: HostAddr, number: i32) -> Result<Option<HostAddr>, Error> {
        let Some(device) = self.device(number)? else { return Ok(Some(host)) };
        Ok(device.locate(host)?.map(|address| HostAddr::new(address.get())))
    }

    /// `omp_target_is_accessible`: whether kernels on the device can use host memory as it is.
    pub fn is_accessible(&self, number: i32) -> Result<bool, Error> {
        Ok(self.device(number)?.is_none_or(Device::is_unified))
    }

    /// `omp_target_associate_ptr`: makes the bytes `offset` after `memory` the copy of `host`.
    pub fn associate(
        &self,
        host: Span<HostAddr>,
        (memory, offset): (HostAddr, u64),
        number: i32,
    ) -> Result<(), Error> {
        host.check_not_null()?;
        Span::new(memory, host.len())?.check_not_null()?;
        let device = self.device(number)?.ok_or(MapError::AlreadyMapped(host))?;
        let address = Span::new(DeviceAddr::new(memory.get()), ByteLen::new(offset))?.end();
        device.announced(|| Step::Associate { host, address }, || device.associate(host, address))
    }

    /// `omp_target_disassociate_ptr`.
    pub fn disassociate(&self, host: HostAddr, number: i32) -> Result<(), Error> {
        let device = self.device(number)?.ok_or(MapError::NotAssociated(host))?;
        let is_observed = device.notifier(None).wants(Interest::STEPS);
        let address = if is_observed { device.locate(host)? } else { None }.unwrap_or_default();
        device.announced(|| Step::Disassociate { host, address }, || device.disassociate(host))
    }
}

impl<P: CoiPort, S> fmt::Debug for Caller<'_, P, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host(runtime) => f.debug_tuple("Host").field(runtime).finish(),
            Self::Kernel(identity) => f.debug_tuple("Kernel").field(identity).finish(),
        }
    }
}
