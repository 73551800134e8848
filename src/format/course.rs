//! The course of today, as the charts show it.

use prost::Message;

use super::spending::SpendMessage;
use crate::engine::course::{CourseEntry, Minute};
use crate::name::Name;
use crate::sampling::{Counters, EvalDecisionReason};
use crate::time::{MINUTE, Wall};

#[derive(Clone, PartialEq, Message)]
pub struct CourseMessage {
    #[prost(uint64, tag = "1")]
    starts_ms: u64,
    #[prost(uint64, tag = "2")]
    ends_ms: u64,
    #[prost(message, repeated, tag = "3")]
    minutes: Vec<MinuteMessage>,
    #[prost(message, repeated, tag = "4")]
    apps: Vec<AppMessage>,
}

#[derive(Clone, PartialEq, Message)]
struct MinuteMessage {
    #[prost(uint64, tag = "1")]
    minutes_since_epoch: u64,
    #[prost(uint64, tag = "2")]
    records: u64,
    #[prost(uint64, tag = "3")]
    chosen: u64,
    #[prost(double, tag = "4")]
    sum_of_rates: f64,
    #[prost(message, required, tag = "5")]
    spend: SpendMessage,
}

#[derive(Clone, PartialEq, Message)]
struct AppMessage {
    #[prost(string, tag = "1")]
    app: String,
    /// In the order of `EvalDecisionReason::ALL`.
    #[prost(uint64, repeated, tag = "2")]
    decisions: Vec<u64>,
}

impl From<&CourseEntry> for CourseMessage {
    fn from(CourseEntry { day, minutes, apps }: &CourseEntry) -> Self {
        let minute = |&(at, Minute { records, chosen, sum_of_rates, spend }): &(Wall, Minute)| MinuteMessage {
            minutes_since_epoch: at.0 / MINUTE,
            records,
            chosen,
            sum_of_rates,
            spend: spend.into(),
        };
        let app = |(app, counters): &(Name, Counters)| AppMessage {
            app: app.to_string(),
            decisions: EvalDecisionReason::ALL.map(|reason| counters.get(reason)).into(),
        };
        Self {
            starts_ms: day.start.0,
            ends_ms: day.end.0,
            minutes: minutes.iter().map(minute).collect(),
            apps: apps.iter().map(app).collect(),
        }
    }
}

impl From<CourseMessage> for CourseEntry {
    fn from(CourseMessage { starts_ms, ends_ms, minutes, apps }: CourseMessage) -> Self {
        let minute = |MinuteMessage { minutes_since_epoch, records, chosen, sum_of_rates, spend }| {
            let minute = Minute { records, chosen, sum_of_rates, spend: spend.into() };
            (Wall(minutes_since_epoch.saturating_mul(MINUTE)), minute)
        };
        let app = |AppMessage { app, decisions }| {
            let mut counters = Counters::default();
            EvalDecisionReason::ALL.into_iter().zip(decisions).for_each(|(reason, count)| counters.add(reason, count));
            (Name::new(&app), counters)
        };
        Self {
            day: Wall(starts_ms)..Wall(ends_ms),
            minutes: minutes.into_iter().map(minute).collect(),
            apps: apps.into_iter().map(app).collect(),
        }
    }
}
