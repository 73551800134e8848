//! Chats that keep one trace id, with updated spans and log events, against a model that knows whose each one is.

use std::collections::{BTreeMap, BTreeSet};

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::rig::{DECISIONS, JUDGE, Received, Rig, event, span};
use crate::time::{DAY, HOUR, Millis, SECOND};

const TAKES_LOGS: usize = 2;
const ATTACHES_LOGS: usize = 3;
const EAGER_STORE: usize = 4;
const ATTACHING_STORE: usize = 5;
const BUDGET: usize = 14;
/// A turn's root has a multiple of this for its id, and its other spans follow.
const IDS_A_TURN: u64 = 10;
const SESSION_SPAN: u64 = 9999;

fn rig() -> Rig {
    Rig::new(&format!(
        "  debug/logs: {{records: chosen, decisions: none, signals: [traces, logs]}}
  debug/attached: {{records: chosen, decisions: none, attach_logs: true}}
  debug/store: {{decisions: none, records: all}}
  debug/attaching_store: {{decisions: none, records: all, attach_logs: true}}
records: {{remote_settle: 5s}}
sampling:
  sample_rate: 0.6
  rules: [{{name: errors, match: {{error: true}}, sample_rate: 1}}]
  throttle: 9
  cost_estimate: 1
  cost_budget: {BUDGET}"
    ))
}

#[derive(Clone, Copy, PartialEq)]
enum RootKind {
    Parentless,
    UnderRemoteParent,
    Marked,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// A span, as sent when it begins.
    Begun,
    Ended,
    /// A log event of the span.
    Prompt,
}

#[derive(Clone, Copy)]
struct Part {
    trace: u64,
    id: u64,
    parent: u64,
    start: Millis,
    end: Millis,
    error: bool,
    root: Option<RootKind>,
    form: Form,
}

/// A trace, and the id of a root in it.
type Turn = (u64, u64);

fn turn_of((trace, id): (u64, u64)) -> Turn {
    (trace, id - id % IDS_A_TURN)
}

impl Part {
    fn key(&self) -> (u64, u64) {
        (self.trace, self.id)
    }

    /// When a stock SDK sends it: logs each second, and spans every five.
    fn due(&self) -> Millis {
        match self.form {
            Form::Begun => self.start.next_multiple_of(5 * SECOND),
            Form::Ended => self.end.next_multiple_of(5 * SECOND),
            Form::Prompt => self.start.next_multiple_of(SECOND),
        }
    }
}

fn send(rig: &Rig, parts: &[Part]) {
    let (logs, spans): (Vec<&Part>, _) = parts.iter().partition(|part| part.form == Form::Prompt);
    rig.send_logs(logs.iter().map(|it| event(it.trace, it.id, it.start, &format!("{} {}", it.trace, it.id))));
    rig.send(spans.into_iter().map(|part| {
        let has_ended = part.form == Form::Ended;
        let plain = span(part.trace, part.id, part.parent).during(part.start, if has_ended { part.end } else { 0 });
        let plain = if part.error && has_ended { plain.failed() } else { plain };
        match part.root {
            None => plain.llm(),
            Some(RootKind::Parentless) => plain,
            Some(RootKind::UnderRemoteParent) => plain.under_remote_parent(),
            Some(RootKind::Marked) => plain.with("langfuse.internal.as_root", true),
        }
    }));
}

/// Turns follow one another. The last call of some is streamed, and outlasts its root.
fn session(rng: &mut SmallRng, trace: u64) -> Vec<Part> {
    let kind = *[RootKind::Parentless, RootKind::UnderRemoteParent, RootKind::Marked].choose(rng).unwrap();
    let (mut parts, mut now) = (Vec::new(), rng.random_range(1..60 * SECOND));
    for id in (1..rng.random_range(2..8)).map(|turn| turn * IDS_A_TURN) {
        let parent = if kind == RootKind::Parentless { 0 } else { SESSION_SPAN };
        let (start, end) = (now, now + rng.random_range(SECOND..20 * SECOND));
        let mut spans = vec![Part { trace, id, parent, start, end, error: false, root: Some(kind), form: Form::Ended }];
        for id in id + 1..id + rng.random_range(2..6) {
            let above = *spans.choose(rng).unwrap();
            let start = rng.random_range(above.start..=above.end);
            let (end, error) = (rng.random_range(start..=above.end), rng.random_bool(0.1));
            spans.push(Part { id, parent: above.id, start, end, error, root: None, ..above });
        }
        let streamed = Part { id: id + 9, parent: id, end: end + 8 * SECOND, error: false, ..spans[1] };
        spans.extend(rng.random_bool(0.2).then_some(streamed));
        for span in spans {
            parts.extend(rng.random_bool(0.2).then_some(Part { form: Form::Begun, ..span }));
            parts.extend(rng.random_bool(0.6).then_some(Part { form: Form::Prompt, ..span }));
            parts.push(span);
        }
        now = end + [100, SECOND, 4 * SECOND, 20 * SECOND].choose(rng).unwrap();
    }
    parts
}

/// What one exporter got, by trace and span.
#[derive(Default)]
struct Got {
    begun: BTreeSet<(u64, u64)>,
    ended: BTreeSet<(u64, u64)>,
    prompts: BTreeSet<(u64, u64)>,
    weight: f64,
}

fn weight(span: &Received) -> f64 {
    span.get("weight").as_f64().unwrap_or(0.0)
}

