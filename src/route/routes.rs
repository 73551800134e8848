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
use crate::otlp::feedback::Feedback;
use crate::otlp::had::HadBy;
use crate::otlp::origin::Forwarded;
use crate::otlp::scan::SpanId;
use crate::sampling::EvalDecisionReason;
use crate::sampling::account::RecordId;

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
    /// Some exporter must not get log events as they come.
    pub sorts_logs: bool,
    /// Some exporter gets them with their records.
    pub holds_logs: bool,
    pub holds_all_logs: bool,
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
    pub record: RecordId,
    /// The record's id, unless it is its trace's.
    pub stated_id: Option<&'a str>,
    pub tenant: u32,
    pub spans: &'a [Held],
    pub root: Option<SpanId>,
    /// For the root.
    pub feedback: Option<&'a Feedback>,
    /// A judge has had the root, and would be paid again for this copy.
    pub is_for_stores: bool,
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

    fn takes_late(&self) -> bool {
        self.route.records == Selection::Chosen
    }

    fn takes_logs(&self) -> bool {
        self.route.signals.contains(&Signal::Logs)
    }

    /// An eager exporter has had them as they came.
    fn waits_for_logs(&self) -> bool {
        (self.takes_logs() || self.route.attach_logs) && !self.eager && self.route.records != Selection::None
    }

    fn owed<'a>(&self, spans: &'a [Held]) -> impl DoubleEndedIterator<Item = &'a Held> + Clone {
        let has = |held: &Held| match held.had {
            HadBy::Nobody => false,
            HadBy::Eager => self.eager,
            HadBy::Stores => self.route.records == Selection::All,
        };
        spans.iter().filter(move |held| !has(held) && (!held.is_log || self.waits_for_logs()))
    }

    /// Sends the log events that leave as logs, and returns the parcels of all else.
    fn pack<'a>(
        &self,
        held: impl Iterator<Item = &'a Held> + Clone,
        essential: bool,
        items: &mut Items,
    ) -> Vec<Parcel> {
        let is_apart = |held: &&Held| held.is_log && !self.route.attach_logs;
        let parcels = if self.waits_for_logs() { Parcel::pack(held.clone().filter(is_apart)) } else { Vec::new() };
        if !parcels.is_empty() {
            items.push((self.place, Item { essential, ..Item::of(Cargo::Logs { parcels }) }));
        }
        Parcel::pack(held.filter(|held| !is_apart(held)))
    }

    fn send<'a>(&self, spans: impl Iterator<Item = &'a Held> + Clone, essential: bool, items: &mut Items) {
        let parcels = self.pack(spans, essential, items);
        if !parcels.is_empty() {
            items.push((self.place, Item { essential, ..Item::of(Cargo::Spans { parcels, stamping: None }) }));
        }
    }

    /// `None` for a fate that is no decision.
    fn stamping(&self, release: &Release<'_>, ends_with_root: bool, span: Option<DecisionSpan>) -> Option<Stamping> {
        let is_further = release.stated_id.and_then(RecordId::spelled_further).is_some();
        let id = || release.stated_id.map_or_else(|| hex::encode(release.record.0).into(), Box::from);
        release.fate.verdict().map(|_| Stamping {
            fate: release.fate.clone(),
            ends_with_root,
            on_every_span: self.route.stamp_all_spans,
            extra_prefix: self.stamp_prefix.clone(),
            record_id: (is_further || self.stamp_prefix.is_some()).then(id),
            is_repeated: release.decision.is_none() && !self.route.stamp_all_spans,
            feedback: release.feedback.filter(|_| ends_with_root).cloned(),
            decision: span.map(Box::new),
        })
    }
}

