//! A fleet's ledger, on Valkey or Redis: one throttle, one budget, one pacing factor and one decision a record.
//!
//! A replica makes a round ten times a second. Nothing is told that its storage could still lose.

mod archive;
mod client;
mod exchange;
mod fitness;
mod history;
mod protocol;
mod stream;
#[cfg(test)]
mod tests;

use std::time::Duration;

use redis::aio::MultiplexedConnection;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

pub use client::LedgerError;
pub use fitness::probe;

use self::archive::Archive;
use self::exchange::Exchange;
use self::history::HistoryStream;
use self::stream::{Streams, Telling};
use crate::engine::member::Member;
use crate::logging::warn_seldom;
use crate::record::fleet::Note;
use crate::store::Commits;
use crate::{clock, config, time};

const ROUND: Duration = Duration::from_millis(100);
/// The script holds the server for a few microseconds a claim.
const CLAIMS_A_ROUND: usize = 2000;
/// After an absence, the time that other replicas need to come back too, and to say again what they know.
const CATCHING_UP: Duration = Duration::from_secs(1);
/// Reports are kept this long after they were told, in case a wipe comes before the others have read them.
const REPORTS_KEPT_FOR: Duration = Duration::from_secs(5);

/// Much of what a call costs the server is the same however little it carries, so the script runs less often.
#[derive(Clone, Copy, PartialEq)]
enum Round {
    Whole,
    StreamsAlone,
}

pub struct Ledger {
    settings: config::Ledger,
    member: Member,
    commits: Commits,
    connection: Option<MultiplexedConnection>,
    exchange: Exchange,
    archive: Archive,
    streams: Streams,
    history: HistoryStream,
    /// Since when it has been answering, in this epoch.
    in_touch: Option<Instant>,
    /// When notes last reached the stream with none missed.
    last_told: Instant,
    must_retell: bool,
}

impl Ledger {
    /// It fails only on settings that can never work: a ledger that is away must not keep the service from starting.
    pub fn new(settings: &config::Ledger, member: Member, commits: Commits) -> Result<Self, LedgerError> {
        client::client(settings)?;
        // From here on, changes are kept for the other replicas.
        member.historian().with(|quality| quality.take_untold());
        let (prefix, replica) = (format!("{}:v{}:", settings.prefix, protocol::FORMAT_VERSION), member.replica());
        Ok(Self {
            settings: settings.clone(),
            member,
            archive: Archive::new(&prefix, replica, commits.clone()),
            commits,
            connection: None,
            exchange: Exchange::new(&prefix, replica),
            streams: Streams::new(&prefix, replica),
            history: HistoryStream::new(&prefix),
            in_touch: None,
            last_told: Instant::now(),
            must_retell: true,
        })
    }

    /// Once `stopping` is cancelled, it ends with rounds that leave this replica's final figures.
    pub async fn run(mut self, stopping: CancellationToken) -> Self {
        let mut round = Round::Whole;
        while !stopping.is_cancelled() {
            let was_up = self.member.is_up();
            round = match self.round_of(round).await {
                Ok(has_more) => {
                    if !was_up {
                        tracing::info!("ledger: connected");
                    }
                    let is_urgent = has_more || timeout(ROUND, self.member.urgent().notified()).await.is_ok();
                    let may_rest = round == Round::Whole && !is_urgent && !self.exchange.restoring;
                    if may_rest { Round::StreamsAlone } else { Round::Whole }
                }
                Err(error) => {
                    warn_seldom!(
                        "{error}; records that need the ledger wait for ledger.patience, and are then skipped"
                    );
                    sleep(2 * ROUND).await;
                    Round::Whole
                }
            };
        }
        // What one round decides is told in the next.
        for _ in 0..2 {
            self.hurry();
            if let Err(error) = self.round().await {
                tracing::warn!("{error}; other replicas may not learn of this one's last decisions and costs");
                break;
            }
        }
        self
    }

