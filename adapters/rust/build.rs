//! This package's tests and examples are sinks, so they have the line that COI needs of any.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg=-Wl,--export-dynamic-symbol=offsim_coi_run");
}
