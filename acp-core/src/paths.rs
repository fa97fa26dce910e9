//! Paths as peers write them.
//!
//! The peer may run on another system, so a path's form is judged from its text and never from
//! the host.

use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::runtime::Runtime;

const WINDOWS_SEPARATORS: [char; 2] = ['\\', '/'];

/// The text of an absolute Windows path: one on a drive, or on a share.
fn windows_form(path: &Path) -> Option<&str> {
    path.to_str().filter(|text| {
        matches!(
            text.as_bytes(),
            [b'\\', b'\\', ..] | [b'a'..=b'z' | b'A'..=b'Z', b':', b'/' | b'\\', ..]
        )
    })
}

fn is_absolute(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().starts_with(b"/") || windows_form(path).is_some()
}

/// The protocol wants every path absolute (RPC-9).
pub(crate) fn check_absolute(field: &str, path: &Path) -> Result<()> {
    if is_absolute(path) {
        Ok(())
    } else {
        Err(Error::invalid_params(format!("{field}: must be an absolute path")))
    }
}

/// `path` if it is absolute, and otherwise `path` under `folder`, with the folder's own separator.
pub(crate) fn join(folder: &Path, path: &Path) -> PathBuf {
    if is_absolute(path) {
        return path.into();
    }
    let (Some(start), Some(rest)) = (folder.to_str(), path.to_str()) else {
        return folder.join(path);
    };
    let (separators, separator): (&[char], _) = match windows_form(folder) {
        Some(_) if start.contains('\\') => (&WINDOWS_SEPARATORS, "\\"),
        Some(_) => (&WINDOWS_SEPARATORS, "/"),
        None => (&['/'], "/"),
    };
    // On Windows, `\a` starts at the top of the folder's drive.
    let is_from_top = rest.starts_with(separators) && !start.starts_with('\\');
    let start = if is_from_top { start.get(..2).unwrap_or(start) } else { start };
    let mut parts = vec![start.trim_end_matches(separators)];
    parts.extend(rest.split(separators).filter(|part| !matches!(*part, "" | ".")));
    if parts.len() == 1 { folder.into() } else { parts.join(separator).into() }
}

/// `path` without the `\\?\` that `canonicalize` puts in front on Windows. Most programs cannot
/// work in a folder that is written so.
pub(crate) fn without_verbatim_prefix(path: &Path) -> PathBuf {
    match path.to_str().and_then(|text| text.strip_prefix(r"\\?\")) {
        Some(rest) if let Some(share) = rest.strip_prefix(r"UNC\") => format!(r"\\{share}").into(),
        Some(rest) if windows_form(rest.as_ref()).is_some() => rest.into(),
        _ => path.into(),
    }
}

/// What all spellings of one file or folder have in common.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Identity(String);

impl Identity {
    /// As far as the text tells: separators, `.` and `..` do not count, nor does case on Windows.
    pub(crate) fn of(path: &Path) -> Self {
        let path = without_verbatim_prefix(path);
        let text = match windows_form(&path) {
            Some(text) => text.to_lowercase().replace('\\', "/"),
            None => path.to_string_lossy().into_owned(),
        };
        let mut parts = Vec::new();
        for part in text.split('/') {
            match part {
                "" | "." => {}
                ".." => drop(parts.pop()),
                name => parts.push(name),
            }
        }
        // The first character keeps the share `\\a\b` apart from `/a/b`.
        let top = if windows_form(&path).is_some() { "\\" } else { "/" };
        Self(format!("{top}{}", parts.join("/")))
    }

    /// For a path on this machine, where symbolic links give further names.
    pub(crate) async fn on_this_machine(path: &Path, runtime: &dyn Runtime) -> Self {
        Self::of(runtime.real_path(path).await.as_deref().unwrap_or(path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// RPC-9
    #[test]
    fn paths_of_either_system_are_judged_alike_on_any_host() {
        for path in ["/a", r"C:\a", "c:/a", r"\\host\share"] {
            assert!(is_absolute(path.as_ref()), "{path}");
        }
        for path in ["", "a", "./a", "~/a", "C:a", r"\a", "file:///a"] {
            assert!(!is_absolute(path.as_ref()), "{path}");
        }
    }

    #[test]
    fn a_path_is_joined_in_the_form_of_its_folder() {
        for (folder, path, joined) in [
            ("/p/", "./a//b", "/p/a/b"),
            ("/", r"a\b", r"/a\b"),
            ("/", "", "/"),
            (r"C:\p", r"src/.\a.rs", r"C:\p\src\a.rs"),
            (r"C:\", "a", r"C:\a"),
            (r"C:\p", r"\a", r"C:\a"),
            ("c:/p", r"a\b", "c:/p/a/b"),
            (r"\\host\share", "a/b", r"\\host\share\a\b"),
            (r"C:\p", "D:/a", "D:/a"),
        ] {
            assert_eq!(join(folder.as_ref(), path.as_ref()).to_str(), Some(joined));
        }
    }

    #[test]
    fn only_windows_paths_ignore_case_and_backslashes() {
        let are_one = |a: &str, b: &str| Identity::of(a.as_ref()) == Identity::of(b.as_ref());
        assert!(are_one(r"C:\Users\Éva\", "c:/users/éva"));
        assert!(are_one(r"\\?\C:\a", r"C:\b\..\a"));
        assert!(are_one(r"\\?\UNC\host\share", r"\\HOST\share"));
        assert!(are_one("/a//b/.", "/a/b"));
        assert!(!are_one("/a", "/A") && !are_one(r"/a\b", "/a/b") && !are_one(r"C:\a", r"D:\a"));
        assert!(!are_one(r"\\a\b", "/a/b"));
    }
}
