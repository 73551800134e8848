//! Connections: how many, how slow, and how they end.

use std::convert::Infallible;
use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use http::header::CONNECTION;
use http::{HeaderValue, Version};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::roster::{Roster, Seat};
use super::{Request, Response};
use crate::logging::warn_seldom;
use crate::memory::Meter;

/// The longest a sender may stay silent in a handshake, in its headers or in a body.
pub const SLOW: Duration = Duration::from_secs(30);
/// A connection that brings no request for this long is closed; clients open another when they need one.
const IDLE: Duration = Duration::from_secs(300);
/// How long a connection that has been told to go may stay without a request: an idle gRPC client may not answer
/// the goodbye until it next sends. One that is only old gets longer, for a request that is already on its way.
const GOODBYE: Duration = Duration::from_millis(250);
const UNHURRIED_GOODBYE: Duration = Duration::from_secs(10);
/// The buffers and the task of a connection at rest.
const CONNECTION_BYTES: usize = 48 * 1024;
/// Open files that are kept for storage, exporters, the ledger and the admin port.
const OTHER_FILES: usize = 512;
const STREAMS: u32 = 128;
/// What an HTTP/2 sender may send ahead, and the most that is read at once; each at its least and its most.
const WINDOW: (usize, usize) = (64 << 10, 8 << 20);
const READ: (usize, usize) = (32 << 10, 256 << 10);

