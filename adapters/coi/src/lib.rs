//! A backend over libcoi.
