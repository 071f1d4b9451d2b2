//! What the conformance suite needs: a port, a sink that serves its functions, and a library.

use std::error::Error;
use std::process::Command;
use std::sync::LazyLock;

use offsim_backend::transport::TransportPort;
use offsim_backend::{Backend, Settings};
use offsim_ports::conformance::{LIBRARY_SOURCE, Subject, functions};
use offsim_ports::{CoiPort, SinkPort, SinkProgram};
use offsim_socket::Socket;

#[used]
#[unsafe(link_section = ".init_array")]
static SERVE_IF_ASKED: extern "C" fn() = serve_if_asked;

extern "C" fn serve_if_asked() {
    // SAFETY: constructors run before the program has started any thread.
    if let Some(sink) = unsafe { Socket::connect("conformance") } {
        // SAFETY: only the suite starts a sink of this name, and the sink passes on its inputs.
        sink.serve(unsafe { functions() })
    }
}

fn build_library() -> Result<Vec<u8>, Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("library.c"), LIBRARY_SOURCE)?;
    let flags = ["-shared", "-fPIC", "library.c", "-o", "library.so"];
    Command::new("cc").args(flags).current_dir(&folder).status()?;
    Ok(std::fs::read(folder.path().join("library.so"))?)
}

pub(crate) fn port() -> TransportPort {
    let mut settings = Settings::default();
    settings.memory = Some(64 << 20);
    Socket::open(&settings).expect("the settings are valid")
}

pub(crate) fn subject<P: CoiPort>(port: P) -> Subject<P> {
    static LIBRARY: LazyLock<Vec<u8>> = LazyLock::new(|| build_library().expect("`cc` works"));
    Subject::new(port, SinkProgram::in_this_executable("conformance"), LIBRARY.clone())
}
