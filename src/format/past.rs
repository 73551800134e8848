//! The fields in which a fleet's ledger keeps recent days and hours.
//!
//! Their names come round again once a day or an hour is too old to matter, so none need be deleted.

use prost::{Message, Oneof};

use super::Unreadable;
use super::spending::{HourMessage, PageMessage};
use crate::sampling::shape::Hour;
use crate::sampling::sharing::{Past, Reach};
use crate::time::Day;

#[derive(Clone, PartialEq, Message)]
struct FieldMessage {
    #[prost(oneof = "FieldKind", tags = "1, 2")]
    kind: Option<FieldKind>,
}

#[derive(Clone, PartialEq, Oneof)]
enum FieldKind {
    #[prost(message, tag = "1")]
    Day(PageMessage),
    #[prost(message, tag = "2")]
    Hour(HourMessage),
}

fn day_field(day: Day) -> String {
    format!("day:{}", day % 64)
}

fn hour_field(hour: Hour) -> String {
    format!("hour:{}", hour % 256)
}

pub fn field_names(reach: &Reach) -> Vec<String> {
    reach.days.clone().map(day_field).chain(reach.hours.clone().map(hour_field)).collect()
}

/// Each field's name and value.
pub fn encode(past: &Past) -> Vec<(String, Vec<u8>)> {
    let days = past.days.iter().map(|page| (day_field(page.day), FieldKind::Day(page.into())));
    let hours =
        past.hours.iter().map(|(hour, known)| (hour_field(*hour), FieldKind::Hour(HourMessage::of(*hour, known))));
    days.chain(hours).map(|(name, kind)| (name, FieldMessage { kind: Some(kind) }.encode_to_vec())).collect()
}

/// Adds what one field holds.
pub fn decode(bytes: &[u8], past: &mut Past) -> Result<(), Unreadable> {
    match FieldMessage::decode(bytes)?.kind {
        Some(FieldKind::Day(page)) => past.days.push(page.into()),
        Some(FieldKind::Hour(hour)) => past.hours.push(hour.read()),
        None => {}
    }
    Ok(())
}
