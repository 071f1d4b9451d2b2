use offsim::{Device, Scope, Stream};

fn bare_slice(device: &Device, values: &[f32]) {
    let _ = device.offload((values,), |_| ());
}

fn bare_vector<'scope>(scope: &'scope Scope<'scope, '_>, stream: &Stream, values: &mut Vec<f32>) {
    let _ = scope.offload(stream, (1, values), |_, _| ());
}

fn no_tuple(device: &Device, values: &[f32]) {
    let _ = device.offload(offsim::input(values), |_| ());
}

fn returned_vector(device: &Device) {
    let _ = device.offload((), || vec![1u8]);
}

fn main() {}
