//! Holding the sink's ends of the emulator's pipes, so that the emulator never sees one break.
//!
//! Each of the emulator's channels is two named pipes: commands go to the sink, and replies come
//! back. Once the sink is dead, the main channel gets zeros for replies, and each pipeline an end
//! of file, which is the one kind of failure that the emulator handles.

use std::collections::HashMap;
use std::fs::{DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use offsim_linux::sync::Mutex;
use rustix::fs::OFlags;

use crate::raw;

const MAIN_CHANNEL: &str = "mainpipe";

#[derive(Debug)]
pub(crate) struct PipeKeeper {
    folder: PathBuf,
    ends: Mutex<Ends>,
}

#[derive(Debug)]
struct Ends {
    main: Channel,
    pipelines: HashMap<raw::Pipeline, Channel>,
    /// The emulator numbers its pipelines in order.
    next_number: u32,
    is_sink_dead: bool,
}

#[derive(Debug)]
struct Channel {
    commands: File,
    replies: Option<File>,
}

impl PipeKeeper {
    pub(super) fn new(folder: PathBuf) -> io::Result<Self> {
        let main = Channel {
            commands: open_both_ends(&pipe(&folder, "host2tgt", MAIN_CHANNEL))?,
            replies: Some(open_both_ends(&pipe(&folder, "tgt2host", MAIN_CHANNEL))?),
        };
        let ends = Ends { main, pipelines: HashMap::new(), next_number: 0, is_sink_dead: false };
        Ok(Self { folder, ends: Mutex::new(ends) })
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    /// Call this before the emulator makes a pipeline. A forked child of the host removes the
    /// folder when it exits.
    pub(crate) fn restore_folder(&self) -> io::Result<()> {
        for folder in [&self.folder, &self.folder.join("pipes")] {
            match DirBuilder::new().mode(0o700).create(folder) {
                Err(_) if is_ours(folder) => {}
                made => made?,
            }
        }
        Ok(())
    }

    /// Call this for each pipeline that the emulator makes, before it is used.
    pub(crate) fn hold(&self, pipeline: raw::Pipeline) -> io::Result<()> {
        let mut ends = self.ends.lock();
        let name = format!("{:010}", ends.next_number);
        ends.next_number += 1;
        let commands = open_both_ends(&pipe(&self.folder, "host2tgt", &name))?;
        // Opening returns once the emulator's thread has the other end, so that thread never has to
        // wait for a sink.
        let replies = File::options().write(true).open(pipe(&self.folder, "tgt2host", &name))?;
        let replies = Some(replies).filter(|_| !ends.is_sink_dead);
        ends.pipelines.insert(pipeline, Channel { commands, replies });
        Ok(())
    }

    /// Call this once the emulator has destroyed a pipeline.
    pub(crate) fn release(&self, pipeline: raw::Pipeline) {
        self.ends.lock().pipelines.remove(&pipeline);
    }

    /// Closes the pipes that the emulator forgets when a call meets the sink's death.
    ///
    /// # Safety
    /// Every pipeline is destroyed and released.
    pub(crate) unsafe fn close_forgotten_pipes(&self) {
        let folder = self.folder.join("pipes");
        let is_pipelines = |path: PathBuf| {
            path.starts_with(&folder) && !path.to_string_lossy().contains(MAIN_CHANNEL)
        };
        let open = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
        let forgotten = open.filter(|file| file.path().read_link().is_ok_and(is_pipelines));
        for number in forgotten.filter_map(|file| file.file_name().to_str()?.parse().ok()) {
            // SAFETY: only the emulator's pipeline threads and this keeper open these pipes. The
            // threads have ended and the keeper has closed its own, so nobody owns the descriptor.
            unsafe { rustix::io::close(number) };
        }
    }

    /// Fails the dead sink's calls, and answers at least the next command on the main channel.
    pub(crate) fn take_over(&self) {
        let mut ends = self.ends.lock();
        ends.is_sink_dead = true;
        ends.pipelines.values_mut().for_each(|channel| channel.replies = None);
        // The sizes exceed any command or reply, and a call fails only if there is nothing to do.
        let _ = ends.main.commands.read(&mut [0; 4096]);
        let _ = ends.main.replies.as_mut().map(|replies| replies.write(&[0; 64]));
    }
}

fn pipe(folder: &Path, direction: &str, name: &str) -> PathBuf {
    folder.join(format!("pipes/{direction}_{name}"))
}

fn open_both_ends(pipe: &Path) -> io::Result<File> {
    File::options()
        .read(true)
        .write(true)
        .custom_flags(OFlags::NONBLOCK.bits().cast_signed())
        .open(pipe)
}

fn is_ours(folder: &Path) -> bool {
    let user = rustix::process::geteuid().as_raw();
    folder.symlink_metadata().is_ok_and(|found| found.is_dir() && found.uid() == user)
}
