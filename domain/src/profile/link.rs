//! The link to a real device, for estimating what transfers would cost there.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The bytes a second that one lane carries after its line code, for each generation from PCIe 1 on.
const PCIE_LANE: [u64; 6] =
    [250_000_000, 500_000_000, 984_600_000, 1_969_200_000, 3_938_500_000, 7_562_500_000];
/// The share of a lane's rate that is assumed to be left for the payload.
const PCIE_PAYLOAD_PERCENT: u64 = 80;
const ASSUMED_LATENCY_NS: u64 = 10_000;

/// A model of a link, in which each transfer costs a latency and then moves its bytes at a rate.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Link {
    /// The link's description, as the user wrote it.
    pub name: String,
    /// The rate, in either direction.
    pub bytes_per_second: u64,
    /// The latency, in nanoseconds.
    pub latency_ns: u64,
}

/// Why some text names no [`Link`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BadLink {
    /// The text starts with `pcie`, but is no preset.
    #[error("the presets are pcie1 to pcie6, with x1, x2, x4, x8 or x16 lanes, as in pcie4x8")]
    Preset,
    /// The first part is neither a preset nor a rate.
    #[error("give a preset such as pcie4, or a rate above zero such as 25GB/s or 100Gbit/s")]
    Rate,
    /// The part after the comma is not a time.
    #[error("after the comma comes a latency in ns, us or ms, as in 25GB/s,10us")]
    Latency,
}

impl Link {
    /// The link of a common GPU, which is `pcie4`.
    pub fn typical() -> Self {
        let bytes_per_second = pcie("4").unwrap_or_default();
        Self { name: "pcie4".into(), bytes_per_second, latency_ns: ASSUMED_LATENCY_NS }
    }

    /// The nanoseconds that `transfers` with `bytes` in all would take, one after another.
    pub fn estimate(&self, transfers: u64, bytes: u64) -> u64 {
        let flowing = u128::from(bytes) * 1_000_000_000 / u128::from(self.bytes_per_second.max(1));
        let waiting = transfers.saturating_mul(self.latency_ns);
        waiting.saturating_add(flowing.try_into().unwrap_or(u64::MAX))
    }
}

impl FromStr for Link {
    type Err = BadLink;

    fn from_str(text: &str) -> Result<Self, BadLink> {
        let compact: String = text.split_whitespace().collect();
        let (speed, latency) =
            compact.split_once(',').map_or((&*compact, None), |it| (it.0, Some(it.1)));
        let bytes_per_second =
            match speed.to_lowercase().replace(['-', '_'], "").strip_prefix("pcie") {
                Some(preset) => pcie(preset).ok_or(BadLink::Preset)?,
                None => rate(speed).filter(|&rate| rate > 0).ok_or(BadLink::Rate)?,
            };
        let latency_ns =
            latency.map_or(Some(ASSUMED_LATENCY_NS), nanoseconds).ok_or(BadLink::Latency)?;
        Ok(Self { name: text.trim().into(), bytes_per_second, latency_ns })
    }
}

fn pcie(preset: &str) -> Option<u64> {
    let (generation, lanes) = preset.split_once('x').unwrap_or((preset, "16"));
    let generation: usize =
        generation.trim_start_matches("gen").trim_end_matches(".0").parse().ok()?;
    let lanes = lanes.parse().ok().filter(|lanes| [1, 2, 4, 8, 16].contains(lanes))?;
    Some(PCIE_LANE.get(generation.checked_sub(1)?)? * PCIE_PAYLOAD_PERCENT / 100 * lanes)
}

/// Reads a rate in bytes a second. Links are sold in powers of 1000. `Gb/s` and `gbps` mean bits, as
/// they do for networks, but an all-lowercase `gb/s` is taken for a careless `GB/s`.
fn rate(text: &str) -> Option<u64> {
    let amount = text.strip_suffix("/s").or(text.strip_suffix("/S")).or(text.strip_suffix("ps"));
    let amount = amount.unwrap_or(text);
    let is_deliberate = amount != amount.to_lowercase() || text.ends_with("ps");
    let bits = amount.strip_suffix("bit").or(amount.strip_suffix('b').filter(|_| is_deliberate));
    // A bare number would be read as bytes a second, which nobody means.
    let amount = bits.unwrap_or(amount);
    let number =
        parse_size::parse_size(amount).ok().filter(|_| amount.ends_with(char::is_alphabetic))?;
    Some(if bits.is_some() { number / 8 } else { number })
}

fn nanoseconds(text: &str) -> Option<u64> {
    let units = [("ns", ""), ("us", "k"), ("µs", "k"), ("μs", "k"), ("ms", "M")];
    let scaled =
        units.iter().find_map(|(unit, scale)| Some(text.strip_suffix(unit)?.to_owned() + scale));
    scaled.or((text == "0").then(|| text.into())).and_then(|it| parse_size::parse_size(it).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_read_as_people_type_them() {
        let read = |text: &str| text.parse().map(|it: Link| (it.bytes_per_second, it.latency_ns));
        for text in ["pcie4", "PCIe 4.0 x16", "pcie-gen4", " pcie4x16 "] {
            assert_eq!(read(text), Ok((25_205_760_000, 10_000)), "{text}");
        }
        for text in ["12.5GB/s", "12.5 gb/s", "12.5G", "100Gbit/s", "100 Gb/s", "100Gb", "100gbps"]
        {
            assert_eq!(read(text), Ok((12_500_000_000, 10_000)), "{text}");
        }
        assert_eq!(read("1GiB/s, 1.5 µs"), Ok((1 << 30, 1500)));
        assert_eq!(read("pcie3x4,0"), Ok((3_150_720_000, 0)));
        for (text, cause) in [
            ("pcie0", BadLink::Preset),
            ("pcie4x3", BadLink::Preset),
            ("25", BadLink::Rate),
            ("0GB/s", BadLink::Rate),
            ("", BadLink::Rate),
            ("1GB/s,5", BadLink::Latency),
        ] {
            assert_eq!(read(text), Err(cause), "{text}");
        }
    }

    #[test]
    fn an_estimate_is_the_latencies_and_the_flow() {
        let link: Link = "2GB/s,5us".parse().unwrap();
        assert_eq!(link.estimate(3, 1_000_000), 515_000);
        assert_eq!(link.estimate(u64::MAX, u64::MAX), u64::MAX);
    }
}
