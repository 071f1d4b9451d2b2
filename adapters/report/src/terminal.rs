//! Keeping the user's text from controlling a terminal.

/// Returns `text` with its control characters spelt out, so that a terminal does not obey them.
pub(crate) fn escape_controls(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for symbol in text.chars() {
        if symbol.is_control() {
            escaped.extend(symbol.escape_default());
        } else {
            escaped.push(symbol);
        }
    }
    escaped
}
