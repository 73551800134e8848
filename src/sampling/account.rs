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

impl RecordId {
    pub fn of(id: &str) -> Self {
        let mut trace = [0; 16];
        let lower_case = !id.bytes().any(|byte| byte.is_ascii_uppercase());
        if lower_case && hex::decode_to_slice(id, &mut trace).is_ok() {
            Self(trace)
        } else {
            Self(digest(&[id.as_bytes()]))
        }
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
