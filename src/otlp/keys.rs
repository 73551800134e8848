//! The attribute keys that the scanner looks for, and what each one means.

use super::marks::{Events, Families, Marker, Marks};
use crate::config::Records;
use crate::conventions;
use crate::sampling::SamplingConfig;
use crate::sampling::rules::{AttributeTest, GENERATION, MAX_ATTRIBUTE_TESTS, Match};

pub const MAX_LABELS: usize = 4;

pub const SPAN_TYPE: &str = "ai.observability.span_type";
pub const RECORD_ID: &str = "ai.observability.record_id";
pub const APP_NAME: &str = "ai.observability.app_name";
pub const APP_VERSION: &str = "ai.observability.app_version";
pub const APP_ID: &str = "ai.observability.app_id";
pub const TARGET_RECORD_ID: &str = "ai.observability.eval.target_record_id";
pub const EVAL_ROOT_ID: &str = "ai.observability.eval.eval_root_id";
pub const COST: &str = "ai.observability.cost.cost";
pub const SCORE: &str = "ai.observability.eval_root.score";
pub const METRIC_NAME: &str = "ai.observability.eval_root.metric_name";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Role {
    SpanType,
    RecordId,
    AppName,
    AppVersion,
    AppId,
    RootError,
    TargetRecordId,
    EvalRootId,
    Cost,
    Currency,
    Score,
    MetricName,
    /// With its place among the markers of the conventions.
    Marker(u8),
    /// A marker whose value does not matter.
    Shows(Marks),
    TotalTokens,
    InputTokens,
    OutputTokens,
    /// With its place in `app_attributes`.
    App(u8),
    Conversation(u8),
    /// Which label, and its place in that label's list.
    Label(u8, u8),
    /// With its place among the attribute tests.
    Test(u8),
}

/// What TruLens states of records and evaluations.
const STATED: &[(&str, Role)] = &[
    (SPAN_TYPE, Role::SpanType),
    (RECORD_ID, Role::RecordId),
    (APP_NAME, Role::AppName),
    (APP_VERSION, Role::AppVersion),
    (APP_ID, Role::AppId),
    ("ai.observability.record_root.error", Role::RootError),
    (TARGET_RECORD_ID, Role::TargetRecordId),
    (EVAL_ROOT_ID, Role::EvalRootId),
    (COST, Role::Cost),
    ("ai.observability.cost.cost_currency", Role::Currency),
    (SCORE, Role::Score),
    (METRIC_NAME, Role::MetricName),
];

const BUCKETS: usize = 1024;

pub(super) struct Known {
    key: Box<[u8]>,
    /// Where in the value to look; empty for the value itself.
    pub path: Box<[u8]>,
    pub role: Role,
}

/// Only keys that the configuration needs. Most other keys land in an empty bucket and cost no comparison.
pub struct Keys {
    /// Ordered by bucket.
    known: Vec<Known>,
    /// Where each bucket starts in `known`. It is small enough to stay in the cache.
    starts: Box<[u16; BUCKETS + 1]>,
    pub(super) families: Families,
    pub(super) events: Events,
    pub(super) markers: Vec<Marker>,
    /// The ids of what matches ask of a span. Each has the bit of its place.
    asked: Vec<u32>,
    pub(super) tests: Vec<AttributeTest>,
    /// They follow `tests` in `asked`.
    pub(super) name_tests: Vec<AttributeTest>,
    /// 0 unless a match asks for a generation.
    pub(super) generation_bit: u64,
    pub counts_tokens: bool,
    pub reads_durations: bool,
}

