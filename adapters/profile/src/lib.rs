//! offsim's profiler: it observes offloads, and adds up their time and their bytes.
//!
//! This crate is internal to offsim, and any release may change it.
//!
//! The [`Profiler`] times each step that the runtime takes, and translates it into an event. It has
//! two outputs, each of which is on only if the environment asks for it:
//!
//! | Output | Asked for by | Holds |
//! |---|---|---|
//! | the *account* | `offsim profile` | sums for each directive, wasted work and a timeline |
//! | the [`Trace`] | `LIBOMPTARGET_PROFILE` | each long step, and totals, as LLVM's runtime writes them |
//!
//! The design choices:
//!
//! - **An account has sums, and no list of steps.** So it does not grow with the program's run time.
//! - **An account is saved now and then**, so a program that is killed leaves most of its figures.
//! - **Hashing and saving happen between the steps**, and count in no step's time.

mod account;
mod clock;
mod digest;
mod events;
mod exit;
mod profiler;
mod trace;

pub use self::profiler::Profiler;
pub use self::trace::Trace;
