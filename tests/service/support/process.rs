//! The binary, as a service and as a command.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use tempfile::TempDir;

use super::*;

pub const CONFIG_FILE: &str = "evalsieve.yaml";

/// Maps are merged key by key; anything else in `over` replaces what is in `base`.
pub fn merged(base: Value, over: Value) -> Value {
    match (base, over) {
        (Value::Object(mut base), Value::Object(over)) => {
            for (key, value) in over {
                let old = base.entry(key).or_insert(Value::Null);
                *old = merged(old.take(), value);
            }
            Value::Object(base)
        }
        (_, over) => over,
    }
}

/// The YAML of `config` on top of free ports and a short `settle`.
pub fn config_text(config: Value) -> String {
    let free = json!({"endpoint": "127.0.0.1:0"});
    let defaults = json!({
        "receivers": {"otlp": {"protocols": {"grpc": free, "http": free}}},
        "admin": free,
        "records": {"settle": "50ms"},
    });
    serde_yaml::to_string(&merged(defaults, config)).unwrap()
}

/// A temporary folder that the binary runs in, so that paths in a configuration can be relative.
pub struct Folder {
    directory: TempDir,
    pub program: PathBuf,
}

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_evalsieve");

/// What a command left when it ended.
#[derive(Debug)]
pub struct Ended {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Folder {
    /// Holds [`CONFIG_FILE`].
    pub fn new(config: Value) -> Self {
        let folder = Self { directory: tempfile::tempdir().unwrap(), program: PROGRAM.into() };
        folder.write(CONFIG_FILE, config_text(config));
        folder
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.directory.path().join(name)
    }

