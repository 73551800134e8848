//! Which exporter gets which spans, and with what stamp.

use std::sync::Arc;

use bytes::Bytes;

use super::fate::Fate;
use super::held::Held;
use super::item::{Cargo, Item, Parcel, Stamping};
use super::payload::Payload;
use super::stamp::DecisionSpan;
use crate::config::{Exporter, Route, Selection, Signal, WhenFull};
use crate::name::Name;
use crate::otlp::origin::Forwarded;
use crate::otlp::scan::SpanId;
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
    pub decision_exporters: usize,
}

struct Lane {
    place: usize,
    route: Route,
    stamp_prefix: Option<Name>,
    /// It gets every span, whatever is decided, so only those that may be stamped wait.
    eager: bool,
}

/// Spans of one record whose fate is known.
pub struct Release<'a> {
    pub fate: &'a Arc<Fate>,
    pub tenant: u32,
    pub spans: &'a [Held],
    pub root: Option<SpanId>,
    /// Set when the record has just closed here.
    pub decision: Option<DecisionSpan>,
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

    fn owed<'a>(&self, spans: &'a [Held]) -> impl Iterator<Item = &'a Held> {
        spans.iter().filter(|held| !(self.eager && held.passed))
    }

    fn send<'a>(&self, spans: impl Iterator<Item = &'a Held>, essential: bool, items: &mut Items) {
        let parcels = Parcel::pack(spans);
        if !parcels.is_empty() {
            items.push((self.place, Item { essential, ..Item::of(Cargo::Spans { parcels, stamping: None }) }));
        }
    }
}

impl Routes {
    pub fn new(exporters: &[Exporter]) -> Self {
        let lane = |(place, Exporter { route, .. }): (usize, &Exporter)| Lane {
            place,
            route: route.clone(),
            stamp_prefix: route.stamp_prefix.as_deref().map(Name::new),
            eager: route.records == Selection::All && route.apps.is_none() && !route.stamp_all_spans,
        };
        let lanes: Vec<Lane> = exporters
            .iter()
            .enumerate()
            .map(lane)
            .filter(|lane| lane.route.signals.contains(&Signal::Traces))
            .collect();
        let count = |test: fn(&Lane) -> bool| lanes.iter().filter(|lane| test(lane)).count();
        Self {
            signals: exporters.iter().map(|exporter| exporter.route.signals.clone()).collect(),
            holds_all: count(|lane| lane.route.records == Selection::All && !lane.eager) > 0,
            holds_chosen: count(|lane| lane.route.records == Selection::Chosen) > 0,
            has_eager: count(|lane| lane.eager) > 0,
            keeps_everything: count(|lane| lane.route.records == Selection::All) > 0,
            decision_exporters: count(|lane| lane.route.decisions != Selection::None),
            lanes,
        }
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
    pub fn pass<'a>(&self, spans: impl Iterator<Item = &'a Held> + Clone, items: &mut Items) {
        self.lanes.iter().filter(|lane| lane.eager).for_each(|lane| lane.send(spans.clone(), false, items));
    }

    /// Whether a record with this fate is worth a [`DecisionSpan`].
    pub fn tells_of(&self, fate: &Fate) -> bool {
        fate.is_chosen() || self.lanes.iter().any(|lane| lane.wants_decision(fate))
    }

    pub fn release(&self, Release { fate, tenant, spans, root, decision }: Release<'_>, items: &mut Items) {
        for lane in &self.lanes {
            let decision_span = decision.as_ref().filter(|_| lane.wants_decision(fate));
            if !lane.wants(fate) && decision_span.is_none() {
                continue;
            }
            let owed = || lane.owed(if lane.wants(fate) { spans } else { &[] });
            let mut parcels = Parcel::pack(owed().filter(|held| Some(held.id) != root));
            let root = owed().find(|held| Some(held.id) == root);
            parcels.extend(root.map(Parcel::from));
            let judges = || fate.is_chosen() && self.judging(fate.app.as_ref()).any(|judge| judge.place == lane.place);
            let record = decision.as_ref().filter(|_| judges()).map(|decision| decision.record.of_tenant(tenant));
            if parcels.is_empty() && decision_span.is_none() && record.is_none() {
                continue;
            }
            let stamping = fate.verdict().map(|_| Stamping {
                fate: fate.clone(),
                ends_with_root: root.is_some(),
                on_every_span: lane.route.stamp_all_spans,
                extra_prefix: lane.stamp_prefix.clone(),
                decision: decision_span.cloned().map(Box::new),
            });
            let cargo = Cargo::Spans { parcels, stamping };
            items.push((lane.place, Item { cargo, record, essential: fate.is_chosen() }));
        }
    }

    /// Context spans, for the exporters that get a record with one of the `new` fates and none of the `served`.
    pub fn context(&self, spans: &[Held], new: &[Arc<Fate>], served: &[Arc<Fate>], items: &mut Items) {
        for lane in self.lanes.iter().filter(|lane| !lane.eager) {
            if new.iter().any(|fate| lane.wants(fate)) && !served.iter().any(|fate| lane.wants(fate)) {
                lane.send(spans.iter(), new.iter().any(|fate| fate.is_chosen()), items);
            }
        }
    }

    /// Spans of no record, for the exporters that keep everything.
    pub fn unjudged(&self, app: Option<Name>, spans: &[Held], items: &mut Items) {
        for lane in self.lanes.iter().filter(|lane| lane.route.records == Selection::All && lane.serves(app.as_ref())) {
            lane.send(lane.owed(spans), false, items);
        }
    }

    pub fn takes(&self, signal: Signal) -> bool {
        self.signals.iter().any(|signals| signals.contains(&signal))
    }

    /// A metrics or logs request.
    pub fn whole(&self, signal: Signal, request: &[u8], headers: &Forwarded, items: &mut Items) {
        let request = Payload::whole(Bytes::copy_from_slice(request));
        let item = Item::of(Cargo::Whole { signal, request, headers: headers.clone() });
        let places = self.signals.iter().enumerate().filter(|(_, signals)| signals.contains(&signal));
        items.extend(places.map(|(place, _)| (place, item.clone())));
    }
}
