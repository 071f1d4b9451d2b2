//! The result of `offsim profile`.
//!
//! Each process leaves an *account*: its sums for each directive, its wasted work and its timeline.
//! [`Accounts`] collects them, and draws the timelines. A [`Profile`] has the figures of all
//! processes added up, and is what [`Budgets`] are held against.

mod accounts;
mod budget;
mod causes;
mod figures;
mod html;
mod notes;
mod table;
mod text;
mod timeline;
mod trace;
mod units;
mod wording;

pub use self::accounts::Accounts;
pub use self::budget::Budgets;
pub use self::figures::Profile;
