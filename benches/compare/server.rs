//! The least that an OTLP server can do: read each request whole and acknowledge it, over gRPC or HTTP.

use std::future::ready;

use bytes::{Buf, Bytes, BytesMut};
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Request, Response, Version};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::net::TcpListener;

use crate::case::Signal;
use crate::failure::{Failure, Result};

const FRAME: u32 = 1 << 20;
const WINDOW: u32 = 8 << 20;
/// A gRPC message comes after a flag for compression and four bytes of length.
const GRPC_PREFIX: usize = 5;

pub struct Message {
    pub signal: Signal,
    pub body: Bytes,
    pub gzip: bool,
}

pub async fn serve(listener: TcpListener, take: impl Fn(Message) + Clone + Send + Sync + 'static) -> Result<()> {
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        let take = take.clone();
        tokio::spawn(async move {
            let mut server = auto::Builder::new(TokioExecutor::new());
            server
                .http2()
                .max_frame_size(FRAME)
                .initial_stream_window_size(WINDOW)
                .initial_connection_window_size(WINDOW);
            let service = service_fn(move |request| acknowledge(request, take.clone()));
            // A broken connection shows at its other end, or as spans that never arrive.
            server.serve_connection(TokioIo::new(stream), service).await.ok();
        });
    }
}

async fn acknowledge(
    request: Request<Incoming>,
    take: impl Fn(Message),
) -> Result<Response<impl Body<Data = Bytes, Error = std::convert::Infallible>>> {
    let grpc = request.version() == Version::HTTP_2;
    let signal = if request.uri().path().contains("logs") { Signal::Logs } else { Signal::Traces };
    let mut gzip = request.headers().contains_key(CONTENT_ENCODING);
    let mut body = read_whole(request.into_body(), grpc).await?;
    if grpc {
        gzip = body.first() == Some(&1);
        body.advance(GRPC_PREFIX.min(body.len()));
    }
    take(Message { signal, body, gzip });

    let (content_type, reply): (_, &[u8]) =
        if grpc { ("application/grpc", &[0; GRPC_PREFIX]) } else { ("application/x-protobuf", &[]) };
    let trailers = grpc.then(|| {
        let mut trailers = HeaderMap::new();
        trailers.insert("grpc-status", HeaderValue::from_static("0"));
        Ok(trailers)
    });
    let reply = Full::new(Bytes::from_static(reply)).with_trailers(ready(trailers));
    Response::builder().header(CONTENT_TYPE, content_type).body(reply).map_err(Failure::from)
}

/// One allocation of the announced size, and one copy.
async fn read_whole(mut body: Incoming, grpc: bool) -> Result<Bytes> {
    let mut whole = BytesMut::with_capacity(body.size_hint().lower() as usize);
    while let Some(frame) = body.frame().await {
        let Ok(data) = frame?.into_data() else { continue };
        if grpc
            && whole.is_empty()
            && let Some(mut length) = data.get(1..GRPC_PREFIX)
        {
            whole.reserve(GRPC_PREFIX + length.get_u32() as usize);
        }
        whole.extend_from_slice(&data);
    }
    Ok(whole.freeze())
}
