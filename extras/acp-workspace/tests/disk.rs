//! Files in a real folder.
#![cfg(unix)]

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use acp_core::types::{ErrorCode, ReadTextFileRequest, WriteTextFileRequest};
use acp_core::{Limits, ReadFiles, Result, Roots, WriteFiles};
use acp_workspace::Disk;

/// The roots are `root` and `extra`, and `outside` is a file beside them.
struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        ["root", "extra"].into_iter().for_each(|root| fs::create_dir(folder.path(root)).unwrap());
        fs::write(folder.path("root/a"), "one\r\ntwo\nthree").unwrap();
        fs::write(folder.path("outside"), "secret").unwrap();
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn roots(&self) -> Roots {
        Roots::new(self.path("root"), [self.path("extra")])
    }

    fn request(&self, name: &str) -> ReadTextFileRequest {
        ReadTextFileRequest::new("s", self.path(name))
    }

    async fn read(&self, name: &str) -> Result<String> {
        Disk::new().read(&self.roots(), self.request(name)).await
    }

    async fn write(&self, name: &str) -> Result<()> {
        Disk::new()
            .write(&self.roots(), WriteTextFileRequest::new("s", self.path(name), "new"))
            .await
    }
}

/// FS-2
#[tokio::test]
async fn a_read_obeys_line_and_limit() {
    let folder = Folder::new();
    for (line, limit, expected) in
        [(1, 1, "one\r\n"), (0, 1, "one\r\n"), (2, 9, "two\nthree"), (u32::MAX, 1, ""), (1, 0, "")]
    {
        let request = folder.request("root/a").with_line(line).with_limit(limit);
        assert_eq!(Disk::new().read(&folder.roots(), request).await.unwrap(), expected);
    }
}

#[tokio::test]
async fn what_cannot_be_read_as_text_says_why() {
    let (folder, mut limits) = (Folder::new(), Limits::default());
    fs::write(folder.path("root/binary"), b"\xFF\xFE").unwrap();
    assert!(
        std::process::Command::new("mkfifo")
            .arg(folder.path("root/pipe"))
            .status()
            .unwrap()
            .success()
    );
    for name in ["root/binary", "root/pipe", "root"] {
        assert!(folder.read(name).await.unwrap_err().message().contains("text"), "{name}");
    }
    assert_eq!(
        folder.read("root/no/such").await.unwrap_err().code(),
        ErrorCode::RESOURCE_NOT_FOUND
    );
    limits.file_bytes = 5;
    let oversized =
        Disk::with_limits(&limits).read(&folder.roots(), folder.request("root/a")).await;
    assert_eq!(oversized.unwrap_err().code(), ErrorCode::LIMIT_EXCEEDED);
}

#[tokio::test]
async fn nothing_leads_out_of_the_roots() {
    let folder = Folder::new();
    symlink(folder.path("outside"), folder.path("root/link")).unwrap();
    symlink("..", folder.path("root/up")).unwrap();
    symlink(folder.path("made"), folder.path("root/dangling")).unwrap();
    for name in [
        "outside",
        "root/../outside",
        "root/link",
        "root/up/outside",
        "root/up/made",
        "root/dangling",
        "root/no/../../made",
    ] {
        assert!(folder.read(name).await.is_err() && folder.write(name).await.is_err(), "{name}");
    }
    assert!(
        fs::read(folder.path("outside")).unwrap() == b"secret" && !folder.path("made").exists()
    );
}

/// FS-1
#[tokio::test]
async fn a_write_makes_folders_keeps_the_mode_and_follows_a_link_between_roots() {
    let folder = Folder::new();
    folder.write("extra/deep/er/b").await.unwrap();
    assert_eq!(folder.read("root/../extra/deep/er/b").await.unwrap(), "new");

    fs::set_permissions(folder.path("root/a"), Permissions::from_mode(0o751)).unwrap();
    symlink(folder.path("root/a"), folder.path("extra/link")).unwrap();
    folder.write("extra/link").await.unwrap();
    assert_eq!(folder.read("root/a").await.unwrap(), "new");
    assert_eq!(fs::metadata(folder.path("root/a")).unwrap().permissions().mode() & 0o777, 0o751);
    assert_eq!(fs::read_dir(folder.path("root")).unwrap().count(), 1);

    fs::set_permissions(folder.path("root/a"), Permissions::from_mode(0o444)).unwrap();
    assert!(folder.write("root/a").await.unwrap_err().message().contains("read-only"));
}
