//! Every key, with its type, default and meaning.
//!
//! The checks, the defaults, the JSON Schema and the reference page all come from this table.

use super::kind::Absent::{Is, Required, Unset};
use super::kind::Kind::{AnyText, Bool, Choice, Headers, List, Map, Number, OrMap, Rate, Section, Text, Usd, Whole};
use super::kind::{Absent, ExporterType, Key, Kind, Transport};

const fn key(name: &'static str, kind: Kind, absent: Absent, about: &'static str) -> Key {
    Key { name, kind, absent, about }
}

const TEXTS: Kind = List(&Text);
const WAIT: Kind = Kind::Duration { zero: true };
const PERIOD: Kind = Kind::Duration { zero: false };
const SELECTION: Kind = Choice(&["all", "chosen", "none"]);
const REQUEST_BYTES: Kind = Whole { min: 1024, max: 1 << 30 };
const MAX_MIB: u64 = 1 << 24;

pub(super) const TOP: &[Key] = &[
    key(
        "receivers",
        Section(&[key("otlp", Section(RECEIVER), Unset, "The OTLP receiver.")]),
        Unset,
        "How spans come in.",
    ),
    key("records", Section(RECORDS), Unset, "How spans are grouped into records, and when a record is complete."),
    key("sampling", Section(SAMPLING), Unset, "Which records are evaluated."),
    key("scores", Section(SCORES), Unset, "How the judge's scores are read and kept. See [Quality](quality.md)."),
    key("exporters", Kind::Exporters, Unset, "Where records and decisions go. With none, `debug` is used."),
    key(
        "sources",
        Map(&Section(SOURCE)),
        Unset,
        "The platforms from which scores are read back, each named `TYPE` or `TYPE/name`, where TYPE is `mlflow`, \
         `phoenix` or `langfuse`. See [Platforms](platforms.md#scores-and-costs).",
    ),
    key(
        "memory_limit_mib",
        Whole { min: 16, max: MAX_MIB },
        Is("512"),
        "The memory that the service may fill before it pushes back on senders.",
    ),
    key("storage", Section(STORAGE), Unset, "Keeps open records, unsent exports and today's spend across restarts."),
    key(
        "ledger",
        Section(LEDGER),
        Unset,
        "A Valkey or Redis server through which replicas share limits and decisions.",
    ),
    key("admin", Section(ADMIN), Unset, "The status page, probes and Prometheus metrics."),
    key("telemetry", Section(TELEMETRY), Unset, "Also sends the service's own metrics by OTLP over gRPC."),
];

const RECEIVER: &[Key] = &[
    key("protocols", Section(PROTOCOLS), Unset, "Both are on, unless only one is named."),
    key(
        "bearer_tokens",
        TEXTS,
        Is("[]"),
        "If there are any, a request must carry one as `authorization: Bearer TOKEN`.",
    ),
    key(
        "forward_headers",
        TEXTS,
        Is("[]"),
        "Request headers that are kept with the spans, for exporters that set `forward_headers`.",
    ),
    key(
        "max_connection_age",
        WAIT,
        Unset,
        "A connection is ended gracefully after about this long, so that senders spread over new replicas. The default \
         is `5m` with a `ledger`, and else `0s`, which is never.",
    ),
];

const PROTOCOLS: &[Key] = &[
    key("grpc", Section(GRPC_LISTENER), Unset, "OTLP over gRPC."),
    key("http", Section(HTTP_LISTENER), Unset, "OTLP over HTTP, and the routes for costs, scores and decisions."),
];

const LISTEN_ON: &str = "The `host:port` to listen on. `:port` is every IPv4 interface, and port 0 is any free port.";
const OWN_AGE: Key = key("max_connection_age", WAIT, Unset, "In place of `receivers.otlp.max_connection_age`.");
const SERVE_TLS: Key = key("tls", Section(SERVER_TLS), Unset, "Serves TLS.");

const GRPC_LISTENER: &[Key] = &[
    key("endpoint", Text, Is("localhost:4317"), LISTEN_ON),
    key("max_recv_msg_size_mib", Whole { min: 1, max: 1024 }, Is("64"), "The largest request, after inflating."),
    OWN_AGE,
    SERVE_TLS,
];

