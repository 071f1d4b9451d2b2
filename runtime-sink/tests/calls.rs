//! Requests, from a plan to the kernel and back, in one process.

#![allow(clippy::unwrap_used)]

use std::cell::RefCell;
use std::sync::Arc;

use offsim_domain::intel::{
    self, Body, Caller, CeanDim, Clause, Direction, Extent, Kind, Kinds, Modifiers, Offload,
    Operand, Parameter, Pattern, Rules, Sides, VarDesc,
};
use offsim_domain::plan::Plan;
use offsim_domain::table::Table;
use offsim_domain::wire::{
    Failure, ReplyWriter, VarReader, read_reply, reply_capacity, write_request,
};
use offsim_domain::{Address, ByteLen, DeviceAddr, HostAddr, HostMemory, Span};
use offsim_runtime_sink::{Kernels, Region, Stopwatch, Tables, Variable, answer, call_with_words};

const DOUBLE: u64 = 0;
const WANT_POINTER: u64 = 1;
const PANIC: u64 = 2;

struct Entries;

const KINDS: Kinds = Kinds { source: Kind::CeanVar, destination: Kind::CeanVar };

impl Kernels for Entries {
    fn with_tables<T>(&self, body: impl FnOnce(&Tables) -> T) -> T {
        body(&Tables { entries: [("double", 1)].into_iter().collect(), ..Tables::default() })
    }

    unsafe fn run_region(&self, _: u64, region: &mut Region<'_>) -> Result<(), Failure> {
        let mut array = [0u8; 8];
        let source = array.as_mut_ptr();
        // SAFETY: the array outlives the region, and the host names only bytes of it.
        unsafe {
            region.enter(1, |_| Ok(Variable { kinds: KINDS, source, into: source }))?;
            (0..8).for_each(|at| *source.add(at) *= 2);
            region.leave()
        }
    }

    unsafe fn run_entry(
        &self,
        entry: u64,
        vars: &mut VarReader<'_>,
        reply: &mut ReplyWriter<'_>,
        _: &mut Stopwatch,
    ) -> Result<(), Failure> {
        let mut value = [0; 4];
        match entry {
            DOUBLE => _ = vars.value(&mut value)?,
            WANT_POINTER => _ = vars.pointer(ByteLen::new(1))?,
            _ => panic!("{}", "é".repeat(5000)),
        }
        Ok(reply.result(&value.map(|byte| 2 * byte))?)
    }
}

/// Every byte of it is 21.
struct Memory;

impl HostMemory for Memory {
    fn read(&self, _: HostAddr, bytes: &mut [u8]) {
        bytes.fill(21);
    }
}

/// Calls `entry` with variables of these lengths, after `damage` has had the request.
fn call(entry: u64, lens: &[u64], damage: impl FnOnce(&mut Vec<u8>)) -> Result<Vec<u8>, Failure> {
    let span = |&len| Span::new(HostAddr::new(1 << 20), ByteLen::new(len)).unwrap();
    let vars: Vec<_> = lens
        .iter()
        .map(|len| Parameter::Data { span: span(len), direction: Direction::InOut })
        .collect();
    let mut plan = Plan::default();
    Table::default().plan(&mut plan, |planning| intel::call(planning, Some(entry), &vars)).unwrap();
    exchange(&plan, damage)
}

fn exchange(plan: &Plan, damage: impl FnOnce(&mut Vec<u8>)) -> Result<Vec<u8>, Failure> {
    let mut request = Vec::new();
    write_request(plan, &[], &Memory, &mut request);
    damage(&mut request);
    let (mut reply, mut results) = (vec![0; reply_capacity(plan)], Vec::new());
    // SAFETY: these entries follow no address.
    let len = unsafe { answer(&Entries, &request, &mut reply) };
    read_reply(plan, &reply[..len], |_, value| results.extend(value)).map(|_| results)
}

fn refusal(reason: &str) -> Result<Vec<u8>, Failure> {
    Err(Failure::Refused(reason.into()))
}

