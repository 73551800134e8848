//! Reads and inflates a request's body, within its limit and within the memory that is free.

use std::io::Read;
use std::time::Duration;

use bytes::Bytes;
use flate2::bufread::{MultiGzDecoder, ZlibDecoder};
use http::HeaderValue;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::time::{Instant, timeout, timeout_at};

use super::gzip;
use super::refusal::Refusal;
use crate::clock;
use crate::engine::{Intake, NotTaken};
use crate::memory::Lease;
use crate::server::SLOW;

/// After its first `SLOW` seconds, a body must average this many bytes a second.
const SLOWEST_RATE: f64 = 16.0 * 1024.0;
/// A body this small is read even when the service is full: it may be a cost report.
const ALWAYS_READ: usize = 16 * 1024;
const INFLATE_STEP: u64 = 256 * 1024;

/// The most bytes that a body may have, and the key that sets it.
#[derive(Debug, Clone, Copy)]
pub struct Limit {
    pub bytes: usize,
    pub key: &'static str,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Compression {
    None,
    Gzip,
    Deflate,
    Zstd,
}

impl Compression {
    pub fn named(header: Option<&HeaderValue>) -> Result<Self, Refusal> {
        match &*header.map(|name| name.as_bytes().trim_ascii().to_ascii_lowercase()).unwrap_or_default() {
            b"" | b"identity" | b"none" => Ok(Self::None),
            b"gzip" | b"x-gzip" => Ok(Self::Gzip),
            b"deflate" | b"zlib" => Ok(Self::Deflate),
            b"zstd" => Ok(Self::Zstd),
            _ => Err(Refusal::Compression),
        }
    }
}

/// Counts all the memory of one request until it is dropped.
pub struct Reader<'a> {
    intake: &'a Intake,
    limit: Limit,
    lease: Lease,
    began: Instant,
}

impl<'a> Reader<'a> {
    pub fn new(intake: &'a Intake, limit: Limit) -> Self {
        Self { intake, limit, lease: intake.lease(0), began: Instant::now() }
    }

    pub fn check_size(&self, bytes: usize) -> Result<(), Refusal> {
        let Limit { bytes: limit, key } = self.limit;
        if bytes > limit { Err(Refusal::TooLarge { limit, key }) } else { Ok(()) }
    }

    /// Counts memory that the request is about to take.
    pub fn reserve(&mut self, bytes: usize) -> Result<(), Refusal> {
        self.lease.grow(bytes);
        match self.lease.bytes() {
            ..=ALWAYS_READ => Ok(()),
            total if total > self.intake.shares().usable / 4 * 3 => Err(NotTaken::TooLarge.into()),
            _ if self.intake.finds_memory(0, clock::now) => Ok(()),
            _ => Err(NotTaken::Full.into()),
        }
    }

    /// `None` at the body's end.
    pub async fn chunk(&mut self, body: &mut Incoming) -> Result<Option<Bytes>, Refusal> {
        let earned = self.began + Duration::from_secs_f64(self.lease.bytes() as f64 / SLOWEST_RATE);
        let Some(frame) =
            timeout_at(earned.min(Instant::now()) + SLOW, body.frame()).await.map_err(|_| Refusal::Slow)?
        else {
            return Ok(None);
        };
        let chunk = frame.map_err(|_| Refusal::CutOff)?.into_data().unwrap_or_default();
        self.reserve(chunk.len())?;
        Ok(Some(chunk))
    }

    /// `start` and all that follows it, which should come to `expected` bytes.
    pub async fn rest(&mut self, body: &mut Incoming, start: &[u8], expected: usize) -> Result<Vec<u8>, Refusal> {
        self.check_size(expected)?;
        // Reading what cannot fit would only crowd out the requests that could.
        let usable = self.intake.shares().usable;
        if expected > ALWAYS_READ && expected <= usable / 2 && !self.intake.finds_memory(expected, clock::now) {
            return Err(NotTaken::Full.into());
        }
        let mut bytes = Vec::with_capacity(expected.min(self.intake.shares().largest_request));
        bytes.extend_from_slice(start);
        while let Some(chunk) = self.chunk(body).await? {
            self.check_size(bytes.len() + chunk.len())?;
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes)
    }

    pub fn inflate(&mut self, bytes: Vec<u8>, compression: Compression) -> Result<Bytes, Refusal> {
        let plain = match compression {
            _ if bytes.is_empty() => Ok(bytes),
            Compression::None => Ok(bytes),
            Compression::Deflate => self.read_all(ZlibDecoder::new(&bytes[..]), 1),
            // The sender chooses how much of its output the decoder keeps a copy of, which may be all.
            Compression::Zstd => self.read_all(zstd::Decoder::with_buffer(&bytes[..]).map_err(Refusal::Inflate)?, 2),
            Compression::Gzip => self.inflate_gzip(&bytes),
        };
        plain.map(Bytes::from)
    }

    fn inflate_gzip(&mut self, body: &[u8]) -> Result<Vec<u8>, Refusal> {
        let (size, counted) = (gzip::stated_size(body), self.lease.bytes());
        if self.check_size(size).and_then(|()| self.reserve(size)).is_ok()
            && let Some(plain) = gzip::inflate_only_member(body, size)
        {
            return Ok(plain);
        }
        // The size may be wrong, so it is no cause for a refusal. A stream finds the true one, or names the fault.
        self.lease = self.intake.lease(counted);
        self.read_all(MultiGzDecoder::new(body), 1)
    }

    fn read_all(&mut self, mut source: impl Read, copies: usize) -> Result<Vec<u8>, Refusal> {
        let mut bytes = Vec::new();
        loop {
            let read = source.by_ref().take(INFLATE_STEP).read_to_end(&mut bytes).map_err(Refusal::Inflate)?;
            self.check_size(bytes.len())?;
            self.reserve(copies * read)?;
            if read < INFLATE_STEP as usize {
                return Ok(bytes);
            }
        }
    }
}

/// Most clients read no reply until they have sent their body, and would see a broken pipe in place of the refusal.
pub async fn discard(mut body: Incoming) {
    let _ = timeout(Duration::from_millis(500), async { while let Some(Ok(_)) = body.frame().await {} }).await;
}
