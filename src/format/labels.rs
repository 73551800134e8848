//! A record's labels, such as its version.

use bytes::Bytes;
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

/// The label sets last written or read, each with its bytes. Nearly every record has one of a few.
#[derive(Default)]
pub struct LabelSets(Vec<(Labels, Bytes)>);

impl LabelSets {
    const CAPACITY: usize = 16;

    fn add(&mut self, labels: Labels, bytes: Bytes) -> &(Labels, Bytes) {
        if self.0.len() == Self::CAPACITY {
            self.0.clear();
        }
        self.0.push_mut((labels, bytes))
    }

    fn write(&mut self, labels: &Labels) -> Bytes {
        match self.0.iter().find(|(known, _)| known == labels) {
            Some((_, bytes)) => bytes.clone(),
            None => self.add(labels.clone(), LabelSetMessage::from(labels).encode_to_vec().into()).1.clone(),
        }
    }

    fn read(&mut self, bytes: Bytes) -> Option<Labels> {
        Some(match self.0.iter().find(|(_, known)| *known == bytes) {
            Some((labels, _)) => labels.clone(),
            None => self.add((&LabelSetMessage::decode(&bytes[..]).ok()?).into(), bytes).0.clone(),
        })
    }
}

#[derive(Clone, PartialEq, Message)]
pub struct LabellingMessage {
    /// A [`LabelSetMessage`].
    #[prost(bytes = "bytes", tag = "1")]
    labels: Bytes,
    #[prost(fixed32, tag = "2")]
    ranks: u32,
    #[prost(fixed64, tag = "3")]
    model_call_end: u64,
    #[prost(fixed64, tag = "4")]
    model_call_id: u64,
}

impl LabellingMessage {
    pub fn of(Labelling { labels, ranks, model_call: (end, id) }: &Labelling, sets: &mut LabelSets) -> Self {
        let (ranks, model_call_id) = (u32::from_le_bytes(*ranks), u64::from_be_bytes(*id));
        Self { labels: sets.write(labels), ranks, model_call_end: *end, model_call_id }
    }

    pub fn read(self, sets: &mut LabelSets) -> Option<Labelling> {
        let model_call = (self.model_call_end, self.model_call_id.to_be_bytes());
        Some(Labelling { labels: sets.read(self.labels)?, ranks: self.ranks.to_le_bytes(), model_call })
    }
}
