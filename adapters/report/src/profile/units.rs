//! Numbers as people read them.

pub(super) fn count(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

pub(super) fn bytes(number: u64) -> String {
    scaled(number, 1024, &["B", "KiB", "MiB", "GiB", "TiB", "PiB"])
}

pub(super) fn time(nanoseconds: u64) -> String {
    scaled(nanoseconds, 1000, &["ns", "µs", "ms", "s"])
}

/// Shows `number` with at least three digits, in the largest unit in which it is at least 1.
#[allow(clippy::cast_precision_loss, reason = "few digits are shown")]
fn scaled(number: u64, base: u64, units: &[&str]) -> String {
    let power = (number.checked_ilog(base).unwrap_or(0) as usize).min(units.len() - 1);
    let value = number as f64 / base.pow(power as u32) as f64;
    let decimals =
        if power == 0 { 0 } else { usize::from(value < 100.) + usize::from(value < 10.) };
    format!("{value:.decimals$} {}", units[power])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_shown_with_their_units() {
        assert_eq!([0, 1023, 1536, 100 << 20].map(bytes), ["0 B", "1023 B", "1.50 KiB", "100 MiB"]);
        assert_eq!([999, 12_340, 2_000_000_000_000].map(time), ["999 ns", "12.3 µs", "2000 s"]);
        assert_eq!([999, 10_000_001].map(count), ["999", "10,000,001"]);
    }
}
