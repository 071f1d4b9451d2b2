//! Intel's variable descriptors, from the C structs through the planner to the messages.
//!
//! No parser can know that a pointer is wild, so those that it follows are null or valid here. All
//! else comes from the input.

use std::any::Any;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;

use offsim_domain::intel::{self, Body, Caller, Offload, Rules};
use offsim_domain::plan::Plan;
use offsim_domain::table::{Planning, Table};
use offsim_domain::wire::{Request, read_reply, reply_capacity, write_request};
use offsim_domain::{Address, ByteLen, DeviceAddr, HostAddr, HostMemory};
use offsim_liboffload_shared::descriptors::{
    Descriptors, ExtendedType, Flags, Kind, PointerArray, VarDesc,
};

/// Plans a few offloads on one table. The sink must be able to read the request of each.
pub fn descriptors(bytes: &[u8]) {
    let mut input = Input { bytes, structs: Vec::new() };
    let (mut table, functions) =
        (Table::default(), Arc::new([("f", 0x1000)].into_iter().collect()));
    for _ in 0..4 {
        let choices = input.byte();
        let vars: Vec<_> = (0..choices % 4).map(|_| input.descriptor()).collect();
        let offload = Offload {
            body: if choices & 4 == 0 { Body::Kernel(b"k") } else { Body::Transfer(None) },
            rules: if choices & 8 == 0 { Rules::Intel } else { Rules::OpenMp },
            caller: Caller::default(),
            functions: &functions,
            is_queued: false,
        };
        // SAFETY: `input` allocated what each pointer in `vars` points to, and owns those
        // allocations until after the plan is made.
        let (vars, mut plan) = (unsafe { Descriptors::new(&vars) }, Plan::default());
        let planner =
            |it: &mut Planning<'_>| intel::offload(it, &Memory, &offload, &vars).map(drop);
        if table.plan(&mut plan, planner).is_ok() {
            exchange(&plan, input.bytes);
            table.finish(&mut plan, drop);
        }
    }
}

fn exchange(plan: &Plan, results: &[u8]) {
    let (addresses, mut request) = (vec![DeviceAddr::new(1 << 40); plan.slots().len()], Vec::new());
    write_request(plan, &addresses, &Memory, &mut request);
    if let Ok(Request::Entry { mut vars, .. }) = Request::read(&request) {
        while vars.step().expect("the sink reads what the host writes").is_some() {}
        let mut reply = results.to_vec();
        reply.resize(reply_capacity(plan), 0);
        let _ = read_reply(plan, &reply, |place, bytes| {
            assert_eq!(place.shape().bytes(), ByteLen::of(bytes));
        });
    }
}

/// The user's memory, in which each word points a little further on.
struct Memory;

impl HostMemory for Memory {
    fn read(&self, from: HostAddr, bytes: &mut [u8]) {
        let word = from.get().wrapping_mul(16).to_ne_bytes();
        bytes.iter_mut().zip(word).for_each(|(place, byte)| *place = byte);
    }

    fn c_string_size(&self, at: HostAddr) -> ByteLen {
        ByteLen::new(1 + at.get() % 7)
    }
}

struct Input<'a> {
    bytes: &'a [u8],
    structs: Vec<Box<dyn Any>>,
}

type Pointer = *mut c_void;

