//! What compilers embed in a program. The front ends export only C symbols, so their parsers come
//! here by their files.

#[path = "../../../adapters/omptarget/src/elf.rs"]
mod elf;
#[path = "../../../adapters/omptarget/src/flang_source.rs"]
#[allow(dead_code, reason = "only its parsers are used")]
mod flang_source;
#[path = "../../../adapters/liboffload/host/src/image.rs"]
#[allow(dead_code, reason = "only its parser is used")]
mod intel;
#[path = "../../../adapters/omptarget/src/source.rs"]
mod source;

use offsim_domain::HostAddr;

/// Reads the bytes as an image of either dialect, and as each of the strings that go with one.
pub fn images(bytes: &[u8]) {
    if let Ok(code) = elf::device_code(bytes) {
        let _ = (elf::loaded_len(code), elf::comment(code));
        if let Some((name, _)) = elf::imports(code).and_then(Iterator::last) {
            elf::bind(&mut code.to_vec(), &String::from_utf8_lossy(name), HostAddr::default());
        }
    }

    let image = [&bytes.len().to_ne_bytes()[..], b"name\0", bytes].concat();
    // SAFETY: `image` has the layout that `read` requires: a size, a terminated name, and that many
    // bytes. The result is dropped here, so `image` outlives it.
    drop(unsafe { intel::Image::read(image.as_ptr().cast()) });

    let bytes = &bytes[..bytes.len().min(128)];
    let text = String::from_utf8_lossy(bytes);
    let _ = (source::directive_place(bytes), source::variable(bytes), source::kernel_place(&text));
    assert!(source::short_kernel_name(&text).is_ascii());
    assert_eq!(source::steps_from_last(&text).take(8).count(), 8);
}
