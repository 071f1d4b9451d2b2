//! Leaving none of libomp's files behind.

use std::fs::File;
use std::io::Write;
use std::sync::OnceLock;

use rustix::process::{
    getpid, getppid, getuid, kill_process, parent_process_death_signal,
    set_parent_process_death_signal,
};

/// A path, and the contents of its file.
type Marker = (String, Vec<u8>);

/// The file by which libomp detects a second copy of itself in this process.
/// libomp removes it only at a normal exit. It uses `/tmp` where `/dev/shm` is unusable.
fn marker_file(process: u32) -> Option<Marker> {
    let user = getuid().as_raw();
    let name = format!("__KMP_REGISTERED_LIB_{process}_{user}");
    let paths = ["/dev/shm", "/tmp"].map(|folder| format!("{folder}/{name}"));
    paths.into_iter().find_map(|path| std::fs::read(&path).ok().map(|contents| (path, contents)))
}

pub(crate) fn remove_marker_file(process: u32) {
    let _ = marker_file(process).map(|(path, _)| std::fs::remove_file(path));
}

/// A device may be killed at any moment, and must leave nothing behind then. But some versions of
/// libomp abort at exit if the file is gone, so it comes back just before that.
///
/// While the file is there, the host's death does not kill the device. If something else does, the
/// host removes the file.
pub(super) fn hide_marker_file(start_libomp: impl FnOnce()) {
    static HIDDEN: OnceLock<(u32, Option<Marker>)> = OnceLock::new();
    extern "C" fn restore() {
        if let Some((process, Some((path, contents)))) = HIDDEN.get()
            && *process == std::process::id()
        {
            let _ = set_parent_process_death_signal(None);
            let _ = File::create_new(path).and_then(|mut file| file.write_all(contents));
        }
    }
    let (process, parent) = (std::process::id(), getppid());
    let tie = parent_process_death_signal().unwrap_or_default();
    let _ = set_parent_process_death_signal(None);
    start_libomp();
    HIDDEN.get_or_init(|| (process, marker_file(process)));
    remove_marker_file(process);
    let _ = set_parent_process_death_signal(tie);
    if let Some(signal) = tie.filter(|_| getppid() != parent) {
        let _ = kill_process(getpid(), signal);
    }
    offsim_linux::process::at_exit(restore);
}
