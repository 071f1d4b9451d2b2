//! The marker file by which libomp detects a second copy of itself in one process.
//!
//! libomp names the file after the process's id, and removes it only at a normal exit. A device may
//! be killed at any moment, so it must neither leave a marker behind nor trip over one.

use std::fs::File;
use std::io::Write;
use std::sync::OnceLock;

use offsim_linux::child::{outlive_parent, outliving_parent};
use offsim_linux::process::at_exit;

/// The places of a process's marker. libomp uses `/tmp` where `/dev/shm` is unusable.
fn paths(process: u32) -> [String; 2] {
    let user = rustix::process::getuid().as_raw();
    ["/dev/shm", "/tmp"].map(|folder| format!("{folder}/__KMP_REGISTERED_LIB_{process}_{user}"))
}

pub(crate) fn remove_marker_file(process: u32) {
    for path in paths(process) {
        let _ = std::fs::remove_file(path);
    }
}

/// Starts libomp on a device, and removes its marker at once. Some versions of libomp abort at exit
/// if the file is gone, so it comes back just before that.
///
/// While the file is there, the host's death does not kill the device. If something else kills it,
/// the host removes the file.
pub(super) fn hide_marker_file(start_libomp: impl FnOnce()) {
    /// The device's process, and its marker's path and contents.
    static HIDDEN: OnceLock<(u32, String, Vec<u8>)> = OnceLock::new();
    extern "C" fn restore() {
        if let Some((process, path, contents)) = HIDDEN.get()
            && *process == std::process::id()
        {
            outlive_parent();
            let _ = File::create_new(path).and_then(|mut file| file.write_all(contents));
        }
    }
    let process = std::process::id();
    // An earlier process with this id may have been killed before it had filled its marker. libomp
    // crashes on such a file, or takes it for a second copy of itself.
    remove_marker_file(process);
    outliving_parent(|| {
        start_libomp();
        let read = |path: String| std::fs::read(&path).ok().map(|bytes| (process, path, bytes));
        if let Some(marker) = paths(process).into_iter().find_map(read) {
            HIDDEN.get_or_init(|| marker);
        }
        remove_marker_file(process);
    });
    at_exit(restore);
}
