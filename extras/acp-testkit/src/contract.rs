//! What every session store must do.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use acp_core::agent::Principal;
use acp_core::store::{Batch, Claim, Epoch, ListQuery, Record, SessionStore, Snapshot, StoreError};
use acp_core::types::{Json, SessionId, SessionInfo};
use futures_util::FutureExt;

type Outcome<T = ()> = Result<T, StoreError>;

/// Checks an empty `store` against the contract of [`SessionStore`]. It needs about 8 MiB.
///
/// # Panics
///
/// At the first breach.
pub async fn store_contract(store: &impl SessionStore) {
    keeps_all_that_it_is_given(store).await.expect("keeping");
    sets_entries_by_number(store).await.expect("setting entries");
    adds_items_to_those_that_stay(store).await.expect("adding items");
    stores_nothing_twice(store).await.expect("repeating");
    survives_a_dropped_call(store).await.expect("dropping a call");
    replays_in_pages(store).await.expect("replaying");
    obeys_only_the_latest_owner(store).await.expect("fencing");
    leaves_the_owner_alone_until_a_claim(store).await.expect("reading and watching");
    forgets_a_deleted_session(store).await.expect("deleting");
    never_repeats_an_epoch(store).await.expect("numbering owners");
    keeps_principals_apart(store).await.expect("hiding");
    lists_newest_first(store).await.expect("listing");
    keeps_a_seal_until_adoption(store).await.expect("sealing");
    keeps_the_users_title(store).await.expect("naming");
}

fn record(id: &str) -> Record {
    let info = SessionInfo::new(id, "/project").with_updated_at("2026-01-01T00:00:00.000Z");
    Record::new(info, false, Json::default())
}

fn items(texts: &[&str]) -> Vec<Json> {
    texts.iter().copied().map(Json::from).collect()
}

/// One owner of a session.
struct Owner<'a, S> {
    store: &'a S,
    principal: Principal,
    id: SessionId,
    epoch: Epoch,
}

impl<'a, S: SessionStore> Owner<'a, S> {
    async fn create(store: &'a S, principal: &str, id: &str) -> Outcome<Self> {
        let principal = Principal::new(principal);
        let epoch = store.create(&principal, &record(id), false).await?;
        Ok(Self { store, principal, id: id.into(), epoch })
    }

    fn batch(&self, revision: u64, entries: &[(u64, &str)], length: u64) -> Batch {
        let mut batch = Batch::new(revision, record(self.id.as_str()));
        batch.entries = entries.iter().map(|&(number, entry)| (number, entry.into())).collect();
        batch.length = length;
        batch
    }

    /// A batch that changes every part of the session to `text`.
    fn batch_of_all(&self, revision: u64, text: &str) -> Batch {
        let mut batch = self.batch(revision, &[(0, Json::from(text).as_str())], 1);
        (batch.record.info.title, batch.record.notes) = (Some(text.into()), text.into());
        (batch.items, batch.state) = (items(&[text]), Some(text.into()));
        batch
    }

    async fn append(&self, batch: &Batch) -> Outcome {
        self.store.append(self.epoch, batch).await
    }

    async fn page(&self, from: u64) -> Outcome<Vec<String>> {
        self.store.replay(&self.id, self.epoch, from).await
    }

    async fn entries(&self) -> Outcome<Vec<String>> {
        let mut entries = Vec::new();
        loop {
            match self.page(entries.len() as u64).await? {
                page if page.is_empty() => return Ok(entries),
                page => entries.extend(page),
            }
        }
    }

    async fn read(&self) -> Outcome<Snapshot> {
        Ok(self.store.read(&self.principal, &self.id).await?.expect("the session is gone"))
    }

    /// Without the epoch, so that it can be compared with another owner's.
    async fn snapshot(&self) -> Outcome<Snapshot> {
        let mut snapshot = self.read().await?;
        snapshot.epoch = Epoch(0);
        Ok(snapshot)
    }

    async fn contents(&self) -> Outcome<(Snapshot, Vec<String>)> {
        Ok((self.snapshot().await?, self.entries().await?))
    }

