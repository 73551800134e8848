//! A real `valkey-server`, on a port of its own. The tests of the binary use this file too.
#![allow(dead_code)]

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use redis::{Connection, FromRedisValue};
use tempfile::TempDir;

pub struct Valkey {
    pub port: u16,
    /// `--port` or `--tls-port`.
    port_flag: &'static str,
    arguments: Vec<String>,
    directory: TempDir,
    process: Option<Child>,
}

impl Valkey {
    pub fn start() -> Self {
        Self::start_with("--port", &[])
    }

    pub fn start_with(port_flag: &'static str, arguments: &[&str]) -> Self {
        let arguments = arguments.iter().map(|argument| argument.to_string()).collect();
        let mut valkey = Self { port: 0, port_flag, arguments, directory: TempDir::new().unwrap(), process: None };
        // Valkey cannot choose a port, and another test may take a free one first.
        for _ in 0..10 {
            valkey.port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            if valkey.launch() {
                return valkey;
            }
        }
        panic!("valkey-server does not start:\n{}", valkey.log());
    }

    fn log(&self) -> String {
        std::fs::read_to_string(self.directory.path().join("log")).unwrap_or_default()
    }

    fn launch(&mut self) -> bool {
        let _ = std::fs::remove_file(self.directory.path().join("log"));
        let mut command = Command::new("valkey-server");
        command.args(["--bind", "127.0.0.1", "--save", "", "--logfile", "log", "--port", "0"]);
        command.args([self.port_flag, &self.port.to_string()]).args(&self.arguments);
        command.current_dir(&self.directory).stdout(Stdio::null());
        self.process = Some(command.spawn().expect("valkey-server is on PATH"));
        let began = Instant::now();
        while self.process.as_mut().unwrap().try_wait().unwrap().is_none() {
            if self.log().contains("Ready to accept") && TcpStream::connect(("127.0.0.1", self.port)).is_ok() {
                return true;
            }
            assert!(began.elapsed() < Duration::from_secs(60), "valkey-server is not ready:\n{}", self.log());
            std::thread::sleep(Duration::from_millis(10));
        }
        false
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill();
            let _ = process.wait();
        }
    }

    /// It comes back empty, or with what `SAVE` last wrote.
    pub fn start_again(&mut self) {
        self.stop();
        // An outgoing connection may have borrowed the port for a moment.
        let began = Instant::now();
        while !self.launch() {
            assert!(began.elapsed() < Duration::from_secs(90), "valkey-server does not start again:\n{}", self.log());
            std::thread::sleep(Duration::from_millis(200));
        }
    }

    /// Takes a name such as `STOP`.
    pub fn signal(&self, name: &str) {
        let id = self.process.as_ref().expect("it runs").id();
        assert!(Command::new("sh").arg("-c").arg(format!("kill -{name} {id}")).status().unwrap().success());
    }

    pub fn connection(&self) -> Connection {
        redis::Client::open(self.url()).unwrap().get_connection().unwrap()
    }

    pub fn run<T: FromRedisValue>(&self, words: &[&str]) -> T {
        redis::cmd(words[0]).arg(&words[1..]).query(&mut self.connection()).unwrap()
    }

    pub fn keys(&self, pattern: &str) -> Vec<Vec<u8>> {
        self.run(&["KEYS", pattern])
    }
}

impl Drop for Valkey {
    fn drop(&mut self) {
        self.stop();
    }
}