impl Got {
    fn by(rig: &Rig, place: usize) -> Self {
        let ((spans, mut texts), mut got) = (rig.deliver_with_logs(place), Self::default());
        for span in spans {
            texts.extend(span.attached());
            got.weight += weight(&span);
            // Spans that evalsieve makes have long ids.
            let own = (span.id() < SESSION_SPAN).then_some((span.trace(), span.id()));
            if span.has_ended() { &mut got.ended } else { &mut got.begun }.extend(own);
        }
        let numbers = texts.iter().map(|text| text.split_once(' ').unwrap());
        got.prompts = numbers.map(|(trace, id)| (trace.parse().unwrap(), id.parse().unwrap())).collect();
        got
    }
}

struct Run {
    parts: Vec<Part>,
    decisions: Vec<Received>,
    got: BTreeMap<usize, Got>,
    charged: f64,
}

impl Run {
    /// `delay` is added to the time when each part is due. Some requests come again.
    fn new(seed: u64, delay: fn(&mut SmallRng) -> Millis) -> Self {
        let (rng, mut rig) = (&mut SmallRng::seed_from_u64(seed), rig());
        let parts = Vec::from_iter((1..=8).flat_map(|trace| session(rng, seed * 10 + trace)));
        let mut requests = BTreeMap::<Millis, Vec<Part>>::new();
        parts.iter().for_each(|part| requests.entry(part.due() + delay(rng)).or_default().push(*part));
        let mut last = Vec::new();
        for (due, request) in requests {
            rig.at(due);
            send(&rig, &request);
            if rng.random_bool(0.1) {
                send(&rig, &last);
            }
            last = request;
        }
        (0..3).for_each(|_| _ = rig.at(rig.now + HOUR / 4));
        let got = (JUDGE..=ATTACHING_STORE).map(|place| (place, Got::by(&rig, place))).collect();
        let (decisions, limits) = (rig.deliver(DECISIONS), rig.status().budget.limits);
        (0..3).for_each(|_| _ = rig.at(rig.now + DAY));
        assert_eq!((rig.open_bytes(), rig.engine.0.remembered_bytes()), (0, 0), "seed {seed}");
        Self { parts, decisions, got, charged: limits.spent_usd + limits.reserved_usd }
    }

    fn sent(&self, form: Form) -> impl Iterator<Item = (u64, u64)> {
        self.parts.iter().filter(move |part| part.form == form).map(Part::key)
    }

    fn chosen(&self) -> Vec<Turn> {
        let chosen = self.decisions.iter().filter(|span| span.get("sampled") == true);
        chosen.map(|span| (span.trace(), span.parent())).collect()
    }

    /// What holds in whatever order the parts come.
    fn check_accounts(&self, seed: u64) {
        for store in [EAGER_STORE, ATTACHING_STORE] {
            assert_eq!(self.got[&store].ended, self.sent(Form::Ended).collect(), "seed {seed}, exporter {store}");
        }
        assert_eq!(self.got[&ATTACHING_STORE].prompts, self.sent(Form::Prompt).collect(), "seed {seed}");
        let ids = BTreeSet::from_iter(self.decisions.iter().map(|span| span.get("record_id").to_string()));
        assert_eq!(ids.len(), self.decisions.len(), "seed {seed}");

        let (chosen, weight) = (self.chosen().len(), self.decisions.iter().map(weight).sum::<f64>());
        assert!(chosen <= BUDGET && chosen as f64 == self.charged, "seed {seed}: {chosen}, ${}", self.charged);
        for (place, got) in &self.got {
            assert!((got.weight - weight).abs() < 1e-9, "seed {seed}, exporter {place}: {} of {weight}", got.weight);
        }
        for judge in [JUDGE, TAKES_LOGS, ATTACHES_LOGS] {
            let roots = self.got[&judge].ended.iter().filter(|key| turn_of(**key) == **key);
            assert!(roots.count() <= chosen, "seed {seed}, exporter {judge}");
        }
    }
}

#[test]
fn sent_as_an_sdk_sends_them_a_judge_gets_the_chosen_turns_whole_and_nothing_of_the_others() {
    let mut mixed_traces = 0;
    for seed in 0..50 {
        let run = Run::new(seed, |_| 0);
        run.check_accounts(seed);
        let decided = BTreeSet::from_iter(run.decisions.iter().map(|span| (span.trace(), span.parent())));
        assert_eq!(decided, run.sent(Form::Ended).map(turn_of).collect(), "seed {seed}");

        let chosen = run.chosen();
        let owed = |form| BTreeSet::from_iter(run.sent(form).filter(|key| chosen.contains(&turn_of(*key))));
        for judge in [JUDGE, TAKES_LOGS, ATTACHES_LOGS] {
            let (got, prompts) = (&run.got[&judge], if judge == JUDGE { BTreeSet::new() } else { owed(Form::Prompt) });
            assert_eq!(got.ended, owed(Form::Ended), "seed {seed}, exporter {judge}");
            assert_eq!(got.prompts, prompts, "seed {seed}, exporter {judge}");
            assert!(got.begun.is_subset(&owed(Form::Begun)), "seed {seed}, exporter {judge}");
        }
        let skipped = decided.iter().filter(|turn| !chosen.contains(turn));
        mixed_traces += skipped.filter(|(trace, _)| chosen.iter().any(|turn| turn.0 == *trace)).count();
    }
    assert!(mixed_traces > 100, "{mixed_traces}");
}

#[test]
fn in_any_order_nothing_is_lost_and_the_chosen_never_outnumber_the_reservations() {
    for seed in 0..50 {
        Run::new(seed, |rng| [0, 0, 3, 10, 40, 400].choose(rng).unwrap() * SECOND).check_accounts(seed);
    }
}
