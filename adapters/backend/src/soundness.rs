//! Code that would corrupt its own process, and so must not compile without `unsafe`.
//!
//! Any type can be a sink, and feed the runtime a request that names any address:
//!
//! ```compile_fail,E0133
//! use offsim_ports::{RunFunction, SinkPort};
//!
//! struct Forger;
//! impl SinkPort for Forger {
//!     fn engine_index(&self) -> u32 { 0 }
//!     fn engine_count(&self) -> u32 { 1 }
//!     fn serve(self, functions: &[RunFunction<'_>]) -> ! {
//!         // This asks the sink to read a request at address 8, and to reply there.
//!         let request = [3u64, 0, 8, 64, 8, 64].map(u64::to_ne_bytes);
//!         (functions[0].body)(request.as_flattened(), &mut [0; 64]);
//!         std::process::exit(0)
//!     }
//! }
//! struct NoKernels;
//! impl offsim_runtime_sink::Kernels for NoKernels {}
//! offsim_runtime_sink::serve(Forger, &NoKernels)
//! ```
//!
//! Such a sink cannot be registered as a backend either:
//!
//! ```compile_fail,E0200
//! use offsim_backend::{Backend, Port, Settings, Sink};
//!
//! struct Forger;
//! impl Backend for Forger {
//!     const NAME: &'static str = "forger";
//!     type Port = Port;
//!     type Sink = Sink;
//!     fn open(_: &Settings) -> Result<Port, Box<dyn std::error::Error + Send + Sync>> { todo!() }
//!     unsafe fn connect(_: &str) -> Option<Sink> { todo!() }
//! }
//! ```
//!
//! On a unified device, the safe `load_library` runs an image's constructors in the host's process:
//!
//! ```compile_fail,E0133
//! use offsim_sim_device::{Config, Placement, Simulator};
//!
//! let _ = Simulator::new(Config::default()).with_placement(|| -> Placement { todo!() });
//! ```
//!
//! ```compile_fail,E0133
//! offsim_backend::Options::default().set_placement(|| todo!());
//! ```
