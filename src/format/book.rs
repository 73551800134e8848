//! The controller's book: its changes, and its parts.

use prost::{Message, Oneof};

use super::decision::ReportMessage;
use super::ids::{IdMessage, name, text};
use super::spending::{HourMessage, PageMessage, SpendingMessage, TodayMessage};
use super::{number_in, numbered};
use crate::name::Name;
use crate::sampling::account::{Account, Evaluation};
use crate::sampling::book::Change;
use crate::sampling::conversation::Conversation;
use crate::sampling::money::Money;
use crate::sampling::pacing::Pace;
use crate::sampling::report::Subject;
use crate::sampling::restate::{BookEntry, BookPart, Stage, Totals};
use crate::sampling::scores::{Scores, Series};
use crate::sampling::shape::Shape;
use crate::sampling::usage::{Price, Usage};
use crate::time::{Moment, Steady, Wall};

const STAGES: &[Stage] = &[Stage::Undelivered, Stage::Settling, Stage::Settled];

#[derive(Clone, PartialEq, Message)]
pub struct BookMessage {
    #[prost(uint64, tag = "1")]
    wall: u64,
    #[prost(uint64, tag = "2")]
    steady: u64,
    /// For a part that is kept by its age.
    #[prost(uint64, tag = "3")]
    touched: u64,
    #[prost(oneof = "BookKind", tags = "4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18")]
    kind: Option<BookKind>,
}

#[derive(Clone, PartialEq, Oneof)]
enum BookKind {
    #[prost(message, tag = "4")]
    Settle(IdMessage),
    #[prost(message, tag = "5")]
    Slot(SlotMessage),
    #[prost(message, tag = "6")]
    Reserve(ReserveMessage),
    #[prost(message, tag = "7")]
    Delivery(DeliveryMessage),
    #[prost(message, tag = "8")]
    Filed(FiledMessage),
    #[prost(message, tag = "9")]
    Turn(ConversationMessage),
    #[prost(message, tag = "10")]
    Sampled(SampledMessage),
    #[prost(message, boxed, tag = "11")]
    Totals(Box<TotalsMessage>),
    #[prost(message, tag = "12")]
    Account(AccountMessage),
    #[prost(fixed64, tag = "13")]
    SeenReport(u64),
    #[prost(message, tag = "14")]
    Conversation(ConversationMessage),
    #[prost(message, tag = "15")]
    Day(TodayMessage),
    #[prost(string, tag = "16")]
    App(String),
    #[prost(message, tag = "17")]
    Asked(HourMessage),
    #[prost(message, tag = "18")]
    Heard(PageMessage),
}

#[derive(Clone, PartialEq, Message)]
struct SlotMessage {
    #[prost(string, optional, tag = "1")]
    app: Option<String>,
    #[prost(bool, tag = "2")]
    overall: bool,
}

#[derive(Clone, PartialEq, Message)]
struct ReserveMessage {
    #[prost(message, required, tag = "1")]
    record: IdMessage,
    #[prost(string, tag = "2")]
    scope: String,
    #[prost(uint64, tag = "3")]
    amount: u64,
    #[prost(uint32, tag = "4")]
    evaluators: u32,
}

#[derive(Clone, Copy, PartialEq, Message)]
struct DeliveryMessage {
    #[prost(message, required, tag = "1")]
    record: IdMessage,
    #[prost(bool, tag = "2")]
    taken: bool,
}

#[derive(Clone, PartialEq, Message)]
struct FiledMessage {
    #[prost(message, required, tag = "1")]
    report: ReportMessage,
    #[prost(bool, tag = "2")]
    ours: bool,
    #[prost(message, optional, tag = "3")]
    chosen: Option<ChosenMessage>,
    /// Its record was skipped, or is unknown.
    #[prost(bool, tag = "4")]
    is_of_other: bool,
    /// It names no record, and is this app's.
    #[prost(string, optional, tag = "5")]
    of_app: Option<String>,
    #[prost(uint64, optional, tag = "6")]
    app_left: Option<u64>,
}

#[derive(Clone, PartialEq, Message)]
struct ChosenMessage {
    #[prost(string, optional, tag = "1")]
    app: Option<String>,
    #[prost(uint32, tag = "2")]
    day: u32,
    #[prost(double, tag = "3")]
    rate: f64,
    #[prost(fixed64, tag = "4")]
    cluster: u64,
}

#[derive(Clone, PartialEq, Message)]
struct SampledMessage {
    #[prost(string, tag = "1")]
    scope: String,
    #[prost(double, tag = "2")]
    weight: f64,
    #[prost(bool, tag = "3")]
    cut: bool,
}

