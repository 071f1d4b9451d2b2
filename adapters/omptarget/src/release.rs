//! Which release of clang has built a binary. Some parts of the ABI change with no version number.

use crate::elf;

/// The major number of a release of clang, or of flang.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Release(pub(crate) u32);

impl Release {
    /// What hand-written calls, and images that name no compiler, are taken to follow.
    pub(crate) const ASSUMED: Self = Self(19);

    /// The newest release that the image `code` names among the tools that have built it.
    pub(crate) fn of_image(code: &[u8]) -> Option<Self> {
        Self::in_comment(&String::from_utf8_lossy(elf::comment(code)?))
    }

    fn in_comment(comment: &str) -> Option<Self> {
        let numbers = comment.split("lang version ").skip(1);
        numbers.filter_map(|rest| rest.split('.').next()?.parse().ok()).max().map(Self)
    }

    /// Whether a kernel takes the addresses of its arguments in one array.
    pub(crate) fn passes_arguments_by_address(self) -> bool {
        self.0 >= 23
    }

    /// Whether `use_device_ptr` leaves a pointer to unmapped data alone, as OpenMP 5.1 says.
    /// Programs from older releases count on getting a null pointer.
    pub(crate) fn keeps_unmapped_pointers(self) -> bool {
        self.0 >= 20
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_compiler_counts_and_other_tools_do_not() {
        let comment = "GCC: (Debian 12.2.0) 12.2.0\0Debian clang version 19.1.7 (3)\0\
                       flang version 22.1.8\0Linker: LLD 23.1.0\0";
        assert_eq!(Release::in_comment(comment), Some(Release(22)));
        assert_eq!(Release::in_comment("GCC: 12.2.0\0clang version next"), None);
    }
}
