//! Device `printf`: walks the format, and has the C library print each checked conversion.
//!
//! Any bytes are a valid format. What is no conversion is printed as it stands, as on a GPU.

use std::ffi::{CString, c_char, c_int};

/// A GPU prints later conversions literally.
pub const MOST_ARGUMENTS: i32 = 32;
/// A wider field or a longer precision is cut to this.
const MOST_WIDTH: i32 = 1 << 16;

/// The argument buffer of one call, in which each argument is aligned to its size.
pub trait Arguments {
    /// The `bytes` (4 or 8) at `offset`; `None` if they cannot be read.
    fn scalar(&mut self, offset: usize, bytes: usize) -> Option<u64>;
    /// At most `limit` bytes of the string that an argument points to, without its terminator.
    fn string(&mut self, address: u64, limit: usize) -> Option<Vec<u8>>;
}

/// Appends the text to `out`, and gives what `printf` returns: the number of arguments, or -2 if
/// one could not be read.
pub fn format(mut format: &[u8], arguments: &mut dyn Arguments, out: &mut Vec<u8>) -> i32 {
    let mut reader = Reader { arguments, offset: 0, count: 0 };
    while let Some(start) = format.iter().position(|&byte| byte == b'%') {
        out.extend(&format[..start]);
        format = &format[start + 1..];
        match Conversion::parse(format) {
            Some((Conversion { kind: b'%', .. }, rest)) => {
                out.push(b'%');
                format = rest;
            }
            Some((conversion, rest)) if reader.count < MOST_ARGUMENTS => {
                if conversion.print(&mut reader, out).is_none() {
                    return -2;
                }
                format = rest;
            }
            _ => out.push(b'%'),
        }
    }
    out.extend(format);
    reader.count
}

struct Reader<'a> {
    arguments: &'a mut dyn Arguments,
    offset: usize,
    count: i32,
}

impl Reader<'_> {
    fn next(&mut self, bytes: usize) -> Option<u64> {
        let offset = self.offset.next_multiple_of(bytes);
        self.offset = offset + bytes;
        self.count += 1;
        self.arguments.scalar(offset, bytes)
    }

    fn number(&mut self, text: &[u8]) -> Option<i32> {
        let digit = |sum: i32, digit: &u8| (sum * 10 + i32::from(digit - b'0')).min(MOST_WIDTH);
        match text {
            b"*" => Some((self.next(4)? as i32).clamp(-MOST_WIDTH, MOST_WIDTH)),
            digits => Some(digits.iter().fold(0, digit)),
        }
    }
}

struct Conversion<'a> {
    flags: &'a [u8],
    width: &'a [u8],
    precision: Option<&'a [u8]>,
    size: &'a [u8],
    kind: u8,
}

