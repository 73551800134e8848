//! The dashboard and the alerts in `deploy/`, against what the real binary reports.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use regex::Regex;
use serde_json::{Value, json};
use tempfile::TempDir;

/// Labels that Prometheus adds as it scrapes.
const TARGET_LABELS: [&str; 3] = ["namespace", "job", "instance"];

fn deploy(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("deploy").join(path)
}

fn alerts() -> Vec<Value> {
    let file: Value = serde_yaml::from_str(&fs::read_to_string(deploy("prometheus/alerts.yaml")).unwrap()).unwrap();
    file["groups"][0]["rules"].as_array().unwrap().clone()
}

fn dashboard() -> Value {
    serde_json::from_str(&fs::read_to_string(deploy("grafana/dashboard.json")).unwrap()).unwrap()
}

fn texts<'a>(items: impl IntoIterator<Item = &'a Value>, key: &str) -> Vec<String> {
    items.into_iter().map(|item| item[key].as_str().unwrap().to_owned()).collect()
}

fn panel_queries() -> Vec<String> {
    let dashboard = dashboard();
    let panels = dashboard["panels"].as_array().unwrap().iter().filter(|panel| panel["type"] != "row");
    texts(panels.flat_map(|panel| panel["targets"].as_array().unwrap()), "expr")
}

/// Every metric that is queried, with the labels that its queries match or group on.
fn metrics_in_use() -> BTreeMap<String, BTreeSet<String>> {
    let variables = texts(dashboard()["templating"]["list"].as_array().unwrap(), "query");
    let metric = Regex::new(r"evalsieve_\w+").unwrap();
    let label = Regex::new(r#"by \(([^)]*)\)|(\w+)(?:=~?|!=)""#).unwrap();
    let mut used = BTreeMap::<_, BTreeSet<_>>::new();
    for query in [texts(&alerts(), "expr"), panel_queries(), variables].concat() {
        for name in metric.find_iter(&query) {
            let labels = label.captures_iter(&query).flat_map(|found| found.extract::<1>().1[0].split(", "));
            let own = labels.filter(|label| !TARGET_LABELS.contains(label)).map(str::to_owned);
            used.entry(name.as_str().to_owned()).or_default().extend(own);
        }
    }
    used
}

/// What the queries need and `exposition` lacks.
fn missing_from(exposition: &str) -> Vec<String> {
    let lacks = |(name, labels): &(String, BTreeSet<String>)| {
        !exposition.lines().any(|line| {
            line.split(['{', ' ']).next() == Some(name)
                && labels.iter().all(|label| ["{", ","].iter().any(|lead| line.contains(&format!("{lead}{label}=\""))))
        })
    };
    metrics_in_use().into_iter().filter(lacks).map(|(name, labels)| format!("{name} {labels:?}")).collect()
}

/// A server that answers every connection with `reply`, for as long as the tests run.
fn always_answering(reply: &'static str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let _ = stream.read(&mut [0; 4096]);
            let _ = stream.write_all(reply.as_bytes());
        }
    });
    address
}

struct Service {
    child: Child,
    directory: TempDir,
}

impl Service {
    /// With every optional part, an exporter that rejects all it gets, and a ledger that is out of order.
    fn start(ledger: bool) -> Self {
        let directory = TempDir::new().unwrap();
        let rejecting = always_answering("HTTP/1.1 400 Bad Request\r\ncontent-length: 0\r\nconnection: close\r\n\r\n");
        let anywhere = json!({"endpoint": "127.0.0.1:0"});
        let config = json!({
            "receivers": {"otlp": {"protocols": {"http": anywhere}}},
            "admin": anywhere,
            "records": {"settle": "10ms"},
            "sampling": {
                "sample_rate": {"shop": 1.0},
                "cost_budget": 10,
                "cost_estimate": 0.01,
                "cost_settle": "1ms",
                "rules": [{"name": "everything", "match": {"app": "shop"}, "sample_rate": 1.0}],
            },
            "exporters": {"debug": {}, "otlp_http": {"endpoint": format!("http://{rejecting}")}},
            "storage": {"directory": directory.path().join("storage")},
            "ledger": ledger.then(|| json!({"url": format!("redis://{}", always_answering("-ERR away\r\n"))})),
        });
        let file = directory.path().join("evalsieve.yaml");
        fs::write(&file, serde_yaml::to_string(&config).unwrap()).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_evalsieve"));
        command.args(["run", "--config"]).arg(file).stdout(Stdio::null());
        let child = command.stderr(File::create(directory.path().join("log")).unwrap()).spawn().unwrap();
        Self { child, directory }
    }

    fn eventually<T>(&self, mut attempt: impl FnMut() -> Result<T, String>) -> T {
        let deadline = Instant::now() + Duration::from_secs(60);
        loop {
            match attempt() {
                Ok(value) => return value,
                Err(problem) => assert!(Instant::now() < deadline, "{problem}\n{}", self.log()),
            }
            sleep(Duration::from_millis(50));
        }
    }

