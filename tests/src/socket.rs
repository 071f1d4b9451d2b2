//! offsim's libraries with the backend in `tests/backend` linked in.

use std::io::ErrorKind::AlreadyExists;
use std::path::PathBuf;

/// Each name that the loader asks for, and the crate whose library answers to it.
const LIBRARIES: [(&str, &str); 4] = [
    ("libomptarget.so", "omptarget"),
    ("liboffloadmic_host.so.5", "liboffload_host"),
    ("liboffloadmic_target.so.5", "liboffload_target"),
    ("offload_main", "liboffload_target"),
];

/// A folder that has those libraries under their usual names, as their author would install them.
pub fn socket_libdir() -> PathBuf {
    // Cargo puts the libraries of a test's dependencies beside the test.
    let built = std::env::current_exe().unwrap().parent().unwrap().to_owned();
    let folder = built.with_file_name("socket-libraries");
    std::fs::create_dir_all(&folder).unwrap();
    for (name, library) in LIBRARIES {
        let library = format!("../deps/liboffsim_socket_{library}.so");
        if let Err(error) = std::os::unix::fs::symlink(library, folder.join(name)) {
            assert_eq!(error.kind(), AlreadyExists, "{error}");
        }
        assert!(folder.join(name).exists(), "{name} was not built");
    }
    folder
}
