//! Small programs that fail on a runtime that shares the host's memory, or cannot reach the device's
//! globals. With `NO_GLOBALS` they leave the globals out.

use crate::compile::{Language, Model};

const C_OPENMP: &str = "\
int global = 1;
#ifndef NO_GLOBALS
#pragma omp declare target to(global)
#endif
int main(void) {
  int local = 1;
#pragma omp target map(to : local, global)
  global = ++local;
  if (global != 1 || local != 1) return 1;
#ifndef NO_GLOBALS
#pragma omp target update from(global)
  return global != 2;
#endif
}
";

const C_OPENACC: &str = "\
int global = 1;
#ifndef NO_GLOBALS
#pragma acc declare copyin(global)
#endif
int main(void) {
  int local = 1;
#pragma acc parallel copyin(local, global)
  global = ++local;
  if (global != 1 || local != 1) return 1;
#ifndef NO_GLOBALS
#pragma acc update self(global)
  return global != 2;
#endif
}
";

const FORTRAN_OPENMP: &str = "\
module globals
  integer :: global = 1
#ifndef NO_GLOBALS
  !$omp declare target(global)
#endif
end module
program probe
  use globals
  integer :: local
  local = 1
  !$omp target map(to: local, global)
  local = 2
  global = local
  !$omp end target
  if (global /= 1 .or. local /= 1) error stop
#ifndef NO_GLOBALS
  !$omp target update from(global)
  if (global /= 2) error stop
#endif
end program
";

/// The file name and the text of a program.
pub(crate) fn source(language: Language, model: Model) -> (&'static str, &'static str) {
    match (language, model) {
        (Language::Fortran, _) => ("probe.F90", FORTRAN_OPENMP),
        (_, Model::OpenMp) => ("probe.c", C_OPENMP),
        (_, Model::OpenAcc) => ("probe.c", C_OPENACC),
    }
}
