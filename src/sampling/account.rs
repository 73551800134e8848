//! The money of one record: what was reserved for it, and what its evaluators reported.

use super::draw::digest;
use super::money::Money;
use super::usage::Spend;
use crate::name::Name;
use crate::time::Day;

/// A record has one evaluation for each metric. Past this many they are added up as one.
const MAX_EVALUATIONS: usize = 64;

/// A record's id in a fixed size: a trace id as itself, any other id hashed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct RecordId(pub [u8; 16]);

/// Some backends show trace ids in upper case, and MLflow after `tr-`.
pub(crate) fn as_trace_id(id: &str) -> Option<String> {
    let id = id.strip_prefix("tr-").unwrap_or(id);
    (id.len() == 32 && hex::decode(id).is_ok()).then(|| id.to_ascii_lowercase())
}

impl RecordId {
    pub fn of(id: &str) -> Self {
        let mut trace = [0; 16];
        let lower_case = !id.bytes().any(|byte| byte.is_ascii_uppercase());
        if lower_case && hex::decode_to_slice(id, &mut trace).is_ok() {
            Self(trace)
        } else if let Some((trace, root)) = Self::spelled_further(id).filter(|_| lower_case) {
            Self::further(trace, root)
        } else {
            Self(digest(&[id.as_bytes()]))
        }
    }

    /// The trace and the root in `TRACE-SPAN`, which is the id of a further record in one trace.
    pub fn spelled_further(id: &str) -> Option<([u8; 16], [u8; 8])> {
        let ((trace, root), mut ids) = (id.split_once('-')?, ([0; 16], [0; 8]));
        hex::decode_to_slice(trace, &mut ids.0).and(hex::decode_to_slice(root, &mut ids.1)).ok().map(|()| ids)
    }

    /// It is of its trace's [family](Self::family).
    pub fn further(trace: [u8; 16], root: [u8; 8]) -> Self {
        // Ids that a sender counts up would otherwise run into those of its other traces.
        let spread = u128::from(u64::from_be_bytes(root).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        Self((u128::from_be_bytes(trace) ^ (spread << 64 | spread)).to_be_bytes())
    }

    /// The same for all records of a trace that state no id.
    pub fn family(self) -> u64 {
        let id = u128::from_be_bytes(self.0);
        (id >> 64) as u64 ^ id as u64
    }

    /// What a tenant's record has its account under, since two tenants may number their records alike.
    pub fn of_tenant(self, tenant: u32) -> Self {
        Self((u128::from_be_bytes(self.0) ^ (u128::from(tenant) << 96)).to_be_bytes())
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum CostSource {
    Posted,
    EvaluationRoot(u64),
    EvaluationPart(u64),
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Account {
    /// The app whose limits it also counts against.
    pub scope: Option<Name>,
    pub day: Day,
    pub budgeted: bool,
    /// Whether it is a chosen record, from which a price may be learned.
    pub teaches_price: bool,
    pub reservation: Money,
    /// A reservation that became spent, because nothing above zero was reported.
    pub assumed: Money,
    /// Evaluators that have neither taken nor refused the record.
    pub awaited: u8,
    pub delivered: bool,
    pub posted: Money,
    pub evaluations: Vec<Evaluation>,
}

#[derive(Debug, Clone)]
pub(crate) struct Evaluation {
    pub id: u64,
    pub root: Money,
    pub parts: Money,
}

impl Account {
    pub fn new(scope: Option<Name>, day: Day, budgeted: bool) -> Self {
        Self { teaches_price: scope.is_some(), scope, day, budgeted, ..Self::default() }
    }

    /// For what an app spent on an evaluation that names no record, which says nothing of a record's price.
    pub fn for_no_record(app: Name, day: Day) -> Self {
        Self { teaches_price: false, ..Self::new(Some(app), day, true) }
    }

    pub fn add(&mut self, source: CostSource, amount: Money) {
        match source {
            CostSource::Posted => self.posted += amount,
            CostSource::EvaluationRoot(id) => self.evaluation(id).root += amount,
            CostSource::EvaluationPart(id) => self.evaluation(id).parts += amount,
        }
    }

    /// Whether another cost of the same evaluation has come.
    pub fn has_evaluation_of(&self, source: CostSource) -> bool {
        matches!(source, CostSource::EvaluationRoot(id) | CostSource::EvaluationPart(id)
if self.evaluations.iter().any(|known| known.id == id))
    }

    fn evaluation(&mut self, id: u64) -> &mut Evaluation {
        let place = self.evaluations.iter().position(|known| known.id == id).unwrap_or(self.evaluations.len());
        if place == self.evaluations.len() && place < MAX_EVALUATIONS {
            self.evaluations.reserve_exact(1);
            self.evaluations.push(Evaluation { id, root: Money::ZERO, parts: Money::ZERO });
        }
        &mut self.evaluations[place.min(MAX_EVALUATIONS - 1)]
    }

    /// TruLens leaves only the last call's cost on a root, and other evaluators report on the root alone.
    pub fn reported(&self) -> Money {
        let by_spans = self.evaluations.iter().fold(Money::ZERO, |sum, each| sum + each.root.max(each.parts));
        by_spans.max(self.posted)
    }

    pub fn spend(&self) -> Spend {
        let spent = self.reported().max(self.assumed);
        Spend { spent, reserved: self.reservation - spent, overrun: Money::ZERO }
    }
}
