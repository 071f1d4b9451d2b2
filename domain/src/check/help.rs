//! The advice that comes with a finding.
//!
//! A help is one of three things. It is an edit, if that is known to mend the bug; the tests apply
//! each such edit. It is a question, if the right edit depends on what the program is meant to do.
//! Or it is empty.

use super::finding::{Basis, Callee, Finding};
use super::kind::Kind;
use super::names::Names;
use super::spelling::{Copies, LENGTH, Spelling};
use crate::fortran::Bounds;
use crate::source::{Directive, Language, Model, Verb};

impl Finding {
    /// What would mend the bug, as far as that can be known.
    pub fn help(&self, names: &Names) -> String {
        if let Some(help) = self.help_of_conflict(names) {
            return help;
        }
        let directives = [&self.during, &self.mapped];
        if directives.into_iter().flatten().any(|directive| directive.verb == Verb::Offload) {
            return self.help_of_offload().to_owned();
        }
        let object = self.variable.as_ref().and_then(|it| it.object.as_ref());
        let variable = names.variable.as_deref().filter(|_| object.is_none_or(|it| it.is_in_scope));
        let about_data = variable.and_then(|it| self.help_about(it, names));
        // An edit of `b(2)%u` would mend only one pass of the loop that has `b(k)%u`.
        let is_one_of_many =
            object.and(self.variable.as_ref()).is_some_and(|it| it.label() != it.name());
        let about_data = about_data.filter(|help| !is_one_of_many || help.ends_with('?'));
        about_data.unwrap_or_else(|| self.help_without_names())
    }

    fn help_about(&self, variable: &str, names: &Names) -> Option<String> {
        let (item, spelling, user) = (self.item(variable, names), self.spelling(), self.user());
        if let Some(missing) = &names.missing_item {
            let length = if missing.ends_with(":N]") { LENGTH } else { "" };
            return Some(format!("list `{missing}` in the clause that maps the others{length}"));
        }
        Some(match self.kind {
            Kind::HostAccess if self.basis == Basis::Undeclared => format!(
                "no clause reaches a global from a called procedure; should it be an argument, or \
                 be in a `{}` directive and be updated whenever it changes?",
                spelling.choose("declare target", "declare create")
            ),
            Kind::OversizedSection | Kind::PartialOverlap if self.has_gaps(names) => {
                "GCC maps a section as one block, even one that is not contiguous; can the data be \
                 packed into an array of its own, or a dummy argument be `contiguous`?"
                    .into()
            }
            Kind::NotPresent if self.during.as_ref().is_some_and(|it| it.verb == Verb::Update) => {
                format!(
                    "should an earlier directive map it, such as `{}`?",
                    spelling.enter_data(&item)
                )
            }
            Kind::Leak if self.is_kept_from_copy => format!("{}?", extra_entry(spelling)),
            // GCC 12 drops a whole declared variable from an update.
            Kind::StaleDevice | Kind::StaleHost
                if spelling.model == Model::OpenAcc && self.is_declared() =>
            {
                let side = if self.kind == Kind::StaleHost { "self" } else { "device" };
                format!(
                    "is `update {side}({variable})` missing, or does that directive list other data \
                     too, in which case GCC drops this item?"
                )
            }
            Kind::HostAccess => self.help_of_host_access(variable, names)?,
            Kind::PartialOverlap => {
                let whole = names.section_around(self.extent.as_ref()?, self.wanted.as_ref()?)?;
                format!("a mapping cannot grow; can the first directive map all of `{whole}`?")
            }
            Kind::NotPresent => format!(
                "should an earlier directive map it, such as `{}` around this one?",
                spelling.data_region(&item)
            ),
            Kind::UseAfterUnmap if self.is_mapping() => format!(
                "should it stay mapped until this {user} has run, as it would inside one `{}`?",
                spelling.data_region(&item)
            ),
            Kind::Leak if self.unmatched.is_some() => {
                format!("add `{}` to match it", spelling.release(&item))
            }
            Kind::Leak => format!("add `{}` after its last use", spelling.delete(&item)),
            Kind::OutOfBounds if self.is_mapping() => self.help_of_overrun(names)?,
            Kind::OversizedSection => {
                let most = names.section(self.extent.as_ref()?)?;
                let why = match names.language {
                    Language::C => "a length counts elements",
                    Language::Fortran => "the array is smaller than this directive takes it to be",
                };
                format!("{why}; should the section be at most `{most}`?")
            }
            Kind::Uninitialized => self.help_of_unwritten(&item)?,
            Kind::StaleDevice if self.is_update_risky => format!(
                "should `{}` follow each change by the host, narrowed to what the host has changed if \
                 kernels change `{variable}` too?",
                spelling.update_device(&item)
            ),
            Kind::StaleHost if self.is_update_risky && self.unmatched.is_none() => {
                let item = self.item_at_kernel(names).unwrap_or(item);
                format!(
                    "should `{}` follow the kernel, narrowed to what the kernel has changed if the host \
                     has values of its own there?",
                    spelling.update_host(&item)
                )
            }
            Kind::StaleDevice => {
                let item = self.item_at_kernel(names).unwrap_or(item);
                format!("add `{}` before the {user}", spelling.update_device(&item))
            }
            Kind::StaleHost => self.help_of_stale_host(item, names),
            Kind::FreedWhileMapped if self.wanted.is_some() => {
                format!("add `{}` before it is freed", spelling.delete(&item))
            }
            Kind::HostCall if self.callee != Some(Callee::Virtual) => format!(
                "a function has another address on the device; can a {} set `{variable}`?",
                spelling.model.region()
            ),
            _ => return None,
        })
    }

