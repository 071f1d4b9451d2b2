//! This process's place in a parallel job.

use offsim_domain::Rank;

/// The rank of this process, if an MPI launcher or Slurm has started it or one of its ancestors.
pub fn own_rank() -> Option<Rank> {
    Rank::find(|name| std::env::var(name).ok(), has_terminal)
}

/// Whether a process has a controlling terminal, unless the process cannot be seen.
fn has_terminal(process: u32) -> Option<bool> {
    let stat = std::fs::read(format!("/proc/{process}/stat")).ok()?;
    // The name in parentheses may have any characters. The terminal is the fifth field after it.
    let fields = stat.rsplit(|&byte| byte == b')').next()?.trim_ascii_start();
    fields.split(|&byte| byte == b' ').nth(4).map(|terminal| terminal != b"0")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_terminal_is_seen_as_the_kernel_sees_it() {
        let can_open = std::fs::File::open("/dev/tty").is_ok();
        assert_eq!(has_terminal(std::process::id()), Some(can_open));
        assert_eq!(has_terminal(u32::MAX), None);
    }
}
