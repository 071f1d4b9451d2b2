//! Links the library so that the loader takes it for Intel's.

fn main() {
    println!("cargo::rustc-link-arg=-Wl,-soname,liboffloadmic_target.so.5");
    // Its threads must survive the `dlclose` of the last user.
    println!("cargo::rustc-link-arg=-Wl,-z,nodelete");
    println!("cargo::rerun-if-changed=build.rs");
}
