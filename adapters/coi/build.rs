//! This package's tests are sinks, so they export the run function as any other sink does.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-tests=-Wl,--export-dynamic-symbol=offsim_coi_run");
}