impl Keys {
    pub fn new(records: &Records, sampling: &SamplingConfig) -> Self {
        let tops = sampling.rules.iter().map(|rule| &rule.matching).chain([&records.matching]);
        let matches: Vec<&Match> = tops.flat_map(Match::levels).collect();
        let mut keys = Self {
            known: Vec::new(),
            starts: Box::new([0; BUCKETS + 1]),
            families: Families::all(),
            events: Events::all(),
            markers: Marker::all(),
            asked: Vec::new(),
            tests: Vec::new(),
            name_tests: Vec::new(),
            generation_bit: 0,
            counts_tokens: matches.iter().any(|level| level.min_tokens.is_some()),
            reads_durations: matches.iter().any(|level| level.min_duration.is_some()),
        };
        keys.add_tests(&matches);
        STATED.iter().for_each(|(key, role)| keys.add(key, *role));
        for place in 0..keys.markers.len() {
            let marker = &keys.markers[place];
            keys.add(marker.name, marker.by_key_alone().map_or(Role::Marker(place as u8), Role::Shows));
        }
        if keys.counts_tokens {
            keys.add_ranked(&conventions::names(|row| row.total_tokens), |_| Role::TotalTokens);
            keys.add_ranked(&conventions::names(|row| row.input_tokens), |_| Role::InputTokens);
        }
        if keys.counts_tokens || keys.generation_bit != 0 {
            keys.add_ranked(&conventions::names(|row| row.output_tokens), |_| Role::OutputTokens);
        }
        keys.add_ranked(&records.app_attributes, Role::App);
        match &records.conversation_attributes {
            _ if !sampling.by_conversation => {}
            Some(names) => keys.add_ranked(names, Role::Conversation),
            None => keys.add_ranked(&conventions::names(|row| row.conversation), Role::Conversation),
        }
        keys
    }

    /// Each label is a list of attribute names. An empty list stands for the model, as the conventions name it.
    pub fn with_labels(mut self, labels: &[Vec<String>]) -> Self {
        for (names, label) in labels.iter().zip(0..MAX_LABELS as u8) {
            if names.is_empty() {
                self.add_ranked(&conventions::names(|row| row.model), |rank| Role::Label(label, rank));
            }
            self.add_ranked(names, |rank| Role::Label(label, rank));
        }
        self
    }

    fn add_tests(&mut self, matches: &[&Match]) {
        for test in matches.iter().flat_map(|level| &level.attributes) {
            if let Some(place) = self.ask(test.id) {
                self.add(&test.key, Role::Test(place));
                self.tests.push(test.clone());
            }
        }
        for test in matches.iter().filter_map(|level| level.span_name.as_ref()) {
            if self.ask(test.id).is_some() {
                self.name_tests.push(test.clone());
            }
        }
        if matches.iter().any(|level| level.generation.is_some()) {
            self.generation_bit = self.ask(GENERATION).map_or(0, |place| 1 << place);
        }
    }

    /// The place of an id that is new.
    fn ask(&mut self, id: u32) -> Option<u8> {
        let place = self.asked.len();
        (place < MAX_ATTRIBUTE_TESTS && !self.asked.contains(&id)).then(|| {
            self.asked.push(id);
            place as u8
        })
    }

    fn add_ranked(&mut self, names: &[impl AsRef<str>], role: impl Fn(u8) -> Role) {
        for (name, rank) in names.iter().zip(0..u8::MAX) {
            self.add(name.as_ref(), role(rank));
        }
    }

    fn add(&mut self, name: &str, role: Role) {
        for (key, path) in readings(name) {
            let later = &mut self.starts[bucket(key) + 1..];
            self.known.insert(later[0].into(), Known { key: key.into(), path: path.into(), role });
            later.iter_mut().for_each(|start| *start += 1);
        }
    }

    #[inline]
    pub(super) fn known<'a>(&'a self, key: &'a [u8]) -> impl Iterator<Item = &'a Known> + 'a {
        let bucket = bucket(key);
        let candidates = &self.known[self.starts[bucket].into()..self.starts[bucket + 1].into()];
        candidates.iter().filter(move |known| *known.key == *key)
    }

    /// The ids of the tests whose bits are set.
    pub fn passed(&self, bits: u64) -> impl Iterator<Item = u32> {
        self.asked.iter().enumerate().filter(move |(place, _)| bits >> place & 1 == 1).map(|(_, id)| *id)
    }
}

/// The keys that a name may mean, each with a path into its value. A key may have a `#` of its own.
pub fn readings(name: &str) -> impl Iterator<Item = (&[u8], &[u8])> {
    let inside = name.split_once('#').filter(|(_, path)| !path.is_empty());
    [(name, "")].into_iter().chain(inside).map(|(key, path)| (key.as_bytes(), path.as_bytes()))
}

#[inline]
fn bucket(key: &[u8]) -> usize {
    // Keys share long prefixes, and differ at the end.
    let tail = key.last_chunk().map_or(0, |tail| u32::from_le_bytes(*tail));
    (tail.wrapping_add(key.len() as u32).wrapping_mul(0x9e37_79b1) >> 22) as usize % BUCKETS
}
