//! What a finding says.

use std::ops::Range;

use super::{Finding, Kind, Touch, Verb};

/// What the program's types add to a finding. Each is as the user would write it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Names {
    /// The variable, such as `grid.cell`.
    pub variable: Option<String>,
    /// Its element, such as `grid.cell[7]`.
    pub element: Option<String>,
    /// The size of an element, if the variable is an array or a pointer.
    pub element_size: Option<u64>,
    /// Whether the variable is a container of C++'s library.
    pub is_container: bool,
}

impl Names {
    /// The names of a finding whose types are unknown.
    pub fn plain(finding: &Finding) -> Self {
        let variable = finding.variable.as_ref().map(|it| without_sections(&it.expression).into());
        Self { variable, ..Self::default() }
    }

    /// `bytes` as an array section, if they are whole elements.
    fn section(&self, bytes: &Range<i64>) -> Option<String> {
        let size = i64::try_from(self.element_size?).ok().filter(|&size| size > 0)?;
        let (start, len) = (bytes.start, bytes.end.checked_sub(bytes.start)?);
        let variable = self.variable.as_ref().filter(|_| start % size == 0 && len % size == 0)?;
        Some(format!("{variable}[{}:{}]", start / size, len / size))
    }

    fn describe(&self, bytes: &Range<i64>) -> String {
        let in_bytes = || format!("bytes {} to {}", bytes.start, bytes.end);
        self.section(bytes).map_or_else(in_bytes, |section| format!("`{section}`"))
    }

    /// The smallest section that has `bytes`, and the byte at `offset`.
    fn widened(&self, bytes: &Range<i64>, offset: i64) -> Option<String> {
        let size = i64::try_from(self.element_size?).ok().filter(|&size| size > 0)?;
        let element = offset.div_euclid(size) * size;
        let start = Some(bytes.start.min(element)).filter(|&start| start >= 0)?;
        self.section(&(start..bytes.end.max(element.checked_add(size)?)))
    }
}

/// `rows[i]` of `rows[i][0:n]`.
fn without_sections(expression: &str) -> &str {
    let (mut depth, mut open) = (0, 0);
    for (at, symbol) in expression.char_indices() {
        match symbol {
            '[' if depth == 0 => (depth, open) = (1, at),
            '[' | '(' => depth += 1,
            ']' | ')' => depth -= 1,
            ':' if depth == 1 && open > 0 => return &expression[..open],
            _ => {}
        }
    }
    expression
}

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
            Some(Touch { is_on_host: true, is_write: true }) => "the host wrote to",
            Some(Touch { is_on_host: true, is_write: false }) => "the host read",
            Some(Touch { is_write: true, .. }) => "the kernel wrote to",
            Some(Touch { is_write: false, .. }) => "the kernel read",
            None => "the directive copied",
        };
        let [extent, wanted] = [&self.extent, &self.wanted]
            .map(|bytes| bytes.as_ref().map_or_else(|| variable.clone(), |it| names.describe(it)));
        match self.kind {
            Kind::HostAccess => format!("{did} {element}, which is in the host's memory"),
            Kind::DeviceAccess => format!("{did} {element}, which is in a device's memory"),
            Kind::PartialOverlap => {
                format!("a map of {variable} needs {wanted}, but {extent} is mapped already")
            }
            Kind::NotPresent => format!("{variable} must be present on the device, and is not"),
            Kind::UseAfterUnmap => format!("{did} {element} after it was unmapped"),
            Kind::Leak => format!("{variable} is still mapped at exit"),
            Kind::OutOfBounds => format!("{did} {element}, but the device has only {extent}"),
            Kind::OversizedSection => {
                format!("a map of {variable} names {wanted}, but the host has only {extent}")
            }
            Kind::Uninitialized => format!("{did} {element}, which nothing on the device wrote"),
            Kind::StaleDevice => format!("{did} {element}, but the host has a newer value"),
            Kind::StaleHost => format!("{did} {element}, but a kernel has given it a newer value"),
        }
    }

    /// One change that mends it.
    pub fn fix(&self, names: &Names) -> String {
        let directives = [&self.during, &self.mapped];
        if directives.into_iter().flatten().any(|directive| directive.verb == Verb::Offload) {
            return self.fix_of_offload().to_owned();
        }
        let variable = names.variable.as_deref().unwrap_or("p");
        let mapped = self.extent.as_ref().and_then(|bytes| names.section(bytes));
        let written = self.variable.as_ref().map(|it| it.expression.as_str());
        let item = written.filter(|&it| it != variable).or(mapped.as_deref()).unwrap_or(variable);
        let is_one_region = self.mapped.as_ref().is_some_and(|it| it.verb == Verb::Target);
        match self.kind {
            Kind::HostAccess if names.is_container => format!(
                "mapping a container leaves its elements behind; use `auto *p = {variable}.data()` \
                 with `map(tofrom: p[0:{variable}.size()])`"
            ),
            Kind::HostAccess => {
                format!("add `map(tofrom: {variable}[0:N])`, where N is the number of elements")
            }
            Kind::DeviceAccess => {
                "copy the data with `omp_target_memcpy`, or use it in a region".into()
            }
            Kind::PartialOverlap => {
                let both = self.extent.as_ref().zip(self.wanted.as_ref());
                let whole = both.map(|(a, b)| a.start.min(b.start)..a.end.max(b.end));
                let whole = whole.map_or_else(|| "it all".into(), |it| names.describe(&it));
                format!("a mapping cannot grow; map {whole} the first time")
            }
            Kind::NotPresent => {
                format!("add `#pragma omp target enter data map(to: {item})` first")
            }
            Kind::UseAfterUnmap => {
                format!("keep it mapped: put `#pragma omp target data map({item})` around both")
            }
            Kind::Leak => format!("add `#pragma omp target exit data map(delete: {item})`"),
            Kind::OutOfBounds => {
                let known = self.extent.as_ref().zip(self.offset);
                let wider = known.and_then(|(bytes, offset)| names.widened(bytes, offset));
                let wider = wider.map_or_else(|| "more".into(), |it| format!("at least `{it}`"));
                format!("map {wider}, or correct the index")
            }
            Kind::OversizedSection => {
                let most = self.extent.as_ref().map(|bytes| names.describe(bytes));
                format!("map at most {}; a length counts elements", most.unwrap_or_default())
            }
            Kind::Uninitialized => {
                format!("write it in a kernel first, or map it with `to: {item}`")
            }
            Kind::StaleDevice => {
                format!("add `#pragma omp target update to({item})` before the kernel")
            }
            Kind::StaleHost if is_one_region => format!("map it with `map(tofrom: {item})`"),
            Kind::StaleHost => {
                format!("add `#pragma omp target update from({item})` after the kernel")
            }
        }
    }

    fn fix_of_offload(&self) -> &'static str {
        match self.kind {
            Kind::HostAccess => "pass the data itself, and not its address",
            Kind::DeviceAccess => "copy the data to the host in an offload",
            Kind::PartialOverlap => "allocate the whole range the first time",
            Kind::NotPresent => "allocate it first, with `alloc_if(1)`",
            Kind::UseAfterUnmap => "keep it on the device until its last use, with `free_if(0)`",
            Kind::Leak => "release it with `free_if(1)`",
            _ => "pass a longer array, or correct the index",
        }
    }
}