    async fn claim(&self, seal: bool) -> Outcome<Claim> {
        Ok(self.store.claim(&self.principal, &self.id, seal).await?.expect("the session is gone"))
    }

    async fn successor(&self) -> Outcome<Self> {
        let epoch = self.claim(false).await?.epoch;
        Ok(Self {
            store: self.store,
            principal: self.principal.clone(),
            id: self.id.clone(),
            epoch,
        })
    }

    async fn delete(&self) -> Outcome {
        self.store.delete(&self.principal, &self.id).await
    }

    fn watch(&self) -> Arc<AtomicBool> {
        let was_told = Arc::new(AtomicBool::new(false));
        let flag = was_told.clone();
        self.store.watch(
            &self.id,
            self.epoch,
            Arc::new(move |_| flag.store(true, Ordering::SeqCst)),
        );
        was_told
    }

    /// Even a batch that is empty or overtaken must fail: it is how an owner learns of its loss.
    async fn assert_superseded(&self) {
        for batch in [self.batch_of_all(99, "late"), self.batch(99, &[], 0), self.batch(1, &[], 0)]
        {
            assert_eq!(self.append(&batch).await, Err(StoreError::Superseded));
        }
        for from in [0, 99] {
            assert_eq!(self.page(from).await, Err(StoreError::Superseded));
        }
    }
}

async fn keeps_all_that_it_is_given(store: &impl SessionStore) -> Outcome {
    let id = "'; -- 🎉 \"";
    let owner = Owner::create(store, id, id).await?;
    assert_eq!(owner.contents().await?, (Snapshot::new(record(id)), Vec::new()));
    assert_eq!(owner.claim(false).await?.revision, 0);
    let owner = owner.successor().await?;

    let entries = ["{\"z\": \"\\n\\u0000\u{2028}é\", \"a\": 1.0}", "{}"];
    let mut batch = owner.batch(3, &[(0, entries[0]), (1, entries[1])], 2);
    let info = record(id).info.with_title("a\0\ntitle");
    let info = info.with_additional_directories(["/b".into(), "/a".into()]);
    batch.record = Record::new(info, true, "notes".into());
    (batch.items, batch.state) = (items(&["b\0", "a"]), Some("state".into()));
    owner.append(&batch).await?;
    let mut expected = Snapshot::new(batch.record.clone());
    (expected.revision, expected.length) = (3, 2);
    (expected.items, expected.state) = (batch.items, batch.state);
    assert_eq!(owner.snapshot().await?, expected);

    let mut next = Batch::new(7, batch.record);
    (next.length, next.items_kept, expected.revision) = (2, 2, 7);
    owner.append(&next).await?;
    assert_eq!(owner.snapshot().await?, expected, "a batch without a state must keep the last");

    assert!(Owner::create(store, id, id).await.is_err(), "an id was used twice");
    assert_eq!(owner.entries().await?, entries);
    assert_eq!(store.find(&owner.principal, &owner.id).await?, Some(next.record.info));
    assert_eq!(owner.claim(false).await?.revision, 7);
    let (snapshot, replayed) = owner.successor().await?.contents().await?;
    assert!(snapshot == expected && replayed == entries, "a claim changed the session");
    Ok(())
}

async fn sets_entries_by_number(store: &impl SessionStore) -> Outcome {
    let owner = Owner::create(store, "setter", "entries").await?;
    let large = format!("\"{}\"", "é".repeat(1 << 20));
    let steps: [(&[_], &[&str]); 8] = [
        (&[(0, "0"), (1, "1"), (2, "2"), (3, "3")], &["0", "1", "2", "3"]),
        (&[(1, &large), (3, "33"), (4, "4")], &["0", &large, "2", "33", "4"]),
        (&[(0, "10"), (1, "1")], &["10", "1", "2", "33", "4"]),
        (&[(1, "11")], &["10", "11", "2"]),
        (&[(3, "5")], &["10", "11", "2", "5"]),
        (&[], &["10"]),
        (&[], &[]),
        (&[(0, "6")], &["6"]),
    ];
    for (revision, (set, expected)) in (1..).zip(steps) {
        owner.append(&owner.batch(revision, set, expected.len() as u64)).await?;
        assert!(owner.entries().await? == expected, "wrong entries after batch {revision}");
        assert_eq!(owner.snapshot().await?.length, expected.len() as u64);
    }
    Ok(())
}