const HTTP_LISTENER: &[Key] = &[
    key("endpoint", Text, Is("localhost:4318"), LISTEN_ON),
    key("max_request_body_size", REQUEST_BYTES, Is("67108864"), "The largest request in bytes, after inflating."),
    OWN_AGE,
    SERVE_TLS,
];

const SERVER_TLS: &[Key] = &[
    key("cert_file", Text, Required, "The server's certificate chain, in PEM."),
    key("key_file", Text, Required, "Its private key, in PEM."),
    key("client_ca_file", Text, Unset, "Requires a client certificate signed by one of these authorities."),
];

const RECORDS: &[Key] = &[
    key("settle", WAIT, Is("5s"), "A record whose root has arrived is decided after this long without a new span."),
    key("remote_settle", WAIT, Is("30s"), "The same, for a record whose top span has a remote parent or a root mark."),
    key("llm_wait", WAIT, Is("1m"), "How long a trace that lacks only an LLM span to be in `match` is kept for one."),
    key(
        "keep_skipped",
        WAIT,
        Is("0s"),
        "How long a skipped record stays on disk, in case feedback or a late span makes a rule want it. Needs `storage`.",
    ),
    key("idle", PERIOD, Is("5m"), "Any record is decided after this long without a new span."),
    key("max_age", PERIOD, Is("1h"), "A record is decided once it has been open this long."),
    key("max_size_mib", Whole { min: 1, max: MAX_MIB }, Is("64"), "A record is decided once it has grown this large."),
    key("match", Kind::Match, Unset, "A trace outside this match is not a record, and gets no decision."),
    key(
        "app_attributes",
        TEXTS,
        Is("[ai.observability.app_name, service.name]"),
        "The first of these on the earliest LLM span or its resource names the app; failing that, on the root \
         or its resource.",
    ),
    key(
        "conversation_attributes",
        TEXTS,
        Unset,
        "The attributes that hold a conversation's id, the most trusted first. Unset, those of every known convention.",
    ),
];

const THROTTLE: Kind = Whole { min: 1, max: u32::MAX as u64 };

const SAMPLING: &[Key] = &[
    key(
        "sample_rate",
        OrMap(&Rate, &Map(&Rate)),
        Is("1.0"),
        "The share of records to evaluate, or a map from app to share.",
    ),
    key(
        "default_rate",
        Rate,
        Unset,
        "The rate of apps missing from a `sample_rate` map. Unset, all their records are evaluated, outside \
         every limit.",
    ),
    key("throttle", THROTTLE, Unset, "The most evaluations in any 60 seconds."),
    key("cost_budget", Usd, Unset, "The most to spend in a day."),
    key(
        "monthly_budget",
        Usd,
        Unset,
        "The most to spend in a calendar month. With `pacing`, a day may spend the remainder over the days left.",
    ),
    key(
        "time_zone",
        Text,
        Is("UTC"),
        "Where days and months begin, for money and scores: an IANA name, such as `America/Los_Angeles`.",
    ),
    key(
        "cost_estimate",
        Usd,
        Unset,
        "What one record is expected to cost, until reported costs teach better. It is reserved when a record \
         is chosen.",
    ),
    key(
        "cost_settle",
        WAIT,
        Is("10m"),
        "How long after delivery, and after the last report, a reservation waits for more cost.",
    ),
    key(
        "pacing",
        Bool,
        Is("false"),
        "Lowers rates so that the budget lasts until midnight, following the day's usual traffic, and the throttle \
         is seldom reached.",
    ),
    key(
        "share",
        Choice(&["traffic", "fair"]),
        Is("traffic"),
        "How `pacing` divides what the limits allow. `traffic` is one factor for all. `fair` gives half by traffic, \
         and half equally to each app and its busiest versions.",
    ),
    key(
        "per_app",
        Map(&Section(APP_LIMITS)),
        Is("{}"),
        "Limits for single apps, inside the overall ones. `\"*\"` gives them to each other app.",
    ),
    key("rules", List(&Section(RULE)), Is("[]"), "The first rule that matches a record gives its rate."),
    key(
        "sample_by",
        Choice(&["record", "conversation"]),
        Is("record"),
        "`conversation` chooses or skips the turns of a conversation together.",
    ),
    key("conversation_idle", PERIOD, Is("30m"), "A conversation is forgotten after this long without a turn."),
];

