use std::io::Read;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::{HeaderMap, HeaderName};
use opentelemetry_proto::tonic::collector::trace::v1::{ExportTracePartialSuccess, ExportTraceServiceResponse};
use prost::Message;
use tokio::net::{TcpListener, TcpSocket};
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use super::backend::{Answer, Backend, GRPC_LIMIT, sender, settings};
use super::{line, request, retryable_cause, send};
use crate::config::{Otlp, Protocol, Secret, Signal};
use crate::export::destination::http::retry_after;
use crate::export::destination::{Accepted, MAX_MESSAGE, SendError};

async fn outcome(answer: Answer, is_grpc: bool) -> Result<Accepted, SendError> {
    let backend = Backend::start(answer, None).await;
    let outcome = send(&sender(settings(&backend.url(), is_grpc)), "a").await;
    assert!(!format!("{outcome:?}").contains("SECRET"), "{outcome:?}");
    outcome
}

fn class(outcome: Result<Accepted, SendError>) -> String {
    match outcome {
        Ok(_) => "accepted".into(),
        Err(SendError::Retryable { after: None, .. }) => "retry".into(),
        Err(SendError::Retryable { after: Some(after), .. }) => format!("retry in {after:?}"),
        Err(SendError::TooLarge { .. }) => "too large".into(),
        Err(SendError::Refused { .. }) => "refused".into(),
    }
}

fn gunzip(bytes: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    flate2::read::GzDecoder::new(bytes).read_to_end(&mut plain).unwrap();
    plain
}

#[tokio::test]
async fn http_sends_each_encoding() {
    let mut backend = Backend::start(Answer::success(false), None).await;
    for (as_json, gzip, size) in [(false, false, 9), (false, true, 99_999), (true, false, 99_999), (true, true, 9)] {
        let mut otlp = Otlp { gzip, ..settings(&backend.url(), false) };
        if let Protocol::Http { json, .. } = &mut otlp.protocol {
            *json = as_json;
        }
        let name = "x".repeat(size);
        assert_eq!(send(&sender(otlp), &name).await, Ok(Accepted::default()));

        let (head, body) = backend.seen.recv().await.unwrap();
        assert_eq!(format!("{} {}", head.method, head.uri), "POST /v1/traces?key=SECRET");
        assert_eq!(head.headers["content-type"], if as_json { "application/json" } else { "application/x-protobuf" });
        assert_eq!(head.headers.get("content-encoding").is_some_and(|value| value == "gzip"), gzip);
        let expected = if as_json { line(&name).trim_end().to_owned().into() } else { request(&name) };
        assert_eq!(if gzip { gunzip(&body).into() } else { body }, expected);
    }
}

#[tokio::test]
async fn grpc_sends_many_at_once_plain_and_gzipped() {
    let mut backend = Backend::start(Answer::success(true), None).await;
    for gzip in [false, true] {
        let sender = Arc::new(sender(Otlp { gzip, ..settings(&backend.url(), true) }));
        let names: Vec<_> = (0..8).map(|n| "x".repeat(n * 20_000)).collect();
        let mut sends = tokio::task::JoinSet::new();
        for name in names.clone() {
            let sender = sender.clone();
            sends.spawn(async move { send(&sender, &name).await });
        }
        assert_eq!(sends.join_all().await, vec![Ok(Accepted::default()); 8]);

        let mut seen = Vec::new();
        backend.seen.recv_many(&mut seen, 8).await;
        seen.sort_by_key(|(_, body)| body.len());
        assert!(seen.iter().map(|(_, body)| body.clone()).eq(names.iter().map(|name| request(name))));
        assert!(seen.iter().all(|(head, _)| head.headers.contains_key("grpc-encoding") == gzip));
    }
}

#[tokio::test]
async fn each_signal_has_its_path() {
    let mut backend = Backend::start(Answer::success(true), None).await;
    let grpc = sender(settings(&backend.url(), true));
    for (signal, service) in [
        (Signal::Traces, "trace.v1.TraceService"),
        (Signal::Metrics, "metrics.v1.MetricsService"),
        (Signal::Logs, "logs.v1.LogsService"),
    ] {
        grpc.send(signal, Bytes::new(), &[]).await.unwrap();
        let (head, _) = backend.seen.recv().await.unwrap();
        assert_eq!(head.uri.path(), format!("/opentelemetry.proto.collector.{service}/Export"));
    }

    let mut backend = Backend::start(Answer::success(false), None).await;
    let http = sender(settings(&backend.url(), false));
    http.send(Signal::Metrics, Bytes::new(), &[]).await.unwrap();
    assert_eq!(backend.seen.recv().await.unwrap().0.uri.path(), "/v1/metrics");
    assert_eq!(class(http.send(Signal::Logs, Bytes::new(), &[]).await), "refused");
}

