//! Puts the user's names into other languages, as text and nothing more.

use std::path::Path;

use anyhow::{Context, Result};

/// A C string literal. Octal escapes, unlike hexadecimal ones, cannot run into what follows.
pub fn c_string(bytes: &[u8]) -> String {
    let escape = |&byte: &u8| match byte {
        b'/' | b'.' | b'-' | b'_' => char::from(byte).to_string(),
        _ if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", bytes.iter().map(escape).collect::<String>())
}

pub fn shell_word(path: &Path) -> Result<String> {
    Ok(shlex::try_quote(utf8(path)?)?.into_owned())
}

pub fn utf8(path: &Path) -> Result<&str> {
    path.to_str().with_context(|| format!("the path {} is not UTF-8", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_and_accents_are_escaped() {
        assert_eq!(c_string("a/\"é1.cu".as_bytes()), r#""a/\042\303\2511.cu""#);
    }
}
