//! TruLens's hash, written again here so that the tests do not take the service's word for it.

use sha2::{Digest, Sha256};

/// The salt is the app that a record states, and empty for a record that is a whole trace.
pub fn hash(salt: &str, record_id: &str) -> f64 {
    let digest = hex::encode(Sha256::digest(format!("{salt}:{record_id}")));
    u64::from_str_radix(&digest[..16], 16).unwrap() as f64 / 2_f64.powi(64)
}

/// Record ids that `app` samples at `rate`, or, with `sampled` false, that it does not.
pub fn record_ids(app: &str, rate: f64, sampled: bool) -> impl Iterator<Item = String> {
    (0..).map(|number| format!("record-{number}")).filter(move |id| (hash(app, id) < rate) == sampled)
}

/// The same for the numbers of traces that state no record id.
pub fn trace_numbers(rate: f64, sampled: bool) -> impl Iterator<Item = u64> {
    (1..).filter(move |&trace| (hash("", &super::trace_hex(trace)) < rate) == sampled)
}
