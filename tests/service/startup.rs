//! Starting, and the shortest way through.

use crate::support::*;

#[test]
fn a_record_goes_in_and_out_by_either_protocol() {
    let (by_http, by_grpc) = (Backend::start(), Backend::start());
    let exporters = json!({"otlp_http": by_http.exporter(json!({})), "otlp_grpc": by_grpc.exporter(json!({}))});
    let mut sieve = Sieve::start(json!({"exporters": exporters}));
    sieve.http().export(&request([record_root(1, "shop", "first")])).ok();
    sieve.grpc().export_grpc(&request([record_root(2, "shop", "second")])).ok();
    sieve.wait_for_figure("/decisions/evaluated", 2);
    sieve.stop();
    assert_eq!(by_http.numbers(), [(1, 1), (2, 1)]);
    assert_eq!(by_grpc.numbers(), [(1, 1), (2, 1)]);
}

#[test]
fn a_port_in_use_is_named_with_its_key() {
    let holder = Backend::start();
    let ended = Folder::new(json!({"admin": {"endpoint": holder.address}})).run(&["--config", CONFIG_FILE]);
    assert_eq!(ended.code, Some(1));
    assert_contains(&ended.stderr, &format!("admin.endpoint: cannot listen on {}", holder.address));
}

#[test]
fn naming_one_protocol_turns_the_other_off() {
    let folder = Folder::new(json!({}));
    let free = json!({"endpoint": "127.0.0.1:0"});
    folder.write(CONFIG_FILE, json!({"receivers": {"otlp": {"protocols": {"http": free}}}, "admin": free}).to_string());
    let sieve = Sieve::start_in(folder, &[]);
    assert!(!sieve.log().contains("grpc"));
    assert_contains(&sieve.log(), &format!("OTEL_EXPORTER_OTLP_ENDPOINT at http://{}", sieve.http().address));
}
