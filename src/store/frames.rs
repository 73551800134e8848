//! The bytes around a journal's entries, and the header that gives the directory's version.
//!
//! Numbers are little-endian. A frame is its body's length (8 bytes), the body's CRC-32 (4), a CRC-32 of those two (4),
//! and the body; it is read whole or not at all. The header is the magic line, the version (4), a length (8) and a
//! CRC-32 of all that (4). In version 1 frames follow it, and the length says where their checkpoint ends.

use std::io;

use super::volume::VolumeFile;

pub const FORMAT_VERSION: u32 = 2;
const MAGIC: &[u8; 18] = b"evalsieve journal\n";
pub const HEADER_LEN: u64 = MAGIC.len() as u64 + 16;
const FRAME_HEAD_LEN: usize = 16;
const SEARCH_WINDOW: u64 = 64 * 1024;

pub enum Header {
    Current,
    V1 { checkpoint_end: u64 },
    Newer(u32),
    Damaged,
}

fn sealed(fields: &[&[u8]]) -> Vec<u8> {
    let bytes = fields.concat();
    [&bytes[..], &crc32fast::hash(&bytes).to_le_bytes()].concat()
}

pub fn header(version: u32, length: u64) -> Vec<u8> {
    sealed(&[MAGIC, &version.to_le_bytes(), &length.to_le_bytes()])
}

/// The version is read first, since all after it may differ in a later format.
pub fn read_header(bytes: &[u8]) -> Header {
    let Some((version, rest)) = bytes.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk) else {
        return Header::Damaged;
    };
    match (u32::from_le_bytes(*version), rest.first_chunk().map(|end| u64::from_le_bytes(*end))) {
        (version, _) if version > FORMAT_VERSION => Header::Newer(version),
        (1, Some(checkpoint_end)) if bytes == header(1, checkpoint_end) => Header::V1 { checkpoint_end },
        _ if bytes == header(FORMAT_VERSION, 0) => Header::Current,
        _ => Header::Damaged,
    }
}

/// Returns where it ends.
pub fn write_frame(file: &mut dyn VolumeFile, offset: u64, body: &[u8]) -> io::Result<u64> {
    let head = sealed(&[&(body.len() as u64).to_le_bytes(), &crc32fast::hash(body).to_le_bytes()]);
    file.write(offset, &[&head, body])?;
    Ok(offset + (head.len() + body.len()) as u64)
}

pub enum Frame {
    Whole(Vec<u8>),
    /// Its bytes are wrong, and another frame follows.
    Damaged,
    /// Nothing that can be read follows, as when a crash cuts a write short.
    Torn,
}

/// The body's length and checksum, if these bytes are a frame's head.
fn head(bytes: &[u8]) -> Option<(u64, u32)> {
    let (fields, seal) = bytes.split_last_chunk()?;
    let is_sealed = crc32fast::hash(fields).to_le_bytes() == *seal;
    is_sealed.then_some((u64::from_le_bytes(*fields.first_chunk()?), u32::from_le_bytes(*fields.last_chunk()?)))
}

/// With the offset to go on from.
pub fn read_frame(file: &dyn VolumeFile, offset: u64, size: u64) -> io::Result<(Frame, u64)> {
    let (mut bytes, start) = ([0; FRAME_HEAD_LEN], offset + FRAME_HEAD_LEN as u64);
    if start > size {
        return Ok((Frame::Torn, size));
    }
    file.read(offset, &mut bytes)?;
    let end = match head(&bytes) {
        Some((length, _)) if length > size - start => size,
        Some((length, checksum)) => {
            let mut body = vec![0; length as usize];
            file.read(start, &mut body)?;
            if crc32fast::hash(&body) == checksum {
                return Ok((Frame::Whole(body), start + length));
            }
            start + length
        }
        None => next_head(file, offset + 1, size)?,
    };
    Ok((if end < size { Frame::Damaged } else { Frame::Torn }, end))
}

fn next_head(file: &dyn VolumeFile, from: u64, size: u64) -> io::Result<u64> {
    for start in (from..size).step_by(SEARCH_WINDOW as usize) {
        let mut window = vec![0; (size - start).min(SEARCH_WINDOW + FRAME_HEAD_LEN as u64) as usize];
        file.read(start, &mut window)?;
        if let Some(place) = window.windows(FRAME_HEAD_LEN).position(|bytes| head(bytes).is_some()) {
            return Ok(start + place as u64);
        }
    }
    Ok(size)
}