#[test]
fn a_value_goes_in_and_comes_back() {
    assert_eq!(call(DOUBLE, &[4], |_| {}), Ok(vec![42; 4]));
}

#[test]
fn variables_that_the_kernel_does_not_take_are_refused() {
    assert_eq!(
        call(WANT_POINTER, &[4], |_| {}),
        refusal("variable 0 is of another kind than the kernel takes")
    );
    assert_eq!(
        call(DOUBLE, &[5], |_| {}),
        refusal("variable 0 has 5 bytes, which is not what the kernel takes")
    );
    assert_eq!(
        call(DOUBLE, &[], |_| {}),
        refusal("the kernel takes more than the 0 variables that were sent")
    );
    assert!(matches!(call(DOUBLE, &[4, 4], |_| {}), Err(Failure::Malformed(_))));
}

#[test]
fn a_request_that_is_cut_anywhere_is_refused() {
    for missing in 1..=36 {
        let cut = |request: &mut Vec<u8>| request.truncate(request.len() - missing);
        assert_eq!(call(DOUBLE, &[4], cut), refusal("the message is too short"));
    }
    assert_eq!(
        call(DOUBLE, &[4], |request| request[0] = 99),
        refusal("the message has the unknown tag 99")
    );
}

#[test]
fn the_request_of_an_entry_that_is_cut_anywhere_is_refused() {
    let odd = Pattern::cean(&[CeanDim { size: 1, start: 1, length: 3, stride: 2 }]).unwrap();
    let operand = Operand::Variable(HostAddr::new(1 << 20), Extent::Pattern(odd));
    let clause = Clause::Data(Sides::Same(operand, Direction::InOut), Modifiers::default());
    let vars = [VarDesc { kinds: KINDS, member: None, clause }];
    let (body, functions) = (Body::Kernel(b"double"), &Arc::default());
    let offload = Offload {
        body,
        rules: Rules::Intel,
        caller: Caller::default(),
        functions,
        is_queued: false,
    };
    let (mut plan, mut len) = (Plan::default(), 0);
    Table::default()
        .plan(&mut plan, |planning| {
            intel::offload(planning, &Memory, &offload, &vars[..]).map(drop)
        })
        .unwrap();
    assert_eq!(exchange(&plan, |request| len = request.len()), Ok(vec![42; 3]));
    for left in 0..len {
        assert_eq!(
            exchange(&plan, |request| request.truncate(left)),
            refusal("the message is too short")
        );
    }
}

#[test]
fn a_long_panic_message_is_cut_between_characters() {
    assert_eq!(call(PANIC, &[4], |_| {}), Err(Failure::Panicked("é".repeat(512))));
}

thread_local! {
    static SEEN: RefCell<Vec<u64>> = const { RefCell::new(Vec::new()) };
}

/// Defines a C function with these parameters, and checks a call of it.
macro_rules! check_arity {
    ($($parameter:ident)*) => {{
        extern "C" fn kernel($($parameter: u64),*) {
            let aligned = std::hint::black_box(0u128);
            assert!((&raw const aligned).addr().is_multiple_of(16), "the stack is misaligned");
            SEEN.set(vec![$($parameter),*]);
        }
        let names: &[&str] = &[$(stringify!($parameter)),*];
        let words: Vec<u64> = (1..=names.len() as u64).map(|n| n << 40 | n).collect();
        let arguments: Vec<_> = words.iter().map(|word| word.to_ne_bytes()).collect();
        // SAFETY: the function takes this many integers.
        unsafe { call_with_words(DeviceAddr::new(kernel as *const () as u64), &arguments) };
        assert_eq!(SEEN.take(), words);
    }};
}

#[test]
fn words_arrive_in_order_in_registers_and_on_the_stack() {
    check_arity!();
    check_arity!(p0);
    check_arity!(p0 p1 p2 p3 p4 p5);
    check_arity!(p0 p1 p2 p3 p4 p5 p6);
    check_arity!(p0 p1 p2 p3 p4 p5 p6 p7);
    check_arity!(p0 p1 p2 p3 p4 p5 p6 p7 p8 p9 p10);
}
