//! What the compiler says about a user's mistakes. After a change to a message, or to the compiler,
//! run this with `TRYBUILD=overwrite` and read the differences.

#[test]
#[ignore = "it checks offsim and all its dependencies again, in a folder of its own"]
fn each_mistake_gets_its_message() {
    trybuild::TestCases::new().compile_fail("tests/messages/mistakes/*.rs");
}
