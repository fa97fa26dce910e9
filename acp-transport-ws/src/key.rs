use std::env::VarError;
use std::path::Path;
use std::{fs, io};

use acp_core::AUTH_KEY_VARIABLE;
use encoding_rs::UTF_8;
use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;

use crate::error::{context, invalid};

/// The secret that admits a client. `Debug` hides it, it is wiped when dropped, and `==` takes the
/// same time wherever two keys differ.
#[derive(Clone, Debug)]
pub struct Key(SecretString);

impl Key {
    /// The key `text`, without the white space and byte order mark that a file may put around it.
    ///
    /// It fails if nothing is left, or if the key could not be sent in a header, which takes only
    /// printable ASCII.
    pub fn new(text: &str) -> io::Result<Self> {
        match text.trim_start_matches('\u{FEFF}').trim() {
            "" => Err(invalid("the key is empty")),
            key if key.contains(char::is_control) => {
                Err(invalid("the key must be one line of text"))
            }
            key if !key.is_ascii() => {
                Err(invalid("the key cannot be sent in a header: it must be printable ASCII"))
            }
            key => Ok(Self(key.into())),
        }
    }

    /// A new key of 256 random bits.
    pub fn generate() -> io::Result<Self> {
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes).map_err(io::Error::other)?;
        Ok(Self(bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>().into()))
    }

    /// The key in `ACP_AUTH_KEY`, if that is set. Set but empty, it is an error.
    pub fn from_env() -> io::Result<Option<Self>> {
        let key = match std::env::var(AUTH_KEY_VARIABLE) {
            Ok(text) => Self::new(&text).map(Some),
            Err(VarError::NotPresent) => Ok(None),
            Err(VarError::NotUnicode(_)) => Err(invalid("the key is not UTF-8")),
        };
        key.map_err(|error| invalid(format!("{AUTH_KEY_VARIABLE}: {error}")))
    }

    /// The key in `ACP_AUTH_KEY`, which must be set.
    pub fn require_env() -> io::Result<Self> {
        Self::from_env()?.ok_or_else(|| {
            invalid(format!("set {AUTH_KEY_VARIABLE} to the key that clients must present"))
        })
    }

    /// The key in the file at `path`, which is UTF-8, or UTF-16 with a byte order mark.
    pub fn from_file(path: impl AsRef<Path>) -> io::Result<Self> {
        let path = path.as_ref();
        fs::read(path).and_then(|bytes| Self::new(&UTF_8.decode(&bytes).0)).map_err(|error| {
            context(error, format_args!("cannot take the key from {}", path.display()))
        })
    }

    /// The key's text.
    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.expose().as_bytes().ct_eq(other.expose().as_bytes()).into()
    }
}

impl Eq for Key {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_the_same_however_its_file_was_saved() {
        for text in ["k3y", "k3y\n", "\u{FEFF}k3y\r\n", " k3y "] {
            assert_eq!(Key::new(text).unwrap().expose(), "k3y");
        }
        for text in ["", " \n", "a\r\nX-Header: b", "clé", "k3y\u{200B}", "“k3y”"] {
            assert!(Key::new(text).is_err());
        }
        assert!(!format!("{:?}", Key::new("k3y").unwrap()).contains("k3y"));
    }

    #[test]
    fn a_key_file_may_be_utf16_and_a_bad_one_is_named_but_not_quoted() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, b"\xFF\xFEk\x003\x00y\x00\r\x00\n\x00").unwrap();
        assert_eq!(Key::from_file(&file).unwrap().expose(), "k3y");

        fs::write(&file, b"k3y\xE9").unwrap();
        let error = Key::from_file(&file).unwrap_err().to_string();
        let cause = error.split_once(file.path().to_str().unwrap()).unwrap().1;
        assert!(cause.contains("ASCII") && !cause.contains("k3y"), "{error}");
    }
}