const APP_LIMITS: &[Key] = &[
    key("throttle", THROTTLE, Unset, "The most evaluations of this app in any 60 seconds."),
    key("cost_budget", Usd, Unset, "The most to spend on this app in a day."),
    key("monthly_budget", Usd, Unset, "The most to spend on this app in a calendar month."),
];

const RULE: &[Key] = &[
    key("name", Text, Required, "Shown in the stamp, metrics and explanations. Unique, and not `default`."),
    key("match", Kind::Match, Required, "The records that the rule is for. `{}` is all of them."),
    key("sample_rate", Rate, Required, "The share of those records to evaluate."),
    key(
        "paced",
        Bool,
        Is("true"),
        "`false` keeps this rate while pacing lowers the others, up to 80% of what pacing allows.",
    ),
];

const SCORES: &[Key] = &[
    key("keep_days", Whole { min: 8, max: 3660 }, Is("90"), "How many days before today the history reaches back."),
    key(
        "by",
        Map(&TEXTS),
        Is("{}"),
        "Labels by which history can be split, each with the attributes that may hold its value; at most four. \
         `version` is `[ai.observability.app_version, langfuse.version, service.version]` and `model` that of the \
         last model call, unless they are named here.",
    ),
    key(
        "metrics",
        Map(&Section(METRIC)),
        Is("{}"),
        "What a metric's scores mean, by its name. None needs to be listed.",
    ),
];

const METRIC: &[Key] = &[
    key(
        "range",
        List(&Number),
        Unset,
        "The lowest and the highest score, such as `[1, 5]`. Others are `invalid`. Unset, it is the span of the \
         scores seen, and at least 0 to 1.",
    ),
    key("better", Choice(&["higher", "lower"]), Is("higher"), "Which way is good."),
    key("tolerance", Rate, Is("0.02"), "A fall of up to this share of the range raises no alarm."),
    key(
        "labels",
        Map(&Number),
        Is("{}"),
        "The scores that the judge's words stand for, in either case. True, yes and pass are 1, and false, no and \
         fail are 0, unless they are listed.",
    ),
];

pub(super) const MATCH: &[Key] = &[
    key("app", TEXTS, Unset, "The record's app is this name, or is in this list."),
    key("error", Bool, Unset, "Some span has error status or `ai.observability.record_root.error`. `false`: none has."),
    key("llm", Bool, Unset, "Some span is an LLM span. `false`: none is."),
    key(
        "generation",
        Bool,
        Unset,
        "A model wrote an answer in some span, as it does not in an embedding or a failed call. `false`: in none.",
    ),
    key("min_duration", WAIT, Unset, "The longest span took at least this long."),
    key(
        "min_tokens",
        Whole { min: 0, max: u32::MAX as u64 },
        Unset,
        "The record used at least this many tokens. A span counts the larger of its own figure and its children's sum.",
    ),
    key(
        "attributes",
        Map(&OrMap(&List(&AnyText), &Section(COMPARISON))),
        Unset,
        "Each of these attributes is on some span, span event or resource, with this value, one of this list, or a \
         value that passes the test.",
    ),
    key(
        "span_name",
        OrMap(&List(&AnyText), &Section(&[key("regex", AnyText, Required, "The name contains a match of this.")])),
        Unset,
        "Some span has this name, one of this list, or a name that passes the test.",
    ),
    key("any", List(&Kind::Match), Unset, "At least one of these matches holds."),
    key("not", Kind::Match, Unset, "This match does not hold."),
];

const COMPARISON: &[Key] = &[
    key("regex", AnyText, Unset, "The value contains a match of this regular expression."),
    key("gte", Number, Unset, "The value is a number, at least this."),
    key("lte", Number, Unset, "The value is a number, at most this."),
];

pub(super) const EXPORTER_TYPES: &[ExporterType] = &[
    ExporterType { transport: Transport::Grpc, names: &["otlp_grpc", "otlp"], keys: &[GRPC, OTLP, ROUTE] },
    ExporterType { transport: Transport::Http, names: &["otlp_http", "otlphttp"], keys: &[HTTP, OTLP, ROUTE] },
    ExporterType { transport: Transport::File, names: &["file"], keys: &[FILE, ROUTE] },
    ExporterType { transport: Transport::Debug, names: &["debug"], keys: &[ROUTE] },
];

/// The type of the exporter called `TYPE` or `TYPE/name`.
pub(super) fn exporter_type(name: &str) -> Option<&'static ExporterType> {
    let written = name.split_once('/').map_or(name, |(written, _)| written);
    EXPORTER_TYPES.iter().find(|known| known.names.contains(&written))
}

