//! The chart's containers as plain processes: their own arguments and configuration, moved to loopback.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::helm::{Manifest, render};
use crate::process::{Server, free_ports};

const PASSWORD: &str = "from-the-secret";

fn args(container: &Value) -> impl Iterator<Item = &str> {
    container["args"].as_array().unwrap().iter().map(|arg| arg.as_str().unwrap())
}

/// The body of a 200 answer.
fn ask(port: u16, method: &str, path: &str, body: &str) -> Option<String> {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).ok()?;
    let headers = format!("content-type: application/json\r\ncontent-length: {}", body.len());
    stream.write_all(format!("{method} {path} HTTP/1.0\r\n{headers}\r\n\r\n{body}").as_bytes()).ok()?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer).ok()?;
    let (head, body) = answer.split_once("\r\n\r\n")?;
    (head.split(' ').nth(1) == Some("200")).then(|| body.to_owned())
}

struct Replica {
    _server: Server,
    _directory: TempDir,
    http: u16,
}

impl Replica {
    fn start(manifest: &Manifest, valkey: u16) -> Self {
        let directory = TempDir::new().unwrap();
        let here = directory.path().to_str().unwrap();
        let [http, admin] = free_ports();
        let config = manifest
            .config_text()
            .replace("0.0.0.0:4317", "127.0.0.1:0")
            .replace("0.0.0.0:4318", &format!("127.0.0.1:{http}"))
            .replace("0.0.0.0:8888", &format!("127.0.0.1:{admin}"))
            .replace("evalsieve-valkey:6379", &format!("127.0.0.1:{valkey}"))
            .replace("evalsieve-handover:4318", &format!("127.0.0.1:{http}"))
            .replace("/var/lib/evalsieve", &format!("{here}/storage"));
        std::fs::write(directory.path().join("evalsieve.yaml"), config).unwrap();

        let container = manifest.container();
        let mut command = Command::new(env!("CARGO_BIN_EXE_evalsieve"));
        command.args(args(container).map(|arg| arg.replace("/etc/evalsieve", here)));
        let mut server = Server::start(command.env(container["env"][0]["name"].as_str().unwrap(), PASSWORD));
        for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
            let path = container[probe]["httpGet"]["path"].as_str().unwrap();
            server.wait_until(&format!("{probe} passes"), || ask(admin, "GET", path, "").is_some());
        }
        Self { _server: server, _directory: directory, http }
    }

    fn chooses(&self, record: usize) -> bool {
        let question = json!({"record_id": format!("record-{record}")}).to_string();
        let answer: Value = serde_json::from_str(&ask(self.http, "POST", "/v1/decide", &question).unwrap()).unwrap();
        answer["sampled"].as_bool().unwrap()
    }
}

#[test]
#[ignore = "needs helm and valkey-server"]
fn two_replicas_share_one_budget_through_the_charts_valkey() {
    let manifest = render(
        "{mode: statefulset, replicaCount: 2, valkey: {enabled: true}, extraArgs: [--log-format, json],
          config: {sampling: {cost_budget: 5, cost_estimate: 1}}}",
    );
    let container = &manifest.get("Deployment", "valkey")["spec"]["template"]["spec"]["containers"][0];
    let [port] = free_ports();
    let mut command = Command::new(container["command"][0].as_str().unwrap());
    command.args(args(container).map(|arg| arg.replace("$(VALKEY_PASSWORD)", PASSWORD)));
    let mut valkey = Server::start(command.args(["--bind", "127.0.0.1", "--port", &port.to_string()]));
    valkey.wait_until("Valkey listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());

    let replicas = [Replica::start(&manifest, port), Replica::start(&manifest, port)];
    assert_eq!((0..20).filter(|&record| replicas[record % 2].chooses(record)).count(), 5);
}
