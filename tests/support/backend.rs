//! An OTLP backend on loopback, for HTTP and gRPC on one port. The unit tests and the service's tests share it.

#![allow(dead_code, reason = "each suite uses a part")]

use std::collections::BTreeSet;
use std::io::Read;
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTracePartialSuccess, ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use parking_lot::Mutex;
use prost::Message;
use tokio::runtime::{Builder, Runtime};
use tokio::task::{JoinHandle, JoinSet};
use tokio_rustls::TlsAcceptor;
use tonic::body::Body;
use tonic::{Code, Status};

pub static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap());

/// The common ways to answer, by either protocol.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Mode {
    #[default]
    Accept,
    /// 503 or `UNAVAILABLE`, which a sender tries again.
    Fail,
    /// 400 or `INVALID_ARGUMENT`.
    Refuse,
    /// This HTTP status, or gRPC's equivalent.
    Status(u16),
    /// Takes a request, but says that it rejected this many of its spans.
    RejectSpans(i64),
    /// 413 or `RESOURCE_EXHAUSTED` above this many bytes, uncompressed.
    LimitSize(usize),
    /// Drops each connection without an answer. The port stays bound, so that no other test is given it.
    Down,
}

#[derive(Clone)]
pub enum Answer {
    /// Sent as it is, also to a gRPC client.
    Http(Response<Bytes>),
    Grpc(Result<Bytes, Status>),
    HangUp,
    Never,
}

impl Answer {
    pub fn http(status: u16, headers: &[(&str, &str)], body: impl Into<Bytes>) -> Self {
        let builder = headers.iter().fold(Response::builder(), |builder, (name, value)| builder.header(*name, *value));
        Self::Http(builder.status(status).body(body.into()).unwrap())
    }

    fn is_success(&self) -> bool {
        matches!(self, Self::Grpc(Ok(_))) || matches!(self, Self::Http(response) if response.status().is_success())
    }
}

impl Mode {
    pub fn answer(self, request: &Received) -> Answer {
        let mut response = ExportTraceServiceResponse::default();
        let status = match self {
            Self::Down => return Answer::HangUp,
            Self::Fail => 503,
            Self::Refuse => 400,
            Self::Status(status) => status,
            Self::LimitSize(limit) if request.body.len() > limit => 413,
            Self::Accept | Self::LimitSize(_) => 200,
            Self::RejectSpans(rejected_spans) => {
                let error_message = "some spans were not liked".into();
                response.partial_success = Some(ExportTracePartialSuccess { rejected_spans, error_message });
                200
            }
        };
        if !request.is_grpc() {
            return Answer::http(status, &[("content-type", "application/x-protobuf")], response.encode_to_vec());
        }
        let failure = |code| Err(Status::new(code, "not taken"));
        Answer::Grpc(match status {
            200 => Ok(response.encode_to_vec().into()),
            400 | 422 => failure(Code::InvalidArgument),
            401 => failure(Code::Unauthenticated),
            403 => failure(Code::PermissionDenied),
            404 => failure(Code::Unimplemented),
            // The words are those of Go's gRPC, which the Collector uses.
            413 => Err(Status::resource_exhausted("grpc: received message larger than max")),
            429 | 502..=504 => failure(Code::Unavailable),
            _ => failure(Code::Internal),
        })
    }
}

#[derive(Debug, Clone)]
pub struct Received {
    /// With any query.
    pub path: String,
    pub headers: HeaderMap,
    /// Unframed and inflated.
    pub body: Bytes,
    /// The sender's end of the connection.
    pub peer: SocketAddr,
}

impl Received {
    fn is_grpc(&self) -> bool {
        self.headers.get("content-type").is_some_and(|kind| kind == "application/grpc")
    }

    pub fn is_traces(&self) -> bool {
        self.path.contains("/traces") || self.path.ends_with("TraceService/Export")
    }

    pub fn traces(&self) -> ExportTraceServiceRequest {
        if self.headers["content-type"] == "application/json" {
            serde_json::from_slice(&self.body).unwrap()
        } else {
            Message::decode(self.body.clone()).unwrap()
        }
    }

    pub fn holds(&self, text: &str) -> bool {
        self.body.windows(text.len()).any(|part| part == text.as_bytes())
    }
}