async fn adds_items_to_those_that_stay(store: &impl SessionStore) -> Outcome {
    let owner = Owner::create(store, "rememberer", "items").await?;
    let steps: [(u64, &[&str], &[&str]); 6] = [
        (0, &["b", "a"], &["b", "a"]),
        (2, &["a", "c"], &["b", "a", "a", "c"]),
        (1, &["d"], &["b", "d"]),
        (1, &[], &["b"]),
        (0, &["e"], &["e"]),
        (0, &[], &[]),
    ];
    for (revision, (kept, added, expected)) in (1..).zip(steps) {
        let mut batch = owner.batch(revision, &[], 0);
        (batch.items_kept, batch.items) = (kept, items(added));
        owner.append(&batch).await?;
        assert_eq!(owner.snapshot().await?.items, items(expected), "after batch {revision}");
    }
    Ok(())
}

async fn stores_nothing_twice(store: &impl SessionStore) -> Outcome {
    let owner = Owner::create(store, "repeater", "repeated").await?;
    owner.append(&owner.batch_of_all(1, "first")).await?;
    owner.append(&owner.batch_of_all(1, "first")).await?;
    // The writer never heard that this was stored, and says it again under a new revision.
    owner.append(&owner.batch_of_all(2, "second")).await?;
    owner.append(&owner.batch_of_all(5, "second")).await?;
    let (snapshot, entries) = owner.contents().await?;
    assert_eq!((snapshot.revision, &snapshot.items), (5, &items(&["second"])));
    assert_eq!(snapshot.state, Some("second".into()));
    assert_eq!(entries, ["\"second\""]);

    // A session's revision outlasts its owner.
    let owner = owner.successor().await?;
    for overtaken in [owner.batch_of_all(4, "late"), owner.batch(5, &[], 0)] {
        owner.append(&overtaken).await?;
    }
    assert_eq!(owner.contents().await?, (snapshot, entries), "an overtaken batch was stored");
    Ok(())
}

async fn survives_a_dropped_call(store: &impl SessionStore) -> Outcome {
    let owner = Owner::create(store, "dropper", "dropped").await?;
    owner.append(&owner.batch_of_all(1, "dropped")).now_or_never().transpose()?;
    owner.append(&owner.batch_of_all(2, "kept")).await?;
    let (snapshot, entries) = owner.contents().await?;
    assert_eq!((snapshot.revision, snapshot.items), (2, items(&["kept"])));
    assert_eq!(entries, ["\"kept\""]);
    Ok(())
}

async fn replays_in_pages(store: &impl SessionStore) -> Outcome {
    let owner = Owner::create(store, "reader", "long").await?;
    let entries: Vec<_> = (0..4000).map(|index| format!("\"{index:01000}\"")).collect();
    let numbered: Vec<_> = (0..).zip(entries.iter().map(String::as_str)).collect();
    for (revision, some) in (1..).zip(numbered.chunks(80)) {
        owner.append(&owner.batch(revision, some, revision * 80)).await?;
    }
    assert!(owner.entries().await? == entries, "the entries have changed");
    let page = owner.page(85).await?;
    assert!(page.first() == Some(&entries[85]), "a page must start at any entry");
    assert!(page.len() < 3000, "a page must not hold a whole long conversation");
    assert!(owner.page(4001).await?.is_empty(), "there is a page beyond the end");
    Ok(())
}

async fn obeys_only_the_latest_owner(store: &impl SessionStore) -> Outcome {
    let first = Owner::create(store, "owner", "owned").await?;
    first.append(&first.batch_of_all(1, "first")).await?;
    let before = first.contents().await?;
    let second = first.successor().await?;
    first.assert_superseded().await;

    let neighbour = Owner::create(store, "owner", "other").await?;
    let principal = second.principal.clone();
    Owner { store, principal, id: second.id.clone(), epoch: neighbour.epoch }
        .assert_superseded()
        .await;
    assert_eq!(second.read().await?.epoch, second.epoch, "a read must give the latest epoch");
    assert_eq!(second.contents().await?, before, "a refused batch was stored");
    second.append(&second.batch_of_all(2, "second")).await
}

