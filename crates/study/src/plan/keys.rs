//! Stream keys, seeds and fingerprints. Every stored result depends on these staying as they are.

/// The seed of stream number `index` under `key`. For one key, no two indices share a seed.
pub(super) fn derive_seed(key: u64, index: u64) -> u64 {
    scramble(key ^ scramble(index.wrapping_add(0x9e37_79b9_7f4a_7c15)))
}

/// SplitMix64's output function, a bijection in which every bit moves every other.
fn scramble(mut bits: u64) -> u64 {
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

/// Keys are stored as text because many JSON readers round integers beyond 2⁵³.
pub(super) mod hex {
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(key: &u64, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{key:016x}"))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
        u64::from_str_radix(&String::deserialize(deserializer)?, 16).map_err(D::Error::custom)
    }
}
