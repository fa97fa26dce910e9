use std::env::VarError;
use std::io;

use acp_core::AUTH_KEY_VARIABLE;
use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;

/// The secret that admits a client. `Debug` hides it, it is wiped when dropped, and `==` takes the
/// same time wherever two keys differ.
#[derive(Clone, Debug)]
pub struct Key(SecretString);

impl Key {
    /// The key `text`, without the white space and byte order mark that a file may put around it.
    ///
    /// It fails if nothing is left, or if the key could not be sent in a header.
    pub fn new(text: &str) -> io::Result<Self> {
        match text.trim_start_matches('\u{FEFF}').trim() {
            "" => Err(invalid("the key is empty")),
            key if key.contains(char::is_control) => {
                Err(invalid("the key must be one line of text"))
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

pub(crate) fn invalid(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, cause)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_the_same_however_its_file_was_saved() {
        for text in ["k3y", "k3y\n", "\u{FEFF}k3y\r\n", " k3y "] {
            assert_eq!(Key::new(text).unwrap().expose(), "k3y");
        }
        for text in ["", " \n", "a\r\nX-Header: b"] {
            assert!(Key::new(text).is_err());
        }
        assert!(!format!("{:?}", Key::new("k3y").unwrap()).contains("k3y"));
    }
}