impl Routes {
    pub fn new(exporters: &[Exporter]) -> Self {
        let lane = |(place, Exporter { route, .. }): (usize, &Exporter)| Lane {
            place,
            route: route.clone(),
            stamp_prefix: route.stamp_prefix.as_deref().map(Name::new),
            eager: route.records == Selection::All
                && route.apps.is_none()
                && !route.stamp_all_spans
                && !route.attach_logs,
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
            sorts_logs: count(|lane| lane.waits_for_logs() || lane.takes_logs() && !lane.eager) > 0,
            holds_logs: count(Lane::waits_for_logs) > 0,
            holds_all_logs: count(|lane| lane.waits_for_logs() && lane.route.records == Selection::All) > 0,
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

    /// Whether any exporter would get a record of this app that is chosen late.
    pub fn takes_late(&self, app: Option<&Name>) -> bool {
        self.lanes.iter().any(|lane| lane.takes_late() && lane.serves(app))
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
    pub fn pass(&self, spans: &[Held], items: &mut Items) {
        self.lanes.iter().filter(|lane| lane.eager).for_each(|lane| lane.send(lane.owed(spans), false, items));
    }

    /// Whether a record with this fate is worth a [`DecisionSpan`].
    pub fn tells_of(&self, fate: &Fate) -> bool {
        fate.is_chosen() || self.keeps_everything || self.lanes.iter().any(|lane| lane.wants_decision(fate))
    }

    pub fn release(&self, release: Release<'_>, items: &mut Items) {
        let Some(first) = release.fate.at_first() else { return self.release_to(|_| true, &release, items) };
        // All other exporters have had the first decision, and for them it stands.
        self.release_to(Lane::takes_late, &release, items);
        self.release_to(|lane| !lane.takes_late(), &Release { fate: &first.into(), decision: None, ..release }, items);
    }

    fn release_to(&self, is_for: fn(&Lane) -> bool, release: &Release<'_>, items: &mut Items) {
        let Release { fate, tenant, spans, root, ref decision, .. } = *release;
        let (essential, closing) = (fate.is_chosen(), decision.as_ref().filter(|_| fate.verdict().is_some()));
        for lane in self.lanes.iter().filter(|lane| is_for(lane)) {
            let decision_span = closing.filter(|_| lane.wants_decision(fate));
            let wants = lane.wants(fate) && (lane.route.records == Selection::All || !release.is_for_stores);
            if !wants && decision_span.is_none() {
                continue;
            }
            let owed = lane.owed(if wants { spans } else { &[] });
            // Where the root has gone ahead unstamped, another span bears the record's one stamp.
            let in_its_place = || owed.clone().rfind(|held| closing.is_some() && !held.is_log);
            let bearer = owed.clone().find(|held| Some(held.id) == root).or_else(in_its_place);
            let others = owed.clone().filter(|held| bearer.is_none_or(|bearer| !std::ptr::eq(bearer, *held)));
            let mut parcels = lane.pack(others, essential, items);
            parcels.extend(bearer.map(Parcel::from));
            if let Some(span) = closing.filter(|_| wants && bearer.is_none() && lane.route.records == Selection::All) {
                let stamping = lane.stamping(release, false, Some(DecisionSpan { bears_stamp: true, ..span.clone() }));
                items
                    .push((lane.place, Item { essential, ..Item::of(Cargo::Spans { parcels: Vec::new(), stamping }) }));
            }
            let judges = || essential && self.judging(fate.app.as_ref()).any(|judge| judge.place == lane.place);
            let record = closing.filter(|_| judges()).map(|decision| decision.record.of_tenant(tenant));
            if parcels.is_empty() && decision_span.is_none() && record.is_none() {
                continue;
            }
            let stamping = lane.stamping(release, bearer.is_some(), decision_span.cloned());
            items.push((lane.place, Item { cargo: Cargo::Spans { parcels, stamping }, record, essential }));
        }
    }

    /// Context spans, for the exporters that get a record with one of the `new` fates and none of the `served`.
    pub fn context(&self, spans: &[Held], new: &[Arc<Fate>], served: &[Arc<Fate>], items: &mut Items) {
        for lane in self.lanes.iter().filter(|lane| !lane.eager) {
            if new.iter().any(|fate| lane.wants(fate)) && !served.iter().any(|fate| lane.wants(fate)) {
                lane.send(lane.owed(spans), new.iter().any(|fate| fate.is_chosen()), items);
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
        signal == Signal::Logs && self.holds_logs || self.signals.iter().any(|signals| signals.contains(&signal))
    }

    pub fn metrics(&self, request: &[u8], headers: &Forwarded, items: &mut Items) {
        self.whole(Signal::Metrics, request, headers, |_| true, items);
    }

    /// `rest` is the request without the events that belong to records.
    pub fn logs(&self, request: &[u8], rest: &[u8], headers: &Forwarded, items: &mut Items) {
        let waits = |place| self.lanes.iter().any(|lane| lane.place == place && !lane.eager);
        self.whole(Signal::Logs, request, headers, |place| !waits(place), items);
        self.whole(Signal::Logs, rest, headers, |place| waits(place) && !rest.is_empty(), items);
    }

    fn whole(
        &self,
        signal: Signal,
        request: &[u8],
        headers: &Forwarded,
        to: impl Fn(usize) -> bool,
        items: &mut Items,
    ) {
        let mut item = None;
        for place in (0..self.signals.len()).filter(|place| self.signals[*place].contains(&signal) && to(*place)) {
            let item = item.get_or_insert_with(|| {
                let request = Payload::whole(Bytes::copy_from_slice(request));
                Item::of(Cargo::Whole { signal, request, headers: headers.clone() })
            });
            items.push((place, item.clone()));
        }
    }
}
