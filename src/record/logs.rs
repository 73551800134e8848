//! Log events that hold prompts. Each is kept as a child of the span that it names, and goes where that goes.

use super::errand::Errand;
use super::intake::Arrival;
use super::key::Key;
use super::output::Output;
use super::policy::Policy;
use super::root::Further;
use super::shard::Shard;
use super::spans::{IdMap, IdSet, Mark, Spans};
use crate::otlp::had::HadBy;
use crate::otlp::logs::LogEvent;
use crate::otlp::scan::{NO_PARENT, Span, SpanId};
use crate::route::fate::Outcome;
use crate::route::held::Held;
use crate::sampling::account::RecordId;
use crate::sampling::draw::digest;

/// A batch job may keep one trace for days, and a log event comes within seconds of its span.
const MAX_OWNERS: usize = 4096;

/// With the id that it is held under.
type Named<'a> = (SpanId, &'a LogEvent<'a>);

/// The id comes from the bytes, so a request that is sent again adds nothing. Equal events within one all count.
fn named<'a>(events: &[&'a LogEvent<'a>]) -> Vec<Named<'a>> {
    let mut seen = IdSet::default();
    let name = |(event, place): (&&'a LogEvent<'a>, u32)| {
        let id = digest(&[event.bytes]);
        (if seen.insert(id) { id } else { digest(&[&id, &place.to_be_bytes()]) }, *event)
    };
    events.iter().zip(0..).map(name).collect()
}

/// Marks and returns those that are new.
fn mark_new<'a>(spans: &mut Spans, events: &[Named<'a>], root_end: Option<u64>) -> Vec<Named<'a>> {
    let new = Vec::from_iter(events.iter().filter(|(id, _)| !spans.has(*id)).copied());
    spans.reserve(new.len());
    for (id, event) in &new {
        spans.mark(Mark::of_log(*id, event.span).later_if(root_end.is_some_and(|end| event.time > end)));
    }
    new
}

