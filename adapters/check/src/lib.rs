//! offsim's checker: it observes offloads, and finds mapping bugs.
