//! Each day's spend and each hour's demand, for storage and for a fleet.

use prost::Message;

use super::ids::name;
use super::{number_in, numbered};
use crate::name::Name;
use crate::sampling::book::Change;
use crate::sampling::money::Money;
use crate::sampling::scopes::ByScope;
use crate::sampling::shape::{Asked, Hour, HourAsked, Shape};
use crate::sampling::spending::{Carried, FleetLine, FleetPage, Line, Page, Spending};
use crate::sampling::today::{Today, Turn};
use crate::sampling::usage::Spend;
use crate::time::Wall;

const TURNS: &[Turn] = &[Turn::Midnight, Turn::Zone, Turn::Step];

fn app(scope: Option<&Name>) -> Option<String> {
    scope.map(|app| app.to_string())
}

/// Demand that is no finite number of 0 or more would spoil every sum that it came into.
pub fn amount(value: f64) -> f64 {
    if value.is_finite() { value.max(0.0) } else { 0.0 }
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct TodayMessage {
    #[prost(uint32, tag = "1")]
    day: u32,
    #[prost(uint64, tag = "2")]
    starts: u64,
    #[prost(uint64, tag = "3")]
    ends: u64,
    #[prost(uint32, optional, tag = "4")]
    left: Option<u32>,
    #[prost(bool, tag = "5")]
    leapt: bool,
    /// In a change, how it came.
    #[prost(uint32, tag = "6")]
    turn: u32,
}

impl TodayMessage {
    pub fn of(today: Today, turn: Turn) -> Self {
        let Today { day, starts, ends, left, leapt } = today;
        Self { day, starts: starts.0, ends: ends.0, left, leapt, turn: number_in(TURNS, turn) }
    }

    fn today(self) -> Today {
        Today { day: self.day, starts: Wall(self.starts), ends: Wall(self.ends), left: self.left, leapt: self.leapt }
    }

    pub fn read(self) -> Change {
        Change::Turn { to: self.today(), turn: numbered(TURNS, self.turn).unwrap_or(Turn::Step) }
    }
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct SpendMessage {
    #[prost(uint64, tag = "1")]
    spent: u64,
    #[prost(uint64, tag = "2")]
    reserved: u64,
    #[prost(uint64, tag = "3")]
    overrun: u64,
}

impl From<Spend> for SpendMessage {
    fn from(spend: Spend) -> Self {
        Self { spent: spend.spent.0, reserved: spend.reserved.0, overrun: spend.overrun.0 }
    }
}

impl From<SpendMessage> for Spend {
    fn from(spend: SpendMessage) -> Self {
        Self { spent: Money(spend.spent), reserved: Money(spend.reserved), overrun: Money(spend.overrun) }
    }
}

#[derive(Clone, PartialEq, Message)]
pub struct PageMessage {
    #[prost(uint32, tag = "1")]
    day: u32,
    #[prost(bool, tag = "2")]
    kept: bool,
    #[prost(message, repeated, tag = "3")]
    lines: Vec<LineMessage>,
}

#[derive(Clone, PartialEq, Message)]
struct LineMessage {
    #[prost(string, optional, tag = "1")]
    app: Option<String>,
    /// In storage, the other replicas'. On a fleet's page, the whole fleet's.
    #[prost(message, required, tag = "2")]
    heard_spend: SpendMessage,
    #[prost(uint64, tag = "3")]
    heard: u64,
    /// Only in storage.
    #[prost(message, optional, tag = "4")]
    own: Option<SpendMessage>,
    /// Only on a fleet's page.
    #[prost(uint64, tag = "5")]
    carried: u64,
}

impl From<&FleetPage> for PageMessage {
    fn from(page: &FleetPage) -> Self {
        let line = |(scope, line): (_, &FleetLine)| LineMessage {
            app: app(scope),
            heard_spend: line.spend.into(),
            heard: line.heard.0,
            own: None,
            carried: line.carried.0,
        };
        Self { day: page.day, kept: page.kept, lines: page.lines.iter().map(line).collect() }
    }
}

impl From<PageMessage> for FleetPage {
    fn from(page: PageMessage) -> Self {
        let line = |LineMessage { app, heard_spend, heard, carried, .. }| {
            (name(app), FleetLine { spend: heard_spend.into(), heard: Wall(heard), carried: Money(carried) })
        };
        Self { day: page.day, kept: page.kept, lines: page.lines.into_iter().map(line).collect() }
    }
}

#[derive(Clone, PartialEq, Message)]
pub struct SpendingMessage {
    #[prost(message, required, tag = "1")]
    today: TodayMessage,
    #[prost(message, repeated, tag = "2")]
    pages: Vec<PageMessage>,
    #[prost(message, repeated, tag = "3")]
    carried: Vec<CarriedMessage>,
}

#[derive(Clone, PartialEq, Message)]
struct CarriedMessage {
    #[prost(string, optional, tag = "1")]
    app: Option<String>,
    #[prost(sint64, tag = "2")]
    day: i64,
    #[prost(sint64, tag = "3")]
    month: i64,
}

impl From<&Spending> for SpendingMessage {
    fn from(spending: &Spending) -> Self {
        let line = |(scope, line): (Option<&Name>, &Line)| LineMessage {
            app: app(scope),
            heard_spend: line.others.into(),
            heard: line.heard.0,
            own: Some(line.own.into()),
            carried: 0,
        };
        let page = |(&day, page): (&u32, &Page)| PageMessage {
            day,
            kept: page.kept,
            lines: page.lines.iter().map(line).collect(),
        };
        let carried = |(scope, &Carried { day, month }): (_, &Carried)| CarriedMessage { app: app(scope), day, month };
        Self {
            today: TodayMessage::of(*spending.today(), Turn::Midnight),
            pages: spending.pages().iter().map(page).collect(),
            carried: spending.all_carried().iter().map(carried).collect(),
        }
    }
}

impl From<SpendingMessage> for Spending {
    fn from(spending: SpendingMessage) -> Self {
        let line = |LineMessage { app, heard_spend, heard, own, .. }| {
            (name(app), Line { own: own.unwrap_or_default().into(), others: heard_spend.into(), heard: Wall(heard) })
        };
        let page =
            |PageMessage { day, kept, lines }| (day, Page { kept, lines: lines.into_iter().map(line).collect() });
        let carried = |CarriedMessage { app, day, month }| (name(app), Carried { day, month });
        Self::from_parts(
            spending.today.today(),
            spending.pages.into_iter().map(page).collect(),
            spending.carried.into_iter().map(carried).collect(),
        )
    }
}

#[derive(Clone, PartialEq, Message)]
pub struct HourMessage {
    #[prost(uint32, tag = "1")]
    hour: u32,
    #[prost(bool, tag = "2")]
    watched: bool,
    #[prost(message, repeated, tag = "3")]
    asked: Vec<AskedMessage>,
}

#[derive(Clone, PartialEq, Message)]
struct AskedMessage {
    #[prost(string, optional, tag = "1")]
    app: Option<String>,
    #[prost(double, tag = "2")]
    paced: f64,
    #[prost(double, tag = "3")]
    unpaced: f64,
}

impl HourMessage {
    pub fn of(hour: Hour, known: &HourAsked) -> Self {
        let asked = |(scope, &[paced, unpaced]): (_, &Asked)| AskedMessage { app: app(scope), paced, unpaced };
        Self { hour, watched: known.watched, asked: known.asked.iter().map(asked).collect() }
    }

    pub fn all(shape: &Shape) -> Vec<Self> {
        shape.hours.iter().map(|(hour, known)| Self::of(*hour, known)).collect()
    }

    pub fn read(self) -> (Hour, HourAsked) {
        let asked = self.asked.into_iter().map(|each| (name(each.app), [each.paced, each.unpaced].map(amount)));
        (self.hour, HourAsked { watched: self.watched, asked: ByScope::from_iter(asked) })
    }
}
