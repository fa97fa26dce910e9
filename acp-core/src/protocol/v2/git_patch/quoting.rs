//! Paths as Git writes them: in quotes and with C's escapes, if they have any unusual byte.

use std::borrow::Cow;

/// Each byte that has a letter for its escape.
const ESCAPES: [(u8, u8); 9] = [
    (7, b'a'),
    (8, b'b'),
    (b'\t', b't'),
    (b'\n', b'n'),
    (11, b'v'),
    (12, b'f'),
    (b'\r', b'r'),
    (b'"', b'"'),
    (b'\\', b'\\'),
];

pub(super) fn quote(path: &str) -> Cow<'_, str> {
    let is_plain = |byte: u8| matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\');
    if path.bytes().all(is_plain) {
        return path.into();
    }
    let mut quoted = String::from('"');
    for byte in path.bytes() {
        match ESCAPES.iter().find(|(escaped, _)| *escaped == byte) {
            Some((_, letter)) => quoted.extend(['\\', char::from(*letter)]),
            None if is_plain(byte) => quoted.push(char::from(byte)),
            None => quoted += &format!("\\{byte:03o}"),
        }
    }
    (quoted + "\"").into()
}

pub(super) fn unquote(name: &str) -> Cow<'_, str> {
    let Some(mut rest) = name.strip_prefix('"').and_then(|it| it.strip_suffix('"')) else {
        return name.into();
    };
    let mut path = Vec::new();
    while let Some((plain, escape)) = rest.split_once('\\') {
        path.extend(plain.bytes());
        let lettered = ESCAPES.iter().find(|(_, letter)| escape.as_bytes().first() == Some(letter));
        let numbered = || Some((u8::from_str_radix(escape.get(..3)?, 8).ok()?, 3));
        let (byte, length) =
            lettered.map(|(byte, _)| (*byte, 1)).or_else(numbered).unwrap_or((b'\\', 0));
        path.push(byte);
        rest = &escape[length..];
    }
    path.extend(rest.bytes());
    String::from_utf8_lossy(&path).into_owned().into()
}
