//! JSON that is not quite OTLP: the names of other versions and stores, and what a body with no spans may be.

/// Names that stand for a field: those of OTLP before 0.19, and Tempo's `batches`.
const ALIASES: [(&str, &str); 6] = [
    ("batches", "resourceSpans"),
    ("instrumentationLibrarySpans", "scopeSpans"),
    ("instrumentationLibraryMetrics", "scopeMetrics"),
    ("instrumentationLibraryLogs", "scopeLogs"),
    ("instrumentationLibrary", "scope"),
    ("logs", "logRecords"),
];

pub fn current_name(key: &[u8]) -> Option<&'static str> {
    ALIASES.iter().find(|(alias, _)| super::schema::is_spelling_of(alias, key)).map(|(_, name)| *name)
}

/// Tempo's and Jaeger's query APIs answer with a request inside one of these.
pub fn is_wrapper(key: &[u8]) -> bool {
    matches!(key, b"trace" | b"result")
}

pub const UNKNOWN_KEYS: &str = "JSON whose keys are not OTLP's";

/// What a body probably is, given a key that OTLP does not have in that place.
pub fn likely_format(key: &[u8]) -> &'static str {
    match key {
        b"data" | b"processes" | b"traceID" => "Jaeger's own JSON; have it export OTLP",
        b"localEndpoint" => "Zipkin's JSON; use an OTLP exporter in place of the Zipkin one",
        b"context" => "what a console exporter prints; use an OTLP exporter",
        b"batch" => "events for Langfuse's ingestion API; use its SDK from version 3, which sends OTLP",
        b"spans" | b"scopeSpans" | b"scope_spans" | b"spanId" | b"span_id" => {
            "spans that lack a layer around them; OTLP nests resourceSpans, then scopeSpans, then spans"
        }
        _ => UNKNOWN_KEYS,
    }
}

/// Python writes `NaN` and `Infinity` bare, where JSON needs them in quotes. `None` if there are none.
pub fn quote_non_finite(json: &[u8]) -> Option<Vec<u8>> {
    let (mut quoted, mut rest) = (Vec::with_capacity(json.len()), json);
    while let Some(first) = rest.first() {
        let word = [&b"NaN"[..], b"Infinity", b"-Infinity"].into_iter().find(|word| rest.starts_with(word));
        let length = match word {
            _ if *first == b'"' => crate::otlp::embedded::string_length(rest)?,
            Some(word) => word.len(),
            None => 1,
        };
        let quote = &b"\""[..usize::from(word.is_some())];
        [quote, rest.split_off(..length)?, quote].into_iter().for_each(|part| quoted.extend_from_slice(part));
    }
    (quoted.len() > json.len()).then_some(quoted)
}
