//! Clauses and directives, as each programming model and language spells them.

use crate::source::{Language, Model};

/// Which ways a clause copies its data.
#[derive(Clone, Copy, Debug)]
pub(super) enum Copies {
    In,
    InAndOut,
}

/// How to write an edit for one place in a program.
#[derive(Clone, Copy, Debug)]
pub(super) struct Spelling {
    pub(super) model: Model,
    pub(super) language: Language,
    /// The device that the edit must act on. In OpenACC, the program has made it the current one.
    pub(super) device: u32,
    /// Whether the edit must wait for OpenACC's queues.
    pub(super) waits: bool,
}

impl Spelling {
    /// The one of two texts that is for this model.
    pub(super) fn choose<T>(self, openmp: T, openacc: T) -> T {
        match self.model {
            Model::OpenMp => openmp,
            Model::OpenAcc => openacc,
        }
    }

    /// The map type or the clause that `copies` so, by itself.
    pub(super) fn map_type(self, copies: Copies) -> &'static str {
        match copies {
            Copies::In => self.choose("to", "copyin"),
            Copies::InAndOut => self.choose("tofrom", "copy"),
        }
    }

    pub(super) fn clause(self, copies: Copies, item: &str) -> String {
        let map_type = self.map_type(copies);
        self.choose(format!("map({map_type}: {item})"), format!("{map_type}({item})"))
    }

    /// All of the target of `pointer`, and what must then be said of its length.
    pub(super) fn target_of(self, pointer: &str) -> (String, &'static str) {
        match self.language {
            Language::C => (format!("{pointer}[0:N]"), LENGTH),
            Language::Fortran => (pointer.into(), ""),
        }
    }

    pub(super) fn data_region(self, item: &str) -> String {
        let text = self.choose(format!("data map({item})"), format!("data copy({item})"));
        format!("{} {text}", self.prefix())
    }

    pub(super) fn enter_data(self, item: &str) -> String {
        self.directive(&format!("enter data {}", self.clause(Copies::In, item)))
    }

    /// The directive that drops one reference to `item`.
    pub(super) fn release(self, item: &str) -> String {
        let clause = self.choose(format!("map(release: {item})"), format!("delete({item})"));
        self.directive(&format!("exit data {clause}"))
    }

    /// The directive that drops all references to `item`.
    pub(super) fn delete(self, item: &str) -> String {
        let clause =
            self.choose(format!("map(delete: {item})"), format!("delete({item}) finalize"));
        self.directive(&format!("exit data {clause}"))
    }

    pub(super) fn update_device(self, item: &str) -> String {
        self.directive(&format!("update {}({item})", self.choose("to", "device")))
    }

    pub(super) fn update_host(self, item: &str) -> String {
        self.directive(&format!("update {}({item})", self.choose("from", "self")))
    }

    /// A directive that is no device construct, such as `taskwait`.
    pub(super) fn bare(self, text: &str) -> String {
        let prefix = self.prefix();
        format!("{} {text}", prefix.strip_suffix(" target").unwrap_or(prefix))
    }

    fn directive(self, text: &str) -> String {
        let prefix = self.prefix();
        match self.model {
            Model::OpenMp if self.device != 0 => format!("{prefix} {text} device({})", self.device),
            Model::OpenAcc if self.waits => format!("{prefix} {text} wait"),
            _ => format!("{prefix} {text}"),
        }
    }

    fn prefix(self) -> &'static str {
        match self.language {
            Language::C => self.choose("#pragma omp target", "#pragma acc"),
            Language::Fortran => self.choose("!$omp target", "!$acc"),
        }
    }
}

/// What follows an item that has `N` in it.
pub(super) const LENGTH: &str = ", where N is the number of elements";
