//! A client of HTTP and of gRPC that sends just what it is given, on a new connection each time.

use std::error::Error;
use std::io::Write;
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, Request};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};

use super::{ExportTraceServiceRequest, Message, PATIENCE, RUNTIME};

pub const PROTOBUF: &str = "application/x-protobuf";
pub const JSON: &str = "application/json";
pub const GRPC_TRACES: &str = "/opentelemetry.proto.collector.trace.v1.TraceService/Export";

type Outcome = Result<Reply, Box<dyn Error + Send + Sync>>;

#[derive(Clone)]
pub struct Client {
    pub address: SocketAddr,
    headers: Vec<(String, String)>,
    tls: Option<Arc<rustls::ClientConfig>>,
}

#[derive(Debug)]
pub struct Reply {
    /// 0 if there was no reply, and then the body says why.
    pub status: u16,
    /// With the trailers.
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }

    #[track_caller]
    pub fn grpc_status(&self) -> tonic::Status {
        tonic::Status::from_header_map(&self.headers).unwrap_or_else(|| panic!("not gRPC: {self:?}"))
    }

    /// By either protocol.
    pub fn is_ok(&self) -> bool {
        self.status == 200 && self.header("grpc-status").is_none_or(|code| code == "0")
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        assert!(self.is_ok(), "{self:?}");
        self
    }
}

impl Client {
    pub fn new(address: SocketAddr) -> Self {
        Self { address, headers: Vec::new(), tls: None }
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn bearer(self, token: &str) -> Self {
        self.header("authorization", &format!("Bearer {token}"))
    }

    /// The server is expected to be `localhost`.
    pub fn tls(self, config: rustls::ClientConfig) -> Self {
        Self { tls: Some(Arc::new(config)), ..self }
    }

    pub fn get(&self, path: &str) -> Reply {
        self.call("GET", path, None, Bytes::new())
    }

    pub fn post(&self, path: &str, content_type: &str, body: impl Into<Bytes>) -> Reply {
        self.call("POST", path, Some(content_type), body.into())
    }

    pub fn post_json(&self, path: &str, body: Value) -> Reply {
        self.post(path, JSON, body.to_string())
    }

    pub fn export(&self, request: &ExportTraceServiceRequest) -> Reply {
        self.post("/v1/traces", PROTOBUF, request.encode_to_vec())
    }

    pub fn export_grpc(&self, request: &ExportTraceServiceRequest) -> Reply {
        self.post(GRPC_TRACES, "application/grpc", grpc_frame(false, &request.encode_to_vec()))
    }

    /// Speaks HTTP/2 when the content type is gRPC's.
    pub fn call(&self, method: &str, path: &str, content_type: Option<&str>, body: Bytes) -> Reply {
        let is_grpc = content_type.is_some_and(|kind| kind.starts_with("application/grpc"));
        let builder = Request::builder().method(method);
        let builder = if is_grpc {
            builder.uri(format!("http://{}{path}", self.address)).header("te", "trailers")
        } else {
            builder.uri(path).header("host", self.address.to_string())
        };
        let builder = content_type.into_iter().fold(builder, |builder, kind| builder.header("content-type", kind));
        let builder = self.headers.iter().fold(builder, |builder, (name, value)| builder.header(name, value));
        let request = builder.body(Full::new(body)).unwrap();
        let outcome = RUNTIME.block_on(async { tokio::time::timeout(PATIENCE, self.connect(request, is_grpc)).await? });
        outcome.unwrap_or_else(|error| Reply {
            status: 0,
            headers: HeaderMap::new(),
            body: format!("{error:?}").into(),
        })
    }

    async fn connect(&self, request: Request<Full<Bytes>>, is_http2: bool) -> Outcome {
        let stream = tokio::net::TcpStream::connect(self.address).await?;
        stream.set_nodelay(true)?;
        let Some(tls) = self.tls.clone() else { return exchange(stream, request, is_http2).await };
        let stream = tokio_rustls::TlsConnector::from(tls).connect("localhost".try_into()?, stream).await?;
        exchange(stream, request, is_http2).await
    }
}

async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    request: Request<Full<Bytes>>,
    is_http2: bool,
) -> Outcome {
    let response = if is_http2 {
        let (mut sender, connection) = http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        sender.send_request(request).await?
    } else {
        let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        sender.send_request(request).await?
    };
    let (mut head, body) = response.into_parts();
    let body = body.collect().await?;
    head.headers.extend(body.trailers().cloned().unwrap_or_default());
    Ok(Reply { status: head.status.as_u16(), headers: head.headers, body: body.to_bytes() })
}

pub fn grpc_frame(is_compressed: bool, message: &[u8]) -> Vec<u8> {
    [&[is_compressed.into()][..], &(message.len() as u32).to_be_bytes(), message].concat()
}

pub fn gzip(plain: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}
