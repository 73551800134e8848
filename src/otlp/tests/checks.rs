//! What must hold for any input at all. The property tests and the fuzz targets both call these.

use std::sync::LazyLock;

use bytes::Bytes;
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use prost::Message;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};

use super::reference::{self, Facts, Placed};
use crate::config::Signal;
use crate::otlp::json::{self, JsonError};
use crate::otlp::keys::Keys;
use crate::otlp::scan::{self, ScanError, Scanned};
use crate::otlp::write::{self, Piece};

static KEYS: LazyLock<Keys> = LazyLock::new(reference::keys);

/// Who took a whole request.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum TakenBy {
    Both,
    /// It had invalid text, which was mended, or malformed spans, which were left out.
    ScannerAlone,
    /// It had a protobuf group, or looked like another signal.
    ProstAlone,
    Neither,
}

pub fn scan(request: &[u8]) -> Result<Scanned<'_>, ScanError> {
    scan::scan(request, &Default::default(), &KEYS)
}

pub fn pieces(scanned: &Scanned<'_>) -> Vec<Piece> {
    let piece = |span: &scan::Span<'_>| {
        Piece::mended(scanned.origins[span.origin as usize].clone(), Bytes::copy_from_slice(span.bytes))
    };
    scanned.spans.iter().map(piece).collect()
}

/// Holds the scanner and the writer to prost.
pub fn protobuf(request: &[u8]) -> TakenBy {
    match (scan(request), ExportTraceServiceRequest::decode(request)) {
        (Ok(scanned), Ok(decoded)) => {
            let passed_on = written(&scanned);
            let (valid, invalid): (Vec<_>, Vec<_>) = reference::spans(&decoded).partition(Placed::is_valid);
            if scanned.spans.len() < valid.len() && may_have_group(request, 0) {
                return TakenBy::ProstAlone;
            }
            assert_eq!((scanned.spans.len(), scanned.rejected), (valid.len(), invalid.len() as u64));
            for ((span, expected), sent) in scanned.spans.iter().zip(&valid).zip(reference::spans(&passed_on)) {
                assert_eq!(sent.encoded(), expected.encoded());
                let (mut found, facts) = (Facts::scanned(span), expected.facts());
                // Protobuf joins an array that is written in several parts. No SDK does so, and only the last is read.
                assert_eq!(found.tests | expected.tests(false), found.tests & facts.tests);
                found.tests = facts.tests;
                assert_eq!(found, facts);
            }
            let plain = decoded.encode_to_vec();
            let tests = scan(&plain).into_iter().flat_map(|again| again.spans).map(|span| span.attributes.tests);
            assert!(tests.eq(valid.iter().map(|expected| expected.tests(true))));
            TakenBy::Both
        }
        (Ok(scanned), Err(error)) => {
            assert!(scanned.rejected > 0 || error.to_string().contains("UTF-8"), "only prost saw: {error}");
            written(&scanned);
            TakenBy::ScannerAlone
        }
        (Err(error), Ok(decoded)) => {
            let has_no_span = || !reference::spans(&decoded).any(|span| span.is_valid());
            let is_fair = matches!(error, ScanError::WrongSignal(_)) && has_no_span() || may_have_group(request, 0);
            assert!(is_fair, "only the scanner saw: {error}");
            TakenBy::ProstAlone
        }
        (Err(_), Err(_)) => TakenBy::Neither,
    }
}

/// Writes out all that was taken, which prost must decode and the scanner must read back unchanged.
fn written(scanned: &Scanned<'_>) -> ExportTraceServiceRequest {
    let sent = pieces(scanned);
    let request = write::request(&sent);
    let previous = [None].into_iter().chain(sent.iter().map(Some));
    let promised: usize = sent.iter().zip(previous).map(|(piece, previous)| piece.size_after(previous)).sum();
    assert!(request.len() <= promised, "{} bytes, where at most {promised} were promised", request.len());

    let decoded = ExportTraceServiceRequest::decode(&request[..]).expect("prost decodes what is passed on");
    assert_eq!(reference::spans(&decoded).count(), sent.len());
    let again = scan(&request).expect("the scanner reads what is passed on");
    // Mending can lengthen a record id past its limit.
    if again.first_rejection != Some(scan::Rejection::RecordId) {
        let bytes = |piece: &Piece| (piece.origin.resource.clone(), piece.origin.scope.clone(), piece.span.clone());
        assert!(pieces(&again).iter().map(bytes).eq(sent.iter().map(bytes)));
    }
    decoded
}

/// prost skips a group in an unknown field. OTLP has never had one, and the scanner refuses it.
fn may_have_group(mut message: &[u8], depth: usize) -> bool {
    while let Ok((number, wire_type)) = decode_key(&mut message) {
        let mut value = message;
        let found = match wire_type {
            WireType::StartGroup => true,
            WireType::LengthDelimited if depth < 100 => {
                let inner = decode_varint(&mut value).ok().and_then(|length| value.get(..length as usize));
                inner.is_some_and(|inner| may_have_group(inner, depth + 1))
            }
            _ => false,
        };
        if found || skip_field(wire_type, number, &mut message, DecodeContext::default()).is_err() {
            return found;
        }
    }
    false
}

/// Holds the JSON reader to prost, for each signal. Returns whether it read the input as traces.
pub fn json(input: &[u8]) -> bool {
    through_json::<ExportMetricsServiceRequest>(Signal::Metrics, input);
    through_json::<ExportLogsServiceRequest>(Signal::Logs, input);
    through_json::<ExportTraceServiceRequest>(Signal::Traces, input).map(|request| protobuf(&request)).is_some()
}

fn through_json<Request: Message + Default + std::fmt::Debug>(signal: Signal, input: &[u8]) -> Option<Vec<u8>> {
    let request = json::to_protobuf(signal, input, usize::MAX).ok()?;
    let decoded = Request::decode(&request[..]).expect("prost decodes what the JSON reader writes");
    if let Some(limit) = request.len().checked_sub(1) {
        assert_eq!(json::to_protobuf(signal, input, limit), Err(JsonError::TooLarge { limit }));
    }
    let rewritten = json::from_protobuf(signal, &decoded.encode_to_vec()).expect("it can be written as JSON");
    let reread = json::to_protobuf(signal, &rewritten, usize::MAX).expect("that JSON can be read");
    let again = Request::decode(&reread[..]).expect("prost decodes it");
    // As text, NaN equals itself; prost's encoding drops the sign of a zero.
    let is_same = again.encode_to_vec() == decoded.encode_to_vec()
        || format!("{again:?}").replace("-0.0", "0.0") == format!("{decoded:?}").replace("-0.0", "0.0");
    assert!(is_same, "{again:?}\n{decoded:?}");
    Some(request)
}
