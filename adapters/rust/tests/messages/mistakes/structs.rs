use offsim::{Buffer, IntoArgument};

#[derive(IntoArgument)]
enum Choice {
    Only,
}

#[derive(IntoArgument)]
struct WithVector {
    values: Vec<f32>,
}

#[derive(IntoArgument)]
struct WithBuffer<'a> {
    values: &'a Buffer<f32>,
}

#[derive(IntoArgument)]
struct SharedOutput<'a> {
    #[offsim(output)]
    values: &'a [f32],
}

#[derive(IntoArgument)]
struct UnknownOption<'a> {
    #[offsim(input)]
    values: &'a [f32],
}

fn main() {}
