//! One connection that sends ready-made OTLP bodies without copying them.

use std::net::SocketAddr;

use bytes::buf::Chain;
use bytes::{Buf, Bytes};
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, HOST, TE};
use http::{Request, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpStream;

use crate::case::{Protocol, Signal};
use crate::failure::{Failure, Result};

/// gRPC's prefix, if any, and the message.
type Payload = Full<Chain<Bytes, Bytes>>;

pub enum Answer {
    Taken,
    /// The server is full, and asks for the request again.
    Refused,
}

pub struct Client {
    address: SocketAddr,
    connection: Connection,
}

enum Connection {
    Grpc(http2::SendRequest<Payload>),
    Http(http1::SendRequest<Payload>),
}

impl Client {
    pub async fn connect(address: SocketAddr, protocol: Protocol) -> Result<Self> {
        let connection = match protocol {
            Protocol::Http => Connection::Http(connect_http(address).await?),
            Protocol::Grpc => {
                let (sender, connection) = http2::handshake(TokioExecutor::new(), dial(address).await?).await?;
                tokio::spawn(connection);
                Connection::Grpc(sender)
            }
        };
        Ok(Self { address, connection })
    }

    pub async fn export(&mut self, signal: Signal, body: Bytes, gzip: bool) -> Result<Answer> {
        match &mut self.connection {
            Connection::Grpc(sender) => export_grpc(sender, self.address, signal, body, gzip).await,
            Connection::Http(sender) => export_http(sender, self.address, signal, body, gzip).await,
        }
    }
}

pub async fn get(address: SocketAddr, path: &str) -> Result<Bytes> {
    call(address, Request::get(path), Bytes::new()).await
}

pub async fn post(address: SocketAddr, path: &str, body: &serde_json::Value) -> Result<Bytes> {
    call(address, Request::post(path).header(CONTENT_TYPE, "application/json"), body.to_string().into()).await
}

async fn call(address: SocketAddr, request: http::request::Builder, body: Bytes) -> Result<Bytes> {
    let request = request.header(HOST, address.to_string()).body(Full::new(Bytes::new().chain(body)))?;
    let path = request.uri().clone();
    let response = connect_http(address).await?.send_request(request).await?;
    if !response.status().is_success() {
        return Err(Failure::Rejected(format!("{} for {path}", response.status())));
    }
    Ok(response.collect().await?.to_bytes())
}

async fn dial(address: SocketAddr) -> Result<TokioIo<TcpStream>> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    Ok(TokioIo::new(stream))
}

async fn connect_http(address: SocketAddr) -> Result<http1::SendRequest<Payload>> {
    let (sender, connection) = http1::handshake(dial(address).await?).await?;
    tokio::spawn(connection);
    Ok(sender)
}

async fn export_grpc(
    sender: &mut http2::SendRequest<Payload>,
    address: SocketAddr,
    signal: Signal,
    body: Bytes,
    gzip: bool,
) -> Result<Answer> {
    const OK: &str = "0";
    const UNAVAILABLE: &str = "14";
    let service = if signal == Signal::Logs { "logs.v1.LogsService" } else { "trace.v1.TraceService" };
    let mut request = Request::post(format!("http://{address}/opentelemetry.proto.collector.{service}/Export"))
        .header(CONTENT_TYPE, "application/grpc")
        .header(TE, "trailers");
    if gzip {
        request = request.header("grpc-encoding", "gzip");
    }
    let prefix = Bytes::from([&[u8::from(gzip)][..], &(body.len() as u32).to_be_bytes()].concat());
    sender.ready().await?;
    let (head, reply) = sender.send_request(request.body(Full::new(prefix.chain(body)))?).await?.into_parts();
    let reply = reply.collect().await?;
    let outcome = reply.trailers().unwrap_or(&head.headers);
    let value = |name| outcome.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    match value("grpc-status") {
        OK => Ok(Answer::Taken),
        UNAVAILABLE => Ok(Answer::Refused),
        status => Err(Failure::Rejected(format!("gRPC status {status}: {}", value("grpc-message")))),
    }
}

async fn export_http(
    sender: &mut http1::SendRequest<Payload>,
    address: SocketAddr,
    signal: Signal,
    body: Bytes,
    gzip: bool,
) -> Result<Answer> {
    let path = if signal == Signal::Logs { "/v1/logs" } else { "/v1/traces" };
    let mut request =
        Request::post(path).header(HOST, address.to_string()).header(CONTENT_TYPE, "application/x-protobuf");
    if gzip {
        request = request.header(CONTENT_ENCODING, "gzip");
    }
    // A server may hang up after it refuses a request.
    if sender.ready().await.is_err() {
        *sender = connect_http(address).await?;
    }
    let (head, reply) = sender.send_request(request.body(Full::new(Bytes::new().chain(body)))?).await?.into_parts();
    let reply = reply.collect().await?.to_bytes();
    match head.status {
        StatusCode::OK => Ok(Answer::Taken),
        StatusCode::SERVICE_UNAVAILABLE => Ok(Answer::Refused),
        status => Err(Failure::Rejected(format!("{status}: {}", String::from_utf8_lossy(&reply)))),
    }
}
