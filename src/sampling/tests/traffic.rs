//! Made-up days of records, whose true count and mean score are known.

use std::f64::consts::TAU;

use rand::RngExt;
use rand::rngs::SmallRng;

use crate::time::{DAY, HOUR, MINUTE, Millis, SECOND};

/// How busy each moment is, by the hour of the day.
pub type Shape = fn(f64) -> f64;

pub const PEAKED: Shape = |hour| 1.0 + 0.6 * (TAU * (hour - 15.0) / 24.0).cos();
pub const FLAT: Shape = |_| 1.0;
pub const SURGE: Shape = |hour| if (15.0..16.0).contains(&hour) { 10.0 } else { 1.0 };
pub const QUIET_NIGHT: Shape = |hour| if hour < 6.0 { 0.05 } else { 1.0 };
pub const OFFICE: Shape = |hour| match hour as u8 {
    9..12 | 13..18 => 15.0,
    8 | 12 | 18..21 => 6.0,
    _ => 1.0,
};
pub const NIGHTLY: Shape = |hour| if (1.5..4.5).contains(&hour) { 1.0 } else { 0.002 };

#[derive(Debug, Clone, Copy, Default)]
pub struct Record {
    /// Since midnight.
    pub at: Millis,
    /// Stands for the hash of its id, or of its conversation's.
    pub draw: f64,
    pub score: f64,
    pub error: bool,
    pub app: usize,
    pub version: u32,
}

impl Record {
    pub fn after(self, wait: Millis) -> Self {
        Self { at: self.at + wait, ..self }
    }
}

#[derive(Clone, Copy)]
pub struct Traffic {
    /// On average.
    pub records: u32,
    pub shape: Shape,
    pub error_share: f64,
    /// Whether records come as 1 to 7 turns, which share a draw and much of their score.
    pub in_conversations: bool,
}

impl Traffic {
    pub const fn new(records: u32, shape: Shape) -> Self {
        Self { records, shape, error_share: 0.0, in_conversations: false }
    }

    /// Arrivals are a Poisson process. Quality falls from 0.9 to 0.6 at 14:00, and an error scores 0.
    pub fn day(&self, rng: &mut SmallRng) -> Vec<Record> {
        let (most_turns, mean_turns) = if self.in_conversations { (7, 4.0) } else { (1, 1.0) };
        let busy: Vec<f64> = (0..DAY / MINUTE).map(|minute| (self.shape)(minute as f64 / 60.0)).collect();
        let scale = f64::from(self.records) / mean_turns / busy.iter().sum::<f64>();
        let mut records = Vec::with_capacity(self.records as usize);
        for (minute, busy) in busy.iter().enumerate() {
            let mut offset = 0.0;
            loop {
                offset -= (1.0 - rng.random::<f64>()).ln() / (busy * scale);
                if offset >= 1.0 {
                    break;
                }
                let mut at = ((minute as f64 + offset) * MINUTE as f64) as Millis;
                let (draw, luck) = (rng.random(), rng.random::<f64>() * 0.2 - 0.1);
                for _ in 0..if self.in_conversations { rng.random_range(1..=most_turns) } else { 1 } {
                    let error = self.error_share > 0.0 && rng.random_bool(self.error_share);
                    let score = if error { 0.0 } else { luck + if at < 14 * HOUR { 0.9 } else { 0.6 } };
                    records.push(Record { at, draw, score, error, ..Record::default() });
                    at += if self.in_conversations { rng.random_range(20 * SECOND..2 * MINUTE) } else { 0 };
                }
            }
        }
        if self.in_conversations {
            records.retain(|record| record.at < DAY);
            records.sort_by_key(|record| record.at);
        }
        records
    }
}
