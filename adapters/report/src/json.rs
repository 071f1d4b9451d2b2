//! The layout that all JSON outputs share.

use serde::Serialize;

/// Renders `value` with indentation and a final newline.
pub(crate) fn render(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).expect("a report has no map with keys other than strings")
        + "\n"
}
