//! Names the library, and keeps it loaded.

fn main() {
    println!("cargo::rustc-link-arg=-Wl,-soname,liboffsim-hooks.so");
    // The runtime goes on using the shadow memory after the `dlclose` of the last user.
    println!("cargo::rustc-link-arg=-Wl,-z,nodelete");
    println!("cargo::rerun-if-changed=build.rs");
}
