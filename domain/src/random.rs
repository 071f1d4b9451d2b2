//! Pseudo-random numbers that a seed reproduces.

/// A sequence of numbers that depends on its seed alone. It is `SplitMix64`, written out here so
/// that no update of a dependency changes what a user's seed means.
#[derive(Clone, Copy, Debug)]
pub struct SplitMix64(u64);

impl SplitMix64 {
    /// The sequence of this seed.
    pub fn new(seed: u64) -> Self {
        Self(seed)
    }

    /// A sequence that depends on `word` as well as on this one's seed.
    #[must_use]
    pub fn with(mut self, word: u64) -> Self {
        Self(self.next_u64() ^ word)
    }

    /// The next number.
    pub fn next_u64(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        mixed ^ mixed >> 31
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_keeps_its_meaning() {
        let mut random = SplitMix64::new(0);
        assert_eq!(
            [random.next_u64(), random.next_u64()],
            [0xE220_A839_7B1D_CDAF, 0x6E78_9E6A_A1B9_65F4]
        );
    }
}
