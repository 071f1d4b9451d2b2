//! What offsim knows of Linux and x86-64: the loader, signals, registers and other processes' memory.