async fn leaves_the_owner_alone_until_a_claim(store: &impl SessionStore) -> Outcome {
    let earlier = Owner::create(store, "watcher", "watched").await?;
    let owner = earlier.successor().await?;
    let was_told = owner.watch();
    earlier.watch();
    owner.append(&owner.batch_of_all(1, "first")).await?;
    let before = owner.contents().await?;

    store.find(&owner.principal, &owner.id).await?;
    store.list(&owner.principal, &ListQuery::new(9)).await?;
    store.adopt(&owner.principal, &owner.id).await?;
    assert!(Owner::create(store, "watcher", "watched").await.is_err(), "an id was used twice");
    for (principal, id) in [("watcher", "other"), ("bystander", "watched")] {
        Owner::create(store, principal, id).await?.successor().await?.delete().await?;
    }
    assert_eq!(owner.contents().await?, before);
    owner.append(&owner.batch_of_all(2, "second")).await?;
    assert!(!was_told.load(Ordering::SeqCst), "an owner was told that it had lost its session");

    let next = owner.successor().await?;
    let was_told = next.watch();
    owner.assert_superseded().await;
    next.append(&next.batch_of_all(3, "third")).await?;
    assert!(!was_told.load(Ordering::SeqCst), "an owner was told of the loss of the one before");
    store.release(&owner.id, owner.epoch);
    next.append(&next.batch_of_all(4, "fourth")).await?;
    Ok(())
}

async fn forgets_a_deleted_session(store: &impl SessionStore) -> Outcome {
    let old = Owner::create(store, "deleter", "deleted").await?;
    old.claim(true).await?;
    let old = old.successor().await?;
    old.append(&old.batch_of_all(5, "old")).await?;
    store.set_title(&old.principal, &old.id, "old").await?;
    old.delete().await?;
    old.delete().await?;
    old.assert_superseded().await;
    assert_has_none(store, &old.principal, &old.id).await?;

    let new = Owner::create(store, "deleter", "deleted").await?;
    old.assert_superseded().await;
    assert_eq!(new.contents().await?, (Snapshot::new(record("deleted")), Vec::new()));
    assert!(!new.claim(false).await?.sealed, "a deleted seal came back");
    Ok(())
}

async fn assert_has_none(
    store: &impl SessionStore,
    principal: &Principal,
    id: &SessionId,
) -> Outcome {
    assert_eq!(store.find(principal, id).await?, None);
    assert_eq!(store.read(principal, id).await?, None);
    assert_eq!(store.claim(principal, id, true).await?, None);
    assert_eq!(store.list(principal, &ListQuery::new(9)).await?, []);
    assert!(
        !store.set_title(principal, id, "title").await?,
        "a session was named that is not there"
    );
    assert!(!store.adopt(principal, id).await?, "a session was adopted that is not there");
    Ok(())
}

async fn never_repeats_an_epoch(store: &impl SessionStore) -> Outcome {
    let mut epochs = Vec::new();
    for (principal, id) in [("counter", "a"), ("counter", "b"), ("counter", "a"), ("second", "a")] {
        let first = Owner::create(store, principal, id).await?;
        let second = first.successor().await?;
        assert!(epochs.iter().chain([&first.epoch]).all(|epoch| *epoch < second.epoch));
        assert!(!epochs.contains(&first.epoch), "an epoch was given out twice");
        epochs.extend([first.epoch, second.epoch]);
        second.delete().await?;
    }
    Ok(())
}

