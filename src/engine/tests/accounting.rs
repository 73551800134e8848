//! Every accepted span is, for each exporter, sent, left out on purpose, still held, or counted as lost.

use std::collections::BTreeSet;

use rand::rngs::SmallRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

use super::model::{self, CONTEXT, EVALUATORS, EXPORTERS, Kind, Model, Planned, Rates, SpanKey};
use super::rig::{DECISIONS, JUDGE, Received, Rig, Sending, span};
use crate::config::MIB;
use crate::route::queue::{Loss, Queued};
use crate::sampling::account::RecordId;
use crate::time::{DAY, HOUR, SECOND};

struct Run {
    rng: SmallRng,
    rig: Rig,
    model: Model,
    traces: u64,
    unsent: Vec<Planned>,
    accepted: Vec<Planned>,
    in_flight: Vec<(usize, Vec<Queued>)>,
    /// Sent or lost.
    finished: [Vec<SpanKey>; EXPORTERS],
    lost: [u64; EXPORTERS],
    judged: BTreeSet<RecordId>,
}

fn rates(rng: &mut SmallRng) -> Rates {
    [(); 2].map(|()| *[0.0, 0.3, 0.7, 1.0].choose(rng).unwrap())
}

fn sending(planned: &Planned) -> Sending {
    let Planned { trace, id, parent, kind, app, error } = *planned;
    let plain = span(trace, id, parent).during(0, 1000 - id).from(app);
    let plain = if error { plain.failed() } else { plain };
    match kind {
        Kind::Stated if id == 1 => plain.of_record(&format!("record-{trace}"), app).record_root(),
        Kind::Stated if id != CONTEXT => plain.of_record(&format!("record-{trace}"), app),
        Kind::Evaluation => plain.with("ao.eval.eval_root_id", "1"),
        _ => plain,
    }
}

impl Run {
    fn new(seed: u64) -> Self {
        let mut rng = SmallRng::seed_from_u64(seed);
        let mut model = Model::default();
        model.rates = rates(&mut rng);
        let (unsent, accepted, in_flight, finished, lost, judged) = Default::default();
        let rig = Rig::new(&model::yaml(model.rates));
        Self { rng, rig, model, traces: 0, unsent, accepted, in_flight, finished, lost, judged }
    }

    /// Plans a trace, and returns the spans that must come together: a context span never comes alone.
    fn plan(&mut self) -> Vec<Planned> {
        self.traces += 1;
        let (rng, trace) = (&mut self.rng, self.traces);
        let kind = *[Kind::Trace, Kind::Trace, Kind::Stated, Kind::Stated, Kind::Evaluation].choose(rng).unwrap();
        let app = *["shop", "team"].choose(rng).unwrap();
        let above_root = if kind == Kind::Stated { CONTEXT } else { 0 };
        let mut spans = Vec::from_iter((1..rng.random_range(2..8)).map(|id| {
            let parent = if id == 1 { above_root } else { rng.random_range(1..id) };
            Planned { trace, id, parent, kind, app, error: rng.random_bool(0.1) }
        }));
        spans.shuffle(rng);
        self.unsent.extend(spans.drain(1..));
        let context = Planned { id: CONTEXT, parent: 0, error: false, ..spans[0] };
        spans.extend((kind == Kind::Stated).then_some(context));
        spans
    }

    fn send(&mut self) {
        let mut request = if self.rng.random_bool(0.7) { self.plan() } else { Vec::new() };
        self.unsent.shuffle(&mut self.rng);
        request.extend(self.unsent.drain(..self.rng.random_range(0..6).min(self.unsent.len())));
        let repeats = self.accepted.sample(&mut self.rng, 2).filter(|span| span.id != CONTEXT);
        // The model takes spans one by one, so a late root and a repeat of its stand-in must not share a request.
        let repeats = Vec::from_iter(repeats.filter(|again| request.iter().all(|span| span.trace != again.trace)));
        request.extend(repeats.first().copied());
        request.shuffle(&mut self.rng);
        self.rig.send(request.iter().map(sending));
        request.iter().for_each(|span| self.model.arrive(*span, self.rig.now));
        self.accepted.extend(request);
    }

    fn wait(&mut self, time: u64) {
        self.rig.at(self.rig.now + time);
        self.model.close_due(self.rig.now);
    }

    fn start_delivery(&mut self, place: usize, size: usize) {
        self.in_flight.push((place, self.rig.engine.queues()[place].take(size)));
    }

