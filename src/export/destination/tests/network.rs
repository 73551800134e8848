use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::HeaderName;
use opentelemetry_proto::tonic::collector::trace::v1::{ExportTracePartialSuccess, ExportTraceServiceResponse};
use prost::Message;
use tokio::net::{TcpListener, TcpSocket};
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use super::{line, request, retryable_cause, send, sender, settings};
use crate::config::{Compression, Otlp, Protocol, Secret, Signal};
use crate::export::destination::{Accepted, MAX_MESSAGE, SendError};
use crate::fake_backend::{Answer, Backend};

const COMPRESSIONS: [Option<Compression>; 3] = [None, Some(Compression::Gzip), Some(Compression::Zstd)];

async fn outcome(answer: Answer, is_grpc: bool) -> Result<Accepted, SendError> {
    let backend = Backend::answering(answer);
    let outcome = send(&sender(settings(&backend.url(), is_grpc)), "a").await;
    assert!(!format!("{outcome:?}").contains("SECRET"), "{outcome:?}");
    outcome
}

fn class(outcome: Result<Accepted, SendError>) -> String {
    match outcome {
        Ok(_) => "accepted".into(),
        Err(SendError::Retryable { outage, after: None, .. }) => format!("{outage:?}"),
        Err(SendError::Retryable { outage, after: Some(after), .. }) => format!("{outage:?} for {after:?}"),
        Err(SendError::TooLarge { .. }) => "too large".into(),
        Err(SendError::Refused { about, .. }) => format!("{about:?}"),
    }
}

#[tokio::test]
async fn http_sends_each_encoding() {
    let backend = Backend::start();
    for (as_json, compression) in COMPRESSIONS.into_iter().flat_map(|it| [(false, it), (true, it)]) {
        let mut otlp = Otlp { compression, ..settings(&backend.url(), false) };
        if let Protocol::Http { json, .. } = &mut otlp.protocol {
            *json = as_json;
        }
        let sender = sender(otlp);
        for name in ["x".to_owned(), "x".repeat(99_999)] {
            assert_eq!(send(&sender, &name).await, Ok(Accepted::default()));
            let seen = backend.received().pop().unwrap();
            assert_eq!(seen.path, "/v1/traces?key=SECRET");
            assert_eq!(
                seen.headers["content-type"],
                if as_json { "application/json" } else { "application/x-protobuf" }
            );
            let stated = seen.headers.get("content-encoding").map(|name| name.to_str().unwrap());
            assert_eq!(stated, compression.map(Compression::as_str));
            assert_eq!(seen.body, if as_json { line(&name).trim_end().to_owned().into() } else { request(&name) });
        }
    }
}

#[tokio::test]
async fn grpc_sends_many_at_once_in_each_compression() {
    for compression in COMPRESSIONS {
        let backend = Backend::start();
        let sender = Arc::new(sender(Otlp { compression, ..settings(&backend.url(), true) }));
        let names: Vec<_> = (0..8).map(|n| "x".repeat(n * 20_000)).collect();
        let mut sends = tokio::task::JoinSet::new();
        for name in names.clone() {
            let sender = sender.clone();
            sends.spawn(async move { send(&sender, &name).await });
        }
        assert_eq!(sends.join_all().await, vec![Ok(Accepted::default()); 8]);

        let mut seen = backend.received();
        seen.sort_by_key(|seen| seen.body.len());
        assert!(seen.iter().map(|seen| seen.body.clone()).eq(names.iter().map(|name| request(name))));
        let stated = seen[0].headers.get("grpc-encoding").map(|name| name.to_str().unwrap());
        assert_eq!((stated, backend.connections()), (compression.map(Compression::as_str), 1));
    }
}

#[tokio::test]
async fn each_signal_has_its_path() {
    let backend = Backend::start();
    let grpc = sender(settings(&backend.url(), true));
    for (signal, service) in [
        (Signal::Traces, "trace.v1.TraceService"),
        (Signal::Metrics, "metrics.v1.MetricsService"),
        (Signal::Logs, "logs.v1.LogsService"),
    ] {
        grpc.send(signal, Bytes::new(), &[]).await.unwrap();
        let head = backend.received().pop().unwrap();
        assert_eq!(head.path, format!("/opentelemetry.proto.collector.{service}/Export"));
    }

    let backend = Backend::start();
    let http = sender(settings(&backend.url(), false));
    http.send(Signal::Metrics, Bytes::new(), &[]).await.unwrap();
    assert_eq!(backend.received()[0].path, "/v1/metrics?key=SECRET");
    assert_eq!(class(http.send(Signal::Logs, Bytes::new(), &[]).await), "Endpoint");
}

