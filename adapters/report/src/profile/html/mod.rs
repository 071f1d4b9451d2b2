//! A profile as one web page that needs no other file.

mod charts;
mod page;