    fn finish_delivery(&mut self) {
        if self.in_flight.is_empty() {
            return;
        }
        let (place, batch) = self.in_flight.swap_remove(self.rng.random_range(0..self.in_flight.len()));
        let (mut lost, mut taken) = ([0; Loss::ALL.len()], Vec::new());
        for queued in &batch {
            let fault = [Loss::Refused, Loss::Rejected, Loss::TooLarge, Loss::RetriesExhausted]
                .get(self.rng.random_range(0..16));
            fault.inspect(|loss| lost[**loss as usize] += queued.item.spans());
            taken.push(fault.is_none());
            self.judged.extend(queued.item.record.filter(|_| fault.is_none()));
            assert!(queued.item.record.is_none() || EVALUATORS.contains(&place));
            let key = |span: Received| {
                (span.trace(), if place == DECISIONS || span.only_bears_stamp() { 0 } else { span.id() })
            };
            self.finished[place].extend(self.rig.spans_in(queued).into_iter().map(key));
        }
        self.lost[place] += lost.iter().sum::<u64>();
        self.rig.engine.outlet(place).finish(&batch, &taken, lost, self.rig.moment());
    }

    fn check_counts(&self, seed: u64) {
        assert_eq!(self.rig.engine.open_records(), self.model.open_records(), "seed {seed}");
        for (place, queue) in self.rig.engine.queues().iter().enumerate() {
            let [owed, finished] = [&self.model.owed, &self.finished].map(|spans| spans[place].len() as u64);
            let counts = queue.deliveries(|deliveries| {
                (deliveries.sent_spans, deliveries.lost_spans.iter().sum(), deliveries.queued_spans)
            });
            let lost = self.lost[place];
            assert_eq!(counts, (finished - lost, lost, owed - finished), "seed {seed}, {}", queue.name);
        }
    }
}

#[test]
fn each_exporter_gets_what_a_plain_model_says_and_memory_returns_to_zero() {
    for seed in 0..40 {
        let mut run = Run::new(seed);
        for _ in 0..400 {
            let (place, size, time) =
                (run.rng.random_range(0..EXPORTERS), run.rng.random_range(0..9000), run.rng.random_range(0..12));
            match run.rng.random_range(0..100) {
                0..40 => run.send(),
                40..60 => run.wait(time * SECOND),
                60..77 => run.start_delivery(place, size),
                77..95 => run.finish_delivery(),
                _ => {
                    run.model.rates = rates(&mut run.rng);
                    run.rig.reload(&model::yaml(run.model.rates));
                }
            }
            run.check_counts(seed);
        }

        run.wait(HOUR);
        (0..EXPORTERS).for_each(|place| run.start_delivery(place, usize::MAX));
        (0..run.in_flight.len()).for_each(|_| run.finish_delivery());
        run.check_counts(seed);
        for (owed, finished) in run.model.owed.iter_mut().zip(&mut run.finished) {
            owed.sort_unstable();
            finished.sort_unstable();
            assert_eq!(owed, finished, "seed {seed}");
        }

        // No cost is reported, so each record that reached an evaluator is charged the estimate.
        run.wait(HOUR);
        let status = run.rig.status();
        assert_eq!((status.spans.accepted, status.spans.lost), (run.accepted.len() as u64, run.lost.iter().sum()));
        assert_eq!((status.budget.limits.spent_usd, status.budget.limits.reserved_usd), (run.judged.len() as f64, 0.0));
        run.wait(DAY);
        let engine = &run.rig.engine;
        assert_eq!(engine.memory_used() - engine.meters().origins.total(), 0, "seed {seed}");
    }
}

#[test]
fn an_exporter_with_a_backlog_skips_new_records_and_counts_the_decisions_that_it_cannot_hold() {
    const DEAD: usize = 2;
    let mut rig =
        Rig::new("  debug/dead: {records: chosen, decisions: all, when_full: throttle}\nmemory_limit_mib: 32");
    let mut chosen = 0;
    for trace in 1..=20 {
        rig.send([span(trace, 1, 0).weighing(MIB / 2)]);
        let decision = rig.decision_at(trace * 5 * SECOND);
        assert!(decision.get("sampled") == true || decision.get("detail") == "exporter_backlog");
        chosen += rig.deliver(JUDGE).len() as u64;
    }
    let dead = &rig.status().exporters[DEAD];
    assert!((2..10).contains(&chosen), "{chosen}");
    assert_eq!((dead.queued_spans, dead.lost_by_reason["exporter_backlog"]), (2 * chosen, 20 - chosen));
    rig.deliver(DEAD);
    rig.send([span(21, 1, 0)]);
    assert_eq!(rig.decision_at(105 * SECOND).get("sampled"), true);
}