async fn keeps_principals_apart(store: &impl SessionStore) -> Outcome {
    let one = Owner::create(store, "one", "1").await?;
    one.append(&one.batch_of_all(1, "one's")).await?;
    let before = one.contents().await?;
    let stranger = Principal::new("One");
    assert_has_none(store, &stranger, &one.id).await?;
    store.delete(&stranger, &one.id).await?;

    let other = Owner::create(store, stranger.as_str(), "1").await?.successor().await?;
    let batch = other.batch_of_all(2, "other's");
    other.append(&batch).await?;
    assert_eq!(other.entries().await?, ["\"other's\""]);
    assert_eq!(other.snapshot().await?.items, batch.items);
    assert_eq!(store.list(&stranger, &ListQuery::new(9)).await?, [batch.record.info]);
    other.claim(true).await?;
    other.delete().await?;
    assert_eq!(one.contents().await?, before);
    assert!(!one.claim(false).await?.sealed, "another principal sealed the session");
    Ok(())
}

async fn lists_newest_first(store: &impl SessionStore) -> Outcome {
    let time = |day| format!("2026-01-0{day}T00:00:00.000Z");
    let dated = |id, day| {
        let mut record = record(id);
        record.info.updated_at = Some(time(day));
        record
    };
    let user = Principal::new("lister");
    let oldest = store.create(&user, &dated("d", 1), false).await?;
    for (id, day) in [("b", 2), ("a", 3), ("c", 2)] {
        store.create(&user, &dated(id, day), false).await?;
    }
    let ids = async |before: Option<(u8, &str)>, limit| -> Outcome<String> {
        let mut query = ListQuery::new(limit);
        query.before = before.map(|(day, id)| (time(day), id.into()));
        Ok(store.list(&user, &query).await?.iter().map(|info| info.session_id.as_str()).collect())
    };
    assert_eq!(ids(None, usize::MAX).await?, "acbd");
    assert_eq!(ids(None, 2).await?, "ac");
    assert_eq!(ids(None, 0).await?, "");
    assert_eq!(ids(Some((2, "c")), 9).await?, "bd");
    assert_eq!(ids(Some((2, "no such session")), 2).await?, "cb");
    assert_eq!(ids(Some((1, "d")), 9).await?, "");
    store.append(oldest, &Batch::new(1, dated("d", 4))).await?;
    assert_eq!(ids(None, 9).await?, "dacb");
    Ok(())
}

async fn keeps_a_seal_until_adoption(store: &impl SessionStore) -> Outcome {
    let (principal, id) = (Principal::new("sealer"), SessionId::from("sealed"));
    let epoch = store.create(&principal, &record("sealed"), true).await?;
    let owner = Owner { store, principal, id, epoch };
    let adopt = || store.adopt(&owner.principal, &owner.id);
    let unattended = owner.claim(false).await?;
    assert!(unattended.sealed && owner.read().await?.sealed, "a claim lifted the seal");

    let mut running = owner.batch(1, &[], 0);
    running.record.in_turn = true;
    store.append(unattended.epoch, &running).await?;
    assert_eq!(adopt().await, Err(StoreError::Busy));
    let unattended = owner.claim(false).await?;
    assert!(unattended.sealed, "a refused adoption lifted the seal");

    store.append(unattended.epoch, &owner.batch(2, &[], 0)).await?;
    assert!(adopt().await?);
    assert!(!owner.read().await?.sealed && !owner.claim(false).await?.sealed);
    assert!(
        owner.claim(true).await?.sealed && owner.claim(false).await?.sealed,
        "an attended claim must seal again"
    );
    Ok(())
}

async fn keeps_the_users_title(store: &impl SessionStore) -> Outcome {
    let owner = Owner::create(store, "namer", "named").await?;
    for title in ["first", "the user's"] {
        assert!(store.set_title(&owner.principal, &owner.id, title).await?);
    }
    // The owner has not heard of it, and keeps the session.
    owner.append(&owner.batch_of_all(1, "the agent's")).await?;
    let Snapshot { record, has_fixed_title, .. } = owner.read().await?;
    assert_eq!((record.info.title.as_deref(), has_fixed_title), (Some("the user's"), true));
    assert_eq!(store.find(&owner.principal, &owner.id).await?.as_ref(), Some(&record.info));
    assert_eq!(store.list(&owner.principal, &ListQuery::new(9)).await?, [record.info]);
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_memory_store_keeps_it() {
        crate::Sim::new(1).run(super::store_contract(&acp_core::store::MemoryStore::new()));
    }
}
