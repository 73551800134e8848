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
