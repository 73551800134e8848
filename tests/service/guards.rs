//! Bad requests get a clear refusal, and harm no other.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};

use prost::encoding::bytes::encode as put_bytes;
use tonic::Code;
use tonic_types::StatusExt;

use crate::support::*;

const GRPC: &str = "application/grpc";
const MIB: usize = 1 << 20;

fn limited() -> Sieve {
    let protocols = json!({"grpc": {"max_recv_msg_size_mib": 1}, "http": {"max_request_body_size": MIB}});
    Sieve::start(json!({"receivers": {"otlp": {"protocols": protocols}}}))
}

/// The `google.rpc.Status` of either protocol, in either encoding.
#[track_caller]
fn assert_refused(reply: Reply, status: u16, code: Code, cause: &str) {
    let (found, message) = match reply.header("content-type") {
        Some(GRPC) => {
            let status = reply.grpc_status();
            assert!(status.get_details_retry_info().is_none(), "a sender would try again for ever");
            (status.code(), status.message().to_owned())
        }
        Some(PROTOBUF) => tonic_types::Status::decode(&reply.body[..]).map(|it| (it.code.into(), it.message)).unwrap(),
        _ => ((reply.json()["code"].as_i64().unwrap() as i32).into(), reply.json()["message"].to_string()),
    };
    assert_eq!((reply.status, found), (status, code), "{message}");
    assert_contains(&message, cause);
}

#[track_caller]
fn assert_unharmed(sieve: &Sieve) {
    assert_eq!(sieve.figure("/spans/accepted"), 0.0);
    sieve.http().export(&request([span(1, 1)])).ok();
    sieve.grpc().export_grpc(&request([span(2, 1)])).ok();
    sieve.wait_for_figure("/decisions/evaluated", 2);
}

#[test]
fn an_oversize_request_names_the_limit() {
    let (sieve, large) = (limited(), request([span(1, 1).padded(MIB)]));
    assert_refused(sieve.http().export(&large), 413, Code::ResourceExhausted, "max_request_body_size");
    assert_refused(sieve.http().post_json("/v1/traces", json!(large)), 413, Code::ResourceExhausted, "1048576 bytes");
    assert_refused(sieve.grpc().export_grpc(&large), 200, Code::ResourceExhausted, "max_recv_msg_size_mib");
    assert_unharmed(&sieve);
    let just_under = request([span(3, 1).padded(MIB - 200)]);
    sieve.http().export(&just_under).ok();
    sieve.grpc().export_grpc(&just_under).ok();
}

#[test]
fn a_gzip_bomb_is_stopped_at_the_limit() {
    let sieve = limited();
    let member = gzip(&vec![0; 8 * MIB]);
    let bomb = member.repeat(MIB / 2 / member.len());
    let reply = sieve.http().header("content-encoding", "gzip").post("/v1/traces", PROTOBUF, bomb.clone());
    assert_refused(reply, 413, Code::ResourceExhausted, "uncompressed");
    let reply = sieve.grpc().header("grpc-encoding", "gzip").post(GRPC_TRACES, GRPC, grpc_frame(true, &bomb));
    assert_refused(reply, 200, Code::ResourceExhausted, "uncompressed");
    assert_unharmed(&sieve);
}

