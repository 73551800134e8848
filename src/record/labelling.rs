//! An open record's labels, such as its version and model, as its spans give them.

use std::borrow::Cow;

use smallvec::SmallVec;

use crate::config::Label;
use crate::name::{Labels, Name, Names};
use crate::otlp::keys::MAX_LABELS;
use crate::otlp::scan::{Span, SpanId};

const ABSENT: u8 = u8::MAX;

type PerLabel<T> = SmallVec<[T; MAX_LABELS]>;

#[derive(Debug, Clone, PartialEq)]
pub struct Labelling {
    pub labels: Labels,
    /// For each label in the configuration, how good the source of its value is. The lowest is best.
    pub ranks: [u8; MAX_LABELS],
    /// The span that gave the model, and when it ended.
    pub model_call: (u64, SpanId),
}

impl Default for Labelling {
    fn default() -> Self {
        Self { labels: Labels::default(), ranks: [ABSENT; MAX_LABELS], model_call: Default::default() }
    }
}

impl Labelling {
    pub fn is_empty(&self) -> bool {
        self.ranks == [ABSENT; MAX_LABELS] && self.labels.pairs().is_empty()
    }

    /// Whether a value from this source would replace the one that a label has.
    fn prefers(&self, place: usize, label: &Label, rank: u8, ended: u64) -> bool {
        rank < self.ranks[place] || label.is_model() && rank == self.ranks[place] && ended > self.model_call.0
    }

    /// Gives these labels new values, all at once.
    #[inline]
    fn set(&mut self, changes: &[(&Name, Option<Cow<'_, str>>)], names: &mut Names) {
        if changes.is_empty() {
            return;
        }
        let kept = self.labels.pairs().iter().filter(|(name, _)| changes.iter().all(|(label, _)| *label != name));
        let changed = changes.iter().filter_map(|(label, value)| Some((*label, value.as_deref()?)));
        let mut pairs: PerLabel<_> = kept.map(|(name, value)| (name, &**value)).chain(changed).collect();
        pairs.sort_unstable();
        let labels = names.labels(&pairs);
        drop(pairs);
        self.labels = labels;
    }

    #[inline]
    pub fn learn(&mut self, span: &Span<'_>, by: &[Label], names: &mut Names) {
        let (attributes, mut changes) = (&span.attributes, PerLabel::new());
        for (place, label) in by.iter().enumerate() {
            let found = attributes.label(place);
            if found.rank == ABSENT {
                continue;
            }
            // A model that wrote an answer beats one that embedded. An ingress has a `service.version` too, so an LLM
            // span's beats another's.
            let rank = match label.is_model() {
                true => u8::from(!attributes.generation) + u8::from(!attributes.model_call),
                false => 2 * found.rank.min(ABSENT / 2 - 1) + u8::from(!attributes.llm),
            };
            if self.prefers(place, label, rank, span.end) {
                self.ranks[place] = rank;
                self.model_call = if label.is_model() { (span.end, span.id) } else { self.model_call };
                if !self.labels.get(&label.name).is_some_and(|known| found.value.spells(known)) {
                    changes.push((&label.name, found.value.id()));
                }
            }
        }
        self.set(&changes, names);
    }

    /// Takes in what another replica has learned.
    pub fn merge(&mut self, theirs: &Self, by: &[Label], names: &mut Names) {
        let mut changes = PerLabel::new();
        for (place, label) in by.iter().enumerate() {
            if theirs.ranks[place] != ABSENT && self.prefers(place, label, theirs.ranks[place], theirs.model_call.0) {
                self.ranks[place] = theirs.ranks[place];
                self.model_call = if label.is_model() { theirs.model_call } else { self.model_call };
                let value = theirs.labels.get(&label.name);
                if self.labels.get(&label.name) != value {
                    changes.push((&label.name, value.map(|value| Cow::Borrowed(&**value))));
                }
            }
        }
        self.set(&changes, names);
    }

    /// The call that gave the model has turned out to be a judge's.
    pub fn forget_model(&mut self, by: &[Label]) {
        for (place, label) in by.iter().enumerate().filter(|(_, label)| label.is_model()) {
            (self.ranks[place], self.model_call) = (ABSENT, Default::default());
            self.labels = self.labels.pairs().iter().filter(|(name, _)| *name != label.name).cloned().collect();
        }
    }
}
