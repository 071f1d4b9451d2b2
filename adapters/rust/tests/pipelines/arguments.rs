//! Arguments and results that are not `Pod`.

use std::num::NonZeroU8;

use offsim::{
    Argument, Arguments, Axis, Device, Error, ErrorKind, IntoArgument, IntoArguments, Pod, Scope,
    Signal, Stream, Value, inout, input, scope, try_scope,
};

use crate::harness::device;

#[test]
fn compound_values_go_both_ways() -> Result<(), Error> {
    type Compound = (bool, Option<(u8, f64)>, Result<[u16; 3], Option<bool>>);
    let device = device();
    for value in [
        (true, Some((1, 2.5)), Ok([1, 2, 3])),
        (false, None, Err(Some(false))),
        (false, Some((0, 0.0)), Err(None)),
    ] {
        assert_eq!(device.offload((value,), |value: Compound| value)?, value);
    }
    let seen = device.offload((true, Some(2), (3, 0.5)), |flag, two, (three, half)| {
        (!flag, two.map(|two| two + three), half * 2.0)
    })?;
    assert_eq!(seen, (false, Some(5), 1.0));
    Ok(())
}

#[test]
fn a_kernels_own_error_is_a_value_on_a_stream_too() -> Result<(), Error> {
    let stream = device().stream()?;
    let halve: fn(u32) -> _ = |number| if number % 2 == 0 { Ok(number / 2) } else { Err(number) };
    let signals = [stream.offload((6u32,), halve)?, stream.offload((7u32,), halve)?];
    assert_eq!(signals.map(|signal| signal.wait()), [Ok(Ok(3)), Ok(Err(7))]);
    Ok(())
}

#[derive(Clone, Copy, Debug, PartialEq, Value)]
enum Trouble<T> {
    Empty,
    Far(Place),
    Odd { value: T, is_last: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Value)]
struct Place(u8, Option<u64>);

#[test]
fn enums_and_structs_of_values_go_both_ways() -> Result<(), Error> {
    let stream = device().stream()?;
    let odd = Trouble::Odd { value: 3i16, is_last: true };
    for trouble in [Trouble::Empty, Trouble::Far(Place(1, Some(2))), odd] {
        let signal = stream.offload((trouble,), Err::<f32, Trouble<i16>>)?;
        assert_eq!(signal.wait()?, Err(trouble));
    }
    Ok(())
}

#[test]
fn a_variant_may_have_any_name() {
    #[derive(Debug, PartialEq, Value)]
    enum Letter {
        Encoded,
        Sent,
        Received,
        Parameter,
        Ok,
    }
    assert_eq!(
        device().offload((Letter::Sent,), |it| (it, Letter::Ok)),
        Ok((Letter::Sent, Letter::Ok))
    );
}

#[test]
fn any_bytes_from_a_device_are_a_variant() {
    fn decode<R: Value<M>, M>(byte: u8) -> R {
        R::decode(bytemuck::pod_read_unaligned(&vec![byte; size_of::<R::Encoded>()]))
    }
    let odd = Trouble::Odd { value: 0u8, is_last: false };
    assert_eq!([decode(0), decode::<Trouble<u8>, _>(0xfe)], [odd, Trouble::Empty]);
    assert_eq!(decode::<(bool, Place), _>(0xff), (true, Place(0xff, Some(u64::MAX))));
}

#[test]
fn options_and_tuples_hold_arrays() -> Result<(), Error> {
    fn add(mask: Option<&[u8]>, (from, to): (&[u8], &mut [u8])) {
        for (at, to) in to.iter_mut().enumerate() {
            *to += from[at] * mask.map_or(1, |mask| mask[at]);
        }
    }
    let (device, mut to) = (device(), [0, 0]);
    let from = device.buffer_from(&[3, 4])?;
    for mask in [None, Some(input(&[0, 1]))] {
        device.offload((mask, (&from, inout(&mut to))), add)?;
    }
    assert_eq!(to, [3, 8]);

    let bad = Some(input(&[0u8]).section(&[Axis::new(2)]));
    let error = device.offload(((true, 1), bad), |_, _| ()).unwrap_err();
    assert_eq!((error.kind(), error.argument()), (ErrorKind::BadArgument, Some(1)));
    Ok(())
}

#[derive(IntoArgument)]
struct Weights<'a, T: Pod, const N: usize>(&'a [T], [T; 2]);

#[derive(IntoArgument)]
struct Nothing;

#[derive(IntoArgument)]
struct Job<'a, 'b, Table> {
    weights: Weights<'a, i32, 2>,
    limit: Option<i32>,
    is_negated: bool,
    table: Table,
    sums: &'b mut [i32],
    #[offsim(output)]
    seen: &'b mut [i32],
    #[allow(dead_code, reason = "only its type matters")]
    nothing: Nothing,
}

