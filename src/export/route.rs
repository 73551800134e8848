//! Which exporter gets which spans, and with what stamp.

use std::sync::Arc;

use bytes::Bytes;

use super::item::{Cargo, Item};
use super::stamp::{DecisionSpan, Stamp};
use crate::config::{Exporter, Route, Selection, Signal, WhenFull};
use crate::name::Name;
use crate::otlp::origin::Forwarded;
use crate::otlp::scan::SpanId;
use crate::otlp::write::Piece;
use crate::record::fate::Fate;
use crate::record::spans::Held;
use crate::sampling::EvalDecisionReason;

/// Each with its exporter's place in the configuration.
pub type Items = Vec<(usize, Item)>;

pub struct Routes {
    /// The exporters that take traces.
    lanes: Vec<Lane>,
    signals: Vec<Vec<Signal>>,
    /// Every span must wait for its decision.
    pub holds_all: bool,
    pub holds_chosen: bool,
    pub has_eager: bool,
    pub keeps_everything: bool,
    /// How many copies of a held span may come to exist.
    pub copies: usize,
    pub decision_exporters: usize,
}

struct Lane {
    place: usize,
    route: Route,
    /// It gets every span, whatever is decided, so only those that may be stamped wait.
    eager: bool,
}

/// Spans of one record whose fate is known.
pub struct Release<'a> {
    pub fate: &'a Fate,
    pub spans: Vec<Held>,
    pub root: Option<SpanId>,
    /// Set when the record has just closed here.
    pub decision: Option<DecisionSpan<'a>>,
}

impl Selection {
    fn takes(self, chosen: bool) -> bool {
        self == Self::All || self == Self::Chosen && chosen
    }
}

impl Lane {
    fn serves(&self, app: Option<&Name>) -> bool {
        self.route.apps.as_ref().is_none_or(|apps| app.is_some_and(|app| apps.iter().any(|name| **name == **app)))
    }

    fn wants(&self, fate: &Fate) -> bool {
        self.route.records.takes(fate.is_chosen()) && self.serves(fate.app.as_ref())
    }

    fn wants_decision(&self, fate: &Fate) -> bool {
        // TruLens reads every reason but `evaluated` as skipped, and would then not judge the record.
        let misleads = |reason| reason == EvalDecisionReason::NotConfigured && self.route.records != Selection::None;
        fate.verdict()
            .is_some_and(|verdict| self.route.decisions.takes(verdict.is_chosen()) && !misleads(verdict.reason))
            && self.serves(fate.app.as_ref())
    }

    fn send(&self, pieces: Vec<Piece>, essential: bool, items: &mut Items) {
        if !pieces.is_empty() {
            items.push((self.place, Item { essential, ..Item::of(Cargo::Spans(pieces)) }));
        }
    }
}

fn piece(held: Held) -> Piece {
    Piece::mended(held.origin, held.span)
}

impl Routes {
    pub fn new(exporters: &[Exporter]) -> Self {
        let lane = |(place, Exporter { route, .. }): (usize, &Exporter)| Lane {
            place,
            route: route.clone(),
            eager: route.records == Selection::All && route.apps.is_none() && !route.stamp_all_spans,
        };
        let lanes: Vec<Lane> = exporters
            .iter()
            .enumerate()
            .map(lane)
            .filter(|lane| lane.route.signals.contains(&Signal::Traces))
            .collect();
        let count = |test: fn(&Lane) -> bool| lanes.iter().filter(|lane| test(lane)).count();
        let copies = count(|lane| lane.route.records != Selection::None && lane.route.stamp_all_spans);
        let shared = count(|lane| lane.route.records != Selection::None && !lane.route.stamp_all_spans);
        Self {
            signals: exporters.iter().map(|exporter| exporter.route.signals.clone()).collect(),
            holds_all: count(|lane| lane.route.records == Selection::All && !lane.eager) > 0,
            holds_chosen: count(|lane| lane.route.records == Selection::Chosen) > 0,
            has_eager: count(|lane| lane.eager) > 0,
            keeps_everything: count(|lane| lane.route.records == Selection::All) > 0,
            copies: (copies + shared.min(1)).max(1),
            decision_exporters: count(|lane| lane.route.decisions != Selection::None),
            lanes,
        }
    }

    /// In memory exporters share a span's bytes. On disk, and so after a restart, each has its own.
    pub fn stored(self, is_stored: bool) -> Self {
        let lanes = self.lanes.iter().filter(|lane| is_stored && lane.route.records != Selection::None);
        Self { copies: self.copies.max(lanes.count()), ..self }
    }

    pub fn wants(&self, fate: &Fate) -> bool {
        self.lanes.iter().any(|lane| lane.wants(fate))
    }

