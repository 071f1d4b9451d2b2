//! Links this library as offsim links its own.

fn main() -> Result<(), std::env::VarError> {
    for argument in std::env::var("DEP_OFFSIM_LIBOFFLOAD_HOST_LINK_ARGS")?.split('\t') {
        println!("cargo::rustc-link-arg={argument}");
    }
    Ok(())
}
