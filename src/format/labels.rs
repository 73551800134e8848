//! A record's labels, such as its version.

use prost::Message;

use crate::name::{Labels, Name};
use crate::record::labelling::Labelling;

#[derive(Clone, PartialEq, Message)]
pub struct LabelSetMessage {
    /// A label, its value, the next label, and so on.
    #[prost(string, repeated, tag = "1")]
    texts: Vec<String>,
}

impl From<&Labels> for LabelSetMessage {
    fn from(labels: &Labels) -> Self {
        Self {
            texts: labels.pairs().iter().flat_map(|(label, value)| [label.to_string(), value.to_string()]).collect(),
        }
    }
}

impl From<&LabelSetMessage> for Labels {
    fn from(set: &LabelSetMessage) -> Self {
        set.texts.as_chunks().0.iter().map(|[label, value]| (Name::new(label), Name::new(value))).collect()
    }
}

#[derive(Clone, PartialEq, Message)]
pub struct LabellingMessage {
    #[prost(message, required, tag = "1")]
    labels: LabelSetMessage,
    #[prost(fixed32, tag = "2")]
    ranks: u32,
    #[prost(fixed64, tag = "3")]
    model_call_end: u64,
    #[prost(fixed64, tag = "4")]
    model_call_id: u64,
}

impl From<&Labelling> for LabellingMessage {
    fn from(Labelling { labels, ranks, model_call: (end, id) }: &Labelling) -> Self {
        let (ranks, model_call_id) = (u32::from_le_bytes(*ranks), u64::from_be_bytes(*id));
        Self { labels: labels.into(), ranks, model_call_end: *end, model_call_id }
    }
}

impl From<LabellingMessage> for Labelling {
    fn from(message: LabellingMessage) -> Self {
        let model_call = (message.model_call_end, message.model_call_id.to_be_bytes());
        Self { labels: (&message.labels).into(), ranks: message.ranks.to_le_bytes(), model_call }
    }
}
