//! The hash that stands in for a coin toss, so that every process draws the same for a record.

use sha2::{Digest, Sha256};

pub(crate) const CONVERSATION_SALT: &str = "conversation";

/// A number in [0, 1]. A record is sampled when it is below the rate.
pub(crate) fn draw(salt: &[u8], id: &[u8]) -> f64 {
    const TWO_TO_THE_64: f64 = 18_446_744_073_709_551_616.0;
    u64::from_be_bytes(digest(&[salt, b":", id])) as f64 / TWO_TO_THE_64
}

/// The first `N` bytes of the SHA-256 of the parts joined.
pub(crate) fn digest<const N: usize>(parts: &[&[u8]]) -> [u8; N] {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update(part);
    }
    let hash = hasher.finalize();
    std::array::from_fn(|index| hash[index])
}
