//! The spans of one open record: a mark for each, and the bytes of those that may yet leave.

use std::collections::{HashMap, HashSet};

use crate::memory::{Bulk, allocated};
use crate::otlp::had::HadBy;
use crate::otlp::scan::{Span, SpanId};
use crate::route::held::Held;

pub type IdSet = HashSet<SpanId, foldhash::fast::RandomState>;
pub type IdMap<V> = HashMap<SpanId, V, foldhash::fast::RandomState>;

/// Up to here a search through the marks is quicker than an index, and costs no memory.
const INDEXED_FROM: usize = 256;
const INDEX_BYTES: usize = 28;
/// Odd, with its bits evenly mixed.
const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;

/// What is kept of every span: enough to spot a repeat and to rebuild the tree.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Mark {
    pub id: SpanId,
    pub parent: SpanId,
    /// The token count, under its flags.
    pub bits: u32,
    /// Of the span's bytes, or only of its facts; 0 where they are not known.
    pub digest: u32,
}

/// Never 0. It is stored, so it must be the same in every process.
pub fn digest_of(bytes: &[u8]) -> u32 {
    crc32fast::hash(bytes).max(1)
}

impl Mark {
    const ERROR: u32 = 1 << 31;
    const LLM: u32 = 1 << 30;
    /// The span itself is at another replica.
    const ELSEWHERE: u32 = 1 << 29;
    /// It began after its record's root had ended.
    const LATER: u32 = 1 << 28;
    const LOG: u32 = 1 << 27;
    const PASSED_A_TEST: u32 = 1 << 26;
    const TOKENS: u32 = Self::PASSED_A_TEST - 1;

    pub fn of(span: &Span<'_>) -> Self {
        Self::with_digest(span, digest_of(span.bytes))
    }

    /// For a span that no exporter will get. Only its facts can be news when it comes again, so its text is not read.
    pub fn of_facts(span: &Span<'_>) -> Self {
        let attributes = &span.attributes;
        let flags = u64::from(attributes.error) | u64::from(attributes.llm) << 1 | u64::from(attributes.tokens()) << 2;
        let facts = [span.bytes.len() as u64, span.start, span.end, attributes.tests, flags];
        let mixed = facts.iter().fold(0, |mixed: u64, fact| (mixed.rotate_left(23) ^ fact).wrapping_mul(MIXER));
        Self::with_digest(span, ((mixed >> 32) as u32).max(1))
    }

    fn with_digest(span: &Span<'_>, digest: u32) -> Self {
        let attributes = &span.attributes;
        let flags = (u32::from(attributes.error) * Self::ERROR) | (u32::from(attributes.llm) * Self::LLM);
        let bits =
            attributes.tokens().min(Self::TOKENS) | flags | (u32::from(attributes.tests != 0) * Self::PASSED_A_TEST);
        Self { id: span.id, parent: span.parent, bits, digest }
    }

    pub fn of_log(id: SpanId, span: SpanId) -> Self {
        Self { id, parent: span, bits: Self::LOG, digest: 0 }
    }

    pub fn later_if(self, is_later: bool) -> Self {
        Self { bits: self.bits | (u32::from(is_later) * Self::LATER), ..self }
    }

    /// In a record that it is known to belong to.
    pub fn placed(self) -> Self {
        Self { bits: self.bits & !Self::LATER, ..self }
    }

    pub fn is_later(&self) -> bool {
        self.bits & Self::LATER != 0
    }

    pub fn is_log(&self) -> bool {
        self.bits & Self::LOG != 0
    }

    pub fn passed_a_test(&self) -> bool {
        self.bits & Self::PASSED_A_TEST != 0
    }

