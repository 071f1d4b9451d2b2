//! The file in which an account waits for `offsim profile`.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use offsim_domain::profile::Account;
use tempfile::NamedTempFile;

pub(super) struct AccountFile {
    folder: PathBuf,
    /// It is chosen by the first write.
    path: Option<PathBuf>,
    has_warned: bool,
}

impl AccountFile {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self { folder, path: None, has_warned: false }
    }

    /// Leaves what was written so far, and goes on in another file.
    pub(super) fn start_anew(&mut self) {
        self.path = None;
    }

    pub(super) fn write(&mut self, account: &Account) {
        if let Err(cause) = self.replace(account)
            && !std::mem::replace(&mut self.has_warned, true)
        {
            let (folder, mut out) = (self.folder.display(), io::stderr());
            let _ =
                writeln!(out, "offsim: warning: the profile cannot be kept in {folder}: {cause}");
        }
    }

    /// The file is whole, at whatever moment the process is killed.
    fn replace(&mut self, account: &Account) -> io::Result<()> {
        let mut writer = BufWriter::new(NamedTempFile::with_prefix_in("draft-", &self.folder)?);
        serde_json::to_writer(&mut writer, account)?;
        let draft = writer.into_inner()?;
        let path = self.path.get_or_insert_with(|| draft.path().with_extension("json"));
        draft.persist(path)?;
        Ok(())
    }
}
