//! Leaving none of libomp's files behind.

use std::fs::File;
use std::io::Write;
use std::sync::OnceLock;

/// A path, and the contents of its file.
type Marker = (String, Vec<u8>);

/// The file by which libomp detects a second copy of itself in this process.
/// libomp removes it only at a normal exit. It uses `/tmp` where `/dev/shm` is unusable.
fn marker_file() -> Option<Marker> {
    // SAFETY: it has no conditions.
    let user = unsafe { libc::getuid() };
    let name = format!("__KMP_REGISTERED_LIB_{}_{user}", std::process::id());
    let paths = ["/dev/shm", "/tmp"].map(|folder| format!("{folder}/{name}"));
    paths.into_iter().find_map(|path| std::fs::read(&path).ok().map(|contents| (path, contents)))
}

pub(crate) fn remove_marker_file() {
    let _ = marker_file().map(|(path, _)| std::fs::remove_file(path));
}

/// A device may be killed at any moment, and must leave nothing behind then. But some versions of
/// libomp abort at exit if the file is gone, so it comes back just before that.
pub(super) fn hide_marker_file() {
    static HIDDEN: OnceLock<(u32, Option<Marker>)> = OnceLock::new();
    extern "C" fn restore() {
        if let Some((process, Some((path, contents)))) = HIDDEN.get()
            && *process == std::process::id()
        {
            let _ = File::create_new(path).and_then(|mut file| file.write_all(contents));
        }
    }
    HIDDEN.get_or_init(|| (std::process::id(), marker_file()));
    remove_marker_file();
    // SAFETY: the handler lives as long as the process.
    unsafe { libc::atexit(restore) };
}
