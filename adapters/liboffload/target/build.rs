//! Links the library so that the loader takes it for Intel's.

const LINK_ARGS: &[&str] = &[
    "-Wl,-soname,liboffloadmic_target.so.5",
    // The library's threads must survive the `dlclose` of its last user.
    "-Wl,-z,nodelete",
    // The bounds of the list of registered backends are no part of the interface.
    "-Wl,-z,start-stop-visibility=hidden",
];

fn main() {
    for argument in LINK_ARGS {
        println!("cargo::rustc-link-arg={argument}");
    }
    // A library that adds a backend to this one needs the same arguments.
    println!("cargo::metadata=link_args={}", LINK_ARGS.join("\t"));
    println!("cargo::rerun-if-changed=build.rs");
}
