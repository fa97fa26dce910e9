//! `ulimit -f` holds for a whole process, so this test has one to itself.
#![cfg(unix)]

use std::fs;

use acp_core::types::WriteTextFileRequest;
use acp_core::{Roots, WriteFiles};
use acp_workspace::Disk;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

#[tokio::test]
async fn a_text_past_the_size_limit_is_refused_and_changes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let (old, new) = (folder.path().join("old"), folder.path().join("new"));
    let write = async |path, text| {
        let request = WriteTextFileRequest::new("s", path, text);
        Disk::new().write(&Roots::new(folder.path(), []), request).await
    };
    fs::write(&old, "old").unwrap();

    let (usual, hard) = getrlimit(Resource::RLIMIT_FSIZE).unwrap();
    setrlimit(Resource::RLIMIT_FSIZE, 4, hard).unwrap();
    let refused = [write(&old, "12345").await, write(&new, "12345").await];
    let (left, fitting) = (fs::read_to_string(&old), write(&old, "1234").await);
    // The test's own report may go to a file.
    setrlimit(Resource::RLIMIT_FSIZE, usual, hard).unwrap();

    assert!(refused.into_iter().all(|it| it.unwrap_err().message().contains("at most 4 bytes")));
    assert!(left.unwrap() == "old" && !new.exists() && fitting.is_ok());
}