#[tokio::test]
async fn forwarded_headers_replace_configured_ones_for_one_request() {
    for is_grpc in [false, true] {
        let mut backend = Backend::start(Answer::success(is_grpc), None).await;
        let headers = [("authorization", "ours"), ("x-project", "shop")];
        let headers = headers.map(|(name, value)| (HeaderName::from_static(name), Secret::new(value))).to_vec();
        let sender = sender(Otlp { headers, ..settings(&backend.url(), is_grpc) });
        let forwarded = [("authorization".to_owned(), b"theirs".to_vec())];
        for (forwarded, expected) in [(&forwarded[..], "theirs"), (&[], "ours")] {
            sender.send(Signal::Traces, request("a"), forwarded).await.unwrap();
            let (head, _) = backend.seen.recv().await.unwrap();
            assert_eq!(head.headers.get_all("authorization").iter().collect::<Vec<_>>(), [expected]);
            assert_eq!(head.headers["x-project"], "shop");
        }
        let broken = [("authorization".to_owned(), b"two\nlines".to_vec())];
        assert_eq!(class(sender.send(Signal::Traces, request("a"), &broken).await), "refused");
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
    assert_eq!(class(outcome(Answer::http(200, &html, "<!DOCTYPE html><html>"), false).await), "refused");
}

#[tokio::test]
async fn http_statuses_are_classed_as_otlp_says_also_from_a_proxy_before_grpc() {
    let classes = [
        ("retry in 7s", &[429, 502, 503, 504][..]),
        ("too large", &[413]),
        ("refused", &[307, 400, 401, 404, 415, 500, 599]),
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

#[test]
fn retry_after_is_seconds_or_a_date() {
    let now: SystemTime = httpdate::parse_http_date("Fri, 25 Dec 2026 12:00:00 GMT").unwrap();
    let cases = [
        ("30", Some(30_000)),
        ("0.5", Some(500)),
        ("Fri, 25 Dec 2026 12:01:00 GMT", Some(60_000)),
        ("99999999999", Some(3_600_000)),
        ("Fri, 25 Dec 2026 11:00:00 GMT", None),
        ("0", None),
        ("-1", None),
        ("NaN", None),
        ("soon", None),
    ];
    for (value, millis) in cases {
        let headers = HeaderMap::from_iter([(http::header::RETRY_AFTER, value.parse().unwrap())]);
        assert_eq!(retry_after(&headers, now), millis.map(Duration::from_millis), "{value}");
    }
}

#[tokio::test]
async fn grpc_statuses_are_classed_as_otlp_says() {
    let class_of = async |status| class(outcome(Answer::Grpc(Err(status)), true).await);
    let retryable =
        [Code::Cancelled, Code::DeadlineExceeded, Code::Aborted, Code::OutOfRange, Code::Unavailable, Code::DataLoss];
    for code in (1..=16).map(Code::from_i32) {
        let expected = if retryable.contains(&code) { "retry" } else { "refused" };
        assert_eq!(class_of(Status::new(code, "SECRET")).await, expected, "{code:?}");
    }
    for code in [Code::ResourceExhausted, Code::Unavailable] {
        let details = ErrorDetails::with_retry_info(Some(Duration::from_secs(2)));
        assert_eq!(class_of(Status::with_error_details(code, "queue size", details)).await, "retry in 2s");
    }
    let from_go = "grpc: received message larger than max (5000000 vs. 4194304)";
    assert_eq!(class_of(Status::resource_exhausted(from_go)).await, "too large");
}

#[tokio::test]
async fn a_tonic_backends_size_limit_is_recognised() {
    let backend = Backend::start(Answer::success(true), None).await;
    for gzip in [false, true] {
        let sender = sender(Otlp { gzip, ..settings(&backend.url(), true) });
        assert_eq!(class(send(&sender, &"x".repeat(GRPC_LIMIT)).await), "too large");
    }
}

#[tokio::test]
async fn a_broken_grpc_reply_is_retried() {
    let bad_details = [("grpc-status", "14"), ("grpc-status-details-bin", "not base64!")];
    assert_eq!(class(outcome(Answer::http(200, &bad_details, ""), true).await), "retry");
    assert_eq!(class(outcome(Answer::http(200, &[], vec![0; 5]), true).await), "retry");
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

        let _backend = Backend::on(socket.listen(8).unwrap(), Answer::success(is_grpc), None);
        assert_eq!(send(&sender, "a").await, Ok(Accepted::default()));
    }
}

#[tokio::test]
async fn silence_is_retryable() {
    let backend = Backend::start(Answer::Never, None).await;
    for is_grpc in [false, true] {
        let sender = sender(Otlp { timeout: Duration::from_millis(100), ..settings(&backend.url(), is_grpc) });
        let cause = retryable_cause(send(&sender, "a").await);
        assert!(cause.starts_with(&backend.address.to_string()), "{cause}");
    }
}

#[tokio::test]
#[ignore = "waits 20 s for a keep-alive ping to go unanswered"]
async fn a_connection_to_a_dead_peer_is_replaced() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let sender = sender(Otlp { timeout: Duration::from_secs(3), ..settings(&url, true) });
    let (first, _dead_peer) = tokio::join!(send(&sender, "a"), listener.accept());
    assert!(retryable_cause(first).contains("no answer within 3s"));

    let _backend = Backend::on(listener, Answer::success(true), None);
    for _ in 0..20 {
        if send(&sender, "a").await.is_ok() {
            return;
        }
    }
    panic!("every attempt went to the dead peer");
}
