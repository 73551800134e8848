//! A child process, measured through Linux's /proc.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;
use tokio::time::{Instant, sleep};

use crate::failure::{Failure, Result};

pub const POLL: Duration = Duration::from_millis(20);
const PATIENCE: Duration = Duration::from_secs(60);
/// `USER_HZ` is 100 on every architecture that Rust and Go share.
const TICK: Duration = Duration::from_millis(10);

/// Holds the configuration and the log of the latest run of each side.
pub fn scratch(name: &str) -> Result<PathBuf> {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("compare");
    fs::create_dir_all(&directory)?;
    Ok(directory.join(name))
}

/// Under target/, since the system's temporary directory may be in memory.
pub fn scratch_directory() -> Result<TempDir> {
    Ok(tempfile::tempdir_in(scratch("")?)?)
}

pub fn free_addresses<const N: usize>() -> Result<[SocketAddr; N]> {
    let mut addresses = [SocketAddr::from((Ipv4Addr::LOCALHOST, 0)); N];
    let mut held = Vec::new();
    for address in &mut addresses {
        let listener = TcpListener::bind(*address)?;
        *address = listener.local_addr()?;
        held.push(listener);
    }
    Ok(addresses)
}

pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    pub async fn start(name: &str, command: &mut Command, ready: impl AsyncFn() -> bool) -> Result<Self> {
        let log = scratch(&format!("{name}.log"))?;
        let file = File::create(&log)?;
        let spawned = command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file).spawn();
        let child = spawned.map_err(|source| Failure::Spawn { program: command.get_program().into(), source })?;
        let mut process = Self { child, log };
        let deadline = Instant::now() + PATIENCE;
        while !ready().await {
            if let Some(status) = process.child.try_wait()? {
                return Err(process.failure(format!("ended at start-up ({status})")));
            }
            if Instant::now() > deadline {
                return Err(process.failure("did not become ready".into()));
            }
            sleep(POLL).await;
        }
        Ok(process)
    }

    /// Asks it to end, so that whatever it still holds comes out.
    pub async fn stop(&mut self) -> Result<()> {
        Command::new("sh").args(["-c", "kill -TERM $0", &self.child.id().to_string()]).status()?;
        let deadline = Instant::now() + PATIENCE;
        while self.child.try_wait()?.is_none() {
            if Instant::now() > deadline {
                return Err(self.failure("did not end on SIGTERM".into()));
            }
            sleep(POLL).await;
        }
        Ok(())
    }

    /// User and system time of all threads.
    pub fn cpu(&self) -> Result<Duration> {
        // Each source can only fall short: one leaves out threads that have ended, the other rounds down to ticks.
        let mut living = 0;
        for thread in fs::read_dir(self.path("task"))? {
            let schedstat = fs::read_to_string(thread?.path().join("schedstat")).unwrap_or_default();
            living += first_number(&schedstat).unwrap_or_default();
        }
        Ok(Duration::from_nanos(living).max(cpu_in(&fs::read_to_string(self.path("stat"))?, 11)))
    }

    pub fn peak_memory(&self) -> Result<u64> {
        self.memory("VmHWM")
    }

    pub fn resident_memory(&self) -> Result<u64> {
        self.memory("VmRSS")
    }

    /// Resident memory without the program's own pages, which come and go with the page cache.
    pub fn heap_memory(&self) -> Result<u64> {
        self.memory("RssAnon")
    }

    fn memory(&self, name: &'static str) -> Result<u64> {
        let kibibytes = figure(&fs::read_to_string(self.path("status"))?, name);
        kibibytes.map(|kibibytes| kibibytes << 10).ok_or(Failure::NoFigure { origin: "/proc", name })
    }

    fn path(&self, name: &str) -> String {
        format!("/proc/{}/{name}", self.child.id())
    }

    fn failure(&self, what: String) -> Failure {
        Failure::Process { what, log: self.log.clone() }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

/// User and system time of all the children that have been waited for.
pub fn children_cpu() -> Result<Duration> {
    Ok(cpu_in(&fs::read_to_string("/proc/self/stat")?, 13))
}

/// The sum of two neighbouring fields of a `stat` file, counted from after the process's name.
fn cpu_in(stat: &str, first: usize) -> Duration {
    let after_name = stat.rsplit(')').next().unwrap_or_default();
    TICK * after_name.split_whitespace().skip(first).take(2).filter_map(first_number).sum::<u64>() as u32
}

/// The number on the line `name: 123`.
pub fn figure(lines: &str, name: &str) -> Option<u64> {
    lines.lines().find_map(|line| first_number(line.strip_prefix(name)?.strip_prefix(':')?))
}

fn first_number(text: &str) -> Option<u64> {
    text.split_whitespace().next()?.parse().ok()
}
