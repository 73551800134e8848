//! The attribute keys that the scanner looks for, and what each one means.

use crate::config::Records;
use crate::sampling::SamplingConfig;
use crate::sampling::rules::{AttributeTest, MAX_ATTRIBUTE_TESTS};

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
    OpenInferenceKind,
    /// Only a span written in an LLM convention has this key.
    Convention,
    TotalTokens,
    InputTokens,
    OutputTokens,
    /// With its place in `app_attributes`.
    App(u8),
    Conversation(u8),
    /// With its place among the attribute tests.
    Test(u8),
}

const CONVENTIONS: &[(&str, Role)] = &[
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
    ("openinference.span.kind", Role::OpenInferenceKind),
    ("traceloop.span.kind", Role::Convention),
    ("ai.operationId", Role::Convention),
    ("ai.model.id", Role::Convention),
];

const TOKEN_COUNTS: &[(&str, Role)] = &[
    ("ai.observability.cost.num_tokens", Role::TotalTokens),
    ("ai.observability.cost.num_prompt_tokens", Role::InputTokens),
    ("ai.observability.cost.num_completion_tokens", Role::OutputTokens),
    ("gen_ai.usage.total_tokens", Role::TotalTokens),
    ("gen_ai.usage.input_tokens", Role::InputTokens),
    ("gen_ai.usage.prompt_tokens", Role::InputTokens),
    ("gen_ai.usage.output_tokens", Role::OutputTokens),
    ("gen_ai.usage.completion_tokens", Role::OutputTokens),
    ("llm.usage.total_tokens", Role::TotalTokens),
    ("llm.token_count.total", Role::TotalTokens),
    ("llm.token_count.prompt", Role::InputTokens),
    ("llm.token_count.completion", Role::OutputTokens),
    ("ai.usage.tokens", Role::TotalTokens),
    ("ai.usage.totalTokens", Role::TotalTokens),
    ("ai.usage.inputTokens", Role::InputTokens),
    ("ai.usage.promptTokens", Role::InputTokens),
    ("ai.usage.outputTokens", Role::OutputTokens),
    ("ai.usage.completionTokens", Role::OutputTokens),
];

/// Whether a key's family shows an LLM convention. HTTP handlers also carry the conversation id, so it does not.
#[inline]
pub fn shows_llm_span(key: &[u8]) -> bool {
    key.starts_with(b"llm.") || key.starts_with(b"gen_ai.") && key != b"gen_ai.conversation.id"
}

const BUCKETS: usize = 1024;

/// Only keys that the configuration needs. Most other keys land in an empty bucket and cost no comparison.
pub struct Keys {
    /// Ordered by bucket.
    known: Vec<(Box<[u8]>, Role)>,
    /// Where each bucket starts in `known`. It is small enough to stay in the cache.
    starts: Box<[u16; BUCKETS + 1]>,
    pub tests: Vec<AttributeTest>,
    pub counts_tokens: bool,
}

impl Keys {
    pub fn new(records: &Records, sampling: &SamplingConfig) -> Self {
        let matches =
            || sampling.rules.iter().map(|rule| &rule.matching).chain([&records.matching]).flat_map(|top| top.levels());
        let mut keys = Self {
            known: Vec::new(),
            starts: Box::new([0; BUCKETS + 1]),
            tests: Vec::new(),
            counts_tokens: matches().any(|level| level.min_tokens.is_some()),
        };
        let token_counts = if keys.counts_tokens { TOKEN_COUNTS } else { &[] };
        for (key, role) in CONVENTIONS.iter().chain(token_counts) {
            keys.add(key, *role);
        }
        for (key, place) in records.app_attributes.iter().zip(0..u8::MAX) {
            keys.add(key, Role::App(place));
        }
        if sampling.by_conversation {
            for (key, place) in records.conversation_attributes.iter().zip(0..u8::MAX) {
                keys.add(key, Role::Conversation(place));
            }
        }
        for test in matches().flat_map(|level| &level.attributes) {
            if !keys.tests.contains(test) && keys.tests.len() < MAX_ATTRIBUTE_TESTS {
                keys.add(&test.key, Role::Test(keys.tests.len() as u8));
                keys.tests.push(test.clone());
            }
        }
        keys
    }

    fn add(&mut self, key: &str, role: Role) {
        let later = &mut self.starts[bucket(key.as_bytes()) + 1..];
        self.known.insert(later[0].into(), (key.as_bytes().into(), role));
        later.iter_mut().for_each(|start| *start += 1);
    }

    #[inline]
    pub fn roles<'a>(&'a self, key: &'a [u8]) -> impl Iterator<Item = Role> + 'a {
        let bucket = bucket(key);
        let candidates = &self.known[self.starts[bucket].into()..self.starts[bucket + 1].into()];
        candidates.iter().filter(move |(known, _)| **known == *key).map(|(_, role)| *role)
    }

    /// The ids of the tests whose bits are set.
    pub fn passed(&self, bits: u64) -> impl Iterator<Item = u32> {
        self.tests.iter().enumerate().filter(move |(place, _)| bits >> place & 1 == 1).map(|(_, test)| test.id)
    }
}

#[inline]
fn bucket(key: &[u8]) -> usize {
    // Keys share long prefixes, and differ at the end.
    let tail = key.last_chunk().map_or(0, |tail| u32::from_le_bytes(*tail));
    (tail.wrapping_add(key.len() as u32).wrapping_mul(0x9e37_79b1) >> 22) as usize % BUCKETS
}
