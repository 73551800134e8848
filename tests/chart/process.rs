//! Running the programs under test.

use std::fs::{self, File};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::thread::sleep;
use std::time::{Duration, Instant};

use tempfile::NamedTempFile;

pub fn deploy(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("deploy").join(path)
}

pub fn file_with(text: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    file
}

pub struct Printed {
    pub stdout: String,
    pub stderr: String,
}

/// The error is what a failed command wrote.
pub fn run(command: &mut Command) -> Result<Printed, String> {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()));
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if output.status.success() { Ok(Printed { stdout, stderr }) } else { Err(stdout + &stderr) }
}

/// `variables` are the names that the container's environment would hold.
pub fn assert_valid(config: &str, variables: &[&str]) {
    let file = file_with(config);
    let mut validate = Command::new(env!("CARGO_BIN_EXE_evalsieve"));
    validate.args(["validate", "--config"]).arg(file.path()).envs(variables.iter().map(|name| (name, "secret")));
    if let Err(errors) = run(&mut validate) {
        panic!("{errors}\n{config}");
    }
}

/// Distinct ports, for servers that cannot take port 0.
pub fn free_ports<const N: usize>() -> [u16; N] {
    let listeners = [(); N].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    listeners.map(|listener| listener.local_addr().unwrap().port())
}

/// Killed when dropped.
pub struct Server {
    child: Child,
    log: NamedTempFile,
}

impl Server {
    pub fn start(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let output = File::options().append(true).open(&log).unwrap();
        let child = command.stdout(output.try_clone().unwrap()).stderr(output).spawn();
        Self { child: child.unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program())), log }
    }

    pub fn wait_until(&mut self, what: &str, mut holds: impl FnMut() -> bool) {
        let deadline = Instant::now() + Duration::from_secs(180);
        while !holds() {
            if self.child.try_wait().unwrap().is_some() || Instant::now() > deadline {
                panic!("gave up waiting until {what}:\n{}", fs::read_to_string(&self.log).unwrap());
            }
            sleep(Duration::from_millis(250));
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
