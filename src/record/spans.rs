//! The spans of one open record: a mark for each, and the bytes of those that may yet leave.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::memory::allocated;
use crate::otlp::origin::Origin;
use crate::otlp::scan::{Span, SpanId};

pub type IdSet = HashSet<SpanId, foldhash::fast::RandomState>;
type IdMap<V> = HashMap<SpanId, V, foldhash::fast::RandomState>;

/// Up to here a search through the marks is quicker than an index, and costs no memory.
const INDEXED_FROM: usize = 256;
const INDEX_BYTES: usize = 20;

/// What is kept of every span: enough to spot a repeat and to rebuild the tree.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub id: SpanId,
    pub parent: SpanId,
    /// The token count, under three flags.
    bits: u32,
}

impl Mark {
    const ERROR: u32 = 1 << 31;
    const LLM: u32 = 1 << 30;
    /// The span itself is at another replica.
    const ELSEWHERE: u32 = 1 << 29;
    const TOKENS: u32 = Self::ELSEWHERE - 1;

    pub fn of(span: &Span<'_>) -> Self {
        let attributes = &span.attributes;
        let flags = (u32::from(attributes.error) * Self::ERROR) | (u32::from(attributes.llm) * Self::LLM);
        Self { id: span.id, parent: span.parent, bits: attributes.tokens().min(Self::TOKENS) | flags }
    }

    pub fn elsewhere(self) -> Self {
        Self { bits: self.bits | Self::ELSEWHERE, ..self }
    }

    pub fn is_here(&self) -> bool {
        self.bits & Self::ELSEWHERE == 0
    }

    pub fn is_error(&self) -> bool {
        self.bits & Self::ERROR != 0
    }

    pub fn is_llm(&self) -> bool {
        self.bits & Self::LLM != 0
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Held {
    pub origin: Origin,
    pub span: Bytes,
    pub id: SpanId,
    /// Exporters that need not wait for the decision have it already.
    pub passed: bool,
}

impl Held {
    /// A copy, since a slice would keep its whole request alive.
    pub fn copy(span: &Span<'_>, origins: &[Origin]) -> Self {
        let origin = origins[span.origin as usize].clone();
        Self { origin, span: Bytes::copy_from_slice(span.bytes), id: span.id, passed: false }
    }

    fn bytes(&self) -> usize {
        2 * size_of::<Self>() + allocated(self.span.len())
    }
}

#[derive(Default)]
pub struct Spans {
    marks: Vec<Mark>,
    /// Boxed, since most open records have neither payload nor an index.
    more: Option<Box<More>>,
}

#[derive(Default)]
struct More {
    held: Vec<Held>,
    held_bytes: usize,
    index: IdSet,
}

/// How many marks and held spans a journal already has.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Saved {
    pub marks: usize,
    pub held: usize,
}

/// For a journal: keep what was `saved`, and add these.
#[derive(Serialize, Deserialize)]
pub struct Delta<'a> {
    saved: Saved,
    marks: Cow<'a, [Mark]>,
    held: Cow<'a, [Held]>,
}

impl Spans {
    pub fn marks(&self) -> &[Mark] {
        &self.marks
    }

    pub fn held(&self) -> &[Held] {
        self.more.as_ref().map_or(&[], |more| &more.held)
    }

    /// Whether a span with this id is here, and not at another replica.
    pub fn has(&self, id: SpanId) -> bool {
        match &self.more {
            Some(more) if self.marks.len() >= INDEXED_FROM => more.index.contains(&id),
            _ => self.marks.iter().any(|mark| mark.id == id && mark.is_here()),
        }
    }

    /// Grows by an eighth, not by doubling: marks are most of a large open record's memory.
    pub fn reserve(&mut self, additional: usize) {
        if self.marks.capacity() < self.marks.len() + additional {
            self.marks.reserve_exact(additional.max(self.marks.len() / 8));
        }
    }

    pub fn mark(&mut self, mark: Mark) {
        self.reserve(1);
        self.marks.push(mark);
        let unindexed = match self.marks.len() {
            ..INDEXED_FROM => return,
            INDEXED_FROM => &self.marks[..],
            length => &self.marks[length - 1..],
        };
        let ids = unindexed.iter().filter(|mark| mark.is_here()).map(|mark| mark.id);
        self.more.get_or_insert_default().index.extend(ids);
    }