/// Hears of a connection that is turned away: a word for the cause, and then the cause with its remedy.
type OnRefusal = Arc<dyn Fn(&'static str, &str) + Send + Sync>;

#[derive(Clone)]
pub struct Connections {
    room: usize,
    limit: usize,
    roster: Roster,
    /// One for each socket: those within the limit, and those that are still giving way.
    sockets: Arc<Semaphore>,
    max_age: Option<Duration>,
    memory: Meter,
    on_refusal: OnRefusal,
    pub(super) closing: CancellationToken,
    dropping: CancellationToken,
}

/// Returns the limit in force. Many systems start a process at 1,024, only for the sake of `select`.
fn raise_open_files() -> usize {
    let maximum = getrlimit(Resource::Nofile).maximum;
    // If it fails, the limit stays as it was.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    getrlimit(Resource::Nofile).current.and_then(|files| files.try_into().ok()).unwrap_or(usize::MAX)
}

fn sockets_for(limit: usize) -> u32 {
    (limit + limit / 8 + 1) as u32
}

impl Connections {
    /// Takes as many connections as fit in `room` bytes and in the limit on open files, which it raises.
    pub fn new(room: usize, memory: Meter) -> Self {
        let files = raise_open_files();
        let limit = (room / CONNECTION_BYTES).min((files - OTHER_FILES.min(files / 2)) / 9 * 8).clamp(1, 1 << 20);
        let sockets = Arc::new(Semaphore::new(sockets_for(limit) as usize));
        let (roster, closing, dropping) = Default::default();
        Self { room, limit, roster, sockets, max_age: None, memory, on_refusal: Arc::new(|_, _| ()), closing, dropping }
    }

    pub fn on_refusal(self, tell: impl Fn(&'static str, &str) + Send + Sync + 'static) -> Self {
        Self { on_refusal: Arc::new(tell), ..self }
    }

    /// The same connections, of which those made through the result end after about `max_age`.
    pub fn ending_after(&self, max_age: Option<Duration>) -> Self {
        Self { max_age, ..self.clone() }
    }

    /// Bytes that are sent ahead wait in buffers before any request counts them. So the more connections are
    /// open, the smaller a new one's buffers are, and together they stay a small part of the room.
    fn builder(&self) -> Builder<TokioExecutor> {
        let window = (self.room / 16 / self.roster.len().max(1)).clamp(WINDOW.0, WINDOW.1);
        let read = (window / 4).clamp(READ.0, READ.1);
        let mut builder = Builder::new(TokioExecutor::new());
        // With a half-closed socket, a sender whose body was cut off can still be told so.
        builder.http1().timer(TokioTimer::new()).header_read_timeout(SLOW).half_close(true).max_buf_size(read);
        builder.http2().timer(TokioTimer::new()).max_concurrent_streams(STREAMS).max_frame_size(read as u32);
        builder.http2().initial_stream_window_size(window as u32).initial_connection_window_size(window as u32);
        builder
    }

    /// Takes no more, lets requests under way finish for `grace`, and drops the rest.
    pub async fn close(&self, grace: Duration) {
        self.closing.cancel();
        let _ = timeout(grace, self.sockets.acquire_many(sockets_for(self.limit))).await;
        self.dropping.cancel();
        let _ = self.sockets.acquire_many(sockets_for(self.limit)).await;
    }

    /// It waits only while many connections are still giving way.
    pub(super) async fn spawn<F>(
        &self,
        stream: TcpStream,
        tls: Option<TlsAcceptor>,
        handle: impl Fn(Request) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = Response> + Send + 'static,
    {
        let Some(Ok(socket)) = self.closing.run_until_cancelled(self.sockets.clone().acquire_owned()).await else {
            return;
        };
        let Some(seat) = self.roster.seat(self.limit) else {
            let (limit, by_memory) = (self.limit, self.room / CONNECTION_BYTES);
            let bound = if limit < by_memory { "the hard limit on open files" } else { "memory_limit_mib" };
            let why = format!("{limit} are open and all are busy; raise {bound}");
            (self.on_refusal)("connections", &why);
            return warn_seldom!("a connection was closed, because {why}");
        };
        let (this, lease) = (self.clone(), self.memory.lease(CONNECTION_BYTES));
        let _ = stream.set_nodelay(true);
        let serving = async move {
            let _held = (socket, lease);
            let Some(tls) = tls else { return this.serve(stream, seat, handle).await };
            match seat.evicted.run_until_cancelled(timeout(SLOW, tls.accept(stream))).await {
                Some(Ok(Ok(stream))) => this.serve(stream, seat, handle).await,
                Some(Ok(Err(error))) if error.kind() == std::io::ErrorKind::InvalidData => {
                    let remedy = "senders must use https, and a client certificate if the receiver asks for one";
                    (this.on_refusal)("tls", &format!("the TLS handshake failed: {error}; {remedy}"));
                    warn_seldom!("a TLS handshake failed: {error}")
                }
                _ => {}
            }
        };
        tokio::spawn(self.dropping.clone().run_until_cancelled_owned(serving));
    }

    async fn serve<F>(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        seat: Arc<Seat>,
        handle: impl Fn(Request) -> F,
    ) where
        F: Future<Output = Response> + Send + 'static,
    {
        // Connections that began together must not all end together.
        let max_age = self.max_age.map(|age| age.saturating_add((age / 10).mul_f64(rand::random())));
        let (began, is_http1) = (Instant::now(), AtomicBool::new(false));
        let service = service_fn(|request: Request| {
            let can_say_close = request.version() < Version::HTTP_2;
            is_http1.store(can_say_close, Relaxed);
            let (busy, response) = (seat.begin_request(), handle(request));
            async move {
                let (_busy, mut response) = (busy, response.await);
                if can_say_close && max_age.is_some_and(|age| began.elapsed() >= age) {
                    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                }
                Ok::<_, Infallible>(response)
            }
        });
        let grown_old = async {
            let Some(age) = max_age else { return pending().await };
            sleep(age).await;
            // HTTP/1 can say goodbye only in a response. Closing without one races with the next request.
            if is_http1.load(Relaxed) {
                sleep(UNHURRIED_GOODBYE.min(age / 2)).await;
            }
        };
        let builder = self.builder();
        let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
        let patience = tokio::select! {
            _ = connection.as_mut() => return,
            () = grown_old => UNHURRIED_GOODBYE,
            () = unused(&seat) => GOODBYE,
            () = seat.evicted.cancelled() => GOODBYE,
            () = self.closing.cancelled() => GOODBYE,
        };
        connection.as_mut().graceful_shutdown();
        let mut quiet_since = Instant::now();
        while timeout(GOODBYE, connection.as_mut()).await.is_err() {
            if seat.is_busy() {
                quiet_since = Instant::now();
            } else if quiet_since.elapsed() >= patience || self.closing.is_cancelled() || seat.evicted.is_cancelled() {
                return;
            }
        }
    }
}

async fn unused(seat: &Seat) {
    sleep(SLOW).await;
    let mut seen = 0;
    while seat.requests() > seen || seat.is_busy() {
        seen = seat.requests();
        sleep(IDLE).await;
    }
}