impl From<&BookEntry> for BookMessage {
    fn from(entry: &BookEntry) -> Self {
        let (at, (touched, kind)) = match entry {
            BookEntry::Change { at, change } => (at, (Steady::default(), change.into())),
            BookEntry::Part { at, part } => (at, part_kind(part)),
        };
        Self { wall: at.wall.0, steady: at.steady.0, touched: touched.0, kind: Some(kind) }
    }
}

impl From<&Change> for BookKind {
    fn from(change: &Change) -> Self {
        match change {
            &Change::Settle(record) => Self::Settle(record.into()),
            &Change::Turn { to, turn } => Self::Day(TodayMessage::of(to, turn)),
            Change::App(app) => Self::App(app.to_string()),
            Change::Asked { hour, asked } => Self::Asked(HourMessage::of(*hour, asked)),
            Change::Heard(page) => Self::Heard(page.into()),
            Change::Slot { app, overall } => Self::Slot(SlotMessage { app: text(app), overall: *overall }),
            Change::Reserve { record, scope, amount, evaluators } => Self::Reserve(ReserveMessage {
                record: (*record).into(),
                scope: scope.to_string(),
                amount: amount.0,
                evaluators: (*evaluators).into(),
            }),
            &Change::Delivery { record, taken } => Self::Delivery(DeliveryMessage { record: record.into(), taken }),
            Change::Report { report, subject, ours, app_left } => Self::Filed(FiledMessage {
                report: report.into(),
                ours: *ours,
                chosen: match *subject {
                    Subject::Chosen { ref app, day, rate, cluster } => {
                        Some(ChosenMessage { app: text(app), day, rate, cluster })
                    }
                    _ => None,
                },
                is_of_other: *subject == Subject::Other,
                of_app: if let Subject::App(app) = subject { Some(app.to_string()) } else { None },
                app_left: app_left.map(|left| left.0),
            }),
            Change::Conversation { id, state } => Self::Turn(ConversationMessage::of(*id, state)),
            Change::Sampled { scope, weight, cut } => {
                Self::Sampled(SampledMessage { scope: scope.to_string(), weight: *weight, cut: *cut })
            }
        }
    }
}

fn part_kind(part: &BookPart) -> (Steady, BookKind) {
    match part {
        BookPart::Totals(totals) => (Steady::default(), BookKind::Totals(Box::new((&**totals).into()))),
        BookPart::Account { record, stage, touched, account } => {
            (*touched, BookKind::Account(AccountMessage::of((*record).into(), *stage, account)))
        }
        BookPart::SeenReport { id, touched } => (*touched, BookKind::SeenReport(*id)),
        BookPart::Conversation { id, touched, state } => {
            (*touched, BookKind::Conversation(ConversationMessage::of(*id, state)))
        }
    }
}

impl BookMessage {
    pub fn read(self) -> Option<BookEntry> {
        let (at, touched) = (Moment { wall: Wall(self.wall), steady: Steady(self.steady) }, Steady(self.touched));
        let (change, part) = (|change| BookEntry::Change { at, change }, |part| BookEntry::Part { at, part });
        Some(match self.kind? {
            BookKind::Settle(record) => change(Change::Settle(record.into())),
            BookKind::Day(today) => change(today.read()),
            BookKind::App(app) => change(Change::App(Name::new(&app))),
            BookKind::Asked(hour) => {
                let (hour, asked) = hour.read();
                change(Change::Asked { hour, asked })
            }
            BookKind::Heard(page) => change(Change::Heard(page.into())),
            BookKind::Slot(SlotMessage { app, overall }) => change(Change::Slot { app: name(app), overall }),
            BookKind::Reserve(ReserveMessage { record, scope, amount, evaluators }) => change(Change::Reserve {
                record: record.into(),
                scope: Name::new(&scope),
                amount: Money(amount),
                evaluators: evaluators as u8,
            }),
            BookKind::Delivery(DeliveryMessage { record, taken }) => {
                change(Change::Delivery { record: record.into(), taken })
            }
            BookKind::Filed(FiledMessage { report, ours, chosen, is_of_other, of_app, app_left }) => {
                let subject = match chosen {
                    Some(ChosenMessage { app, day, rate, cluster }) => {
                        Subject::Chosen { app: name(app), day, rate, cluster }
                    }
                    None if is_of_other => Subject::Other,
                    None => name(of_app).map_or(Subject::Nothing, Subject::App),
                };
                change(Change::Report { report: report.read()?, subject, ours, app_left: app_left.map(Money) })
            }
            BookKind::Turn(turn) => change(Change::Conversation { id: turn.id, state: turn.read() }),
            BookKind::Sampled(SampledMessage { scope, weight, cut }) => {
                change(Change::Sampled { scope: Name::new(&scope), weight, cut })
            }
            BookKind::Totals(totals) => part(BookPart::Totals(Box::new((*totals).into()))),
            BookKind::Account(account) => part(account.read(touched)?),
            BookKind::SeenReport(id) => part(BookPart::SeenReport { id, touched }),
            BookKind::Conversation(known) => {
                part(BookPart::Conversation { id: known.id, touched, state: known.read() })
            }
        })
    }
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct ConversationMessage {
    #[prost(fixed64, tag = "1")]
    pub id: u64,
    #[prost(double, tag = "2")]
    paced_factor: f64,
    #[prost(double, tag = "3")]
    unpaced_factor: f64,
    #[prost(double, tag = "4")]
    highest_paced: f64,
    #[prost(double, tag = "5")]
    highest_unpaced: f64,
    #[prost(bool, optional, tag = "6")]
    admitted: Option<bool>,
}

impl ConversationMessage {
    pub fn of(id: u64, state: &Conversation) -> Self {
        let ([paced_factor, unpaced_factor], [highest_paced, highest_unpaced]) = (state.pace.0, state.highest);
        Self { id, paced_factor, unpaced_factor, highest_paced, highest_unpaced, admitted: state.admitted }
    }

