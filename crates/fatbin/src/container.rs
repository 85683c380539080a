//! The fat binary format: a header, then images of PTX or machine code, perhaps compressed.
//!
//! NVIDIA does not document it. The offsets are those seen in the output of nvcc 13.

use std::borrow::Cow;
use std::io::Read;

use crate::Error;

/// The most that one image may unpack to. Thrust's sort has 3 MB of PTX.
pub const MAX_IMAGE_BYTES: u64 = 1 << 30;

pub const MAGIC: u32 = 0xBA55_ED50;
pub const HEADER_BYTES: usize = 16;
const IMAGE_HEADER_BYTES: u64 = 64;
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
/// LZ4 spends at least one byte on each 255 that it unpacks to.
const LZ4_MAX_RATIO: u64 = 255;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Ptx,
    Cubin,
    Other,
}

/// One form of one source file's device code.
#[derive(Debug)]
pub struct Image<'a> {
    pub kind: Kind,
    pub architecture: u32,
    header: &'a [u8],
    payload: &'a [u8],
}

/// The size of the fat binary that starts with `header`.
pub fn size(header: &[u8]) -> Result<u64, Error> {
    if number::<4>(header, 0)? != u64::from(MAGIC) {
        return Err(Error::malformed("a fat binary has the wrong magic number"));
    }
    Ok(number::<8>(header, 8)?.saturating_add(HEADER_BYTES as u64))
}

/// The images of the fat binary at the start of `bytes`.
pub fn images(bytes: &[u8]) -> Result<Vec<Image<'_>>, Error> {
    let mut rest = &range(bytes, 0, size(bytes)?)?[HEADER_BYTES..];
    let mut images = Vec::new();
    while !rest.is_empty() {
        let header = range(rest, 0, number::<4>(rest, 4)?.max(IMAGE_HEADER_BYTES))?;
        let payload = range(rest, header.len() as u64, number::<8>(header, 8)?)?;
        let kind = match number::<2>(header, 0)? {
            1 => Kind::Ptx,
            2 => Kind::Cubin,
            _ => Kind::Other,
        };
        images.push(Image { kind, architecture: number::<4>(header, 28)? as u32, header, payload });
        rest = &rest[header.len() + payload.len()..];
    }
    Ok(images)
}

impl<'a> Image<'a> {
    /// The source file's name. It is empty without line information.
    pub fn name(&self) -> Result<String, Error> {
        self.text_named_at(32)
    }

    /// The options that ptxas was given for this PTX.
    pub fn assembler_options(&self) -> Result<String, Error> {
        match number::<4>(self.header, 20)? {
            0 => Ok(String::new()),
            offset => self.text_named_at(offset),
        }
    }

    pub fn unpack(&self) -> Result<Cow<'a, [u8]>, Error> {
        let flags = number::<8>(self.header, 40)?;
        if flags & (LZ4 | ZSTD) == 0 {
            return Ok(self.payload.into());
        }
        let packed = range(self.payload, 0, number::<4>(self.header, 16)?)?;
        let size = number::<8>(self.header, 56)?;
        if size > MAX_IMAGE_BYTES {
            return Err(Error::TooLarge(size));
        }
        let mut content = Vec::new();
        if flags & ZSTD != 0 {
            let frame =
                ruzstd::decoding::StreamingDecoder::new(packed).map_err(Error::malformed)?;
            frame.take(size + 1).read_to_end(&mut content).map_err(Error::malformed)?;
        } else {
            content.resize(size.min(packed.len() as u64 * LZ4_MAX_RATIO) as usize, 0);
            let filled = lz4_flex::block::decompress_into(packed, &mut content);
            content.truncate(filled.map_err(Error::malformed)?);
        }
        if content.len() as u64 != size {
            return Err(Error::malformed("an image does not unpack to its stated size"));
        }
        Ok(content.into())
    }

    /// Reads a text whose offset and length stand at `offset` in the header.
    fn text_named_at(&self, offset: u64) -> Result<String, Error> {
        let start = number::<4>(self.header, offset)?;
        let length = number::<4>(self.header, offset + 4)?;
        Ok(String::from_utf8_lossy(range(self.header, start, length)?).into_owned())
    }
}

pub fn range(bytes: &[u8], start: u64, length: u64) -> Result<&[u8], Error> {
    let rest = bytes.get(start as usize..);
    rest.and_then(|rest| rest.get(..length as usize))
        .ok_or_else(|| Error::malformed("it is cut off"))
}

/// Reads a little-endian number of `BYTES` bytes.
pub fn number<const BYTES: usize>(bytes: &[u8], offset: u64) -> Result<u64, Error> {
    let mut word = [0; 8];
    word[..BYTES].copy_from_slice(range(bytes, offset, BYTES as u64)?);
    Ok(u64::from_le_bytes(word))
}