fn work(job: Job<'_, '_, &mut [i32]>) {
    let Job { weights: Weights(slice, array), limit, is_negated, table, sums, seen, .. } = job;
    seen[1] = seen[0] + 1;
    sums[0] += (slice[0] * array[1] + table[0]).min(limit.unwrap_or(i32::MAX));
    table[0] = if is_negated { -table[0] } else { table[0] };
}

#[test]
fn a_struct_moves_each_field_as_its_type_says() -> Result<(), Error> {
    let device = device();
    let (stream, mut table) = (device.stream()?, device.buffer_from(&[5])?);
    let (mut sums, mut seen) = ([[100]; 2], [[7, 7]; 2]);
    scope(|scope| {
        for ((sums, seen), limit) in sums.iter_mut().zip(&mut seen).zip([None, Some(0)]) {
            let (weights, table) = (Weights(&[2], [0, 3]), &mut table);
            let job = Job { weights, limit, is_negated: true, table, sums, seen, nothing: Nothing };
            scope.offload(&stream, (job,), work)?;
        }
        Ok(())
    })?;
    assert_eq!((sums, seen, table.to_vec()?), ([[111], [100]], [[0, 1]; 2], vec![5]));
    Ok(())
}

#[test]
fn a_struct_may_have_more_fields_than_a_kernel_has_parameters() {
    macro_rules! wide {
        ($bytes:ty: $($field:ident)*) => {{
            #[derive(IntoArgument)]
            struct Wide<'a> { $($field: (u8, u8),)* last: $bytes }
            let wide = Wide { $($field: (1, 2),)* last: &[3] };
            device().offload((wide,), |wide| $(wide.$field.0 + wide.$field.1 +)* wide.last[0])
        }};
    }
    assert_eq!(wide!(&'a [u8]: a b c d e f g h i j k l m n o p q r s t), Ok(63));
}

#[test]
fn a_scope_returns_its_bodys_error_type() {
    #[derive(Debug, PartialEq)]
    enum Failure {
        Own,
        Offload(ErrorKind),
    }
    impl From<Error> for Failure {
        fn from(error: Error) -> Self {
            Self::Offload(error.kind())
        }
    }
    let (stream, mut values) = (device().stream().unwrap(), [0]);
    let own = try_scope(|scope| {
        scope.offload(&stream, (inout(&mut values),), |values| values[0] = 1)?;
        Err::<(), _>(Failure::Own)
    });
    let unnoticed =
        try_scope(|scope| Ok(scope.offload(&stream, (0,), |zero| 1 / zero).map(drop)?));
    assert_eq!((own, values), (Err(Failure::Own), [1]));
    assert_eq!(unnoticed, Err(Failure::Offload(ErrorKind::KernelPanicked)));
}

/// The first three are written as for the first release, which had only `Pod` values.
#[test]
fn generic_code_can_pass_offloads_on() -> Result<(), Error> {
    fn queue<'scope, A: Arguments + 'scope, R: Pod + Send>(
        scope: &'scope Scope<'scope, '_>,
        stream: &Stream,
        arguments: A,
        kernel: A::Kernel<R>,
    ) -> Result<Signal<R>, Error> {
        scope.offload::<A, R>(stream, arguments, kernel)
    }
    fn ignore(device: &Device, argument: impl Argument) -> Result<(), Error> {
        device.offload((argument,), |_| ())
    }
    fn echo<T: Pod>(device: &Device, value: T) -> Result<T, Error> {
        device.offload((value,), |value| value)
    }
    fn any<A: Arguments, R: Value<M>, M>(
        device: &Device,
        arguments: impl IntoArguments<A>,
        kernel: A::Kernel<R>,
    ) -> Result<R, Error> {
        device.offload(arguments, kernel)
    }
    fn first_or(both: Option<(&[u8], u8)>) -> u8 {
        both.map_or(0, |(bytes, other)| bytes.first().copied().unwrap_or(other))
    }
    let device = device();
    let stream = device.stream()?;
    assert_eq!(scope(|scope| queue(scope, &stream, (input(&[4]),), |it| it[0])?.wait())?, 4);
    ignore(&device, input(&[1]))?;
    assert_eq!(echo(&device, [1, 5])?, [1, 5]);
    assert_eq!(Device::offload(&device, (input(&[7]), 2), |it, two| it[0] * two)?, 14);
    assert_eq!(Device::offload(&device, (Some((input(&[]), 1)),), first_or)?, 1);
    // This `Option` is `Pod`.
    assert_eq!(device.offload((NonZeroU8::new(2),), |two| two)?, NonZeroU8::new(2));
    assert_eq!(any(&device, (true,), |flag| Some(!flag))?, Some(false));
    Ok(())
}
