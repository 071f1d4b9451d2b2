//! The messages and the help, in each model and language.

use super::{Alias, Finding, Kind, Names, Touch};
use crate::fortran::{Bounds, Dimension};
use crate::source::{Directive, Language, Location, Model, Object, Shape, Variable, Verb};

type Style = (Model, Language);
const ACC_FORTRAN: Style = (Model::OpenAcc, Language::Fortran);
const OMP_FORTRAN: Style = (Model::OpenMp, Language::Fortran);
const ACC_C: Style = (Model::OpenAcc, Language::C);

fn directive(verb: Verb, line: u32, (model, language): Style) -> Directive {
    Directive { model, language, ..Directive::new(verb, Some(Location::new("app", line))) }
}

/// The bounds of `real :: a(4,0:last)`.
fn columns(last: i64) -> Option<Bounds> {
    let dimension = |(lower, upper)| Dimension { lower, upper: Some(upper), stride: None };
    Bounds::new(4, [(1, 4), (0, last)].map(dimension).into())
}

/// A kernel's read of `a`, which a data region has mapped as `expression`.
fn finding(kind: Kind, expression: &str, style: Style) -> Finding {
    let shape = match style.1 {
        Language::C => Shape::Rows(vec![None]),
        Language::Fortran => Shape::Columns(columns(3).unwrap()),
    };
    let object = Object {
        name: "a".into(),
        start: 0,
        language: style.1,
        type_offset: None,
        shape,
        is_in_scope: true,
        is_kernels_only: false,
    };
    let mut finding = Finding::new(kind, 0);
    finding.variable = Some(Variable::found(expression.into(), object));
    finding.touch = Some(Touch { is_write: false, is_on_host: false });
    finding.mapped = Some(directive(Verb::Enter, 1, style));
    finding.during = Some(directive(Verb::Target, 2, style));
    finding.kernels = vec![directive(Verb::Target, 2, style)];
    finding
}

fn help(finding: &Finding) -> String {
    finding.help(&Names::plain(finding))
}

#[test]
fn an_edit_is_spelt_for_its_model_and_language() {
    for (kind, expression, style, edit) in [
        (Kind::StaleHost, "a", ACC_FORTRAN, "`!$acc update self(a)` after"),
        (Kind::StaleHost, "a", OMP_FORTRAN, "`!$omp target update from(a)` after"),
        (Kind::StaleDevice, "a(:,1)", OMP_FORTRAN, "`!$omp target update to(a(:,1))` before"),
        (Kind::StaleDevice, "a[0:8]", ACC_C, "`#pragma acc update device(a[0:8])` before"),
        (Kind::Leak, "a", ACC_FORTRAN, "`!$acc exit data delete(a) finalize` after"),
        (Kind::NotPresent, "a", ACC_FORTRAN, "`!$acc data copy(a)` around"),
        (Kind::Uninitialized, "a[0:8]", ACC_C, "`copyin(a[0:8])` or later"),
        (Kind::HostAccess, "a", ACC_C, "add `copy(a[0:N])`,"),
    ] {
        let help = help(&finding(kind, expression, style));
        assert!(help.contains(edit), "{help}");
    }
}

#[test]
fn no_kind_speaks_of_openmp_to_an_openacc_program_or_of_c_to_a_fortran_one() {
    for &kind in Kind::ALL {
        let mut finding = finding(kind, "a", ACC_FORTRAN);
        (finding.extent, finding.wanted, finding.offset) = (Some(0..32), Some(0..48), Some(32));
        for names in [Names::plain(&finding), Names::default()] {
            let text = format!("{} {}", finding.message(&names), finding.help(&names));
            for foreign in ["omp_", "$omp", "target ", "map(", "#pragma", "["] {
                let text = text.replace("the target of", "");
                assert!(!text.contains(foreign), "{kind}: {text}");
            }
        }
    }
}

#[test]
fn an_overrun_is_told_in_whole_columns_that_the_array_has() {
    let mut finding = finding(Kind::OutOfBounds, "a(:,0:1)", ACC_FORTRAN);
    (finding.extent, finding.wanted, finding.offset) = (Some(0..32), Some(0..36), Some(32));
    assert!(finding.message(&Names::plain(&finding)).ends_with("has only `a(:,0:1)`"));
    assert!(help(&finding).starts_with("map `a(:,0:2)`, which"));
    (finding.extent, finding.wanted) = (Some(0..64), Some(0..68));
    assert!(finding.message(&Names::plain(&finding)).ends_with("has only `a(1:4,0:3)`"));
    assert!(help(&finding).ends_with('?'));
}

#[test]
fn an_update_waits_for_a_kernel_that_is_asynchronous() {
    let mut finding = finding(Kind::StaleHost, "a", ACC_FORTRAN);
    finding.kernels[0].is_async = true;
    assert_eq!(help(&finding), "add `!$acc update self(a) wait` after the kernel");
}

#[test]
fn an_edit_beside_a_kernel_has_the_kernels_name_and_bounds() {
    let mut finding = finding(Kind::StaleDevice, "a(:,0:1)", ACC_FORTRAN);
    finding.extent = Some(0..32);
    finding.alias = Some(Alias { name: "dummy".into(), offset: 16, bounds: columns(2) });
    assert_eq!(help(&finding), "add `!$acc update device(dummy(:,0))` before the kernel");
}

#[test]
fn a_name_that_may_be_wrong_at_the_directive_gives_only_a_question() {
    let mut of_caller = finding(Kind::StaleHost, "a", ACC_FORTRAN);
    of_caller.variable.as_mut().unwrap().object.as_mut().unwrap().is_in_scope = false;
    let mut one_of_two = finding(Kind::HostAccess, "a", (Model::OpenMp, Language::C));
    one_of_two.other_nulls = Some(vec!["`b`".into()]);
    assert!([of_caller, one_of_two].iter().all(|finding| help(finding).ends_with('?')));
}
