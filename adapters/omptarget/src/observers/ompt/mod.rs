//! Telling an OMPT tool what the devices do. OMPT is OpenMP's interface for tools.
//!
//! Most callbacks have two forms. A tool that has both gets the newer one, called EMI, which tells
//! of a beginning and an end.

mod callbacks;
mod events;
mod tool;

pub(crate) use self::callbacks::StartTool;
pub(crate) use self::tool::Tool;
