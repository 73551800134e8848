//! Ids that look random, but on which evalsieve and the Collector make the same, known decision.
//!
//! Both then export the same spans, so neither is luckier in a short run, and one exact check serves for both.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use sha2::{Digest, Sha256};

use crate::case::ONE_IN;

pub const APP: &str = "support-assistant";
pub const COLLECTOR_SALT: &str = "compare";
pub const RECORD_ID_LENGTH: usize = 36;
const THRESHOLD: u64 = u64::MAX / ONE_IN;

pub type TraceId = [u8; 16];

/// What evalsieve takes for the record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Identity {
    Trace,
    /// Every span states a record id and an app, as TruLens's do.
    Stated,
}

#[derive(Clone, Copy)]
pub struct RecordIds {
    pub trace: TraceId,
    pub sampled: bool,
}

impl RecordIds {
    pub fn find(serial: u64, identity: Identity, sampled: bool) -> Self {
        let mut rng = SmallRng::seed_from_u64(serial);
        loop {
            let ids = Self { trace: rng.random::<u128>().to_be_bytes(), sampled };
            if ids.collector_samples() == sampled && ids.evalsieve_samples(identity) == sampled {
                return ids;
            }
        }
    }

    /// The last byte is the span's place in its record, which is how the sink knows it.
    pub fn span(&self, place: u8) -> [u8; 8] {
        let mixed = (u128::from_be_bytes(self.trace) as u64 ^ u64::from(place)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (mixed & !0xff | u64::from(place)).to_be_bytes()
    }

    /// In the form of a UUID.
    pub fn record(&self) -> [u8; RECORD_ID_LENGTH] {
        let mut digits = self.trace_in_hex().into_iter();
        std::array::from_fn(|at| if matches!(at, 8 | 13 | 18 | 23) { b'-' } else { digits.next().unwrap_or(b'0') })
    }

    fn trace_in_hex(&self) -> [u8; 32] {
        let mut digits = [0; 32];
        hex::encode_to_slice(self.trace, &mut digits).expect("two digits a byte");
        digits
    }

    fn evalsieve_samples(&self, identity: Identity) -> bool {
        let hash = match identity {
            Identity::Trace => Sha256::new().chain_update(":").chain_update(self.trace_in_hex()),
            Identity::Stated => Sha256::new().chain_update(APP).chain_update(":").chain_update(self.record()),
        }
        .finalize();
        u64::from_be_bytes(std::array::from_fn(|at| hash[at])) < THRESHOLD
    }

    /// The `probabilistic` policy takes FNV-1a of its salt and the trace id.
    fn collector_samples(&self) -> bool {
        let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        COLLECTOR_SALT.bytes().chain(self.trace).fold(0xcbf2_9ce4_8422_2325, step) < THRESHOLD
    }
}