    /// Replaces the file in one step.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(".new"), content).unwrap();
        fs::rename(self.path(".new"), self.path(name)).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap()).into()
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.current_dir(self.directory.path()).env_clear().stdin(Stdio::null());
        command
    }

    /// Runs the binary to its end.
    pub fn run(&self, arguments: &[&str]) -> Ended {
        let output = self.command().args(arguments).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ended { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

/// A running service. It is killed when dropped, and shows its log if the test failed.
pub struct Sieve {
    pub folder: Folder,
    arguments: Vec<String>,
    child: Child,
}

impl Sieve {
    #[track_caller]
    pub fn start(config: Value) -> Self {
        Self::start_in(Folder::new(config), &[])
    }

    /// `arguments` follow `run --config evalsieve.yaml`.
    #[track_caller]
    pub fn start_in(folder: Folder, arguments: &[&str]) -> Self {
        let arguments = ["run", "--config", CONFIG_FILE].iter().chain(arguments).map(|&each| each.into()).collect();
        Self::start_command(folder, arguments)
    }

    /// For any command that serves, and logs its ports.
    #[track_caller]
    pub fn start_command(folder: Folder, arguments: Vec<String>) -> Self {
        let mut sieve = Self { child: spawn(&folder, &arguments), folder, arguments };
        sieve.wait_for_ports();
        sieve
    }

    /// Kills it if it is still running, and starts it again in the same folder, with new ports and a new log.
    #[track_caller]
    pub fn restart(&mut self) {
        self.kill();
        self.child = spawn(&self.folder, &self.arguments);
        self.wait_for_ports();
    }

    #[track_caller]
    fn wait_for_ports(&mut self) {
        wait_for("the ports", || {
            assert!(self.is_running(), "it ended at the start");
            self.log().contains(" for admin")
        });
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// `name` is such as `TERM` or `HUP`.
    pub fn signal(&self, name: &str) {
        self.shell(&format!("kill -s {name} {}", self.pid()));
    }

    fn shell(&self, script: &str) {
        assert!(Command::new("sh").current_dir(self.folder.path(".")).args(["-c", script]).status().unwrap().success());
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    #[track_caller]
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        wait_for_some("the exit", || self.child.try_wait().unwrap())
    }

    /// Drains it, after which a backend has all that it will ever get.
    #[track_caller]
    pub fn stop(&mut self) {
        self.signal("TERM");
        assert_eq!(self.wait_for_exit().code(), Some(0));
    }

    pub fn log(&self) -> String {
        self.folder.read("stderr.log")
    }

    pub fn stdout(&self) -> String {
        self.folder.read("stdout.log")
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        wait_for(&format!("`{text}` in the log"), || self.log().contains(text));
    }

    /// Rewrites the file, which the service notices by itself.
    pub fn configure(&self, config: Value) {
        self.folder.write(CONFIG_FILE, config_text(config));
    }

    /// Rewrites the file, sends SIGHUP, and waits until it is in force.
    #[track_caller]
    pub fn reload(&self, config: Value) {
        let reloads = || self.log().matches("reloaded ").count();
        let before = reloads();
        // In one command, lest the service notice the file first and so reload twice.
        self.folder.write("next.yaml", config_text(config));
        self.shell(&format!("mv next.yaml {CONFIG_FILE} && kill -s HUP {}", self.pid()));
        wait_for("the reload", || reloads() > before);
    }

    #[track_caller]
    fn port(&self, name: &str) -> Client {
        let log = self.log();
        let (before, _) = log.split_once(&format!(" for {name}")).expect("it does not listen for that");
        Client::new(before.rsplit(' ').next().unwrap().parse().unwrap())
    }

    pub fn http(&self) -> Client {
        self.port("http")
    }

    pub fn grpc(&self) -> Client {
        self.port("grpc")
    }

    pub fn admin(&self) -> Client {
        self.port("admin")
    }

    pub fn admin_url(&self) -> String {
        format!("http://{}", self.admin().address)
    }

    /// One request over HTTP, which must be taken.
    #[track_caller]
    pub fn send(&self, spans: impl IntoIterator<Item = Span>) {
        self.http().export(&request(spans)).ok();
    }

    /// `POST /v1/decide`.
    #[track_caller]
    pub fn decide(&self, app: &str, record_id: &str) -> Value {
        self.http().post_json("/v1/decide", json!({"record_id": record_id, "app_name": app})).ok().json()
    }

    /// `POST /v1/costs`.
    #[track_caller]
    pub fn report_cost(&self, report: Value) {
        self.http().post_json("/v1/costs", report).ok();
    }

    /// `GET /v1/decisions/ID`, whether it knows the record or not.
    #[track_caller]
    pub fn explain(&self, record_id: &str) -> Value {
        let id = percent_encoding::utf8_percent_encode(record_id, percent_encoding::NON_ALPHANUMERIC);
        self.admin().get(&format!("/v1/decisions/{id}")).json()
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        self.admin().get("/v1/status").ok().json()
    }

    /// A number in the status, by a JSON pointer such as `/budget/spent_usd`.
    #[track_caller]
    pub fn figure(&self, pointer: &str) -> f64 {
        self.status().pointer(pointer).and_then(Value::as_f64).expect("the status has no such number")
    }

    #[track_caller]
    pub fn wait_for_figure(&self, pointer: &str, expected: impl Into<f64>) {
        let expected = expected.into();
        wait_for(&format!("{pointer} to be {expected}"), || (self.figure(pointer) - expected).abs() < 1e-10);
    }

    /// How many decisions it has made, of any reason.
    pub fn decided(&self) -> u64 {
        self.status()["decisions"].as_object().unwrap().values().filter_map(Value::as_u64).sum()
    }

    /// Waits until no record is open and no span is queued.
    #[track_caller]
    pub fn wait_until_delivered(&self) {
        wait_for("every record to be decided and delivered", || {
            let status = self.status();
            let is_empty = |exporter: &Value| exporter["queued_bytes"] == 0;
            status["records"]["open"] == 0 && status["exporters"].as_array().unwrap().iter().all(is_empty)
        });
    }

    /// Waits for at least this many.
    #[track_caller]
    pub fn wait_for_decisions(&self, count: u64) {
        wait_for(&format!("{count} decisions"), || self.decided() >= count);
    }
}

fn spawn(folder: &Folder, arguments: &[String]) -> Child {
    let file = |name| File::create(folder.path(name)).unwrap();
    folder.command().args(arguments).stdout(file("stdout.log")).stderr(file("stderr.log")).spawn().unwrap()
}

impl Drop for Sieve {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("---- the service's log ----\n{}", self.log());
            if self.is_running() && self.log().contains(" for admin") {
                eprintln!("---- its status ----\n{:.2500}", self.admin().get("/v1/status").text());
            }
        }
        self.kill();
    }
}