    pub fn read(self) -> Conversation {
        let pace = Pace::checked([self.paced_factor, self.unpaced_factor]);
        Conversation { pace, highest: [self.highest_paced, self.highest_unpaced], admitted: self.admitted }
    }
}

#[derive(Clone, PartialEq, Message)]
struct AccountMessage {
    #[prost(message, required, tag = "1")]
    record: IdMessage,
    #[prost(uint32, tag = "2")]
    stage: u32,
    #[prost(string, optional, tag = "3")]
    scope: Option<String>,
    #[prost(uint32, tag = "4")]
    day: u32,
    #[prost(bool, tag = "5")]
    budgeted: bool,
    #[prost(bool, tag = "6")]
    teaches_price: bool,
    #[prost(uint64, tag = "7")]
    reservation: u64,
    #[prost(uint64, tag = "8")]
    assumed: u64,
    #[prost(uint32, tag = "9")]
    awaited: u32,
    #[prost(bool, tag = "10")]
    delivered: bool,
    #[prost(uint64, tag = "11")]
    posted: u64,
    #[prost(message, repeated, tag = "12")]
    evaluations: Vec<EvaluationMessage>,
}

#[derive(Clone, Copy, PartialEq, Message)]
struct EvaluationMessage {
    #[prost(fixed64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    root: u64,
    #[prost(uint64, tag = "3")]
    parts: u64,
}

impl AccountMessage {
    fn of(record: IdMessage, stage: Stage, account: &Account) -> Self {
        let evaluation = |each: &Evaluation| EvaluationMessage { id: each.id, root: each.root.0, parts: each.parts.0 };
        Self {
            record,
            stage: number_in(STAGES, stage),
            scope: text(&account.scope),
            day: account.day,
            budgeted: account.budgeted,
            teaches_price: account.teaches_price,
            reservation: account.reservation.0,
            assumed: account.assumed.0,
            awaited: account.awaited.into(),
            delivered: account.delivered,
            posted: account.posted.0,
            evaluations: account.evaluations.iter().map(evaluation).collect(),
        }
    }