    /// Has the next round carry what otherwise goes every second or few.
    fn hurry(&mut self) {
        self.exchange.tell_every_app();
        self.archive.hurry();
    }

    /// Returns whether another should follow at once.
    pub async fn round(&mut self) -> Result<bool, LedgerError> {
        self.round_of(Round::Whole).await
    }

    async fn round_of(&mut self, round: Round) -> Result<bool, LedgerError> {
        let member = self.member.clone();
        let (notes, overflowed) = member.take_notes();
        self.must_retell |= overflowed;
        let mut untold = notes;
        let result = self.make_round(round, &member, &mut untold).await;
        member.return_notes(untold);
        if result.is_err() {
            (self.in_touch, self.must_retell) = (None, true);
            member.set_contact(false, false);
        }
        result
    }

    async fn make_round(&mut self, round: Round, member: &Member, notes: &mut Vec<Note>) -> Result<bool, LedgerError> {
        // A connection is put back only after a whole round has worked.
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => {
                let mut connection = client::connect(&self.settings).await?;
                member.set_warning(fitness::eviction(&mut connection).await);
                connection
            }
        };
        let retold = if self.must_retell {
            member.retell(time::millis(self.last_told.elapsed()) + stream::RETAINED, clock::now())
        } else {
            Vec::new()
        };
        let had_v1_peer = self.exchange.has_v1_peer();
        let settled = match round {
            Round::Whole => self.settle_claims(member, &mut connection).await?,
            Round::StreamsAlone if notes.is_empty() && retold.is_empty() => 0,
            Round::StreamsAlone => self.commits.barrier().await.map(|()| 0)?,
        };
        let (mut has_heard_all, mut has_more_history) = (false, false);
        if self.exchange.restoring {
            (self.in_touch, self.must_retell) = (None, true);
            self.streams.rewind();
            self.history.rewind(&member.historian());
        } else {
            let (with_copies, server_time) = (self.exchange.has_v1_peer(), self.exchange.server_time);
            let telling = Telling { notes: [&retold, notes], with_copies, server_time };
            // Together they wake the server once.
            let (mut beside, historian) = (connection.clone(), member.historian());
            let (talked, history) = tokio::join!(
                self.streams.talk(&mut connection, telling, |notes| member.hear(notes, clock::now())),
                self.history.round(&mut beside, &historian),
            );
            has_heard_all = talked?;
            notes.clear();
            // A replica of the first release that has just come has had no copies so far.
            (self.last_told, self.must_retell) = (Instant::now(), with_copies && !had_v1_peer);
            has_more_history = history?;
        }
        let in_touch_for = self.in_touch.get_or_insert_with(Instant::now).elapsed();
        member.set_contact(true, in_touch_for >= CATCHING_UP && has_heard_all);
        if in_touch_for >= REPORTS_KEPT_FOR {
            member.forget_told_reports(time::millis(REPORTS_KEPT_FOR), clock::now());
        }
        self.connection = Some(connection);
        Ok(!has_heard_all || has_more_history || settled > 0 && member.has_claims())
    }

    async fn settle_claims(
        &mut self,
        member: &Member,
        connection: &mut MultiplexedConnection,
    ) -> Result<usize, LedgerError> {
        if let Some(server) = self.exchange.server() {
            self.archive.exchange_if_due(connection, member, server).await?;
        }
        let mut claims = member.take_claims(CLAIMS_A_ROUND);
        let statement =
            member.statement(&claims, |day, overrun| self.exchange.tells_every_app(day, overrun), clock::now());
        let may_grant = self.archive.knows(statement.today.day);
        let answers = match self.commits.barrier().await {
            Ok(()) => self.exchange.call(connection, member, statement, &claims, may_grant).await,
            Err(error) => Err(error.into()),
        };
        let count = answers.as_ref().map_or(0, Vec::len);
        member.return_claims(claims.split_off(count));
        member.settle(claims.into_iter().zip(answers?).collect(), clock::now());
        Ok(count)
    }
}