    /// The first release would read the other flags as tokens.
    pub fn elsewhere(self) -> Self {
        Self { bits: self.bits & (Self::ERROR | Self::LLM | Self::TOKENS) | Self::ELSEWHERE, digest: 0, ..self }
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

#[derive(Default)]
pub struct Spans {
    marks: Vec<Mark>,
    /// Boxed, since most open records have neither payload nor an index.
    more: Option<Box<More>>,
}

#[derive(Default)]
struct More {
    /// In the order of their marks.
    held: Vec<Held>,
    held_bulk: Bulk,
    index: IdMap<Mention>,
    /// The fewest marks and held spans that there have been, if any were removed since the last [`Delta`].
    cut_to: Option<Counts>,
}

/// Of an id that some mark has as its own, or as its parent.
#[derive(Clone, Copy)]
struct Mention {
    first: u32,
    is_here: bool,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Counts {
    pub marks: usize,
    pub held: usize,
}

/// For storage: keep this many of the marks and held spans, and add these.
pub struct Delta {
    pub kept: Counts,
    pub marks: Vec<Mark>,
    pub held: Vec<Held>,
}

impl Spans {
    pub fn marks(&self) -> &[Mark] {
        &self.marks
    }

    pub fn held(&self) -> &[Held] {
        self.more.as_ref().map_or(&[], |more| &more.held)
    }

    fn index(&self) -> Option<&IdMap<Mention>> {
        self.more.as_ref().filter(|_| self.marks.len() >= INDEXED_FROM).map(|more| &more.index)
    }

    /// Whether a span with this id is here, and not at another replica.
    pub fn has(&self, id: SpanId) -> bool {
        match self.index() {
            Some(index) => index.get(&id).is_some_and(|mention| mention.is_here),
            None => self.marks.iter().any(|mark| mark.id == id && mark.is_here()),
        }
    }

    /// One for each content that the span has come with.
    fn copies(&self, id: SpanId) -> impl Iterator<Item = &Mark> {
        let first = self.index().map_or(0, |index| index.get(&id).map_or(self.marks.len(), |it| it.first as usize));
        self.marks[first..].iter().filter(move |mark| mark.id == id && mark.is_here())
    }

    /// Whether the span is here with the same bytes.
    pub fn repeats(&self, new: &Mark) -> bool {
        self.has(new.id) && self.copies(new.id).any(|mark| mark.digest == new.digest || mark.digest == 0)
    }

    /// Of the span's last copy.
    pub fn digest(&self, id: SpanId) -> u32 {
        self.marks.iter().rfind(|mark| mark.id == id && mark.is_here()).map_or(0, |mark| mark.digest)
    }

    /// The place of the first mark that is one of these spans, or a child of one.
    pub fn first_mention(&self, ids: &IdSet) -> Option<usize> {
        match self.index() {
            Some(index) => ids.iter().filter_map(|id| Some(index.get(id)?.first as usize)).min(),
            None => self.marks.iter().position(|mark| ids.contains(&mark.id) || ids.contains(&mark.parent)),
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
            INDEXED_FROM => 0,
            length => length - 1,
        };
        let index = &mut self.more.get_or_insert_default().index;
        for (mark, first) in self.marks[unindexed..].iter().zip(unindexed as u32..) {
            let mention = Mention { first, is_here: false };
            index.entry(mark.id).or_insert(mention).is_here |= mark.is_here();
            index.entry(mark.parent).or_insert(mention);
        }
    }

    /// Notes that these began after their record's root had ended.
    pub fn mark_later(&mut self, ids: &IdSet) {
        let Some(first) = self.first_mention(ids) else { return };
        self.cut_marks(first).into_iter().for_each(|mark| self.mark(mark.later_if(ids.contains(&mark.id))));
    }

    pub fn is_later(&self, id: SpanId) -> bool {
        self.copies(id).any(Mark::is_later)
    }

    pub fn hold(&mut self, held: Held) {
        let more = self.more.get_or_insert_default();
        more.held_bulk = more.held_bulk + held.bulk();
        more.held.push(held);
    }

    pub fn hold_all(&mut self, held: Vec<Held>) {
        if held.is_empty() {
            return;
        }
        let more = self.more.get_or_insert_default();
        more.held_bulk = more.held_bulk + held.iter().map(Held::bulk).sum();
        if more.held.is_empty() { more.held = held } else { more.held.extend(held) }
    }

    /// Removes and returns the held spans that pass the test.
    pub fn take_held_if(&mut self, test: impl Fn(&Held) -> bool) -> Vec<Held> {
        self.take_held_from(0, test)
    }

    fn take_held_from(&mut self, from: usize, test: impl Fn(&Held) -> bool) -> Vec<Held> {
        let Some(first) = self.held().iter().skip(from).position(&test).map(|place| from + place) else {
            return Vec::new();
        };
        let more = self.note_cut(Counts { held: first, ..self.counts() });
        let taken: Vec<Held> = more.held.extract_if(first.., |held| test(held)).collect();
        more.held_bulk = more.held_bulk - taken.iter().map(Held::bulk).sum();
        taken
    }

    /// Exporters that keep everything have had all that is held.
    pub fn note_stored(&mut self) {
        self.more.iter_mut().flat_map(|more| &mut more.held).for_each(|held| held.had = HadBy::Stores);
    }

    /// For spans that will wait long, and seldom grow.
    pub fn shrink(&mut self) {
        self.marks.shrink_to_fit();
        self.more.iter_mut().for_each(|more| more.held.shrink_to_fit());
    }

    pub fn into_held(self) -> Vec<Held> {
        self.more.map(|more| more.held).unwrap_or_default()
    }

    /// Removes these spans altogether, and returns those of them that were held. It takes time by how far back the
    /// first of them came, and not by the size of the record.
    pub fn remove(&mut self, ids: &IdSet) -> Vec<Held> {
        let Some(first) = self.first_mention(ids) else { return Vec::new() };
        let later = self.cut_marks(first);
        let held_from = self.held().len().saturating_sub(later.len());
        later.into_iter().filter(|mark| !ids.contains(&mark.id)).for_each(|mark| self.mark(mark));
        self.take_held_from(held_from, |held| ids.contains(&held.id))
    }

    fn cut_marks(&mut self, kept: usize) -> Vec<Mark> {
        if kept >= self.marks.len() {
            return Vec::new();
        }
        let later = self.marks.split_off(kept);
        let index = &mut self.note_cut(self.counts()).index;
        if kept < INDEXED_FROM {
            *index = IdMap::default();
        }
        for (id, was_here) in later.iter().flat_map(|mark| [(mark.id, mark.is_here()), (mark.parent, false)]) {
            match index.get_mut(&id) {
                Some(mention) if (mention.first as usize) < kept => mention.is_here &= !was_here,
                _ => _ = index.remove(&id),
            }
        }
        later
    }

    fn note_cut(&mut self, to: Counts) -> &mut More {
        let more = self.more.get_or_insert_default();
        more.cut_to = Some(more.cut_to.map_or(to, |earlier| earlier.min(to)));
        more
    }

    pub fn bulk(&self) -> Bulk {
        let more = |more: &More| more.held_bulk + Bulk::index(size_of::<More>() + more.index.len() * INDEX_BYTES);
        Bulk::index(allocated(self.marks.capacity() * size_of::<Mark>()))
            + self.more.as_deref().map(more).unwrap_or_default()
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
            node.own = node.own.max(u64::from(mark.bits & Mark::TOKENS));
            if node.parent.is_none() {
                node.parent = Some(mark.parent);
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

    pub fn counts(&self) -> Counts {
        Counts { marks: self.marks.len(), held: self.held().len() }
    }

    /// Ends an edit that began with these counts, and returns how many of each it left in place.
    pub fn end_edit(&mut self, before: Counts) -> Counts {
        let Some(cut_to) = self.more.as_mut().and_then(|more| more.cut_to.take()) else { return before };
        self.more.take_if(|more| more.held.is_empty() && more.index.is_empty());
        before.min(cut_to)
    }

    pub fn since(&self, kept: Counts) -> Delta {
        Delta { kept, marks: self.marks[kept.marks..].into(), held: self.held()[kept.held..].into() }
    }

    pub fn all(&self) -> Delta {
        self.since(Counts::default())
    }

    pub fn apply(&mut self, delta: Delta) {
        self.cut_marks(delta.kept.marks);
        self.take_held_from(delta.kept.held, |_| true);
        self.end_edit(delta.kept);
        self.reserve(delta.marks.len());
        delta.marks.into_iter().for_each(|mark| self.mark(mark));
        delta.held.into_iter().for_each(|held| self.hold(held));
    }
}

impl Counts {
    fn min(self, other: Self) -> Self {
        Self { marks: self.marks.min(other.marks), held: self.held.min(other.held) }
    }
}
