//! Reads the ring that `device/print.cuh` writes.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use warpnest_runtime::printf::Arguments;

use super::{Services, spans};
use crate::layout::{MESSAGE_WORDS, message_kind};

/// Takes every complete message at the front of the ring. False if there was none.
pub fn drain(services: &Services) -> bool {
    let channel = services.channel;
    let word = |position: u64| &channel.messages[position as usize % MESSAGE_WORDS];
    let first = channel.consumed_words.load(Relaxed);
    let mut start = first;
    // One turn of the ring holds all that was written before this call.
    while start - first < MESSAGE_WORDS as u64 {
        let header = word(start).load(Acquire);
        let (kind, length @ 1..) = ((header >> 32) as u32, u64::from(header as u32)) else { break };
        let take = |position| word(position).swap(0, Relaxed).to_le_bytes();
        let message: Vec<[u8; 8]> = (start..start + length).map(take).collect();
        start += length;
        channel.consumed_words.store(start, Release);
        if kind == message_kind::SPAN {
            spans::record(services, &message[1..]);
        } else if let Some((format, mut call)) = PrintfCall::parse(&message[1..]) {
            services.context.output.printf(format, &mut call);
        }
    }
    start != first
}

/// The pieces of device memory that one call of `printf` reads.
struct PrintfCall<'a> {
    arguments: &'a [u8],
    /// Each with its address.
    strings: Vec<(u64, &'a [u8])>,
}

impl<'a> PrintfCall<'a> {
    /// Also gives the format.
    fn parse(mut words: &'a [[u8; 8]]) -> Option<(&'a [u8], Self)> {
        let mut pieces = Vec::new();
        while let [address, length, rest @ ..] = words {
            let length = usize::from_le_bytes(*length);
            pieces.push((u64::from_le_bytes(*address), rest.as_flattened().get(..length)?));
            words = &rest[length.div_ceil(8)..];
        }
        let (_, arguments) = pieces.pop()?;
        Some((pieces.first()?.1, Self { arguments, strings: pieces }))
    }
}

impl Arguments for PrintfCall<'_> {
    fn scalar(&mut self, offset: usize, bytes: usize) -> Option<u64> {
        let mut word = [0; 8];
        word[..bytes].copy_from_slice(self.arguments.get(offset..offset + bytes)?);
        Some(u64::from_le_bytes(word))
    }

    fn string(&mut self, address: u64, limit: usize) -> Option<Vec<u8>> {
        let copies = self.strings.iter().filter(|(start, _)| *start == address);
        let longest = copies.map(|(_, text)| *text).max_by_key(|text| text.len())?;
        Some(longest[..limit.min(longest.len())].to_vec())
    }
}
