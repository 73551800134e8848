//! The book for storage: its changes, and the book itself a slice at a time.
//!
//! A part overwrites what it names and nothing else, so changes may come between the parts. Read back without the
//! book that came before, those changes put the totals wrong, which is why the totals come first and last.

use std::collections::BTreeMap;

use super::account::{Account, RecordId};
use super::book::{Book, Change};
use super::conversation::Conversation;
use super::gate::Gate;
use super::money::Money;
use super::recent::Recent;
use super::scores::Scores;
use super::shape::Shape;
use super::spending::Spending;
use super::usage::Usage;
use crate::name::Name;
use crate::time::{Moment, Steady};

#[derive(Debug)]
pub(crate) enum BookEntry {
    Change { at: Moment, change: Change },
    Part { at: Moment, part: BookPart },
}

#[derive(Debug)]
pub(crate) enum BookPart {
    Totals(Box<Totals>),
    Account { record: RecordId, stage: Stage, touched: Steady, account: Account },
    SeenReport { id: u64, touched: Steady },
    Conversation { id: u64, touched: Steady, state: Conversation },
}

/// All whose size does not grow with the traffic.
#[derive(Debug)]
pub(crate) struct Totals {
    pub spending: Spending,
    pub shape: Shape,
    pub overall: Usage,
    pub apps: BTreeMap<Name, Usage>,
    pub unbudgeted: Money,
    pub scores: Scores,
    pub cost_was_reported: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Stage {
    Undelivered,
    Settling,
    Settled,
}

/// How far the book has been restated. A key is the last that was.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) enum BookCursor {
    #[default]
    Start,
    Accounts(Option<RecordId>),
    SeenReports(Option<u64>),
    Conversations(Option<u64>),
    End,
}

impl Book {
    fn accounts(&mut self, stage: Stage) -> &mut Recent<RecordId, Account> {
        match stage {
            Stage::Undelivered => &mut self.undelivered,
            Stage::Settling => &mut self.settling,
            Stage::Settled => &mut self.settled,
        }
    }

    fn totals(&self) -> BookPart {
        BookPart::Totals(Box::new(Totals {
            spending: self.spending.clone(),
            shape: self.shape.clone(),
            overall: self.overall.clone(),
            apps: self.apps.clone(),
            unbudgeted: self.unbudgeted,
            scores: self.scores.clone(),
            cost_was_reported: self.cost_was_reported,
        }))
    }

    /// Through all stages at once, since an account may change its stage between two slices.
    fn accounts_after(&self, last: Option<RecordId>, count: usize) -> Vec<(RecordId, BookPart)> {
        let stages = [
            (Stage::Undelivered, &self.undelivered),
            (Stage::Settling, &self.settling),
            (Stage::Settled, &self.settled),
        ];
        let mut next = Vec::new();
        for (stage, accounts) in stages {
            next.extend(accounts.after(last).take(count).map(|found| (stage, found)));
        }
        next.sort_unstable_by_key(|(_, (record, ..))| *record);
        let part = |(stage, (record, touched, account)): (_, (_, _, &Account))| {
            (record, BookPart::Account { record, stage, touched, account: account.clone() })
        };
        next.into_iter().take(count).map(part).collect()
    }
}

/// Writes the parts, and returns the last one's key.
fn write_all<K>(parts: impl IntoIterator<Item = (K, BookPart)>, write: &mut impl FnMut(BookPart)) -> Option<K> {
    parts.into_iter().fold(None, |_, (key, part)| {
        write(part);
        Some(key)
    })
}

impl Gate {
    /// Writes up to `count` parts, and returns where to go on; `None` when that was all.
    pub fn restate(&self, from: BookCursor, count: usize, mut write: impl FnMut(BookEntry)) -> Option<BookCursor> {
        use BookCursor::{Accounts, Conversations, End, SeenReports, Start};
        let (book, at) = (&self.book, self.moment());
        let write = &mut |part| write(BookEntry::Part { at, part });
        Some(match from {
            Start | End => {
                write(book.totals());
                return matches!(from, Start).then_some(Accounts(None));
            }
            Accounts(last) => {
                write_all(book.accounts_after(last, count), write).map_or(SeenReports(None), |id| Accounts(Some(id)))
            }
            SeenReports(last) => {
                let seen = book.seen_reports.after(last).take(count);
                let parts = seen.map(|(id, touched, ())| (id, BookPart::SeenReport { id, touched }));
                write_all(parts, write).map_or(Conversations(None), |id| SeenReports(Some(id)))
            }
            Conversations(last) => {
                let known = book.conversations.after(last).take(count);
                let parts = known.map(|(id, touched, &state)| (id, BookPart::Conversation { id, touched, state }));
                write_all(parts, write).map_or(End, |id| Conversations(Some(id)))
            }
        })
    }

    /// Applies what storage kept.
    pub fn restore(&mut self, entry: BookEntry) {
        let (BookEntry::Change { at, .. } | BookEntry::Part { at, .. }) = entry;
        let book = &mut self.book;
        self.wall = at.wall;
        book.advance(at.steady, &self.config, self.room);
        match entry {
            BookEntry::Change { change, .. } => book.apply(change, &self.config),
            BookEntry::Part { part: BookPart::Totals(totals), .. } => {
                let Totals { spending, shape, overall, apps, unbudgeted, scores, cost_was_reported } = *totals;
                *book = Book {
                    spending,
                    shape,
                    overall,
                    apps,
                    unbudgeted,
                    scores,
                    cost_was_reported,
                    ..std::mem::take(book)
                };
            }
            BookEntry::Part { part: BookPart::Account { record, stage, touched, account }, .. } => {
                book.take_account(&record);
                book.accounts(stage).insert(record, account, touched);
            }
            BookEntry::Part { part: BookPart::SeenReport { id, touched }, .. } => {
                book.seen_reports.insert(id, (), touched)
            }
            BookEntry::Part { part: BookPart::Conversation { id, touched, state }, .. } => {
                book.conversations.insert(id, state, touched)
            }
        }
    }
}
