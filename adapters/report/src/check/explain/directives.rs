//! Finding all the directives in a module, from its calls of the runtime.
//!
//! The call of one of GCC's has the directive's line. clang passes a record that names the place.

use std::collections::HashMap;
use std::ffi::CStr;
use std::path::{Path, PathBuf};

use addr2line::Context;
use addr2line::gimli::{DwarfSections, EndianSlice, LittleEndian, SectionId};
use object::{Object, ObjectSection};
use offsim_domain::source::Location;
use yaxpeax_x86::long_mode::{Opcode, Operand, RegSpec};

use super::code::{Code, Decoded, Elf};
use super::modules::shortened;

/// The start of the name of each function that a directive calls as it starts, and whether it runs a region.
const ENTRY_POINTS: [(&str, bool); 12] = [
    ("__tgt_target_data_", false),
    ("__tgt_target_", true),
    ("GOMP_target_ext", true),
    ("GOMP_target_data_ext", false),
    ("GOMP_target_update_ext", false),
    ("GOMP_target_enter_exit_data", false),
    ("GOACC_parallel_keyed", true),
    ("GOACC_data_start", false),
    ("GOACC_enter_data", false),
    ("GOACC_exit_data", false),
    ("GOACC_enter_exit_data", false),
    ("GOACC_update", false),
];
/// The offset of the pointer to the place's text in clang's record.
const TEXT_IN_IDENT: u64 = 16;

/// A directive that a module has.
pub(in crate::check) struct Site {
    /// Its file, as the report names files, and its line.
    pub(in crate::check) location: Location,
    /// Each name that the running program may have for that file.
    pub(in crate::check) names: [String; 2],
    pub(in crate::check) is_region: bool,
}

/// The directives in the module at `path`. There are none unless it has symbols, and was built with `-g`.
pub(in crate::check) fn sites_in(path: &str) -> Option<Vec<Site>> {
    let bytes = std::fs::read(path).ok()?;
    let file = Elf::parse(&bytes).ok()?;
    let section = |id: SectionId| {
        let bytes = file.section_by_name(id.name()).and_then(|it| it.uncompressed_data().ok());
        Ok::<_, ()>(bytes.unwrap_or_default())
    };
    let sections = DwarfSections::load(section).ok()?;
    let lines =
        Context::from_dwarf(sections.borrow(|it| EndianSlice::new(it, LittleEndian))).ok()?;
    let code = Code::new(&file);
    let site = |call: &Decoded, first_argument: Option<u64>| {
        let (name, at) = (code.import(call)?, call.next - 1);
        let is_region = is_region(name)?;
        let unit = lines.find_dwarf_and_unit(at).skip_all_loads()?;
        let [folder, source] = [unit.comp_dir, unit.name]
            .map(|it| PathBuf::from(&*it.map(|it| it.to_string_lossy()).unwrap_or_default()));
        let Location { file, line, .. } = if name.starts_with("__tgt") {
            let text = code.bytes_from(code.pointer_at(first_argument? + TEXT_IN_IDENT)?)?;
            Location::of_ident(&CStr::from_bytes_until_nul(text).ok()?.to_string_lossy())?
        } else {
            let place = lines.find_location(at).ok()??;
            Location::new(place.file?, place.line.filter(|&line| line > 0)?)
        };
        let as_given =
            if folder.join(&source) == Path::new(&file) { &source } else { Path::new(&file) };
        let (location, as_given) =
            (Location::new(shortened(&folder.join(&file)), line), as_given.display().to_string());
        Some(Site { location, names: [file, as_given], is_region })
    };
    let mut sites = Vec::new();
    for (start, len) in code.callers_of(|name| is_region(name).is_some()) {
        let mut constants = Constants::default();
        for it in code.instructions(start, len) {
            if it.instruction.opcode() == Opcode::CALL {
                sites.extend(site(&it, constants.0.remove(&RegSpec::rdi().num())));
            } else {
                constants.take_in(&it);
            }
        }
    }
    Some(sites)
}

fn is_region(function: &str) -> Option<bool> {
    ENTRY_POINTS.iter().find(|(start, _)| function.starts_with(start)).map(|it| it.1)
}

/// The address that each general register was last given, by the register's number, in the order of the code.
#[derive(Default)]
struct Constants(HashMap<u8, u64>);

impl Constants {
    fn take_in(&mut self, it: &Decoded) {
        let (opcode, instruction) = (it.instruction.opcode(), &it.instruction);
        if !matches!(opcode, Opcode::LEA | Opcode::MOV) {
            return;
        }
        let Operand::Register { reg: target } = instruction.operand(0) else { return };
        let value = match instruction.operand(1) {
            _ if opcode == Opcode::LEA => it.address(1),
            Operand::Register { reg } => self.0.get(&reg.num()).copied(),
            Operand::ImmediateI32 { imm } => Some(imm.cast_unsigned().into()),
            Operand::ImmediateI64 { imm } => Some(imm.cast_unsigned()),
            _ => None,
        };
        match value {
            Some(value) => self.0.insert(target.num(), value),
            None => self.0.remove(&target.num()),
        };
    }
}
