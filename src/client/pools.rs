//! Spreads requests over a name's addresses, and follows the name when they change.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::ClientConfig;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use super::dial::{Dialer, Way};
use super::host_and_port;

pub const LOOK_UP_EVERY: Duration = Duration::from_secs(10);
/// While addresses are known, a resolver that hangs is waited for no longer than this.
const LONGEST_LOOK_UP: Duration = Duration::from_secs(1);
/// An address that failed is passed over for this long, if there is another.
pub const SHUNNED_FOR: Duration = Duration::from_secs(30);
/// New connections find the servers that have joined behind one address, as behind a Kubernetes Service.
const MAX_AGE: Duration = Duration::from_secs(300);
/// Shorter than the minute after which load balancers commonly drop an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(50);

/// The connections to one address. Once it is dropped, each closes when its request has been answered.
pub type Pool = Arc<Client<HttpsConnector<Dialer>, Full<Bytes>>>;

pub struct Pools {
    way: Arc<Way>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// In the resolver's order.
    addresses: Vec<SocketAddr>,
    look_up_at: Option<Instant>,
    peers: Vec<Peer>,
    turn: usize,
}

struct Peer {
    address: SocketAddr,
    shunned_until: Instant,
    open: Option<Open>,
}

struct Open {
    pool: Pool,
    since: Instant,
    tls: Arc<ClientConfig>,
}

impl Pools {
    pub fn new(way: Arc<Way>) -> Self {
        Self { way, state: Mutex::new(State { turn: rand::random::<u16>().into(), ..State::default() }) }
    }

    pub async fn next(&self, now: Instant) -> io::Result<Pool> {
        let look_up = async { Ok(tokio::net::lookup_host(host_and_port(self.way.first_hop())).await?.collect()) };
        self.next_among(look_up, now).await
    }

    /// `look_up` is awaited only when one is due.
    pub async fn next_among(
        &self,
        look_up: impl Future<Output = io::Result<Vec<SocketAddr>>>,
        now: Instant,
    ) -> io::Result<Pool> {
        let state = &mut *self.state.lock().await;
        if state.peers.is_empty() {
            state.follow(look_up.await?, now);
        } else if state.look_up_at.is_none_or(|due| due <= now) {
            // The addresses that worked outlast a resolver that is away.
            let found = timeout(LONGEST_LOOK_UP, look_up).await.ok().and_then(Result::ok);
            state.follow(found.unwrap_or_default(), now);
        }

        let count = state.peers.len();
        let in_turn = (1..=count).map(|step| (state.turn + step) % count);
        state.turn =
            in_turn.min_by_key(|&place| state.peers[place].shunned_until.max(now)).ok_or(io::ErrorKind::NotFound)?;
        let (peer, tls) = (&mut state.peers[state.turn], self.way.tls.current());
        peer.open.take_if(|open| now >= open.since + MAX_AGE || !Arc::ptr_eq(&open.tls, &tls));
        let open = peer.open.get_or_insert_with(|| {
            let others = state.addresses.iter().copied().filter(|address| *address != peer.address);
            Open { pool: self.pool([peer.address].into_iter().chain(others).collect(), &tls), since: now, tls }
        });
        Ok(open.pool.clone())
    }

    /// After a request got no answer: its connection may be dead, and the name may have moved.
    pub async fn shun(&self, pool: &Pool, now: Instant) {
        let state = &mut *self.state.lock().await;
        for peer in &mut state.peers {
            if peer.open.take_if(|open| Arc::ptr_eq(&open.pool, pool)).is_some() {
                (peer.shunned_until, state.look_up_at) = (now + SHUNNED_FOR, None);
            }
        }
    }

    fn pool(&self, addresses: Vec<SocketAddr>, tls: &ClientConfig) -> Pool {
        let mut builder = Client::builder(TokioExecutor::new());
        builder.timer(TokioTimer::new()).pool_timer(TokioTimer::new()).pool_idle_timeout(IDLE_TIMEOUT);
        builder.http2_only(self.way.is_grpc).http1_title_case_headers(self.way.is_relayed());
        Arc::new(builder.build(self.way.connector(addresses, tls)))
    }
}

impl State {
    fn follow(&mut self, addresses: Vec<SocketAddr>, now: Instant) {
        self.look_up_at = Some(now + LOOK_UP_EVERY);
        let Some(first) = addresses.first() else { return };
        // A connection may have fallen back on an address that has gone.
        if self.addresses.iter().any(|old| !addresses.contains(old)) {
            self.peers.clear();
        }
        // A server's addresses in the other family are the same server again, and only a fallback.
        for &address in addresses.iter().filter(|address| address.is_ipv4() == first.is_ipv4()) {
            if self.peers.iter().all(|peer| peer.address != address) {
                self.peers.push(Peer { address, shunned_until: now, open: None });
            }
        }
        self.addresses = addresses;
    }
}
