//! Inflates a gzip body of one member, as senders write it, in one call. That takes half the CPU of a stream.

use libdeflater::Decompressor;

/// Deflate cannot pack more bytes into one.
const BEST_RATIO: usize = 1032;

/// A member ends with its size, which is only a hint: the sender wrote it.
pub fn stated_size(body: &[u8]) -> usize {
    let stated = body.last_chunk().map_or(0, |size| u32::from_le_bytes(*size) as usize);
    stated.min(body.len().saturating_mul(BEST_RATIO))
}

/// `None` unless the body is exactly one sound member of this size.
pub fn inflate_only_member(body: &[u8], size: usize) -> Option<Vec<u8>> {
    let mut plain = vec![0; size];
    let inflated = Decompressor::new().gzip_decompress(body, &mut plain).ok()?;
    // The library stops after the first member, and does not say where. That member ends with these bytes.
    let end = [crc32fast::hash(&plain), size as u32].map(u32::to_le_bytes).concat();
    (inflated == size && memchr::memmem::find(body, &end)? + end.len() == body.len()).then_some(plain)
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    fn member(plain: &[u8]) -> Vec<u8> {
        let mut packed = Vec::new();
        flate2::bufread::GzEncoder::new(plain, flate2::Compression::default()).read_to_end(&mut packed).unwrap();
        packed
    }

    fn inflate(body: &[u8]) -> Option<Vec<u8>> {
        inflate_only_member(body, stated_size(body))
    }

    #[test]
    fn only_a_body_of_one_sound_member_is_inflated_here() {
        let (first, as_long) = (member(b"the first"), member(b"the other"));
        assert_eq!(inflate(&first).unwrap(), b"the first");
        assert_eq!(inflate(&member(&[0; 1 << 20])).unwrap(), [0; 1 << 20]);
        for rest in [first.clone(), as_long, member(b"a longer second"), member(b""), b"\x09\0\0\0".to_vec()] {
            assert_eq!(inflate(&[&first[..], &rest].concat()), None);
        }
        for place in 0..first.len() {
            assert_eq!(inflate(&first[..place]), None);
            let mut changed = first.clone();
            changed[place] ^= 1;
            assert!(inflate(&changed).is_none_or(|plain| plain == b"the first"));
        }
    }

    #[test]
    fn a_small_body_cannot_ask_for_much_memory() {
        assert_eq!(stated_size(&[0xff; 20]), 20 * BEST_RATIO);
    }
}
