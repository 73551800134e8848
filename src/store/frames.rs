//! The bytes of a journal file: a header, then frames that are each read whole or not at all.
//!
//! Numbers are little-endian. The header is the magic line, the format version (4 bytes), where the checkpoint
//! ends (8) and a CRC-32 of all that (4). A frame is its body's length (8), the body's CRC-32 (4), a CRC-32 of
//! those two (4), and the body: sections, each after its length (8).

use std::io::{self, IoSlice, Read, Write};

pub const FORMAT_VERSION: u32 = 1;
const MAGIC: &[u8; 18] = b"evalsieve journal\n";
pub const HEADER_LEN: usize = MAGIC.len() + 16;
const FRAME_HEAD_LEN: usize = 16;

pub enum Header {
    Valid { checkpoint_end: u64 },
    Newer(u32),
    Damaged,
}

fn sealed(fields: &[&[u8]]) -> Vec<u8> {
    let bytes = fields.concat();
    [&bytes[..], &crc32fast::hash(&bytes).to_le_bytes()].concat()
}

pub fn header(checkpoint_end: u64) -> Vec<u8> {
    sealed(&[MAGIC, &FORMAT_VERSION.to_le_bytes(), &checkpoint_end.to_le_bytes()])
}

/// The version is read first, since all after it may differ in a later format.
pub fn read_header(bytes: &[u8]) -> Header {
    let Some((version, rest)) = bytes.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk) else {
        return Header::Damaged;
    };
    match (u32::from_le_bytes(*version), rest.first_chunk().map(|end| u64::from_le_bytes(*end))) {
        (version, _) if version > FORMAT_VERSION => Header::Newer(version),
        (_, Some(checkpoint_end)) if bytes == header(checkpoint_end) => Header::Valid { checkpoint_end },
        _ => Header::Damaged,
    }
}

/// Returns the bytes written.
pub fn write_frame(file: &mut impl Write, sections: &[Vec<u8>]) -> io::Result<u64> {
    let lengths: Vec<[u8; 8]> = sections.iter().map(|section| (section.len() as u64).to_le_bytes()).collect();
    let body = || lengths.iter().zip(sections).flat_map(|(length, section)| [&length[..], section]);
    let (mut checksum, length) = (crc32fast::Hasher::new(), body().map(<[u8]>::len).sum::<usize>() as u64);
    body().for_each(|part| checksum.update(part));
    let head = sealed(&[&length.to_le_bytes(), &checksum.finalize().to_le_bytes()]);

    let mut parts: Vec<IoSlice<'_>> = [&head[..]].into_iter().chain(body()).map(IoSlice::new).collect();
    let mut parts = &mut parts[..];
    while !parts.is_empty() {
        match file.write_vectored(parts)? {
            0 => return Err(io::ErrorKind::WriteZero.into()),
            written => IoSlice::advance_slices(&mut parts, written),
        }
    }
    Ok(FRAME_HEAD_LEN as u64 + length)
}

pub enum Frame {
    Whole(Vec<u8>),
    /// It is the last, and was not written to its end.
    Torn,
    Damaged,
}

impl Frame {
    pub fn len_on_disk(body: &[u8]) -> u64 {
        (FRAME_HEAD_LEN + body.len()) as u64
    }
}

/// `left` is the number of bytes to the end of the file.
pub fn read_frame(file: &mut impl Read, left: u64) -> io::Result<Frame> {
    let Some(left) = left.checked_sub(FRAME_HEAD_LEN as u64) else { return Ok(Frame::Torn) };
    let (mut length, mut checksum, mut seal) = ([0; 8], [0; 4], [0; 4]);
    [&mut length[..], &mut checksum, &mut seal].into_iter().try_for_each(|field| file.read_exact(field))?;
    if !sealed(&[&length, &checksum]).ends_with(&seal) {
        // A power cut can leave a file longer, with none of the new bytes in it.
        return Ok(if (length, checksum, seal) == Default::default() && only_zeros(file)? {
            Frame::Torn
        } else {
            Frame::Damaged
        });
    }
    let length = u64::from_le_bytes(length);
    if length > left {
        return Ok(Frame::Torn);
    }
    let mut body = vec![0; length as usize];
    file.read_exact(&mut body)?;
    Ok(match crc32fast::hash(&body).to_le_bytes() == checksum {
        true => Frame::Whole(body),
        false if length == left => Frame::Torn,
        false => Frame::Damaged,
    })
}

fn only_zeros(file: &mut impl Read) -> io::Result<bool> {
    let nonzero = io::BufReader::new(file).bytes().find(|byte| !matches!(byte, Ok(0)));
    Ok(nonzero.transpose()?.is_none())
}

pub fn sections(mut body: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (length, rest) = body.split_first_chunk()?;
        let (section, rest) = rest.split_at_checked(u64::from_le_bytes(*length) as usize)?;
        body = rest;
        Some(section)
    })
}
