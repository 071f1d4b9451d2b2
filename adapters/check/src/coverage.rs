//! Logging which directives have run, and which files may have others.

use std::ffi::CStr;

use offsim_domain::source::{Directive, Verb};
use offsim_linux::interpose::calls_any;
use offsim_linux::modules;

use crate::checker::Checker;
use crate::draft::frame_at;

/// The starts of the names that a module calls if it has directives.
const ENTRY_POINTS: [&[u8]; 3] = [b"__tgt_target", b"GOMP_target", b"GOACC_"];

impl Checker {
    /// Takes in that `directive` starts to run.
    pub(crate) fn note_run(&self, directive: &Directive) {
        let is_compilers = !matches!(directive.verb, Verb::Offload | Verb::Routine);
        let Some(location) = directive.location.as_ref().filter(|_| is_compilers) else { return };
        if self.with_log(|log| log.note_run(location)) == Some(true) {
            let generation = modules::generation();
            if self.with_log(|log| log.knows_modules(generation)) == Some(false) {
                let files = files_with_directives();
                self.with_log(|log| log.add_modules(generation, files));
            }
        }
    }
}

fn files_with_directives() -> Vec<String> {
    let is_entry = |name: &CStr| ENTRY_POINTS.iter().any(|it| name.to_bytes().starts_with(it));
    let mut addresses = Vec::new();
    modules::find_map(|module| {
        addresses.extend(calls_any(module, is_entry).then(|| module.code().start));
        None::<()>
    });
    addresses.into_iter().filter_map(frame_at).map(|frame| frame.module).collect()
}
