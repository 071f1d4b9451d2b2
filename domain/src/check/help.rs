//! The advice that comes with a finding.
//!
//! A help is one of three things. It is an edit, if that is known to mend the bug; the tests apply
//! each such edit. It is a question, if the right edit depends on what the program is meant to do.
//! Or it is empty.

use super::finding::{Basis, Callee, Finding};
use super::kind::Kind;
use super::names::Names;
use crate::source::{Directive, Verb};

impl Finding {
    /// What would mend the bug, as far as that can be known.
    pub fn help(&self, names: &Names) -> String {
        let directives = [&self.during, &self.mapped];
        if directives.into_iter().flatten().any(|directive| directive.verb == Verb::Offload) {
            return self.help_of_offload().to_owned();
        }
        let about_data = names.variable.as_deref().and_then(|it| self.help_about(it, names));
        about_data.unwrap_or_else(|| self.help_without_names().to_owned())
    }

    fn help_about(&self, variable: &str, names: &Names) -> Option<String> {
        let (item, device) = (self.item(variable, names), self.device_clause());
        if let Some(missing) = &names.missing_item {
            let length = if missing.ends_with(":N]") { LENGTH } else { "" };
            return Some(format!("list `{missing}` in the clause that maps the others{length}"));
        }
        Some(match self.kind {
            Kind::HostAccess if names.is_container => format!(
                "mapping a container leaves its elements behind; can the region use \
                 `auto *p = {variable}.data()` instead, with `map(tofrom: p[0:{variable}.size()])`?"
            ),
            Kind::HostAccess if variable.contains('[') => format!(
                "mapping an array of pointers leaves their targets behind; is each one mapped, as \
                 by `map(tofrom: {variable}[0:N])`?"
            ),
            Kind::HostAccess if names.is_constant => {
                format!("add `map(to: {variable}[0:N])`{LENGTH}")
            }
            Kind::HostAccess => format!("add `map(tofrom: {variable}[0:N])`{LENGTH}"),
            Kind::PartialOverlap => {
                let whole = names.section_around(self.extent.as_ref()?, self.wanted.as_ref()?)?;
                format!("a mapping cannot grow; can the first directive map all of `{whole}`?")
            }
            Kind::NotPresent => format!(
                "should an earlier directive map it, such as `#pragma omp target data map({item})` \
                 around this one?"
            ),
            Kind::UseAfterUnmap if self.is_mapping() => format!(
                "should it stay mapped until this kernel has run, as it would inside one \
                 `#pragma omp target data map({item})`?"
            ),
            Kind::Leak if self.unmatched.is_some() => {
                format!(
                    "add `#pragma omp target exit data map(release: {item}){device}` to match it"
                )
            }
            Kind::Leak => {
                format!(
                    "add `#pragma omp target exit data map(delete: {item}){device}` after its last use"
                )
            }
            Kind::OutOfBounds if self.is_mapping() => self.help_of_overrun(names)?,
            Kind::OversizedSection => {
                let most = names.section(self.extent.as_ref()?)?;
                format!("a length counts elements; should the section be at most `{most}`?")
            }
            Kind::Uninitialized => self.help_of_unwritten(&item)?,
            Kind::StaleDevice if self.is_update_risky => format!(
                "should `#pragma omp target update to({item}){device}` follow each change by the host, \
                 narrowed to what the host has changed if kernels change `{variable}` too?"
            ),
            Kind::StaleHost if self.is_update_risky && self.unmatched.is_none() => {
                let item = self.item_at_kernel(names).unwrap_or(item);
                format!(
                    "should `#pragma omp target update from({item}){device}` follow the kernel, \
                     narrowed to what the kernel has changed if the host has values of its own there?"
                )
            }
            Kind::StaleDevice => {
                let item = self.item_at_kernel(names).unwrap_or(item);
                format!("add `#pragma omp target update to({item}){device}` before the kernel")
            }
            Kind::StaleHost => self.help_of_stale_host(item, names),
            Kind::FreedWhileMapped if self.wanted.is_some() => {
                format!(
                    "add `#pragma omp target exit data map(delete: {item}){device}` before it is freed"
                )
            }
            Kind::HostCall if self.callee != Some(Callee::Virtual) => format!(
                "a function has another address on the device; can a target region set `{variable}`?"
            ),
            _ => return None,
        })
    }