    fn help_without_names(&self) -> String {
        let spelling = self.spelling();
        let region = spelling.model.region();
        let help = match self.kind {
            Kind::HostAccess => "is the target of each pointer that the kernel follows mapped?",
            Kind::DeviceAccess if self.is_by_mpi && self.is_declared() => {
                "`--gpu-aware-mpi` reaches only mapped and allocated memory, and not a declared global; can \
                 the data go through a buffer that is mapped?"
            }
            Kind::DeviceAccess if self.is_by_mpi => {
                "is the program meant for a GPU-aware MPI, which `--gpu-aware-mpi` simulates, or should \
                 the data go through a buffer on the host?"
            }
            Kind::DeviceAccess => &format!(
                "should the data be copied with `{}`, or be used in a {region}?",
                spelling.choose("omp_target_memcpy", "acc_memcpy_from_device")
            ),
            Kind::PartialOverlap => "a mapping cannot grow; can the first directive map it all?",
            Kind::NotPresent => "should an earlier directive map it?",
            Kind::UseAfterUnmap => "should it stay on the device until this kernel has run?",
            Kind::Leak => spelling.choose(
                "does each `target enter data` have its `target exit data`?",
                "does each `enter data` have its `exit data`?",
            ),
            Kind::OutOfBounds => "is the data on the device too short, or is the index wrong?",
            Kind::OversizedSection if spelling.language == Language::Fortran => {
                "is the array as large as this directive takes it to be?"
            }
            Kind::OversizedSection => "does the section's length count elements, and not bytes?",
            Kind::Uninitialized => "should a kernel, or a copy from the host, write it first?",
            Kind::StaleDevice => spelling.choose(
                "is a `target update to` missing before the kernel?",
                "is an `update device` missing before the kernel?",
            ),
            Kind::StaleHost => spelling.choose(
                "is a `target update from`, or the map type `from`, missing?",
                "is an `update self`, or a `copyout`, missing?",
            ),
            Kind::FreedWhileMapped => "can it be freed only after it is unmapped?",
            Kind::HostCall if self.callee == Some(Callee::Virtual) => &format!(
                "an object that is made on the host keeps the host's vtable; can a {region} \
                 construct it instead?"
            ),
            Kind::HostCall => &format!(
                "a function has another address on the device; can a {region} take the address?"
            ),
            Kind::Crash if self.touch.is_some_and(|it| it.is_on_host) => {
                "does the section run past the host's memory, or into memory that is protected?"
            }
            Kind::Crash if self.crash.is_some_and(|it| it.is_stack_overflow) => {
                "does the kernel have large local arrays, or recursion that does not end?"
            }
            Kind::Crash | Kind::MissingWait | Kind::Race => "",
        };
        help.into()
    }

