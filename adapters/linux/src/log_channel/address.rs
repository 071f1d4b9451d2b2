//! How the environment tells a process where its log goes.
//!
//! The variable's value is a list of addresses with colons between them. There are several if one
//! command runs inside another. An address is `NAME,SECRET,FOLDER`.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rustix::net::SocketAddrUnix;
use rustix::rand::{GetRandomFlags, getrandom};

pub(super) const SEPARATOR: &str = ":";

/// Where one collector listens.
#[derive(Debug)]
pub(super) struct Address {
    /// The name of the abstract socket, and of the socket file in `folder`.
    name: String,
    pub(super) secret: String,
    /// The folder of the socket file. The path is empty if there is no such file.
    pub(super) folder: PathBuf,
}

impl Address {
    /// Makes an address that no other collector has.
    pub(super) fn random(folder: PathBuf) -> io::Result<Self> {
        let mut bytes = [0; 24];
        getrandom(&mut bytes, GetRandomFlags::empty())?;
        let [name, secret] = [&bytes[..8], &bytes[8..]]
            .map(|part| part.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().concat());
        let fits_in_list = !folder.to_string_lossy().contains(SEPARATOR);
        let folder = if fits_in_list { folder } else { PathBuf::new() };
        Ok(Self { name: format!("offsim-{name}"), secret, folder })
    }

    pub(super) fn parse_list(list: &OsStr) -> io::Result<Vec<Self>> {
        let parse = |address: &[u8]| {
            let mut fields = address.splitn(3, |&byte| byte == b',');
            let mut word = || String::from_utf8(fields.next()?.to_vec()).ok();
            let (name, secret) = (word()?, word()?);
            Some(Self { name, secret, folder: OsStr::from_bytes(fields.next()?).into() })
        };
        let addresses = list.as_bytes().split(|byte| SEPARATOR.as_bytes().contains(byte));
        addresses.map(parse).collect::<Option<_>>().ok_or(io::ErrorKind::InvalidInput.into())
    }

    pub(super) fn to_os_string(&self) -> OsString {
        let mut text = OsString::from(format!("{},{},", self.name, self.secret));
        text.push(&self.folder);
        text
    }

    pub(super) fn abstract_socket(&self) -> io::Result<SocketAddrUnix> {
        Ok(SocketAddrUnix::new_abstract_name(self.name.as_bytes())?)
    }

    pub(super) fn socket_file(&self) -> Option<PathBuf> {
        self.folder.is_absolute().then(|| self.folder.join(&self.name))
    }
}
