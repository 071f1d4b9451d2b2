//! Counts and sizes, as people type them.

use parse_size::{ByteSuffix, Config};

/// A number of bytes, such as `4096`, `1M`, `1 MiB` or `1.5gb`. Every unit is a power of 1024, as it
/// is on a graphics card's box.
pub fn read_size(text: &str) -> Option<u64> {
    Config::new().with_binary().parse_size(ungrouped(text)?).ok()
}

/// A whole number, such as `10000`, `10,000`, `10k`, `1e4` or `0x2710`.
pub fn read_count(text: &str) -> Option<u64> {
    if let Some(digits) = text.trim().to_ascii_lowercase().strip_prefix("0x") {
        return u64::from_str_radix(&digits.replace('_', ""), 16).ok();
    }
    let is_fraction = text.contains('.') && !text.contains(char::is_alphabetic);
    let config = Config::new().with_byte_suffix(ByteSuffix::Deny);
    config.parse_size(ungrouped(text)?).ok().filter(|_| !is_fraction)
}

/// Removes the separators between thousands. Returns `None` if one could be a decimal comma.
fn ungrouped(text: &str) -> Option<String> {
    let text = text.trim();
    let groups = text.strip_prefix('+').unwrap_or(text).split([',', '_', ' ']);
    let digits = |group: &str| group.chars().take_while(char::is_ascii_digit).count();
    groups.clone().skip(1).all(|group| matches!(digits(group), 0 | 3)).then(|| groups.collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_as_people_type_them() {
        for text in ["1M", "1 MiB", " 1mb\r\n", "1024k", "1,048,576", "1_048_576 B"] {
            assert_eq!(read_size(text), Some(1 << 20), "{text}");
        }
        assert_eq!(read_size("1.5gb"), Some(3 << 29));
        let grouped = ["10,000", "10 000", "10_000"];
        for text in ["10000", "+10000", "010000", "10k", "1e4", "0x2710"].iter().chain(&grouped) {
            assert_eq!(read_count(text), Some(10_000), "{text}");
        }
        assert_eq!(read_count(&u64::MAX.to_string()), Some(u64::MAX));
    }

    #[test]
    fn what_could_mean_two_things_or_none_is_refused() {
        for text in ["", "-1", "1,5M", "1 5", "0x", "lots", "99999999999999999999"] {
            assert_eq!((read_size(text), read_count(text)), (None, None), "{text}");
        }
        assert_eq!((read_count("1.5"), read_count("1MB")), (None, None));
    }
}
