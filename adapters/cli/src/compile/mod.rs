//! `offsim cc`, `offsim c++` and `offsim fc`.

mod clang;
mod compiler;
mod family;
mod gcc;
mod gpu_flags;
mod installation;

pub(crate) use self::compiler::{Compiler, Language, Model};
pub(crate) use self::family::Family;
