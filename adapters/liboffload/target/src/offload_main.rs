//! This library as `offload_main`: a sink that has nothing but the libraries that it is sent.

extern "C" fn main() -> std::ffi::c_int {
    crate::exports::__offload_target_main();
    0
}

offsim_runtime_sink::library_main!(main);

/// Naming the dynamic loader lets Linux run this library as a program.
#[used]
#[unsafe(link_section = ".interp")]
static INTERPRETER: [u8; 28] = *b"/lib64/ld-linux-x86-64.so.2\0";