struct State {
    script: Box<dyn FnMut(&Received) -> Answer + Send>,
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
        Self::with_tls(None)
    }

    pub fn with_tls(tls: Option<Arc<rustls::ServerConfig>>) -> Self {
        Self::on(TcpListener::bind("127.0.0.1:0").unwrap(), tls)
    }

    pub fn on(listener: TcpListener, tls: Option<Arc<rustls::ServerConfig>>) -> Self {
        let script = Box::new(|request: &Received| Mode::Accept.answer(request));
        let state = Arc::new(Mutex::new(State { script, received: Vec::new(), turned_away: 0 }));
        let address = listener.local_addr().unwrap();
        Self { address, server: RUNTIME.spawn(serve(listener, tls.map(TlsAcceptor::from), state.clone())), state }
    }

    pub fn in_mode(mode: Mode) -> Self {
        let backend = Self::start();
        backend.set(mode);
        backend
    }

    pub fn answering(answer: Answer) -> Self {
        let backend = Self::start();
        backend.script(move |_| answer.clone());
        backend
    }

    pub fn set(&self, mode: Mode) {
        self.script(move |request| mode.answer(request));
    }

    /// From now on, `script` answers each request.
    pub fn script(&self, script: impl FnMut(&Received) -> Answer + Send + 'static) {
        self.state.lock().script = Box::new(script);
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The requests that it took.
    pub fn received(&self) -> Vec<Received> {
        self.state.lock().received.clone()
    }

    /// How many connections brought those.
    pub fn connections(&self) -> usize {
        BTreeSet::from_iter(self.state.lock().received.iter().map(|request| request.peer)).len()
    }

    /// How many requests it did not take.
    pub fn turned_away(&self) -> usize {
        self.state.lock().turned_away
    }
}

impl Drop for Backend {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn serve(listener: TcpListener, tls: Option<TlsAcceptor>, state: Arc<Mutex<State>>) {
    listener.set_nonblocking(true).unwrap();
    let (listener, mut connections) = (tokio::net::TcpListener::from_std(listener).unwrap(), JoinSet::new());
    while let Ok((stream, peer)) = listener.accept().await {
        let (state, tls) = (state.clone(), tls.clone());
        let _ = stream.set_nodelay(true);
        connections.spawn(async move {
            let service = hyper::service::service_fn(|request| handle(state.clone(), peer, request));
            let server = auto::Builder::new(TokioExecutor::new());
            match tls {
                None => server.serve_connection(TokioIo::new(stream), service).await,
                Some(tls) => server.serve_connection(TokioIo::new(tls.accept(stream).await?), service).await,
            }
        });
    }
}

async fn handle(
    state: Arc<Mutex<State>>,
    peer: SocketAddr,
    request: Request<Incoming>,
) -> std::io::Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let body = body.collect().await.map_err(std::io::Error::other)?.to_bytes();
    let path = head.uri.path_and_query().unwrap().to_string();
    let mut request = Received { path, headers: head.headers, body, peer };
    request.body = inflated(&request)?;
    let answer = {
        let state = &mut *state.lock();
        let answer = (state.script)(&request);
        if answer.is_success() {
            state.received.push(request);
        } else {
            state.turned_away += 1;
        }
        answer
    };
    match answer {
        Answer::Http(response) => Ok(response.map(|body| Body::new(Full::new(body)))),
        Answer::Grpc(Ok(message)) => {
            let frame = Bytes::from([&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat());
            let trailers = HeaderMap::from_iter([(Status::GRPC_STATUS, 0.into())]);
            let body = Body::new(Full::new(frame).with_trailers(async { Some(Ok(trailers)) }));
            Ok(Response::builder().header("content-type", "application/grpc").body(body).unwrap())
        }
        Answer::Grpc(Err(status)) => Ok(status.into_http()),
        Answer::HangUp => Err(std::io::ErrorKind::ConnectionReset.into()),
        Answer::Never => std::future::pending().await,
    }
}

fn inflated(request: &Received) -> std::io::Result<Bytes> {
    let Received { headers, body, .. } = request;
    let (compression, body) = if request.is_grpc() {
        assert_eq!(body[1..5], (body.len() as u32 - 5).to_be_bytes(), "the frame states its length");
        (headers.get("grpc-encoding").filter(|_| body[0] == 1), body.slice(5..))
    } else {
        (headers.get("content-encoding"), body.clone())
    };
    let mut plain = Vec::new();
    match compression.map(|name| name.as_bytes()) {
        None => return Ok(body),
        Some(b"zstd") => zstd::Decoder::new(&body[..])?.read_to_end(&mut plain)?,
        Some(_) => flate2::read::MultiGzDecoder::new(&body[..]).read_to_end(&mut plain)?,
    };
    Ok(plain.into())
}