    fn log(&self) -> String {
        fs::read_to_string(self.directory.path().join("log")).unwrap()
    }

    /// The body of the first successful answer.
    fn ask(&self, listener: &str, request: &str, body: &str) -> String {
        let listening = Regex::new(&format!(r"listening on (\S+) for {listener}")).unwrap();
        self.eventually(|| {
            let log = self.log();
            let mut stream = TcpStream::connect(&listening.captures(&log).ok_or("not listening")?[1]).unwrap();
            let headers = format!("content-type: application/json\r\ncontent-length: {}", body.len());
            stream.write_all(format!("{request} HTTP/1.0\r\n{headers}\r\n\r\n{body}").as_bytes()).unwrap();
            let answer = std::io::read_to_string(stream).unwrap();
            let (head, body) = answer.split_once("\r\n\r\n").unwrap();
            if head.split(' ').nth(1).unwrap().starts_with('2') { Ok(body.to_owned()) } else { Err(answer) }
        })
    }

    fn metrics(&self) -> String {
        self.ask("admin", "GET /metrics", "")
    }

    fn send_record(&self, app: &str, number: u8) -> String {
        let trace_id = format!("{number:032x}");
        let request = json!({"resourceSpans": [{
            "resource": {"attributes": [
                {"key": "service.name", "value": {"stringValue": app}},
                {"key": "service.version", "value": {"stringValue": "v1"}},
            ]},
            "scopeSpans": [{"spans": [
                {"traceId": trace_id, "spanId": format!("{number:016x}"), "name": "answer", "endTimeUnixNano": "1"},
            ]}],
        }]});
        self.ask("http", "POST /v1/traces", &request.to_string());
        self.ask("admin", &format!("GET /v1/decisions/{trace_id}"), "");
        trace_id
    }

    /// `/metrics` once it has, with `others`, everything that is queried.
    fn metrics_after_traffic(&self, others: &str) -> String {
        self.send_record("<unlisted> \"app\"", 1);
        for (number, score) in [(2, 0.5), (3, 1.0)] {
            let record_id = self.send_record("shop", number);
            self.eventually(|| match self.ask("admin", "GET /v1/status", "").parse::<Value>().unwrap() {
                status if status["decisions"]["evaluated"] == number - 1 => Ok(()),
                status => Err(format!("not yet chosen: {status}")),
            });
            let score = json!({"record_id": record_id, "metric": "relevance", "score": score});
            self.ask("http", "POST /v1/scores", &score.to_string());
        }
        self.eventually(|| {
            let metrics = self.metrics();
            let missing = missing_from(&format!("{metrics}{others}"));
            if missing.is_empty() { Ok(metrics) } else { Err(format!("missing: {missing:#?}\n{metrics}")) }
        })
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Two services' metrics, because one whose ledger is away chooses nothing and so has no scores.
fn expositions() -> [String; 2] {
    let with_ledger = Service::start(true).metrics();
    [Service::start(false).metrics_after_traffic(&with_ledger), with_ledger]
}

fn promtool(command: &mut Command) {
    let output = command.output().expect("promtool should be on PATH");
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{command:?}\n{said}");
}

#[test]
fn every_metric_and_label_that_is_queried_exists() {
    let [busy, with_ledger] = expositions();
    assert_eq!(missing_from(&busy), ["evalsieve_ledger_up {}"]);
    assert!(missing_from(&format!("{busy}{with_ledger}")).is_empty());
}

#[test]
fn every_alert_is_tested_and_documented() {
    let cases = fs::read_to_string(deploy("prometheus/alerts.test.yaml")).unwrap();
    let page = fs::read_to_string(deploy("../docs/deploying.md")).unwrap();
    for alert in texts(&alerts(), "alert") {
        assert!(cases.contains(&alert), "{alert} has no case in alerts.test.yaml");
        assert!(page.contains(&alert), "{alert} is not in docs/deploying.md");
    }
}

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_the_alerts_and_their_cases() {
    promtool(Command::new("promtool").args(["check", "rules"]).arg(deploy("prometheus/alerts.yaml")));
    promtool(Command::new("promtool").args(["test", "rules"]).arg(deploy("prometheus/alerts.test.yaml")));
}

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_the_dashboards_queries() {
    let as_rule = |(index, query): (usize, String)| {
        let expr = query.replace("$__rate_interval", "2m").replace("$__range", "1d");
        json!({"record": format!("query_{index}"), "expr": expr})
    };
    let rules: Vec<_> = panel_queries().into_iter().enumerate().map(as_rule).collect();
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, json!({"groups": [{"name": "dashboard", "rules": rules}]}).to_string()).unwrap();
    promtool(Command::new("promtool").args(["check", "rules"]).arg(file.path()));
}

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_the_metrics() {
    for exposition in expositions() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, exposition).unwrap();
        promtool(Command::new("promtool").args(["check", "metrics"]).stdin(file.reopen().unwrap()));
    }
}
