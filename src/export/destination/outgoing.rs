//! What both OTLP transports do to a request: headers and compression.

use std::io::{self, Write};

use http::{HeaderMap, HeaderName, Uri};
use libdeflater::{CompressionLvl, Compressor};

use super::{About, SendError, SetupError};
use crate::client::{self, Client, Options};
use crate::config::{Compression, Otlp, Protocol};

/// A reply holds a count and a message at most.
pub const MAX_REPLY: usize = 256 * 1024;

pub fn client(otlp: &Otlp, endpoint: &Uri) -> Result<Client, SetupError> {
    let Otlp { headers, tls, proxy, timeout, .. } = otlp;
    let is_grpc = matches!(otlp.protocol, Protocol::Grpc { .. });
    let options = Options { headers, tls, proxy: proxy.as_ref(), timeout: *timeout, max_reply: MAX_REPLY, is_grpc };
    Ok(Client::new(endpoint, options)?)
}

pub fn headers(forwarded: &[(String, Vec<u8>)]) -> Result<HeaderMap, SendError> {
    let invalid = || SendError::refused(About::Unsendable, "a forwarded header is not valid");
    let mut headers = HeaderMap::new();
    for (name, value) in forwarded {
        let name = HeaderName::try_from(name).map_err(|_| invalid())?;
        headers.try_append(name, client::sensitive(value).ok_or_else(invalid)?).map_err(|_| invalid())?;
    }
    Ok(headers)
}

/// Appends to `output`, at the fastest level: gzip's usual one costs three times the CPU.
pub fn compress(compression: Compression, bytes: &[u8], output: Vec<u8>) -> Result<Vec<u8>, SendError> {
    let compressed = match compression {
        Compression::Gzip => gzip(bytes, output),
        Compression::Zstd => zstd::Encoder::new(output, 1).and_then(|mut encoder| {
            // With the size known, a receiver needs no larger window than the request.
            encoder.set_pledged_src_size(Some(bytes.len() as u64))?;
            encoder.write_all(bytes).and_then(|()| encoder.finish())
        }),
    };
    compressed.map_err(|error| SendError::retryable(format!("cannot compress the request: {error}")))
}

fn gzip(bytes: &[u8], mut output: Vec<u8>) -> io::Result<Vec<u8>> {
    let mut compressor = Compressor::new(CompressionLvl::new(1).expect("it is a level"));
    let start = output.len();
    output.resize(start + compressor.gzip_compress_bound(bytes.len()), 0);
    let length = compressor.gzip_compress(bytes, &mut output[start..]).map_err(io::Error::other)?;
    output.truncate(start + length);
    Ok(output)
}