impl<'a> Conversion<'a> {
    /// Reads what follows a `%`.
    fn parse(mut text: &'a [u8]) -> Option<(Self, &'a [u8])> {
        fn take<'t>(text: &mut &'t [u8], set: &[u8], most: usize) -> &'t [u8] {
            let length = text.iter().take(most).take_while(|byte| set.contains(byte)).count();
            text.split_off(..length).unwrap_or_default()
        }
        const DIGITS: &[u8] = b"0123456789";
        let flags = take(&mut text, b"#0- +'", usize::MAX);
        let width = match take(&mut text, b"*", 1) {
            [] => take(&mut text, DIGITS, usize::MAX),
            star => star,
        };
        // On a GPU a precision cannot be `*`.
        let has_precision = !take(&mut text, b".", 1).is_empty();
        let precision = has_precision.then(|| take(&mut text, DIGITS, usize::MAX));
        let size = take(&mut text, b"hlzjt", 2);
        let kind = *take(&mut text, b"cdiouxXpeEfFgGaAs%", 1).first()?;
        Some((Self { flags, width, precision, size, kind }, text))
    }

    fn print(&self, reader: &mut Reader, out: &mut Vec<u8>) -> Option<()> {
        let width = reader.number(self.width)?;
        let precision = self.precision.map_or(Some(-1), |text| reader.number(text))?;
        let is_long = self.size.iter().any(|&size| size != b'h');
        let string;
        let (size, value): (&[u8], _) = match self.kind {
            b's' => {
                let limit = usize::try_from(precision).unwrap_or(usize::MAX);
                let bytes = match reader.next(8)? {
                    0 => b"(null)".to_vec(),
                    address => reader.arguments.string(address, limit)?,
                };
                string = CString::new(bytes).ok()?;
                (b"", Value::Word(string.as_ptr().expose_provenance() as u64))
            }
            b'p' => (b"", Value::Word(reader.next(8)?)),
            b'c' => (b"", Value::Word(reader.next(4)?)),
            b'd' | b'i' | b'o' | b'u' | b'x' | b'X' => match is_long {
                true => (b"ll", Value::Word(reader.next(8)?)),
                false => (self.size, Value::Word(reader.next(4)?)),
            },
            _ => (b"", Value::Float(f64::from_bits(reader.next(8)?))),
        };
        let format = [b"%", self.flags, b"*.*", size, &[self.kind, 0]].concat();
        let print = |buffer: *mut c_char, room: usize| -> c_int {
            let format = format.as_ptr().cast();
            // SAFETY: the format ends in a zero and is one conversion, of the kind that `value` was
            // read for; a string outlives the call. `buffer` has `room` bytes.
            unsafe {
                match value {
                    Value::Word(x) => libc::snprintf(buffer, room, format, width, precision, x),
                    Value::Float(x) => libc::snprintf(buffer, room, format, width, precision, x),
                }
            }
        };
        let length = usize::try_from(print(std::ptr::null_mut(), 0)).ok()?;
        let start = out.len();
        out.resize(start + length + 1, 0);
        print(out[start..].as_mut_ptr().cast(), length + 1);
        out.pop();
        Some(())
    }
}

/// An argument, by the kind of register that carries it.
#[derive(Clone, Copy)]
enum Value {
    Word(u64),
    Float(f64),
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Any address that is not null points to "text".
    struct Buffer<'a>(&'a [u8]);

    impl Arguments for Buffer<'_> {
        fn scalar(&mut self, offset: usize, bytes: usize) -> Option<u64> {
            let bytes = self.0.get(offset..offset + bytes)?;
            Some(bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
        }

        fn string(&mut self, _: u64, limit: usize) -> Option<Vec<u8>> {
            Some(b"text"[..limit.min(4)].to_vec())
        }
    }

    fn print(text: &str, words: &[u32]) -> (String, i32) {
        let bytes: Vec<_> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        let mut out = Vec::new();
        let count = format(text.as_bytes(), &mut Buffer(&bytes), &mut out);
        (String::from_utf8_lossy(&out).into_owned(), count)
    }

    #[test]
    fn arguments_are_aligned_to_their_size() {
        assert_eq!(print("%d %lld %c", &[1, 9, 2, 0, 65]), ("1 2 A".into(), 3));
        assert_eq!(print("%*.2s|%s", &[-4i32 as u32, 9, 1, 0, 0, 0]), ("te  |(null)".into(), 3));
    }

    #[test]
    fn what_is_no_conversion_is_printed_as_it_stands() {
        assert_eq!(print("100%% %n %y %5", &[]), ("100% %n %y %5".into(), 0));
        assert_eq!(print(&"%d".repeat(33), &[7; 33]), ("7".repeat(32) + "%d", 32));
    }

    #[test]
    fn an_unreadable_argument_ends_the_call() {
        assert_eq!(print("%d and %d", &[1]), ("1 and ".into(), -2));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, ..crate::testing::seeded() })]
        #[test]
        fn any_format_gives_bounded_text(
            text in "(%[-+ #0]{0,3}[*0-9]{0,12}\\.?[*0-9]{0,3}[hlLzjt]{0,3}[a-zA-Z%$]?|.){0,6}",
            words in prop::collection::vec(any::<u32>(), 0..24),
        ) {
            let (out, count) = print(&text, &words);
            prop_assert!(count == -2 || (0..=words.len() as i32).contains(&count));
            prop_assert!(out.len() <= text.len() + text.matches('%').count() * 2 * MOST_WIDTH as usize);
        }

        #[test]
        fn integers_are_printed_as_rust_prints_them(value: i32, width in 1usize..20) {
            let expected = format!("{value:+0width$}|{value:<width$x}");
            prop_assert_eq!(print(&format!("%+0{width}d|%-{width}x"), &[value as u32; 2]).0, expected);
        }
    }
}
