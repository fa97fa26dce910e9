//! Files in a real folder.
#![cfg(unix)]

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::path::PathBuf;

use acp_core::types::{ErrorCode, ReadTextFileRequest, WriteTextFileRequest};
use acp_core::{Limits, ReadFiles, Result, Roots, WriteFiles};
use acp_workspace::Disk;
use futures_util::FutureExt;
use futures_util::future::join3;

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
        self.write_text(name, "new").await
    }

    async fn write_text(&self, name: &str, text: &str) -> Result<()> {
        Disk::new()
            .write(&self.roots(), WriteTextFileRequest::new("s", self.path(name), text))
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

#[tokio::test]
async fn a_write_keeps_the_owner_the_mode_and_hard_links_even_in_a_read_only_folder() {
    let folder = Folder::new();
    let (file, twin) = (folder.path("root/a"), folder.path("extra/twin"));
    fs::hard_link(&file, &twin).unwrap();
    // Only root may do this.
    chown(&file, Some(1235), Some(2000)).ok();
    fs::set_permissions(&file, Permissions::from_mode(0o6775)).unwrap();
    fs::set_permissions(folder.path("root"), Permissions::from_mode(0o555)).unwrap();
    let identity = || fs::metadata(&file).map(|it| (it.ino(), it.uid(), it.gid(), it.mode()));
    let before = identity().unwrap();

    for text in ["longer than the text that was there", "short", ""] {
        folder.write_text("root/a", text).await.unwrap();
        assert_eq!((&*fs::read_to_string(&twin).unwrap(), identity().unwrap()), (text, before));
    }
    fs::set_permissions(folder.path("root"), Permissions::from_mode(0o755)).unwrap();
}

/// An ACL is one of these too.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_write_keeps_extended_attributes() {
    use rustix::fs::{XattrFlags, getxattr, setxattr};
    let folder = Folder::new();
    let (file, mut value) = (folder.path("root/a"), [0; 4]);
    match setxattr(&file, "user.note", b"kept", XattrFlags::empty()) {
        Err(rustix::io::Errno::NOTSUP) => return,
        outcome => outcome.unwrap(),
    }
    folder.write("root/a").await.unwrap();
    getxattr(&file, "user.note", &mut value).unwrap();
    assert_eq!(&value, b"kept");
}

/// The mode lets only the group write, which does not count for the owner.
#[tokio::test]
async fn a_write_is_allowed_only_if_the_system_allows_it() {
    let folder = Folder::new();
    fs::set_permissions(folder.path("root/a"), Permissions::from_mode(0o464)).unwrap();
    let may_write = fs::File::options().write(true).open(folder.path("root/a")).is_ok();
    assert_eq!(folder.write("root/a").await.is_ok(), may_write);
    assert_eq!(folder.read("root/a").await.unwrap() == "new", may_write);
}

#[tokio::test]
async fn a_new_file_that_cannot_be_made_leaves_no_folder() {
    let folder = Folder::new();
    folder.write(&format!("extra/deep/er/{}", "long".repeat(100))).await.unwrap_err();
    assert_eq!(fs::read_dir(folder.path("extra")).unwrap().count(), 0);
}

#[tokio::test]
async fn accesses_by_any_name_neither_overlap_nor_overtake() {
    let folder = Folder::new();
    fs::hard_link(folder.path("root/a"), folder.path("root/twin")).unwrap();
    let (first, second) = ("1".repeat(4 << 20), "2".repeat(1 << 20));
    let (wrote_first, read, wrote_second) = join3(
        folder.write_text("root/a", &first),
        folder.read("root/twin"),
        folder.write_text("root/twin", &second),
    )
    .await;
    wrote_first.and(wrote_second).unwrap();
    assert!(read.unwrap() == first && folder.read("root/a").await.unwrap() == second);
}

#[test]
fn a_dropped_write_does_not_land_after_a_later_one() {
    let (folder, long) = (Folder::new(), "1".repeat(8 << 20));
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(async {
        folder.write_text("root/a", &long).now_or_never();
        folder.write("root/a").await.unwrap();
    });
    // This waits for what still runs.
    drop(runtime);
    assert!(fs::read(folder.path("root/a")).unwrap() == b"new");
}
