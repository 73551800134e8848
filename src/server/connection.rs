//! Connections: how many, how slow, and how they end.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::{Request, Response};
use crate::logging::warn_seldom;
use crate::memory::Meter;

/// The longest a sender may stay silent in a handshake, in its headers or in a body.
pub const SLOW: Duration = Duration::from_secs(30);
/// A connection that brings no request for this long is closed; clients open another when they need one.
const IDLE: Duration = Duration::from_secs(300);
/// The buffers and the task of a connection at rest.
const CONNECTION_BYTES: usize = 48 * 1024;
const STREAMS: u32 = 128;
/// What an HTTP/2 sender may send ahead, and the most that is read at once; each at its least and its most.
const WINDOW: (usize, usize) = (64 << 10, 8 << 20);
const READ: (usize, usize) = (32 << 10, 256 << 10);

#[derive(Clone)]
pub struct Connections {
    limit: u32,
    permits: Arc<Semaphore>,
    memory: Meter,
    pub(super) closing: CancellationToken,
    dropping: CancellationToken,
}

impl Connections {
    /// Takes as many connections as fit in `room` bytes.
    pub fn new(room: usize, memory: Meter) -> Self {
        let limit = (room / CONNECTION_BYTES).min(1 << 20);
        let (permits, (closing, dropping)) = (Arc::new(Semaphore::new(limit)), Default::default());
        Self { limit: limit as u32, permits, memory, closing, dropping }
    }

    /// Bytes that are sent ahead wait in buffers before any request counts them. So the more connections are
    /// open, the smaller a new one's buffers are, and together they stay a small part of the room.
    fn builder(&self) -> Builder<TokioExecutor> {
        let open = (self.limit as usize - self.permits.available_permits()).max(1);
        let window = (self.limit as usize * CONNECTION_BYTES / 16 / open).clamp(WINDOW.0, WINDOW.1);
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
        let _ = timeout(grace, self.permits.acquire_many(self.limit)).await;
        self.dropping.cancel();
        let _ = self.permits.acquire_many(self.limit).await;
    }

    pub(super) fn spawn<F>(
        &self,
        stream: TcpStream,
        tls: Option<TlsAcceptor>,
        handle: impl Fn(Request) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = Response> + Send + 'static,
    {
        let Ok(permit) = self.permits.clone().try_acquire_owned() else {
            return warn_seldom!("a connection was closed, because {} are open; raise memory_limit_mib", self.limit);
        };
        let (this, lease) = (self.clone(), self.memory.lease(CONNECTION_BYTES));
        let _ = stream.set_nodelay(true);
        let serving = async move {
            let _held = (permit, lease);
            let Some(tls) = tls else { return this.serve(stream, handle).await };
            match timeout(SLOW, tls.accept(stream)).await {
                Ok(Ok(stream)) => this.serve(stream, handle).await,
                Ok(Err(error)) if error.kind() == std::io::ErrorKind::InvalidData => {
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
        handle: impl Fn(Request) -> F,
    ) where
        F: Future<Output = Response> + Send + 'static,
    {
        // Each request under way holds a clone.
        let used = Arc::new(AtomicBool::new(false));
        let service = service_fn(|request| {
            used.store(true, Relaxed);
            let (under_way, response) = (used.clone(), handle(request));
            async move {
                let _under_way = under_way;
                Ok::<_, Infallible>(response.await)
            }
        });
        let unused = async {
            sleep(SLOW).await;
            while used.swap(false, Relaxed) || Arc::strong_count(&used) > 1 {
                sleep(IDLE).await;
            }
        };
        let builder = self.builder();
        let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
        tokio::select! {
            _ = connection.as_mut() => return,
            _ = self.closing.run_until_cancelled(unused) => connection.as_mut().graceful_shutdown(),
        }
        // An idle gRPC client may not answer the goodbye until it next sends.
        while timeout(Duration::from_millis(250), connection.as_mut()).await.is_err() && Arc::strong_count(&used) > 1 {}
    }
}