    fn read(self, touched: Steady) -> Option<BookPart> {
        let evaluation =
            |EvaluationMessage { id, root, parts }| Evaluation { id, root: Money(root), parts: Money(parts) };
        let account = Account {
            scope: name(self.scope),
            day: self.day,
            budgeted: self.budgeted,
            teaches_price: self.teaches_price,
            reservation: Money(self.reservation),
            assumed: Money(self.assumed),
            awaited: self.awaited as u8,
            delivered: self.delivered,
            posted: Money(self.posted),
            evaluations: self.evaluations.into_iter().map(evaluation).collect(),
        };
        Some(BookPart::Account { record: self.record.into(), stage: numbered(STAGES, self.stage)?, touched, account })
    }
}

#[derive(Clone, PartialEq, Message)]
struct TotalsMessage {
    #[prost(message, required, tag = "1")]
    spending: SpendingMessage,
    #[prost(message, repeated, tag = "20")]
    hours: Vec<HourMessage>,
    #[prost(message, required, tag = "2")]
    overall: UsageMessage,
    #[prost(btree_map = "string, message", tag = "3")]
    apps: std::collections::BTreeMap<String, UsageMessage>,
    #[prost(uint64, tag = "4")]
    unbudgeted: u64,
    #[prost(bool, tag = "5")]
    cost_was_reported: bool,
    #[prost(message, repeated, tag = "6")]
    series: Vec<SeriesMessage>,
    #[prost(message, repeated, tag = "7")]
    clusters: Vec<ClusterMessage>,
}

#[derive(Clone, PartialEq, Message)]
struct UsageMessage {
    #[prost(uint64, repeated, tag = "3")]
    slots: Vec<u64>,
    #[prost(double, tag = "4")]
    mean_price: f64,
    #[prost(uint32, tag = "5")]
    price_samples: u32,
    #[prost(double, tag = "6")]
    sampled_weight: f64,
    #[prost(double, tag = "7")]
    cut_weight: f64,
}

#[derive(Clone, PartialEq, Message)]
struct SeriesMessage {
    #[prost(string, tag = "1")]
    app: String,
    #[prost(string, tag = "2")]
    metric: String,
    #[prost(uint32, tag = "3")]
    number: u32,
    #[prost(uint64, tag = "4")]
    count: u64,
    #[prost(double, repeated, tag = "5")]
    sums: Vec<f64>,
}

#[derive(Clone, Copy, PartialEq, Message)]
struct ClusterMessage {
    #[prost(uint32, tag = "1")]
    series: u32,
    #[prost(fixed64, tag = "2")]
    cluster: u64,
    #[prost(uint64, tag = "3")]
    touched: u64,
    #[prost(double, tag = "4")]
    weighted_sum: f64,
    #[prost(double, tag = "5")]
    weight: f64,
}

impl From<&Totals> for TotalsMessage {
    fn from(totals: &Totals) -> Self {
        let series = |((app, metric), &Series { number, count, a, b, aa, ab, bb }): (&(Name, Name), &Series)| {
            let (app, metric) = (app.to_string(), metric.to_string());
            SeriesMessage { app, metric, number, count, sums: vec![a, b, aa, ab, bb] }
        };
        let cluster = |((series, cluster), Steady(touched), &(weighted_sum, weight))| ClusterMessage {
            series,
            cluster,
            touched,
            weighted_sum,
            weight,
        };
        Self {
            spending: (&totals.spending).into(),
            hours: HourMessage::all(&totals.shape),
            overall: (&totals.overall).into(),
            apps: totals.apps.iter().map(|(app, usage)| (app.to_string(), usage.into())).collect(),
            unbudgeted: totals.unbudgeted.0,
            cost_was_reported: totals.cost_was_reported,
            series: totals.scores.series.iter().map(series).collect(),
            clusters: totals.scores.clusters.after(None).map(cluster).collect(),
        }
    }
}

impl From<TotalsMessage> for Totals {
    fn from(totals: TotalsMessage) -> Self {
        let mut scores = Scores::default();
        for SeriesMessage { app, metric, number, count, sums } in totals.series {
            let [a, b, aa, ab, bb] = sums.first_chunk().copied().unwrap_or_default();
            scores.series.insert((Name::new(&app), Name::new(&metric)), Series { number, count, a, b, aa, ab, bb });
        }
        for ClusterMessage { series, cluster, touched, weighted_sum, weight } in totals.clusters {
            scores.clusters.insert((series, cluster), (weighted_sum, weight), Steady(touched));
        }
        Self {
            spending: totals.spending.into(),
            shape: Shape { hours: totals.hours.into_iter().map(HourMessage::read).collect() },
            overall: totals.overall.into(),
            apps: totals.apps.into_iter().map(|(app, usage)| (Name::new(&app), usage.into())).collect(),
            unbudgeted: Money(totals.unbudgeted),
            scores,
            cost_was_reported: totals.cost_was_reported,
        }
    }
}

impl From<&Usage> for UsageMessage {
    fn from(usage: &Usage) -> Self {
        Self {
            slots: usage.slots.iter().map(|taken| taken.0).collect(),
            mean_price: usage.price.mean,
            price_samples: usage.price.samples,
            sampled_weight: usage.sampled_weight,
            cut_weight: usage.cut_weight,
        }
    }
}

impl From<UsageMessage> for Usage {
    fn from(usage: UsageMessage) -> Self {
        Self {
            slots: usage.slots.into_iter().map(Steady).collect(),
            price: Price { mean: usage.mean_price, samples: usage.price_samples },
            sampled_weight: usage.sampled_weight,
            cut_weight: usage.cut_weight,
        }
    }
}
