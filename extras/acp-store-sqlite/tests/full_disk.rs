//! A real full disk. The crate's unit tests check the same with a simulated one.

mod common;

use std::fs::File;
use std::io;

use acp_core::store::StoreError;
use common::{Folder, MIB, Writer, entry};

fn small_disk() -> Folder {
    let disk = std::env::var_os("ACP_SMALL_DISK").expect("ACP_SMALL_DISK is not set");
    Folder(tempfile::tempdir_in(disk).unwrap())
}

/// Takes whatever room there is, as another program might.
fn fill(folder: &Folder) {
    let mut file = File::options().create(true).append(true).open(folder.path("filler")).unwrap();
    let error = io::copy(&mut io::Read::take(io::repeat(1), 64 << 20), &mut file).unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::StorageFull);
}

#[tokio::test]
#[ignore = "fills the disk of the folder ACP_SMALL_DISK, which should have 16 MiB"]
async fn sessions_are_loaded_and_deleted_on_a_full_disk() {
    for (bytes, restarts) in
        [(1000, true), (5000, false), (5000, true), (MIB, false), (5 * MIB, true)]
    {
        let folder = small_disk();
        let mut store = folder.open();
        let (mut doomed, mut kept) =
            (Writer::create(&store, "secret").await, Writer::create(&store, "kept").await);
        let mut count = 0;
        let error = loop {
            match doomed.push(entry("secret", bytes)).await {
                Ok(()) => count += 1,
                Err(error) => break error,
            }
            // This puts pages that must be moved behind those that will be freed.
            if count < 20 {
                kept.push(entry("kept", 30_000)).await.ok();
            }
        };
        assert!(
            matches!(&error, StoreError::Failed(cause) if cause.contains("disk is full")),
            "{error}"
        );
        let before = kept.entries().await;
        drop((doomed, kept));
        if restarts {
            drop(store);
            fill(&folder);
            store = folder.open();
        }
        for _ in 0..50 {
            fill(&folder);
            assert!(Writer::load(&store, "kept").await.entries().await == before);
        }
        fill(&folder);
        let doomed = Writer::load(&store, "secret").await;
        assert!(count > 0 && doomed.entries().await == vec![entry("secret", bytes); count]);
        fill(&folder);
        doomed.delete().await.unwrap();

        let mut kept = Writer::load(&store, "kept").await;
        assert!(kept.entries().await == before);
        kept.push(entry("kept", MIB)).await.unwrap();
        folder.assert_sound();
        assert!(!folder.has_text("secret"));
    }
}
