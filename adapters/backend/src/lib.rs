//! The one place where a build of offsim names its backends.