fn size_with(size: u32, events: &[Named<'_>]) -> u32 {
    events.iter().fold(size, |size, (_, event)| size.saturating_add(event.bytes.len() as u32))
}

impl Shard {
    /// Takes one trace's log events from a request.
    pub fn take_logs(&mut self, trace: Key, events: &[&LogEvent<'_>], arrival: &Arrival<'_>, out: &mut Output) {
        let (policy, mut events) = (arrival.policy, named(events));
        let copy = |events: &[Named<'_>], leaves_soon| Held::copy_logs(events, arrival.origins, leaves_soon);
        let memos = self.remembered.find(trace.id).filter(|memo| memo.key == trace);
        let judges: IdSet = memos.filter(|memo| memo.fate.outcome == Outcome::Evaluation).map(|it| it.root).collect();
        let is_a_judges = |(_, event): &mut Named<'_>| judges.contains(&NO_PARENT) || judges.contains(&event.span);
        policy.routes.unjudged(None, &copy(&Vec::from_iter(events.extract_if(.., is_a_judges)), true), &mut out.items);
        if events.is_empty() {
            return;
        }

        let fates = self.context_fates(trace);
        if self.contexts.find(trace).is_some() || !fates.is_empty() {
            return self.edit_context(trace, policy, arrival.now, out, |context, out| {
                for (id, event) in events.extract_if(.., |(_, event)| context.owners.contains_key(&event.span)) {
                    let (record, mark) =
                        (Key { id: context.owners[&event.span], ..trace }, Mark::of_log(id, event.span));
                    out.errands.extend(copy(&[(id, event)], false).pop().map(|held| Errand::Log {
                        record,
                        mark,
                        held,
                    }));
                }
                let held = copy(&mark_new(&mut context.spans, &events, None), false);
                policy.routes.context(&held, &fates, &[], &mut out.items);
                context.hold(held, policy);
            });
        }

        let requests = self.requests(trace);
        let mut placed =
            Vec::from_iter(events.into_iter().map(|it| (self.home_under(&requests, it.1.span, it.1.time), it)));
        placed.sort_by_key(|(home, _)| home.map(|further| further.root));
        for group in placed.chunk_by(|a, b| a.0 == b.0) {
            let (home, events) = (group[0].0, Vec::from_iter(group.iter().map(|(_, event)| *event)));
            let key = requests.key(home);
            let memo = self.remembered.record(key).filter(|memo| !memo.fate.awaits_spans());
            if let Some(memo) = memo.filter(|_| self.open.find(key).is_none()).cloned() {
                if policy.routes.wants(&memo.fate) {
                    let id = home.map(Further::record_id);
                    policy.routes.release(memo.late(id.as_deref(), &copy(&events, true)), &mut out.items);
                }
                self.add_late(&memo, policy, arrival.now, out, |open, _, _| {
                    let new = mark_new(&mut open.spans, &events, None);
                    open.head.size = size_with(open.head.size, &new);
                    open.spans.hold_all(copy(&new, false));
                });
                continue;
            }
            let place = self.open_in(trace, home, policy, arrival.now, arrival.serial);
            self.edit_open(place, policy, out, |open, _, _| {
                let head = &mut open.head;
                let new = mark_new(&mut open.spans, &events, head.request_top().map(|top| top.end));
                // A record settles by its spans alone.
                if head.request_top().is_none() && !new.is_empty() {
                    head.touched = arrival.now;
                }
                head.size = size_with(head.size, &new);
                if policy.routes.holds_all_logs || head.may_be_chosen() || policy.company.may_be_context(head) {
                    let leaves_soon = head.draw < policy.usual_rate;
                    open.spans.hold_all(copy(&new, leaves_soon));
                }
            });
        }
    }

    /// Notes the record that each span states, and sends it the log events that have waited in the trace's context.
    pub(super) fn learn_owners(
        &mut self,
        trace: Key,
        spans: &[(RecordId, &Span<'_>)],
        arrival: &Arrival<'_>,
        out: &mut Output,
    ) {
        self.edit_context(trace, arrival.policy, arrival.now, out, |context, out| {
            if context.owners.len() > MAX_OWNERS {
                context.owners.clear();
            }
            context.owners.extend(spans.iter().map(|(record, span)| (span.id, *record)));
            let ids = spans.iter().map(|(_, span)| span.id).collect();
            // They have left as context already, with a chosen record.
            let have_left = context.served.iter().any(|fate| fate.is_chosen());
            let Some(first) = context.spans.first_mention(&ids).filter(|_| !have_left) else { return };
            let marks =
                context.spans.marks()[first..].iter().filter(|mark| mark.is_log() && ids.contains(&mark.parent));
            let marks: IdMap<Mark> = marks.map(|mark| (mark.id, *mark)).collect();
            for held in context.spans.remove(&marks.keys().copied().collect()) {
                let (mark, had) = (marks[&held.id], if context.served.is_empty() { held.had } else { HadBy::Stores });
                let record = Key { id: context.owners[&mark.parent], ..trace };
                out.errands.push(Errand::Log { record, mark, held: held.had_by(had) });
            }
        });
    }

    pub(super) fn take_log_of_stated(
        &mut self,
        record: Key,
        mark: Mark,
        held: Held,
        policy: &Policy,
        out: &mut Output,
    ) {
        match (self.open.find(record), self.remembered.record(record)) {
            (Some(place), _) if self.open[place].spans.has(mark.id) => {}
            (Some(place), _) => self.edit_open(place, policy, out, |open, _, _| {
                open.head.size = open.head.size.saturating_add(held.payload.len() as u32);
                open.spans.mark(mark);
                if policy.routes.holds_all_logs || open.head.may_be_chosen() {
                    open.spans.hold(held);
                }
            }),
            (None, Some(memo)) => policy.routes.release(memo.late(None, &[held]), &mut out.items),
            (None, None) => policy.routes.unjudged(None, &[held], &mut out.items),
        }
    }
}