#[tokio::test]
async fn forwarded_headers_replace_configured_ones_for_one_request() {
    for is_grpc in [false, true] {
        let backend = Backend::start();
        let headers = [("authorization", "ours"), ("x-project", "shop")];
        let headers = headers.map(|(name, value)| (HeaderName::from_static(name), Secret::new(value))).to_vec();
        let sender = sender(Otlp { headers, ..settings(&backend.url(), is_grpc) });
        let forwarded = [("authorization".to_owned(), b"theirs".to_vec())];
        for (forwarded, expected) in [(&forwarded[..], "theirs"), (&[], "ours")] {
            sender.send(Signal::Traces, request("a"), forwarded).await.unwrap();
            let head = backend.received().pop().unwrap();
            assert_eq!(head.headers.get_all("authorization").iter().collect::<Vec<_>>(), [expected]);
            assert_eq!(head.headers["x-project"], "shop");
        }
        let broken = [("authorization".to_owned(), b"two\nlines".to_vec())];
        assert_eq!(class(sender.send(Signal::Traces, request("a"), &broken).await), "Unsendable");
    }
}

#[tokio::test]
async fn a_partial_success_is_read_and_bounded() {
    let partial = ExportTracePartialSuccess { rejected_spans: 3, error_message: "€".repeat(2000) };
    let reply = Bytes::from(ExportTraceServiceResponse { partial_success: Some(partial) }.encode_to_vec());
    let expected = Accepted { rejected: 3, message: "€".repeat(MAX_MESSAGE / 3) };
    assert_eq!(outcome(Answer::http(200, &[], reply.clone()), false).await, Ok(expected.clone()));
    assert_eq!(outcome(Answer::Grpc(Ok(reply)), true).await, Ok(expected));

    for count in [r#""rejectedSpans":"3""#, r#""rejected_data_points":3"#] {
        let reply = format!(r#"{{"partialSuccess":{{{count},"errorMessage":"old"}}}}"#);
        let answer = Answer::http(200, &[("content-type", "application/json; charset=utf-8")], reply);
        assert_eq!(outcome(answer, false).await, Ok(Accepted { rejected: 3, message: "old".into() }));
    }
}

#[tokio::test]
async fn success_stands_whatever_the_body_but_for_a_web_page() {
    let html = [("content-type", "text/html")];
    for body in [Bytes::from("ok"), Bytes::from(vec![0x0A; 2_000_000])] {
        assert_eq!(outcome(Answer::http(202, &html, body), false).await, Ok(Accepted::default()));
    }
    assert_eq!(outcome(Answer::Grpc(Ok(vec![0x0A; 2_000_000].into())), true).await, Ok(Accepted::default()));
    assert_eq!(class(outcome(Answer::http(200, &html, "<!DOCTYPE html><html>"), false).await), "Endpoint");
}

#[tokio::test]
async fn http_statuses_are_classed_also_from_a_proxy_before_grpc() {
    let classes = [
        ("RateLimit for 7s", &[429][..]),
        ("Down for 7s", &[502, 503]),
        ("Timeout for 7s", &[504]),
        ("too large", &[413]),
        ("Content", &[400, 422]),
        ("Either", &[500]),
        ("Endpoint", &[307, 401, 403, 404, 405, 408, 415, 501, 599]),
    ];
    for (expected, codes) in classes {
        for (&code, is_grpc) in codes.iter().flat_map(|code| [(code, false), (code, true)]) {
            let answer = Answer::http(code, &[("retry-after", "7"), ("location", "/SECRET")], "SECRET");
            let outcome = outcome(answer, is_grpc).await;
            assert!(outcome.clone().unwrap_err().to_string().starts_with(&format!("HTTP {code}")));
            assert_eq!(class(outcome), expected, "{code}");
        }
    }
}

#[tokio::test]
async fn grpc_statuses_are_classed() {
    use Code::*;
    let class_of = async |status| class(outcome(Answer::Grpc(Err(status)), true).await);
    let classes = [
        ("Down", &[Aborted, OutOfRange, Unavailable, DataLoss][..]),
        ("Timeout", &[Cancelled, DeadlineExceeded]),
        ("Content", &[InvalidArgument, FailedPrecondition, AlreadyExists]),
        ("Either", &[Internal, Unknown]),
        ("Endpoint", &[Unauthenticated, PermissionDenied, Unimplemented, NotFound, ResourceExhausted]),
    ];
    for (expected, codes) in classes {
        for &code in codes {
            assert_eq!(class_of(Status::new(code, "SECRET")).await, expected, "{code:?}");
        }
    }
    for (code, expected) in [(ResourceExhausted, "RateLimit for 2s"), (Unavailable, "Down for 2s")] {
        let details = ErrorDetails::with_retry_info(Some(Duration::from_secs(2)));
        assert_eq!(class_of(Status::with_error_details(code, "queue size", details)).await, expected);
    }
    let from_go = "grpc: received message larger than max (5000000 vs. 4194304)";
    assert_eq!(class_of(Status::resource_exhausted(from_go)).await, "too large");
    let from_tonic = "Error, decoded message length too large: found 5000000 bytes, the limit is: 4194304 bytes";
    assert_eq!(class_of(Status::out_of_range(from_tonic)).await, "too large");
}

#[tokio::test]
async fn a_reason_is_quoted_only_for_an_empty_request_and_without_its_secrets() {
    const REASON: &str = "keys sk-ours-1234 and sk-theirs-5678 have expired";
    for answer in [Answer::http(401, &[], REASON), Answer::Grpc(Err(Status::unauthenticated(REASON)))] {
        let (is_grpc, backend) = (matches!(answer, Answer::Grpc(_)), Backend::answering(answer));
        let headers = vec![(HeaderName::from_static("x-key"), Secret::new("sk-ours-1234"))];
        let sender = sender(Otlp { headers, ..settings(&backend.url(), is_grpc) });
        let forwarded = [("authorization".to_owned(), b"Bearer sk-theirs-5678".to_vec())];
        let cause = async |request| sender.send(Signal::Traces, request, &forwarded).await.unwrap_err().to_string();
        assert!(cause(request("a")).await.ends_with("check the credentials in `headers`"));
        assert!(cause(Bytes::new()).await.ends_with("the backend says \"keys [secret] and [secret] have expired\""));
    }
}

#[tokio::test]
async fn a_broken_grpc_reply_is_retried() {
    let bad_details = [("grpc-status", "14"), ("grpc-status-details-bin", "not base64!")];
    assert_eq!(class(outcome(Answer::http(200, &bad_details, ""), true).await), "Down");
    assert_eq!(class(outcome(Answer::http(200, &[], vec![0; 5]), true).await), "Down");
}

#[tokio::test]
async fn a_backend_that_is_down_is_retryable_and_reached_once_it_is_up() {
    for is_grpc in [false, true] {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let address = socket.local_addr().unwrap();
        let sender = sender(settings(&format!("http://{address}"), is_grpc));
        let cause = retryable_cause(send(&sender, "a").await);
        assert!(cause.starts_with(&format!("{address}: cannot connect: Connection refused")), "{cause}");

        let _backend = Backend::on(socket.listen(8).unwrap().into_std().unwrap(), None);
        assert_eq!(send(&sender, "a").await, Ok(Accepted::default()));
    }
}

#[tokio::test]
async fn silence_is_retryable() {
    let backend = Backend::answering(Answer::Never);
    for is_grpc in [false, true] {
        let sender = sender(Otlp { timeout: Duration::from_millis(100), ..settings(&backend.url(), is_grpc) });
        let cause = retryable_cause(send(&sender, "a").await);
        assert!(cause.starts_with(&backend.address.to_string()), "{cause}");
    }
}

#[tokio::test]
async fn a_connection_to_a_dead_peer_is_replaced_after_one_timeout() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let sender = sender(Otlp { timeout: Duration::from_secs(2), ..settings(&url, true) });
    let (first, _dead_peer) = tokio::join!(send(&sender, "a"), listener.accept());
    assert!(retryable_cause(first).contains("no answer within 2s"));

    let _backend = Backend::on(listener.into_std().unwrap(), None);
    assert_eq!(send(&sender, "a").await, Ok(Accepted::default()));
}
