//! What load balancers and other people's senders expect of a receiver.

use std::io::{Read, Write};
use std::net::TcpStream;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper_util::client::legacy::Client as Pool;
use hyper_util::client::legacy::connect::HttpInfo;
use hyper_util::rt::TokioExecutor;

use crate::support::*;

const GRPC: &str = "application/grpc";

#[test]
fn health_is_answered_without_a_token() {
    let sieve = Sieve::start(json!({"receivers": {"otlp": {"bearer_tokens": ["token"]}}}));
    for port in [sieve.http(), sieve.grpc()] {
        port.get("/healthz").ok();
        port.call("HEAD", "/healthz", None, Bytes::new()).ok();
    }
    let reply = sieve.grpc().post("/grpc.health.v1.Health/Check", GRPC, grpc_frame(false, &[])).ok();
    assert_eq!((reply.header("grpc-status"), &reply.body[..]), (Some("0"), &grpc_frame(false, &[8, 1])[..]));
    assert_eq!(sieve.figure("/spans/refused_requests"), 0.0);
}

#[test]
fn the_langfuse_sdks_path_takes_traces() {
    let sieve = Sieve::start(json!({}));
    sieve.http().post("/api/public/otel/v1/traces", PROTOBUF, request([span(1, 1)]).encode_to_vec()).ok();
    sieve.wait_for_decisions(1);
}

#[test]
fn every_member_of_a_gzip_body_is_taken() {
    let sieve = Sieve::start(json!({}));
    let members = [1, 2, 3].map(|trace| gzip(&request([span(trace, 1)]).encode_to_vec()));
    sieve.http().header("content-encoding", "gzip").post("/v1/traces", PROTOBUF, members.concat()).ok();
    assert_eq!(sieve.figure("/spans/accepted"), 3.0);
}

#[test]
fn zstd_is_taken_and_a_bomb_is_stopped_at_the_limit() {
    let sieve = Sieve::start(json!({}));
    let send = |body: Vec<u8>| {
        let by_grpc = sieve.grpc().header("grpc-encoding", "zstd").post(GRPC_TRACES, GRPC, grpc_frame(true, &body));
        (sieve.http().header("content-encoding", "zstd").post("/v1/traces", PROTOBUF, body), by_grpc)
    };
    let frame = |plain: &[u8]| zstd::encode_all(plain, 1).unwrap();
    let frames = [1, 2].map(|trace| frame(&request([span(trace, 1).padded(400_000)]).encode_to_vec())).concat();
    let (by_http, by_grpc) = send(frames.clone());
    assert!(by_http.is_ok() && by_grpc.is_ok());
    assert_eq!(sieve.figure("/spans/accepted"), 4.0);

    let (by_http, by_grpc) = send(frame(&vec![0; 8 << 20]).repeat(1000));
    assert_eq!((by_http.status, by_grpc.grpc_status().code()), (413, tonic::Code::ResourceExhausted));
    assert_contains(&send(frames[..frames.len() - 3].to_vec()).0.text(), "cannot be inflated");
    assert_contains(&sieve.http().post("/v1/traces", PROTOBUF, frames).text(), "content-encoding: zstd");
}

#[test]
fn an_old_connection_ends_and_no_request_fails_for_it() {
    let sieve = Sieve::start(json!({"receivers": {"otlp": {"max_connection_age": "400ms"}}}));
    for (address, path, kind) in
        [(sieve.http().address, "/v1/traces", PROTOBUF), (sieve.grpc().address, GRPC_TRACES, GRPC)]
    {
        let pool = Pool::builder(TokioExecutor::new()).http2_only(kind == GRPC).build_http();
        let body = Bytes::from(if kind == GRPC { grpc_frame(false, &[]) } else { Vec::new() });
        let mut connections = std::collections::BTreeSet::new();
        wait_for("a third connection", || {
            let request = http::Request::post(format!("http://{address}{path}")).header("content-type", kind);
            RUNTIME.block_on(async {
                let response = pool.request(request.body(Full::new(body.clone())).unwrap()).await.unwrap();
                assert_eq!(response.status(), 200);
                connections.insert(response.extensions().get::<HttpInfo>().unwrap().local_addr());
                response.collect().await.unwrap();
            });
            connections.len() == 3
        });
    }

    let mut idle = TcpStream::connect(sieve.http().address).unwrap();
    idle.set_read_timeout(Some(std::time::Duration::from_secs(20))).unwrap();
    idle.write_all(b"GET /healthz HTTP/1.1\r\nhost: a\r\n\r\n").unwrap();
    let mut reply = String::new();
    idle.read_to_string(&mut reply).unwrap();
    assert!(reply.starts_with("HTTP/1.1 200"));
}
