use offsim::{Buffer, Stream, inout};

#[derive(offsim::IntoArgument)]
struct Terms<'a>(&'a [f32]);

fn read_and_written(stream: &Stream, mut buffer: Buffer<f32>) {
    let _ = stream.offload((&buffer, &mut buffer), |_, _| ());
}

fn slice_with_no_scope(stream: &Stream) {
    let terms = [1.0];
    let _ = stream.offload((Some(Terms(&terms)),), |_| ());
}

fn slice_lent_twice(stream: &Stream, mut values: [f32; 1]) {
    let _ = offsim::scope(|scope| {
        scope.offload(stream, ((0, inout(&mut values)),), |_| ())?;
        scope.offload(stream, (inout(&mut values),), |_| ())
    });
}

fn read_before_it_arrives(stream: &Stream, buffer: Buffer<f32>, mut values: [f32; 1]) {
    let _ = offsim::scope(|scope| {
        std::mem::forget(scope.download(stream, &buffer, &mut values));
        Ok(values[0])
    });
}

fn main() {}
