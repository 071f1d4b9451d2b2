//! Numbers as people read them, and as they type them.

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

/// `number` in the largest unit that it has one of, with three digits or more.
#[allow(clippy::cast_precision_loss, reason = "few digits are shown")]
fn scaled(number: u64, base: u64, units: &[&str]) -> String {
    let power = (number.checked_ilog(base).unwrap_or(0) as usize).min(units.len() - 1);
    let value = number as f64 / base.pow(power as u32) as f64;
    let decimals =
        if power == 0 { 0 } else { usize::from(value < 100.) + usize::from(value < 10.) };
    format!("{value:.decimals$} {}", units[power])
}

/// Every unit is a power of 1024, as it is for `--memory`.
pub(super) fn parse_bytes(text: &str) -> Result<u64, &'static str> {
    let size = parse_size::Config::new().with_binary().parse_size(ungrouped(text));
    size.map_err(|_| "give a size such as 4096, 1M, 1 MiB or 1.5gb")
}

pub(super) fn parse_count(text: &str) -> Result<u64, &'static str> {
    let config = parse_size::Config::new().with_byte_suffix(parse_size::ByteSuffix::Deny);
    let is_fraction = text.contains('.') && !text.contains(char::is_alphabetic);
    let number = config.parse_size(ungrouped(text)).ok().filter(|_| !is_fraction);
    number.ok_or("give a whole number such as 500, 10,000, 10k or 1e6")
}

/// `text` without the commas between its thousands. One that may be a decimal comma stays.
fn ungrouped(text: &str) -> String {
    let digits = |group: &str| group.chars().take_while(char::is_ascii_digit).count();
    let is_grouped = text.split(',').skip(1).all(|group| digits(group) == 3);
    text.trim().replace(',', if is_grouped { "" } else { "," })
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

    #[test]
    fn numbers_read_as_people_type_them() {
        for text in ["1M", "1 MiB", " 1mb ", "1024k", "1,048,576", "1_048_576 B"] {
            assert_eq!(parse_bytes(text), Ok(1 << 20), "{text}");
        }
        assert_eq!(parse_bytes("1.5gb"), Ok(3 << 29));
        for text in ["10000", "10,000", "10k", "1e4", "10_000"] {
            assert_eq!(parse_count(text), Ok(10_000), "{text}");
        }
        for text in ["", "-1", "1,5M", "lots", "99999999999999999999"] {
            assert!(parse_bytes(text).is_err() && parse_count(text).is_err(), "{text}");
        }
        assert!(parse_count("1.5").is_err() && parse_count("1MB").is_err());
    }
}
