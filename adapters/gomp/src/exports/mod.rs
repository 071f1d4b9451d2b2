//! The C symbols. Each name that ends in `_` is the form of a routine that gfortran calls.

mod acc_data;
mod acc_devices;
mod acc_directives;
mod acc_memory;
mod acc_queues;
mod hooks;
mod omp_directives;
mod omp_routines;