    fn help_of_host_access(&self, variable: &str, names: &Names) -> Option<String> {
        self.other_nulls.as_ref().is_none_or(Vec::is_empty).then_some(())?;
        let spelling = self.spelling();
        let (target, length) = spelling.target_of(variable);
        // Only OpenMP in C lets one directive list both a struct and the target of its member.
        let needs_own_directive = self.pointer.is_some()
            && (spelling.model == Model::OpenAcc || spelling.language == Language::Fortran);
        Some(if names.is_container {
            format!(
                "mapping a container leaves its elements behind; can the region use \
                 `auto *p = {variable}.data()` instead, with `{}`?",
                spelling.clause(Copies::InAndOut, &format!("p[0:{variable}.size()]"))
            )
        } else if variable.contains('[') {
            format!(
                "mapping an array of pointers leaves their targets behind; is each one mapped, as \
                 by `{}`?",
                spelling.clause(Copies::InAndOut, &target)
            )
        } else if needs_own_directive && variable.contains(['.', '>', '%']) {
            let what = match spelling.language {
                Language::C => "a struct leaves the targets of its pointers",
                Language::Fortran => "a derived type leaves its allocatable and pointer components",
            };
            let enter = spelling.enter_data(&target);
            format!("mapping {what} behind; is `{enter}` missing after that?")
        } else {
            let copies = if names.is_constant { Copies::In } else { Copies::InAndOut };
            // Fortran maps an array that has no clause, so adding one would change nothing.
            (spelling.language == Language::C).then_some(())?;
            format!("add `{}`{length}", spelling.clause(copies, &target))
        })
    }

    /// Whether a directive's Fortran section seems to have gaps between its elements. GCC counts a
    /// whole stride for each, so the bytes run past the array's own end in a way that no subscript can.
    pub(super) fn has_gaps(&self, names: &Names) -> bool {
        let size = names.bounds.as_ref().and_then(Bounds::size);
        let (Some(size), Some(wanted), Some(extent)) = (size, &self.wanted, &self.extent) else {
            return false;
        };
        wanted.end > size && (extent.end > size || names.section(wanted).is_none())
    }

    fn help_of_overrun(&self, names: &Names) -> Option<String> {
        let (extent, offset) = (self.extent.as_ref()?, self.offset?);
        // Only an instrumented kernel that has ended shows all that it used.
        Some(if let Some(used) = &self.wanted {
            let used = names.section_around(extent, used)?;
            format!("map `{used}`, which has all that the kernel used, or correct the index")
        } else {
            let least = names.section_around(extent, &(offset..offset.checked_add(1)?))?;
            format!(
                "the {} uses at least `{least}`; is the section too short, or the index wrong?",
                self.user()
            )
        })
    }

    fn help_of_unwritten(&self, item: &str) -> Option<String> {
        let spelling = self.spelling_at(self.mapped.as_ref());
        if let Some(source) = &self.copied_from {
            return Some(format!(
                "a kernel has copied `{source}` before anything wrote that; should that be mapped \
                 with `{}`?",
                spelling.map_type(Copies::In)
            ));
        }
        let copies = if self.is_mapped_from { Copies::InAndOut } else { Copies::In };
        match self.basis {
            _ if !self.is_mapping() => None,
            // The host may fill the data only after the data directive, and `to` would hide that.
            Basis::Item if self.mapped.as_ref().is_some_and(|it| it.verb != Verb::Target) => {
                Some(format!(
                    "should a kernel write it first, or does the host have its values, to be sent by \
                     `{}` or later by `{}`?",
                    spelling.clause(copies, item),
                    self.spelling().update_device(item)
                ))
            }
            Basis::Item => Some(format!(
                "if the host has its values, map it with `{}`; if not, write it in a kernel first",
                spelling.clause(copies, item)
            )),
            _ => Some(format!(
                "should a kernel, or `{}`, write it first?",
                self.spelling().update_device(item)
            )),
        }
    }

