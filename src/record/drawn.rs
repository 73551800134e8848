//! A record's draw, made as well as the spans so far allow, and before any of them is held.

use super::key::Key;
use super::open::Basis;
use super::policy::Policy;
use crate::otlp::scan::Span;
use crate::sampling::draw::{CONVERSATION_SALT, draw};

pub struct Drawn {
    pub draw: f64,
    pub basis: Basis,
    /// The highest rate that the record's app could get, where the draw has settled the app too.
    pub ceiling: f64,
}

impl Drawn {
    /// From spans of one record, which all state its id or all do not.
    pub fn from(key: Key, spans: &[&Span<'_>], policy: &Policy) -> Self {
        let by_conversation = policy.sampling.by_conversation;
        let conversation = || spans.iter().map(|span| span.attributes.conversation).min_by_key(|found| found.rank);
        let drawn = |salt: &str, id: &[u8], basis| Self { draw: draw(salt.as_bytes(), id), basis, ceiling: 1.0 };
        if by_conversation && let Some(id) = conversation().and_then(|found| found.value.id()) {
            return drawn(CONVERSATION_SALT, id.as_bytes(), Basis::Conversation);
        }
        let salted = if by_conversation { Basis::RecordForNow } else { Basis::Record };
        let Some(id) = spans.first().and_then(|span| span.record_id()?.id()) else {
            let mut id = [0; 32];
            hex::encode_to_slice(key.id.0, &mut id).expect("16 bytes make 32 digits");
            return drawn("", &id, salted);
        };
        match spans.iter().find_map(|span| span.attributes.stated.as_ref()?.app_name.id()) {
            Some(salt) if policy.stated_name_is_app && !by_conversation => {
                Self { ceiling: policy.sampling.app_ceiling(&salt), ..drawn(&salt, id.as_bytes(), salted) }
            }
            Some(salt) => drawn(&salt, id.as_bytes(), salted),
            None => drawn("", id.as_bytes(), Basis::Unsalted),
        }
    }
}