#[test]
fn deep_nesting_is_refused() {
    let sieve = Sieve::start(json!({}));
    let value = r#"{"arrayValue":{"values":["#.repeat(20_000) + &"]}}".repeat(20_000);
    let body = format!(r#"{{"resourceSpans":[{{"resource":{{"attributes":[{{"key":"k","value":{value}}}]}}}}]}}"#);
    assert_refused(sieve.http().post("/v1/traces", JSON, body), 400, Code::InvalidArgument, "nested more than");
    assert_refused(sieve.http().post("/v1/costs", JSON, "[".repeat(10_000)), 400, Code::InvalidArgument, "JSON");
    let unknown = format!(r#"{{"later":{}{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
    assert_refused(sieve.http().post("/v1/traces", JSON, unknown), 400, Code::InvalidArgument, "keys are not OTLP's");

    let field = |number, content: Vec<u8>| {
        let mut encoded = Vec::new();
        put_bytes(number, &content, &mut encoded);
        encoded
    };
    let value = (0..5000).fold(Vec::new(), |inner, _| field(5, field(1, inner)));
    let deep = [span(1, 1).encode_to_vec(), field(9, field(2, value))].concat();
    let reply = sieve.http().post("/v1/traces", PROTOBUF, field(1, field(2, field(2, deep)))).ok();
    let partial = ExportTraceServiceResponse::decode(reply.body).unwrap().partial_success.unwrap();
    assert_contains(&partial.error_message, "nests deeper than 100");
    assert_unharmed(&sieve);
}

#[test]
fn a_body_that_is_cut_off_is_not_taken_in_part() {
    let sieve = Sieve::start(json!({}));
    let whole = request([span(1, 1), span(2, 1).padded(500)]);
    let (body, json) = (whole.encode_to_vec(), json!(whole).to_string().into_bytes());
    let cut = |bytes: &[u8]| bytes[..bytes.len() - 20].to_vec();
    let invalid = |reply, status, cause| assert_refused(reply, status, Code::InvalidArgument, cause);
    invalid(sieve.http().post("/v1/traces", PROTOBUF, cut(&body)), 400, "ends in the middle");
    invalid(sieve.http().post("/v1/traces", JSON, cut(&json)), 400, "invalid OTLP JSON at line 1");
    let gzipping = sieve.http().header("content-encoding", "gzip");
    invalid(gzipping.post("/v1/traces", PROTOBUF, cut(&gzip(&body))), 400, "cannot be inflated");
    invalid(sieve.grpc().post(GRPC_TRACES, GRPC, cut(&grpc_frame(false, &body))), 200, "cut off");
    invalid(sieve.grpc().post(GRPC_TRACES, GRPC, vec![0, 0]), 200, "cut off");
    invalid(sieve.grpc().post(GRPC_TRACES, GRPC, grpc_frame(false, &body).repeat(2)), 200, "exactly one message");

    // All that comes is a valid request, but more was promised.
    let mut stream = TcpStream::connect(sieve.http().address).unwrap();
    let length = body.len() + 1;
    write!(
        stream,
        "POST /v1/traces HTTP/1.1\r\nhost: a\r\ncontent-type: {PROTOBUF}\r\ncontent-length: {length}\r\n\r\n"
    )
    .unwrap();
    stream.write_all(&body).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    let mut reply = Vec::new();
    stream.read_to_end(&mut reply).unwrap();
    assert!(reply.starts_with(b"HTTP/1.1 400"));
    assert_contains(&String::from_utf8_lossy(&reply), "cut off");
    assert_unharmed(&sieve);
}

#[test]
fn a_request_to_the_wrong_port_is_told_the_right_one() {
    let (sieve, spans) = (Sieve::start(json!({})), request([span(1, 1)]));
    assert_refused(sieve.grpc().export(&spans), 404, Code::Unimplemented, "this is the gRPC port");
    assert_refused(sieve.http().export_grpc(&spans), 200, Code::Unimplemented, "this is the HTTP port");
    assert_refused(sieve.http().get("/v1/status"), 404, Code::Unimplemented, "the admin port");
    assert_contains(&sieve.admin().export(&spans).text(), "go to the HTTP receiver");
    assert_unharmed(&sieve);
}

#[test]
fn a_wrong_route_method_type_or_compression_is_named() {
    let (sieve, body) = (Sieve::start(json!({})), request([span(1, 1)]).encode_to_vec());
    let unserved = |reply, status, cause| assert_refused(reply, status, Code::Unimplemented, cause);
    unserved(sieve.http().post("/", PROTOBUF, body.clone()), 404, "/v1/traces");
    unserved(sieve.http().get("/v1/traces"), 405, "only POST");
    unserved(sieve.http().post("/v1/traces", "text/plain", body.clone()), 415, "application/x-protobuf");
    unserved(sieve.http().header("content-encoding", "snappy").post("/v1/traces", PROTOBUF, body.clone()), 415, "gzip");
    unserved(
        sieve.grpc().post("/grpc.reflection.v1.ServerReflection/Info", GRPC, grpc_frame(false, &[])),
        200,
        "Export",
    );
    unserved(
        sieve.grpc().header("grpc-encoding", "snappy").post(GRPC_TRACES, GRPC, grpc_frame(true, &body)),
        200,
        "gzip",
    );
    assert_eq!(sieve.figure("/spans/refused_requests"), 6.0);
    assert_unharmed(&sieve);
}

#[test]
fn a_body_that_is_not_what_its_headers_say_is_named() {
    let (sieve, spans) = (Sieve::start(json!({})), request([span(1, 1)]));
    let invalid = |reply, cause| assert_refused(reply, 400, Code::InvalidArgument, cause);
    invalid(sieve.http().post("/v1/traces", PROTOBUF, gzip(&spans.encode_to_vec())), "content-encoding: gzip");
    invalid(sieve.http().post("/v1/traces", JSON, gzip(json!(spans).to_string().as_bytes())), "content-encoding: gzip");
    invalid(sieve.http().post("/v1/traces", PROTOBUF, json!(spans).to_string()), "content-type: application/json");
    assert_unharmed(&sieve);
}

#[test]
fn an_empty_request_is_a_success_in_its_own_encoding() {
    let sieve = Sieve::start(json!({}));
    for (kind, body, answer) in
        [(PROTOBUF, "", ""), (JSON, "", "{}"), (JSON, "{}", "{}"), (JSON, r#"{"resourceSpans":[]}"#, "{}")]
    {
        let reply = sieve.http().post("/v1/traces", kind, body).ok();
        assert_eq!((reply.header("content-type"), &*reply.text()), (Some(kind), answer));
    }
    sieve.grpc().post(GRPC_TRACES, GRPC, grpc_frame(false, &[])).ok();
    sieve.grpc().export_grpc(&request([])).ok();
    assert_unharmed(&sieve);
}

#[test]
fn endless_app_names_do_not_grow_the_status_or_the_metrics() {
    let sieve = Sieve::start(json!({"sampling": {"per_app": {"*": {"throttle": 5}}}}));
    sieve.send((1..=1500).map(|trace| span(trace, 1).with(APP_NAME, format!("{trace}{}", "é".repeat(500)))));
    sieve.wait_for_decisions(1500);
    let status = sieve.status();
    let apps = status["apps"].as_array().unwrap();
    assert!(apps.len() <= 251 && apps.iter().all(|app| app["app"].as_str().unwrap().len() <= 256));
    assert!(sieve.admin().get("/metrics").text().matches("evalsieve_decisions_total{").count() <= 251 * 5);
}

#[test]
fn at_the_limit_of_connections_the_longest_idle_gives_way() {
    let sieve = Sieve::start(json!({"memory_limit_mib": 16}));
    let served = || {
        let mut stream = TcpStream::connect(sieve.http().address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        assert!(is_served(&mut stream));
        stream
    };
    let (mut first, mut in_use) = (served(), served());
    let mut others = Vec::new();
    for _ in 0..200 {
        others.push(served());
        assert!(is_served(&mut in_use));
    }
    assert_eq!(first.read(&mut [0]).unwrap(), 0);
    assert_unharmed(&sieve);
}

/// Whether an empty request is taken on this connection.
fn is_served(stream: &mut TcpStream) -> bool {
    let request =
        format!("POST /v1/traces HTTP/1.1\r\nhost: a\r\ncontent-type: {PROTOBUF}\r\ncontent-length: 0\r\n\r\n");
    let mut reply = [0; 1024];
    stream.write_all(request.as_bytes()).is_ok()
        && stream.read(&mut reply).is_ok()
        && reply.starts_with(b"HTTP/1.1 200")
}

#[test]
#[cfg(target_os = "linux")]
fn the_soft_limit_on_open_files_is_raised_and_the_hard_one_leaves_room_for_the_admin_port() {
    let (folder, binary) = (Folder::new(json!({})), env!("CARGO_BIN_EXE_evalsieve"));
    let script = format!("ulimit -Sn 64 && ulimit -Hn 256 && exec '{binary}' run --config {CONFIG_FILE} 2>log");
    folder.write("log", "");
    let mut child =
        std::process::Command::new("sh").current_dir(folder.path(".")).args(["-c", &script]).spawn().unwrap();
    let outcome = std::panic::catch_unwind(|| {
        let port = |name: &str| {
            let find = || folder.read("log").split_once(&format!(" for {name}"))?.0.rsplit(' ').next()?.parse().ok();
            wait_for_some("the port", find)
        };
        let (http, admin) = (port("http"), port("admin"));
        let mut streams = Vec::new();
        for _ in 0..300 {
            assert!(is_served(streams.push_mut(TcpStream::connect(http).unwrap())));
        }
        Client::new(admin).get("/healthz").ok();
        assert!(streams.iter_mut().rev().take(100).all(is_served));
    });
    child.kill().unwrap();
    child.wait().unwrap();
    outcome.unwrap();
}

#[test]
fn a_silly_value_in_json_costs_only_its_span_and_a_body_with_no_spans_is_refused() {
    let mut rig = Rig::start(json!({}));
    let mut body = json!(request([span(1, 1), span(2, 1)]));
    body["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["endTimeUnixNano"] = json!("yesterday");
    let partial = &rig.http().post_json("/v1/traces", body).ok().json()["partialSuccess"];
    assert_eq!(partial["rejectedSpans"], "1");
    assert_contains(partial["errorMessage"].as_str().unwrap(), "Span.endTimeUnixNano takes");
    assert_eq!([rig.figure("/spans/accepted"), rig.figure("/spans/refused")], [1.0, 1.0]);

    let jaeger = json!({"data": [{"traceID": "1", "spans": [{}]}]});
    assert_refused(rig.http().post_json("/v1/traces", jaeger), 400, Code::InvalidArgument, "Jaeger");
    let old_layout = [&[0x0a, 5, 0xc2, 0x3e, 2][..], &[0x12, 0]].concat();
    assert_refused(rig.http().post("/v1/traces", PROTOBUF, old_layout), 400, Code::InvalidArgument, "no spans");
    rig.stop();
    assert_eq!(rig.store.numbers(), [(2, 1)]);
}
