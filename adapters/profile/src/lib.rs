//! offsim's profiler: it observes offloads, and adds up their time and their bytes.
