//! Protobuf's wire format: reading fields as byte ranges, and writing them.

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum WireError {
    #[error("it ends in the middle of a field")]
    CutOff,
    #[error("it has an invalid field header or number")]
    Invalid,
    #[error("a field has the wrong type")]
    WrongType,
    #[error("it nests deeper than 100 levels")]
    TooDeep,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Value<'a> {
    Varint(u64),
    Fixed64(u64),
    Bytes(&'a [u8]),
    Fixed32(u32),
}

#[derive(Debug, Clone, Copy)]
pub struct Reader<'a> {
    rest: &'a [u8],
}

impl<'a> Reader<'a> {
    pub fn new(message: &'a [u8]) -> Self {
        Self { rest: message }
    }

    pub fn is_done(&self) -> bool {
        self.rest.is_empty()
    }

    /// The next field's number and value. Groups, which OTLP has never had, are invalid.
    #[inline(always)]
    pub fn field(&mut self) -> Result<(u32, Value<'a>), WireError> {
        let key = u32::try_from(self.varint()?).map_err(|_| WireError::Invalid)?;
        let value = match key & 7 {
            _ if key < 8 => return Err(WireError::Invalid),
            2 => {
                let length = usize::try_from(self.varint()?).map_err(|_| WireError::CutOff)?;
                Value::Bytes(self.rest.split_off(..length).ok_or(WireError::CutOff)?)
            }
            0 => Value::Varint(self.varint()?),
            1 => Value::Fixed64(u64::from_le_bytes(self.array()?)),
            5 => Value::Fixed32(u32::from_le_bytes(self.array()?)),
            _ => return Err(WireError::Invalid),
        };
        Ok((key >> 3, value))
    }

    /// The next field, with all of its bytes as they stand in the message.
    pub fn raw_field(&mut self) -> Result<(u32, Value<'a>, &'a [u8]), WireError> {
        let before = self.rest;
        let (number, value) = self.field()?;
        Ok((number, value, &before[..before.len() - self.rest.len()]))
    }

    #[inline(always)]
    fn array<const N: usize>(&mut self) -> Result<[u8; N], WireError> {
        let (head, rest) = self.rest.split_first_chunk().ok_or(WireError::CutOff)?;
        self.rest = rest;
        Ok(*head)
    }

    #[inline(always)]
    fn varint(&mut self) -> Result<u64, WireError> {
        let (value, rest) = match self.rest {
            [only @ ..0x80, rest @ ..] => (u64::from(*only), rest),
            [low, high @ ..0x80, rest @ ..] => (u64::from(low & 0x7f) | u64::from(*high) << 7, rest),
            longer => long_varint(longer)?,
        };
        self.rest = rest;
        Ok(value)
    }
}

#[cold]
fn long_varint(bytes: &[u8]) -> Result<(u64, &[u8]), WireError> {
    let mut value = 0;
    for (index, &byte) in bytes.iter().enumerate() {
        if index == 9 && byte > 1 {
            return Err(WireError::Invalid);
        }
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return Ok((value, &bytes[index + 1..]));
        }
    }
    Err(WireError::CutOff)
}

/// What follows a length of one or two bytes, if that is exactly as long as it says.
#[inline(always)]
pub fn after_length(bytes: &[u8]) -> Option<&[u8]> {
    let (length, rest) = match bytes {
        [only @ ..0x80, rest @ ..] => (usize::from(*only), rest),
        [low, high @ ..0x80, rest @ ..] => (usize::from(low & 0x7f) | usize::from(*high) << 7, rest),
        _ => return None,
    };
    (rest.len() == length).then_some(rest)
}

/// The fields of a message that has already been checked; it stops at any fault.
pub fn fields(message: &[u8]) -> impl Iterator<Item = (u32, Value<'_>, &[u8])> {
    let mut reader = Reader::new(message);
    std::iter::from_fn(move || reader.raw_field().ok())
}

/// The values of one length-delimited field in a message that has already been checked.
pub fn children(message: &[u8], wanted: u32) -> impl Iterator<Item = &[u8]> {
    fields(message).filter_map(move |(number, value, _)| match value {
        Value::Bytes(bytes) if number == wanted => Some(bytes),
        _ => None,
    })
}

/// The size of a length-delimited field numbered below 16.
pub fn delimited_len(length: usize) -> usize {
    1 + prost::length_delimiter_len(length) + length
}

pub fn put_header(out: &mut impl bytes::BufMut, number: u32, length: usize) {
    prost::encoding::encode_key(number, prost::encoding::WireType::LengthDelimited, out);
    prost::encoding::encode_varint(length as u64, out);
}

pub fn put_bytes(out: &mut Vec<u8>, number: u32, bytes: &[u8]) {
    put_header(out, number, bytes.len());
    out.extend_from_slice(bytes);
}