pub(super) const ROUTE: &[Key] = &[
    key("records", SELECTION, Unset, "Which records it gets. The default is `chosen`; for `debug`, `none`."),
    key(
        "decisions",
        SELECTION,
        Unset,
        "Which decision spans it gets. The default is `all` for `debug` and with `records: none`; otherwise `none`.",
    ),
    key("apps", TEXTS, Unset, "Only these apps' records and decisions."),
    key(
        "signals",
        List(&Choice(&["traces", "metrics", "logs"])),
        Is("[traces]"),
        "The signals that it takes. Metrics and logs pass through, but with traces a GenAI log event follows its record.",
    ),
    key(
        "attach_logs",
        Bool,
        Is("false"),
        "Sends a record's GenAI log events as events on their spans, and not as logs.",
    ),
    key("stamp_spans", Choice(&["root", "all"]), Is("root"), "Which spans of a record carry the stamp."),
    key(
        "stamp_prefix",
        Text,
        Unset,
        "Repeats `sample_rate`, `eval_decision_reason`, `sampled`, `weight` and `record_id` under this literal \
         prefix, such as `langfuse.trace.metadata.`",
    ),
    key(
        "forward_headers",
        Bool,
        Is("false"),
        "Sends spans with the `receivers.otlp.forward_headers` that they came with.",
    ),
    key(
        "when_full",
        Choice(&["refuse", "throttle"]),
        Is("refuse"),
        "When its queue is full, `refuse` pushes back on senders, and `throttle` skips new records as `throttled`.",
    ),
    key("redact", Section(REDACT), Unset, "What is taken out of all that it sends. See [Redaction](redaction.md)."),
];

const PATTERN: Kind = Section(&[key("regex", AnyText, Required, "A regular expression.")]);

const REDACT: &[Key] = &[
    key(
        "values",
        List(&OrMap(&Choice(&["email", "card", "phone"]), &PATTERN)),
        Unset,
        "Each match becomes `[email]`, `[card]`, `[phone]` or `[redacted]`.",
    ),
    key("attributes", List(&OrMap(&Text, &PATTERN)), Unset, "Attributes with these names are removed."),
];

pub(super) const GRPC: &[Key] = &[key(
    "endpoint",
    Text,
    Required,
    "`https://host:port`, `http://host:port`, or `host:port`, which uses TLS unless `tls.insecure` is set.",
)];

pub(super) const HTTP: &[Key] = &[
    key(
        "endpoint",
        Text,
        Unset,
        "The base URL, to which `/v1/traces`, `/v1/metrics` or `/v1/logs` is added. Required unless each signal \
         has its own.",
    ),
    key("traces_endpoint", Text, Unset, "The whole URL for traces."),
    key("metrics_endpoint", Text, Unset, "The whole URL for metrics."),
    key("logs_endpoint", Text, Unset, "The whole URL for logs."),
    key("encoding", Choice(&["proto", "json"]), Is("proto"), "How requests are written."),
];

const SEND_HEADERS: Key = key("headers", Headers, Is("{}"), "Sent with every request. Their values are never logged.");

pub(super) const PROXY_URL: Key = key(
    "proxy_url",
    Text,
    Unset,
    "A proxy to go through: `http://[user:password@]host:port`, or `https://`. `HTTPS_PROXY` is not read.",
);

pub(super) const OTLP: &[Key] = &[
    SEND_HEADERS,
    key("compression", Choice(&["gzip", "zstd", "none"]), Is("gzip"), "How requests are compressed."),
    key("timeout", PERIOD, Is("30s"), "How long one attempt may take."),
    key(
        "max_request_size",
        REQUEST_BYTES,
        Is("4128768"),
        "The largest request in bytes, before compression. The default is 64 KiB below gRPC's usual 4 MiB. Unless it is \
         set, `otlp_http` still sends a larger span, alone.",
    ),
    PROXY_URL,
    key("tls", Section(EXPORTER_TLS), Unset, "How the connection is secured."),
    key("retry_on_failure", Section(RETRY), Unset, "What happens when a request fails."),
];

const CA_FILE: Key = key("ca_file", Text, Unset, "Authorities to trust in place of the system's, in PEM.");
const CERT_FILE: Key = key("cert_file", Text, Unset, "A client certificate for mutual TLS, in PEM.");
const KEY_FILE: Key = key("key_file", Text, Unset, "Its private key, in PEM.");

