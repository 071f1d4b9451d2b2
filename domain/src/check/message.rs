//! The sentence that says what a finding is.

use super::finding::{Basis, Callee, Crash, Finding, Touch};
use super::kind::Kind;
use super::names::Names;
use crate::source::{Language, Model};

impl Finding {
    /// What happened, in one sentence.
    pub fn message(&self, names: &Names) -> String {
        let quoted = |name: &String| format!("`{name}`");
        let variable = names.variable.as_ref().map_or_else(|| "unnamed data".into(), quoted);
        let element = match (&names.element, self.offset) {
            (Some(element), _) => quoted(element),
            (None, Some(offset)) if offset != 0 => format!("byte {offset} of {variable}"),
            (None, _) => variable.clone(),
        };
        let did = match self.touch {
            Some(Touch { is_write: true, .. }) if self.is_by_mpi => "MPI wrote to",
            Some(_) if self.is_by_mpi => "MPI read",
            Some(_) if self.is_only_copied => "the kernel copied",
            Some(Touch { is_on_host: true, is_write: true }) => "the host wrote to",
            Some(Touch { is_on_host: true, is_write: false }) => "the host read",
            Some(Touch { is_write: true, .. }) => "the kernel wrote to",
            Some(Touch { is_write: false, .. }) => "the kernel read",
            None => "the directive copied",
        };
        let [extent, wanted] = [&self.extent, &self.wanted]
            .map(|bytes| bytes.as_ref().map_or_else(|| variable.clone(), |it| names.describe(it)));
        match self.kind {
            Kind::HostAccess if self.basis == Basis::Undeclared => {
                format!("{did} {element}, a global that is not declared for the device")
            }
            Kind::HostAccess => format!("{did} {element}, which is in the host's memory"),
            Kind::DeviceAccess => format!("{did} {element}, which is in a device's memory"),
            Kind::PartialOverlap => {
                format!("a map of {variable} needs {wanted}, but {extent} is mapped already")
            }
            Kind::NotPresent => format!("{variable} must be present on the device, and is not"),
            Kind::UseAfterUnmap => format!("{did} {element} after it was unmapped"),
            Kind::Leak => format!("{variable} is still mapped at exit"),
            Kind::OutOfBounds | Kind::Uninitialized if names.missing_item.is_some() => {
                let others = match names.language {
                    Language::C => "members of that struct",
                    Language::Fortran => "components of that variable",
                };
                format!("{did} {element}, but only other {others} are mapped")
            }
            Kind::OutOfBounds if self.extent.is_none() => {
                format!("{did} memory past the end of a heap block or a global of the device's")
            }
            Kind::OutOfBounds => format!("{did} {element}, but the device has only {extent}"),
            Kind::OversizedSection if self.has_gaps(names) => {
                format!("a map of {variable} runs past the end of the host's object")
            }
            Kind::OversizedSection => {
                format!("a map of {variable} names {wanted}, but the host has only {extent}")
            }
            Kind::Uninitialized => format!("{did} {element}, which nothing on the device wrote"),
            Kind::StaleDevice => format!("{did} {element}, but the host has a newer value"),
            Kind::StaleHost if !self.routine_write.is_empty() => {
                let routine = match self.model() {
                    Model::OpenMp => "omp_target_memcpy",
                    Model::OpenAcc => "acc_memcpy_to_device",
                };
                format!(
                    "{did} {element}, but a routine such as `{routine}` has given the device a newer \
                     value"
                )
            }
            Kind::StaleHost => format!("{did} {element}, but a kernel has given it a newer value"),
            Kind::FreedWhileMapped => {
                let later = match (self.touch, &self.wanted) {
                    (Some(_), _) => "a kernel used that mapping afterwards",
                    (None, Some(_)) => "a later map of the same addresses found that mapping",
                    (None, None) => "that mapping was copied afterwards",
                };
                format!("{variable} was freed while it was mapped, and {later}")
            }
            Kind::HostCall => self.message_of_call(names, &variable),
            Kind::MissingWait | Kind::Race => self.message_of_conflict(&element),
            Kind::Crash => self.message_of_crash(&variable, &element),
        }
    }

    fn message_of_call(&self, names: &Names, variable: &str) -> String {
        if self.callee == Some(Callee::Virtual) {
            return format!("the kernel used the vtable of {variable}, which is the host's");
        }
        let callee =
            names.callee.as_ref().map_or_else(|| "a function".into(), |it| format!("`{it}`"));
        let through = self.variable.as_ref().map(|_| format!(" through {variable}"));
        format!("the kernel called the host's address of {callee}{}", through.unwrap_or_default())
    }

    fn message_of_crash(&self, variable: &str, element: &str) -> String {
        let Some(Crash { signal, is_null, is_stack_overflow }) = self.crash else {
            return "the kernel crashed".into();
        };
        let signal = match signal_name(signal) {
            Some(name) => format!("signal {signal}, {name}"),
            None => format!("signal {signal}"),
        };
        let verb = |is_write| if is_write { "write to" } else { "read" };
        match self.touch {
            Some(Touch { is_on_host: true, is_write }) => {
                let verb = verb(is_write);
                format!("a copy of {variable} could not {verb} {element} on the host ({signal})")
            }
            _ if is_stack_overflow => format!("the kernel overflowed its stack ({signal})"),
            Some(Touch { is_write, .. }) => {
                let what = if is_null { "a null pointer's target" } else { "an invalid address" };
                format!("the kernel crashed as it tried to {} {what} ({signal})", verb(is_write))
            }
            None => format!("the kernel crashed ({signal})"),
        }
    }
}

/// What the signals that report a program's own errors mean.
fn signal_name(signal: i32) -> Option<&'static str> {
    Some(match signal {
        4 => "illegal instruction",
        5 => "trap",
        6 => "abort",
        7 => "bus error",
        8 => "arithmetic error",
        11 => "segmentation fault",
        _ => return None,
    })
}
