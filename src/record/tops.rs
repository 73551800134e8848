//! A record's root, or the spans that could stand in for it.

use crate::name::Name;
use crate::otlp::origin::Origin;
use crate::otlp::scan::SpanId;

/// Subtrees whose parents are absent. Past this many, the shortest is forgotten.
pub const MAX_TOPS: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum TopKind {
    Orphan,
    /// Or with its producer's root mark.
    RemoteParent,
    Root,
}

/// Orders the tops that different replicas hold: the greatest decides.
pub type Rank = (TopKind, u64, SpanId);

/// The root, or the longest child of one absent parent.
#[derive(Clone)]
pub struct Top {
    pub id: SpanId,
    pub parent: SpanId,
    pub end: u64,
    pub duration: u64,
    pub origin: Origin,
    pub app: Option<Name>,
    pub kind: TopKind,
    pub has_siblings: bool,
    /// Its place in the record's list of traces.
    pub trace: u8,
}

impl Top {
    pub fn start(&self) -> u64 {
        self.end.saturating_sub(self.duration)
    }

    /// Whether it is the only child of a parent in another process.
    pub fn is_remote_root(&self) -> bool {
        self.kind == TopKind::RemoteParent && !self.has_siblings
    }
}

/// Nearly every record has one. This holds it in no more room than it takes, which a small vector cannot.
#[derive(Clone)]
pub enum Tops {
    One(Top),
    Other(Vec<Top>),
}

impl Tops {
    pub fn retain(&mut self, keep: impl Fn(&Top) -> bool) {
        if !self.iter().all(&keep) {
            *self = match std::mem::take(self) {
                Self::One(_) => Self::default(),
                Self::Other(tops) => Vec::from_iter(tops.into_iter().filter(keep)).into(),
            };
        }
    }

    pub fn push(&mut self, top: Top) {
        *self = match std::mem::take(self) {
            Self::One(first) => Self::Other(vec![first, top]),
            Self::Other(tops) if tops.is_empty() => Self::One(top),
            Self::Other(mut tops) => {
                if tops.len() == MAX_TOPS {
                    tops.sort_unstable_by_key(|top| std::cmp::Reverse(top.duration));
                    tops.pop();
                }
                tops.push(top);
                Self::Other(tops)
            }
        };
    }

    pub fn heap_bytes(&self) -> usize {
        if let Self::Other(tops) = self { tops.capacity() * size_of::<Top>() } else { 0 }
    }
}

impl Default for Tops {
    fn default() -> Self {
        Self::Other(Vec::new())
    }
}

impl From<Vec<Top>> for Tops {
    fn from(tops: Vec<Top>) -> Self {
        <[Top; 1]>::try_from(tops).map_or_else(Self::Other, |[only]| Self::One(only))
    }
}

impl std::ops::Deref for Tops {
    type Target = [Top];
    fn deref(&self) -> &[Top] {
        match self {
            Self::One(top) => std::slice::from_ref(top),
            Self::Other(tops) => tops,
        }
    }
}

impl std::ops::DerefMut for Tops {
    fn deref_mut(&mut self) -> &mut [Top] {
        match self {
            Self::One(top) => std::slice::from_mut(top),
            Self::Other(tops) => tops,
        }
    }
}