    pub fn hold(&mut self, held: Held) {
        let more = self.more.get_or_insert_default();
        more.held_bytes += held.bytes();
        more.held.push(held);
    }

    /// Removes and returns the held spans that pass the test.
    pub fn take_held_if(&mut self, test: impl Fn(&Held) -> bool) -> Vec<Held> {
        let Some(more) = &mut self.more else { return Vec::new() };
        let taken: Vec<Held> = more.held.extract_if(.., |held| test(held)).collect();
        more.held_bytes -= taken.iter().map(Held::bytes).sum::<usize>();
        if more.held.is_empty() && self.marks.len() < INDEXED_FROM {
            self.more = None;
        }
        taken
    }

    pub fn into_held(self) -> Vec<Held> {
        self.more.map(|more| more.held).unwrap_or_default()
    }

    /// Removes these spans altogether, and returns those of them that were held.
    pub fn remove(&mut self, ids: &IdSet) -> Vec<Held> {
        self.keep_marks(|mark| !ids.contains(&mark.id));
        self.take_held_if(|held| ids.contains(&held.id))
    }

    fn keep_marks(&mut self, test: impl Fn(&Mark) -> bool) {
        if let Some(more) = &mut self.more {
            more.index = IdSet::default();
        }
        for mark in std::mem::take(&mut self.marks).into_iter().filter(test) {
            self.mark(mark);
        }
    }

    pub fn bytes(&self) -> usize {
        let more = |more: &More| size_of::<More>() + more.held_bytes + more.index.len() * INDEX_BYTES;
        allocated(self.marks.capacity() * size_of::<Mark>()) + self.more.as_deref().map_or(0, more)
    }

    /// A span counts the larger of its own figure and its children's sum, since some SDKs repeat a
    /// call's count on its parent.
    pub fn tokens(&self) -> u64 {
        #[derive(Default)]
        struct Node {
            parent: Option<SpanId>,
            own: u64,
            below: u64,
            children_left: u32,
        }
        if self.marks.iter().all(|mark| mark.bits & Mark::TOKENS == 0) {
            return 0;
        }
        let mut nodes = IdMap::<Node>::with_capacity_and_hasher(self.marks.len() + 1, Default::default());
        for mark in &self.marks {
            let node = nodes.entry(mark.id).or_default();
            if node.parent.is_none() {
                (node.parent, node.own) = (Some(mark.parent), u64::from(mark.bits & Mark::TOKENS));
                nodes.entry(mark.parent).or_default().children_left += 1;
            }
        }
        let mut ready: Vec<SpanId> =
            nodes.iter().filter(|(_, node)| node.children_left == 0).map(|(id, _)| *id).collect();
        while let Some(id) = ready.pop() {
            let Some(parent_id) = nodes[&id].parent else { continue };
            let count = nodes.remove(&id).map_or(0, |node| node.own.max(node.below));
            let parent = nodes.entry(parent_id).or_default();
            parent.below += count;
            parent.children_left -= 1;
            if parent.children_left == 0 {
                ready.push(parent_id);
            }
        }
        // What remains is the absent parents, and any spans that claim to be their own ancestors.
        nodes.values().map(|node| node.own.max(node.below)).sum()
    }

    pub fn saved(&self) -> Saved {
        Saved { marks: self.marks.len(), held: self.held().len() }
    }

    pub fn since(&self, saved: Saved) -> Delta<'_> {
        Delta { saved, marks: self.marks[saved.marks..].into(), held: self.held()[saved.held..].into() }
    }

    pub fn apply(&mut self, delta: Delta<'_>) {
        if delta.saved.marks == 0 {
            self.keep_marks(|_| false);
        }
        if delta.saved.held == 0 {
            self.take_held_if(|_| true);
        }
        self.reserve(delta.marks.len());
        delta.marks.iter().for_each(|mark| self.mark(*mark));
        delta.held.into_owned().into_iter().for_each(|held| self.hold(held));
    }
}