    fn help_of_stale_host(&self, item: String, names: &Names) -> String {
        let spelling = self.spelling();
        let is_one_construct = |released: &Directive| {
            self.mapped.as_ref().is_some_and(|it| it.location == released.location)
        };
        match &self.released {
            _ if self.unmatched.is_some() => format!(
                "{} with no matching exit kept it from being copied back; add `{}` to match it",
                spelling.choose("a `target enter data`", "an `enter data`"),
                spelling.release(&item)
            ),
            _ if self.is_kept_from_copy => format!(
                "{}, or is `{}` missing?",
                extra_entry(spelling),
                spelling.update_host(&item)
            ),
            Some(released) if released.verb == Verb::Target || is_one_construct(released) => {
                let clause = self.spelling_at(Some(released)).clause(Copies::InAndOut, &item);
                format!("map it with `{clause}`")
            }
            _ if self.kernels.len() != 1 => {
                format!("is `{}` missing after the device changes it?", spelling.update_host(&item))
            }
            _ => {
                let item = self.item_at_kernel(names).unwrap_or(item);
                format!("add `{}` after the kernel", spelling.update_host(&item))
            }
        }
    }

    fn help_of_offload(&self) -> &'static str {
        match self.kind {
            Kind::HostAccess => "pass the data itself, and not its address",
            Kind::DeviceAccess => "copy the data to the host in an offload",
            Kind::PartialOverlap => "allocate the whole range the first time",
            Kind::NotPresent => "allocate it first, with `alloc_if(1)`",
            Kind::UseAfterUnmap => "keep it on the device until its last use, with `free_if(0)`",
            Kind::Leak => "release it with `free_if(1)`",
            Kind::OutOfBounds => "pass a longer array, or correct the index",
            Kind::HostCall => "can the kernel take the function's address itself?",
            Kind::StaleDevice => "should the host's copy be uploaded first?",
            Kind::StaleHost => "should the device's copy be downloaded first?",
            _ => "",
        }
    }

    /// A word for what has made the access to the device's copy.
    fn user(&self) -> &'static str {
        if self.is_by_mpi { "call" } else { "kernel" }
    }

    fn spelling(&self) -> Spelling {
        self.spelling_at(self.nearest_directive())
    }

    /// How to write an edit that goes in or beside `directive`.
    fn spelling_at(&self, directive: Option<&Directive>) -> Spelling {
        let Directive { model, language, .. } = *directive.unwrap_or(&Directive::ROUTINE);
        let mut involved = self.during.iter().chain(&self.kernels).chain(&self.mapped);
        Spelling { model, language, device: self.device, waits: involved.any(|it| it.is_async) }
    }

    /// Whether a directive made the data, and not a routine or the loading of an image.
    fn is_mapping(&self) -> bool {
        self.mapped.as_ref().is_some_and(|directive| directive.verb != Verb::Routine)
    }

    /// Whether the data is a global that came with its image.
    fn is_declared(&self) -> bool {
        !self.is_mapping() && self.mapping_stack.is_empty()
    }

    /// The words by which the help lists the data in a clause, if the data has a name.
    pub fn clause_item(&self, names: &Names) -> Option<String> {
        Some(self.item(names.variable.as_deref()?, names))
    }

    /// The mapped data as a clause would list it: as the user wrote it, or else with numbers.
    fn item(&self, variable: &str, names: &Names) -> String {
        let written = self.variable.as_ref().map(|it| &it.expression);
        let written = written.filter(|&it| it != variable && it.starts_with(variable)).cloned();
        let counted = || names.section(self.extent.as_ref()?);
        written.or_else(counted).unwrap_or_else(|| variable.into())
    }

    /// The mapped data in the names of the kernel's function, if those are not the mapping's.
    fn item_at_kernel(&self, names: &Names) -> Option<String> {
        let (alias, extent) = (self.alias.as_ref()?, self.extent.as_ref()?);
        // A section cannot start before its pointer.
        let bytes = (extent.start - alias.offset).max(0)..extent.end - alias.offset;
        let section = match self.spelling().language {
            Language::C => names.section_of(&alias.name, &bytes),
            Language::Fortran => alias.bounds.as_ref().and_then(|bounds| {
                let end = bounds.size().map_or(bytes.end, |size| size.min(bytes.end));
                Some(format!("{}{}", alias.name, bounds.section(&(bytes.start..end))?))
            }),
        };
        Some(section.unwrap_or_else(|| alias.name.clone()))
    }
}

/// The start of a question about data that an exit has not copied back.
fn extra_entry(spelling: Spelling) -> String {
    format!(
        "an exit would have copied it back, but another entry still held it; is there one `{}` too many",
        spelling.choose("target enter data", "enter data")
    )
}