impl Input<'_> {
    fn byte(&mut self) -> u8 {
        self.bytes.split_off_first().copied().unwrap_or_default()
    }

    fn bits(&mut self) -> u32 {
        u32::from_le_bytes([(); 4].map(|()| self.byte()))
    }

    /// Most are small, and the rest are near a power of two.
    fn number(&mut self) -> i64 {
        match self.byte() {
            small @ ..192 => i64::from(small) - 16,
            large => (1i64 << (large - 192)).wrapping_add(self.byte().cast_signed().into()),
        }
    }

    fn address(&mut self) -> Pointer {
        self.number().wrapping_mul(0x1001) as Pointer
    }

    fn keep<T: 'static>(&mut self, values: Vec<T>) -> Pointer {
        let pointer = values.as_ptr().cast_mut().cast();
        self.structs.push(Box::new(values));
        if self.byte() == u8::MAX { null_mut() } else { pointer }
    }

    /// `head`, in which the word at `count` is replaced by that of the `width` words that follow.
    fn counted(&mut self, mut head: Vec<i64>, count: usize, width: i64) -> Pointer {
        head[count] = i64::from(self.byte() % 36) - 1;
        head.extend((0..head[count] * width).map(|_| self.number()));
        self.keep(head)
    }

    fn section(&mut self, base: Pointer) -> Pointer {
        self.counted(vec![base as i64, 0], 1, 5)
    }

    /// A section of so few elements that the planner may visit each.
    fn list(&mut self) -> Pointer {
        let [size, first, last, stride] = [(); 4].map(|()| i64::from(self.byte() % 16) - 2);
        let base = self.address() as i64;
        self.keep(vec![base, 1, size, 0, first, last, stride])
    }

    fn dope_vector(&mut self) -> Pointer {
        let head = vec![self.address() as i64, self.number(), 0, self.number(), 0, 0];
        self.counted(head, 4, 3)
    }

    fn pointer_array(&mut self) -> Pointer {
        let mut slots = [(); 10].map(|()| self.list());
        let fields = self.bits();
        for (slot, is_array) in slots[4..].iter_mut().zip((10..).step_by(2)) {
            if fields >> is_array & 1 == 0 {
                *slot = self.number() as Pointer;
            }
        }
        assert_eq!(size_of::<PointerArray>(), 11 * 8);
        self.keep([&slots[..], &[fields as usize as Pointer]].concat())
    }

    /// What `ptr` or `into` points at.
    fn end(&mut self, kind: Option<Kind>, is_source: bool, has_members: bool) -> Pointer {
        use Kind::{CeanVar, CeanVarPtr, CeanVarPtrPtr, DataPtrArray};
        use Kind::{DvData, DvDataSlice, DvPtr, DvPtrData, DvPtrDataSlice};
        let mut at = match kind {
            Some(DataPtrArray) if is_source => return self.pointer_array(),
            Some(DataPtrArray) => return self.list(),
            Some(DvData | DvDataSlice | DvPtr | DvPtrData | DvPtrDataSlice) => self.dope_vector(),
            _ => self.address(),
        };
        if has_members {
            return self.counted(vec![at as i64, 0], 1, 2);
        }
        if let Some(DvPtr | DvPtrData | DvPtrDataSlice) = kind {
            at = self.keep(vec![at]);
        }
        match kind {
            Some(CeanVar | CeanVarPtr | CeanVarPtrPtr | DvDataSlice | DvPtrDataSlice) => {
                self.section(at)
            }
            _ => at,
        }
    }

    /// As [`Self::end`], for any kind, with the four bits that name it.
    fn typed_end(&mut self, is_source: bool, has_members: bool) -> (u8, Pointer) {
        let (kind, extended) = (self.byte() % 32, Kind::ExtendedType as u8);
        let ptr = self.end(Kind::from_code(kind.into()), is_source, has_members);
        if kind < 16 && kind != extended {
            return (kind, ptr);
        }
        (extended, self.keep(vec![ExtendedType { kind: kind.into(), ptr }]))
    }

    fn descriptor(&mut self) -> VarDesc {
        let (choices, mut flags) = (self.byte(), Flags::from_bits_retain(self.bits()));
        // With these, which pointer leads to the list of members is a matter of more rules.
        if choices & 16 != 0 || flags.contains(Flags::USE_DEVICE_PTR) {
            flags -= Flags::IS_NON_CONT_STRUCT;
        }
        let (source, ptr) = self.typed_end(true, flags.contains(Flags::IS_NON_CONT_STRUCT));
        let (destination, into) =
            if choices & 16 == 0 { (source, null_mut()) } else { self.typed_end(false, false) };
        VarDesc {
            kinds: source << 4 | destination,
            direction: choices & 3,
            alloc_if: choices & 4,
            free_if: choices & 8,
            align: if choices & 32 == 0 { 0 } else { self.bits() },
            mic_offset: 0,
            flags,
            offset: self.number(),
            size: self.number(),
            count: self.number(),
            alloc: if choices & 64 == 0 { null_mut() } else { self.section(null_mut()) },
            into,
            ptr,
        }
    }
}
