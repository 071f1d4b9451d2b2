//! Gives any bytes to each of offsim's parsers. None may panic, hang or read out of bounds.

mod descriptors;
mod images;

use offsim_domain::ByteLen;
use offsim_domain::recording::Recording;
use offsim_domain::wire::{Request, read_words};

pub use self::descriptors::descriptors;
pub use self::images::images;

/// A recording that can be read is written as one that reads the same.
pub fn recordings(bytes: &[u8]) {
    if let Ok(recording) = Recording::read(bytes) {
        let mut file = Vec::new();
        let written = recording.write(|part| std::io::Write::write_all(&mut file, part));
        assert_eq!((written.ok(), Recording::read(&file)), (Some(()), Ok(recording)));
    }
}

/// Reads the bytes as a reply, and as a request in each way that a sink may.
pub fn wire(bytes: &[u8]) {
    if let Ok(words) = read_words(bytes, 2) {
        assert_eq!(words.len(), 2);
    }
    match Request::read(bytes) {
        Ok(Request::Vars { mut vars, entry, .. }) => {
            for choice in entry.to_le_bytes() {
                let size = usize::from(choice >> 1);
                let _ = match choice & 1 {
                    0 => vars.value(&mut [0; 128][..size]).map(drop),
                    _ => vars.pointer(ByteLen::new(size as u64)).map(drop),
                };
            }
        }
        Ok(Request::Entry { mut vars, .. }) => while let Ok(Some(_)) = vars.step() {},
        Ok(Request::Statics(names)) => assert!(names.count() <= bytes.len()),
        _ => {}
    }
}