const SERVER_NAME: Key = key(
    "server_name_override",
    Text,
    Unset,
    "The name to expect in the server's certificate, in place of the endpoint's host.",
);

const EXPORTER_TLS: &[Key] = &[
    key("insecure", Bool, Is("false"), "No TLS to a gRPC endpoint that is written without a scheme."),
    CA_FILE,
    CERT_FILE,
    KEY_FILE,
    SERVER_NAME,
];

pub(super) const SOURCE: &[Key] = &[
    key("endpoint", Text, Required, "The platform's base URL, such as `http://localhost:5000`."),
    SEND_HEADERS,
    key("interval", PERIOD, Is("30s"), "How often it is asked about new records. Older ones come up ever more seldom."),
    key("timeout", PERIOD, Is("30s"), "How long one request may take."),
    PROXY_URL,
    key("tls", Section(&[CA_FILE, CERT_FILE, KEY_FILE, SERVER_NAME]), Unset, "How the connection is secured."),
];

const RETRY: &[Key] = &[
    key("enabled", Bool, Is("true"), "`false` counts a request as lost at its first failure."),
    key("initial_interval", PERIOD, Is("1s"), "The first wait."),
    key("max_interval", PERIOD, Is("30s"), "The longest wait."),
    key(
        "max_elapsed_time",
        WAIT,
        Is("0s"),
        "Spans are given up once they have waited this long on a failing backend. `0s` is never.",
    ),
    key(
        "hold_refused",
        WAIT,
        Is("1h"),
        "How long the queue is kept while the endpoint refuses everything, as with 401 or 500. `0s` drops what is \
         refused at once, as OTLP says.",
    ),
];

pub(super) const FILE: &[Key] = &[
    key("path", Text, Required, "The file, which gets OTLP JSON with one request a line."),
    key("rotation", Section(ROTATION), Unset, "Naming it turns rotation on."),
];

const ROTATION: &[Key] = &[
    key("max_megabytes", Whole { min: 1, max: MAX_MIB }, Is("100"), "The size in MiB at which a new file is started."),
    key("max_days", Whole { min: 0, max: 36_500 }, Is("0"), "Older files are deleted. 0 is no limit."),
    key("max_backups", Whole { min: 0, max: 1_000_000 }, Is("100"), "How many old files are kept. 0 is no limit."),
];

const STORAGE: &[Key] = &[
    key("directory", Text, Required, "Where the files are kept. They hold prompts and forwarded headers."),
    key(
        "max_size_mib",
        Whole { min: 1, max: MAX_MIB },
        Is("4096"),
        "The disk space that the service may fill before it pushes back on senders.",
    ),
];

const LEDGER: &[Key] = &[
    key(
        "url",
        Text,
        Required,
        "`redis://[user@]host[:port][/database]`, or `rediss://` for TLS. `valkey://` and `valkeys://` mean the same.",
    ),
    key("password", AnyText, Unset, "The password as it is, with no URL escaping."),
    key("prefix", Text, Is("evalsieve"), "Starts every key. Replicas with the same prefix share their limits."),
    key(
        "patience",
        WAIT,
        Is("1m"),
        "How long a record waits for an absent ledger before it is skipped as `throttled`.",
    ),
    key("tls", Section(&[CA_FILE, CERT_FILE, KEY_FILE]), Unset, "How a `rediss://` connection is secured."),
    key(
        "handover",
        Text,
        Unset,
        "An OTLP/HTTP address of the fleet, such as `http://evalsieve:4318`. A stopping replica sends its undecided \
         spans there.",
    ),
    key("handover_tls", Section(&[CA_FILE, CERT_FILE, KEY_FILE]), Unset, "How an `https://` handover is secured."),
];

const ADMIN: &[Key] = &[
    key("endpoint", Text, Is("localhost:8888"), LISTEN_ON),
    key("bearer_tokens", TEXTS, Is("[]"), "If there are any, every route but `/healthz` and `/readyz` needs one."),
];

const TELEMETRY: &[Key] = &[
    key("endpoint", Text, Required, "`http://host:port` or `https://host:port`."),
    SEND_HEADERS,
    key("interval", PERIOD, Is("60s"), "How often metrics are sent."),
];