    fn help_without_names(&self) -> &'static str {
        match self.kind {
            Kind::HostAccess => "is the target of each pointer that the kernel follows mapped?",
            Kind::DeviceAccess => {
                "should the data be copied with `omp_target_memcpy`, or be used in a target region?"
            }
            Kind::PartialOverlap => "a mapping cannot grow; can the first directive map it all?",
            Kind::NotPresent => "should an earlier directive map it?",
            Kind::UseAfterUnmap => "should it stay on the device until this kernel has run?",
            Kind::Leak => "does each `target enter data` have its `target exit data`?",
            Kind::OutOfBounds => "is the data on the device too short, or is the index wrong?",
            Kind::OversizedSection => "does the section's length count elements, and not bytes?",
            Kind::Uninitialized => "should a kernel, or a copy from the host, write it first?",
            Kind::StaleDevice => "is a `target update to` missing before the kernel?",
            Kind::StaleHost => "is a `target update from`, or the map type `from`, missing?",
            Kind::FreedWhileMapped => "can it be freed only after it is unmapped?",
            Kind::HostCall if self.callee == Some(Callee::Virtual) => {
                "an object that is made on the host keeps the host's vtable; can a target region \
                 construct it instead?"
            }
            Kind::HostCall => {
                "a function has another address on the device; can a target region take the address?"
            }
            Kind::Crash if self.touch.is_some_and(|it| it.is_on_host) => {
                "does the section run past the host's memory, or into memory that is protected?"
            }
            Kind::Crash if self.crash.is_some_and(|it| it.is_stack_overflow) => {
                "does the kernel have large local arrays, or recursion that does not end?"
            }
            Kind::Crash => "",
        }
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
                "the kernel uses at least `{least}`; is the section too short, or the index wrong?"
            )
        })
    }

    fn help_of_unwritten(&self, item: &str) -> Option<String> {
        if let Some(source) = &self.copied_from {
            return Some(format!(
                "a kernel has copied `{source}` before anything wrote that; should that be mapped \
                 with `to`?"
            ));
        }
        let device = self.device_clause();
        let map_type = if self.is_mapped_from { "tofrom" } else { "to" };
        match self.basis {
            _ if !self.is_mapping() => None,
            // The host may fill the data only after the data directive, and `to` would hide that.
            Basis::Item if self.mapped.as_ref().is_some_and(|it| it.verb != Verb::Target) => {
                Some(format!(
                    "should a kernel write it first, or does the host have its values, to be sent by \
                     `map({map_type}: {item})` or later by `#pragma omp target update to({item}){device}`?"
                ))
            }
            Basis::Item => Some(format!(
                "if the host has its values, map it with `map({map_type}: {item})`; if not, write \
                 it in a kernel first"
            )),
            _ => Some(format!(
                "should a kernel, or `#pragma omp target update to({item}){device}`, write it first?"
            )),
        }
    }

    fn help_of_stale_host(&self, item: String, names: &Names) -> String {
        let device = self.device_clause();
        let is_one_construct = |released: &Directive| {
            self.mapped.as_ref().is_some_and(|it| it.location == released.location)
        };
        match &self.released {
            _ if self.unmatched.is_some() => format!(
                "a `target enter data` with no matching exit kept it from being copied back; add \
                 `#pragma omp target exit data map(release: {item}){device}` to match it"
            ),
            Some(released) if released.verb == Verb::Target || is_one_construct(released) => {
                format!("map it with `map(tofrom: {item})`")
            }
            _ if self.kernels.len() != 1 => format!(
                "is `#pragma omp target update from({item}){device}` missing after the device changes it?"
            ),
            _ => {
                let item = self.item_at_kernel(names).unwrap_or(item);
                format!("add `#pragma omp target update from({item}){device}` after the kernel")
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
            _ => "",
        }
    }

    /// What a new directive needs after its other clauses, to act on the finding's device.
    fn device_clause(&self) -> String {
        if self.device == 0 { String::new() } else { format!(" device({})", self.device) }
    }

    /// Whether a directive made the data, and not a routine or the loading of an image.
    fn is_mapping(&self) -> bool {
        self.mapped.as_ref().is_some_and(|directive| directive.verb != Verb::Routine)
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
        Some(names.section_of(&alias.name, &bytes).unwrap_or_else(|| alias.name.clone()))
    }
}

const LENGTH: &str = ", where N is the number of elements";
