//! Log events that hold prompts. Each is kept as a child of the span that it names, and goes where that goes.

use super::intake::Arrival;
use super::key::Key;
use super::output::Output;
use super::root::Further;
use super::shard::Shard;
use super::spans::{IdSet, Mark, Spans};
use crate::otlp::logs::LogEvent;
use crate::otlp::scan::{NO_PARENT, SpanId};
use crate::route::fate::Outcome;
use crate::route::held::Held;
use crate::sampling::draw::digest;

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
                    copy(&new, false).into_iter().for_each(|held| open.spans.hold(held));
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
                    copy(&new, leaves_soon).into_iter().for_each(|held| open.spans.hold(held));
                }
            });
        }
    }
}
