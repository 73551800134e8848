//! An OTLP backend on loopback, for HTTP and gRPC on one port.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTracePartialSuccess;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet};
use tonic::Code;
use tonic::body::Body;

use super::*;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Mode {
    #[default]
    Accept,
    /// 503 or `UNAVAILABLE`, which a sender tries again.
    Fail,
    /// 400 or `INVALID_ARGUMENT`, which is final.
    Refuse,
    /// Takes a request, but says that it rejected this many of its spans.
    RejectSpans(i64),
    /// 413 or `RESOURCE_EXHAUSTED` above this many bytes, uncompressed.
    LimitSize(usize),
    /// Drops each connection without an answer. The port stays bound, so that no other test is given it.
    Down,
}

/// A request that the backend took.
#[derive(Debug, Clone)]
pub struct Received {
    pub path: String,
    pub headers: HeaderMap,
    /// Unframed and inflated.
    pub body: Bytes,
}

impl Received {
    pub fn is_traces(&self) -> bool {
        self.path.ends_with("/traces") || self.path == GRPC_TRACES
    }

    pub fn traces(&self) -> ExportTraceServiceRequest {
        if self.headers["content-type"] == JSON {
            serde_json::from_slice(&self.body).unwrap()
        } else {
            Message::decode(self.body.clone()).unwrap()
        }
    }
}

#[derive(Default)]
struct State {
    mode: Mode,
    received: Vec<Received>,
    turned_away: usize,
}

pub struct Backend {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
    server: JoinHandle<()>,
}

impl Backend {
    pub fn start() -> Self {
        Self::in_mode(Mode::Accept)
    }

    pub fn in_mode(mode: Mode) -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let state = Arc::new(Mutex::new(State { mode, ..State::default() }));
        Self { address: listener.local_addr().unwrap(), server: RUNTIME.spawn(serve(listener, state.clone())), state }
    }

    pub fn set(&self, mode: Mode) {
        self.state.lock().mode = mode;
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The settings of an `otlp_http` or `otlp_grpc` exporter to here that retries quickly, with `more` on top.
    pub fn exporter(&self, more: Value) -> Value {
        let retry = json!({"initial_interval": "20ms", "max_interval": "100ms"});
        merged(json!({"endpoint": self.url(), "retry_on_failure": retry}), more)
    }

    pub fn received(&self) -> Vec<Received> {
        self.state.lock().received.clone()
    }

    /// How many requests it did not take.
    pub fn turned_away(&self) -> usize {
        self.state.lock().turned_away
    }

    pub fn requests(&self) -> Vec<ExportTraceServiceRequest> {
        self.received().iter().filter(|request| request.is_traces()).map(Received::traces).collect()
    }

    /// In order of arrival.
    pub fn spans(&self) -> Vec<Span> {
        self.requests().iter().flat_map(spans_of).cloned().collect()
    }

    /// The trace and span numbers of what it took, sorted.
    pub fn numbers(&self) -> Vec<(u64, u64)> {
        let mut numbers: Vec<_> = self.spans().iter().map(Span::numbers).collect();
        numbers.sort();
        numbers
    }

    /// The decision spans by record id. A record that has two fails the test.
    #[track_caller]
    pub fn decisions(&self) -> BTreeMap<String, Span> {
        let mut decisions = BTreeMap::new();
        for span in self.spans().into_iter().filter(Span::is_decision) {
            let id = span.record_id();
            assert!(decisions.insert(id.clone(), span).is_none(), "{id} was decided twice");
        }
        decisions
    }

    /// Waits for at least this many.
    #[track_caller]
    pub fn wait_for_spans(&self, count: usize) -> Vec<Span> {
        wait_for_some(&format!("{count} spans"), || Some(self.spans()).filter(|spans| spans.len() >= count))
    }
}

impl Drop for Backend {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn serve(listener: TcpListener, state: Arc<Mutex<State>>) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        let state = state.clone();
        let _ = stream.set_nodelay(true);
        connections.spawn(async move {
            let service = hyper::service::service_fn(|request| answer(state.clone(), request));
            auto::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(stream), service).await
        });
    }
}

async fn answer(state: Arc<Mutex<State>>, request: Request<Incoming>) -> std::io::Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let body = body.collect().await.map_err(std::io::Error::other)?.to_bytes();
    let is_grpc = head.headers.get("content-type").is_some_and(|kind| kind == "application/grpc");
    let (is_packed, body) =
        if is_grpc { (body[0] == 1, body.slice(5..)) } else { (head.headers.contains_key("content-encoding"), body) };
    let body = if is_packed { gunzip(&body).into() } else { body };

    let mut state = state.lock();
    let mut response = ExportTraceServiceResponse::default();
    let (status, code) = match state.mode {
        Mode::Down => {
            state.turned_away += 1;
            return Err(std::io::ErrorKind::ConnectionReset.into());
        }
        Mode::Fail => (503, Code::Unavailable),
        Mode::Refuse => (400, Code::InvalidArgument),
        Mode::LimitSize(limit) if body.len() > limit => (413, Code::ResourceExhausted),
        Mode::Accept | Mode::LimitSize(_) => (200, Code::Ok),
        Mode::RejectSpans(rejected_spans) => {
            let error_message = "some spans were not liked".into();
            response.partial_success = Some(ExportTracePartialSuccess { rejected_spans, error_message });
            (200, Code::Ok)
        }
    };
    if code == Code::Ok {
        state.received.push(Received { path: head.uri.path().into(), headers: head.headers, body });
    } else {
        state.turned_away += 1;
    }
    Ok(reply(is_grpc, status, code, &response.encode_to_vec()))
}

fn reply(is_grpc: bool, status: u16, code: Code, message: &[u8]) -> Response<Body> {
    if !is_grpc {
        let body = Body::new(Full::new(Bytes::copy_from_slice(message)));
        return Response::builder().status(status).header("content-type", PROTOBUF).body(body).unwrap();
    }
    if code != Code::Ok {
        // The words are those of Go's gRPC, which the Collector uses.
        let why = if status == 413 { "grpc: received message larger than max" } else { "not taken" };
        return tonic::Status::new(code, why).into_http();
    }
    let trailers = HeaderMap::from_iter([("grpc-status".parse().unwrap(), 0.into())]);
    let body = Full::new(Bytes::from(grpc_frame(false, message))).with_trailers(async { Some(Ok(trailers)) });
    Response::builder().header("content-type", "application/grpc").body(Body::new(body)).unwrap()
}