    /// The exporters through which a chosen record reaches a judge: those that take only chosen records, or
    /// failing that any that hear of it.
    fn judging(&self, app: Option<&Name>) -> impl Iterator<Item = &Lane> {
        let serving = move || self.lanes.iter().filter(move |lane| lane.serves(app));
        let has_evaluator = serving().any(|lane| lane.route.records == Selection::Chosen);
        serving().filter(move |lane| match lane.route.records {
            Selection::Chosen => true,
            Selection::All => !has_evaluator,
            Selection::None => !has_evaluator && lane.route.decisions != Selection::None,
        })
    }

    pub fn evaluators(&self, app: Option<&Name>) -> u8 {
        self.judging(app).count() as u8
    }

    /// The places of the exporters whose backlog skips this app's records.
    pub fn throttling(&self, app: Option<&Name>) -> impl Iterator<Item = usize> {
        self.lanes
            .iter()
            .filter(move |lane| lane.route.when_full == WhenFull::Throttle && lane.serves(app))
            .map(|lane| lane.place)
    }

    /// Spans that need no stamp, for the exporters that need not wait.
    pub fn pass(&self, spans: Vec<Held>, items: &mut Items) {
        if self.has_eager && !spans.is_empty() {
            let pieces: Vec<Piece> = spans.into_iter().map(piece).collect();
            self.lanes.iter().filter(|lane| lane.eager).for_each(|lane| lane.send(pieces.clone(), false, items));
        }
    }

    pub fn release(&self, Release { fate, mut spans, root, decision }: Release<'_>, items: &mut Items) {
        let is_wanted = |held: &Held| self.lanes.iter().any(|lane| lane.wants(fate) && !(lane.eager && held.passed));
        spans.retain(is_wanted);
        spans.sort_by_key(|held| Some(held.id) == root);
        let spans: Vec<_> = spans.into_iter().map(|held| (held.passed, Some(held.id) == root, piece(held))).collect();

        for lane in &self.lanes {
            let (wants_spans, decision_span) =
                (lane.wants(fate), decision.as_ref().filter(|_| lane.wants_decision(fate)));
            if !wants_spans && decision_span.is_none() {
                continue;
            }
            let stamp = fate.verdict().map(|verdict| Stamp::new(fate, verdict, lane.route.stamp_prefix.as_deref()));
            let mut decision_span =
                decision_span.zip(stamp.as_ref()).map(|(span, stamp)| span.write(fate.app.as_deref(), stamp));
            let mut pieces = Vec::with_capacity(if wants_spans { spans.len() + 1 } else { 1 });
            for (_, is_root, piece) in spans.iter().filter(|(passed, ..)| wants_spans && !(lane.eager && *passed)) {
                // An evaluator may start as soon as it has the root, so all else goes first.
                pieces.extend(decision_span.take_if(|_| *is_root));
                let stamp = stamp.as_ref().filter(|_| *is_root || lane.route.stamp_all_spans);
                pieces.push(stamp.map_or_else(|| piece.clone(), |stamp| stamp.on(piece)));
            }
            pieces.extend(decision_span);
            let judges = || fate.is_chosen() && self.judging(fate.app.as_ref()).any(|judge| judge.place == lane.place);
            let record = decision.as_ref().filter(|_| judges()).map(|decision| decision.record);
            if !pieces.is_empty() || record.is_some() {
                items.push((lane.place, Item { cargo: Cargo::Spans(pieces), record, essential: fate.is_chosen() }));
            }
        }
    }

    /// Context spans, for the exporters that get a record with one of the `new` fates and none of the `served`.
    pub fn context(&self, spans: &[Held], new: &[Arc<Fate>], served: &[Arc<Fate>], items: &mut Items) {
        for lane in self.lanes.iter().filter(|lane| !lane.eager) {
            if new.iter().any(|fate| lane.wants(fate)) && !served.iter().any(|fate| lane.wants(fate)) {
                lane.send(spans.iter().cloned().map(piece).collect(), new.iter().any(|fate| fate.is_chosen()), items);
            }
        }
    }

    /// Spans of no record, for the exporters that keep everything.
    pub fn unjudged(&self, app: Option<Name>, spans: Vec<Held>, items: &mut Items) {
        for lane in self.lanes.iter().filter(|lane| lane.route.records == Selection::All && lane.serves(app.as_ref())) {
            let owed = spans.iter().filter(|held| !(lane.eager && held.passed));
            lane.send(owed.cloned().map(piece).collect(), false, items);
        }
    }

    pub fn takes(&self, signal: Signal) -> bool {
        self.signals.iter().any(|signals| signals.contains(&signal))
    }

    /// A metrics or logs request.
    pub fn whole(&self, signal: Signal, request: &[u8], headers: &Forwarded, items: &mut Items) {
        let item =
            Item::of(Cargo::Whole { signal, request: Bytes::copy_from_slice(request), headers: headers.clone() });
        let places = self.signals.iter().enumerate().filter(|(_, signals)| signals.contains(&signal));
        items.extend(places.map(|(place, _)| (place, item.clone())));
    }
}
