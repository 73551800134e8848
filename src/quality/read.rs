//! Reads scores from spans and log records, in each convention that has them.

use std::collections::BTreeMap;

use super::door::{Reading, Score};

use crate::name::Name;
use crate::otlp::attributes::{AnyValue, SpanType, pairs};
use crate::otlp::scan::{NO_PARENT, Span, SpanId};
use crate::otlp::wire;
use crate::sampling::account::RecordId;

const VERDICT_EVENT: &str = "gen_ai.evaluation.result";
/// What TruLens writes for a reply that it could not parse.
const UNPARSED: f64 = -1.0;

/// One result's attributes, as they are gathered.
#[derive(Default)]
struct Fields<'a> {
    name: AnyValue<'a>,
    value: AnyValue<'a>,
    label: AnyValue<'a>,
    failed: bool,
    by_a_person: bool,
}

impl<'a> Fields<'a> {
    fn of_gen_ai(pairs: impl Iterator<Item = (&'a [u8], AnyValue<'a>)>) -> Self {
        let mut fields = Self::default();
        for (key, value) in pairs {
            match key {
                b"gen_ai.evaluation.name" => fields.name = value,
                b"gen_ai.evaluation.score.value" => fields.value = value,
                b"gen_ai.evaluation.score.label" => fields.label = value,
                b"error.type" => fields.failed = value.is_set(),
                _ => {}
            }
        }
        fields
    }

    /// Keys such as `evaluations.0.evaluation.score`, for the span or, after `trace.`, for its trace.
    fn of_openinference(pairs: impl Iterator<Item = (&'a [u8], AnyValue<'a>)>) -> impl Iterator<Item = Self> {
        let mut results = BTreeMap::<&[u8], Self>::new();
        for (key, value) in
            pairs.filter(|(key, _)| key.strip_prefix(b"trace.").unwrap_or(key).starts_with(b"evaluations."))
        {
            let (result, field) = key.split_at(key.iter().rposition(|byte| *byte == b'.').unwrap_or(0));
            if result.ends_with(b".evaluation") {
                let fields = results.entry(result).or_default();
                match field {
                    b".name" => fields.name = value,
                    b".score" => fields.value = value,
                    b".label" => fields.label = value,
                    b".annotator_kind" => fields.by_a_person = value.word().eq_ignore_ascii_case(b"human"),
                    _ => {}
                }
            }
        }
        results.into_values()
    }

    fn score(&self, (record, span): Target, tenant: u32) -> Score {
        let (name, said) =
            (self.name.content().id(), if self.value.is_set() { self.value } else { self.label }.content());
        let number = || said.number().or_else(|| said.flag().map(f64::from)).map(Reading::Number);
        let reading = match said.text() {
            _ if self.failed => Reading::Failed,
            _ if self.by_a_person => Reading::ByAPerson,
            _ if name.is_none() => Reading::Unreadable,
            Some(word) => Reading::Label(Name::new(&String::from_utf8_lossy(word))),
            None => number().unwrap_or(Reading::Unreadable),
        };
        Score { record, tenant, span, metric: Name::new(&name.unwrap_or_default()), reading }
    }
}

/// A record or a trace, and the judged span.
type Target = (RecordId, Option<SpanId>);

fn stated_target(span: &Span<'_>) -> Option<Target> {
    let stated = span.attributes.stated.as_deref()?;
    Some((RecordId::of(&stated.target_record_id.id().or_else(|| stated.record_id.id())?), None))
}

fn linked_target(span: &Span<'_>) -> Option<Target> {
    let (trace, judged) = span.links().next().filter(|_| span.is_evaluation())?;
    Some((RecordId(trace), Some(judged)))
}

impl Score {
    /// The scores in one request's spans.
    pub fn in_spans(spans: &[Span<'_>], tenant: u32) -> Vec<Self> {
        let trulens = |span: &Span<'_>| span.attributes.stated.as_ref().is_some_and(|stated| stated.score.is_set());
        let (mut scores, mut judges) = (Vec::new(), None);
        for span in spans.iter().filter(|span| span.attributes.carries_score || trulens(span)) {
            // In a judge's own trace, only the root may say what was judged.
            let judges = judges.get_or_insert_with(|| {
                let is_top =
                    |span: &&Span<'_>| span.parent == NO_PARENT || span.attributes.span_type == SpanType::EvalRoot;
                let tops = spans.iter().filter(|span| span.is_evaluation()).filter(is_top);
                BTreeMap::from_iter(
                    tops.filter_map(|top| Some((top.trace, stated_target(top).or_else(|| linked_target(top))?))),
                )
            });
            let in_place = (RecordId(span.trace), Some(if span.is_evaluation() { span.parent } else { span.id }));
            let named = stated_target(span).or_else(|| linked_target(span));
            let target = named.or_else(|| judges.get(&span.trace).copied()).unwrap_or(in_place);
            scores.extend(results(span).map(|fields| fields.score(target, tenant)));
        }
        scores
    }

    /// The scores in one request of logs.
    pub fn in_logs(request: &[u8], tenant: u32) -> Vec<Self> {
        let scopes = wire::children(request, 1).flat_map(|resource| wire::children(resource, 2));
        let score = |record: &[u8]| {
            let field = |number| wire::children(record, number).last().unwrap_or_default();
            // Before OTLP had a field for an event's name, it was an attribute.
            let name = Some(field(12)).filter(|name| !name.is_empty());
            let name = name.or_else(|| pairs(record, 6).find(|(key, _)| *key == b"event.name")?.1.text())?;
            let target = (RecordId(field(9).try_into().unwrap_or_default()), field(10).try_into().ok());
            (name == VERDICT_EVENT.as_bytes()).then(|| Fields::of_gen_ai(pairs(record, 6)).score(target, tenant))
        };
        scopes.flat_map(|scope| wire::children(scope, 2)).filter_map(score).collect()
    }
}

fn results<'a>(span: &Span<'a>) -> impl Iterator<Item = Fields<'a>> {
    let trulens = span.attributes.stated.as_deref().filter(|stated| stated.score.is_set()).map(|stated| Fields {
        name: stated.metric_name,
        value: stated.score,
        failed: stated.score.number() == Some(UNPARSED),
        ..Fields::default()
    });
    let others = span.attributes.carries_score.then(|| {
        let events = span.events().filter(|event| event.name == VERDICT_EVENT.as_bytes());
        let events = Vec::from_iter(events.map(|event| Fields::of_gen_ai(event.pairs())));
        // A judge's span may name its metric, and leave the result to its event.
        let own = Some(Fields::of_gen_ai(span.pairs()))
            .filter(|own| events.iter().all(|event| event.name != own.name))
            .filter(|own| own.failed && own.name.is_set() || own.value.is_set() || own.label.is_set());
        events.into_iter().chain(own).chain(Fields::of_openinference(span.pairs()))
    });
    trulens.into_iter().chain(others.into_iter().flatten())
}
