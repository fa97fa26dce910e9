//! What every session store must do.

use acp_core::agent::Principal;
use acp_core::store::{Batch, Epoch, ListQuery, Record, SessionStore, StoreError};
use acp_core::types::{Json, SessionId, SessionInfo};

type Outcome = Result<(), StoreError>;

/// Checks an empty `store` against the contract of [`SessionStore`]. It needs about 4 MiB.
///
/// # Panics
///
/// At the first breach.
pub async fn store_contract(store: &impl SessionStore) {
    keeps_all_that_it_is_given(store).await.expect("keeping");
    replays_in_pages(store).await.expect("replaying");
    obeys_only_the_latest_owner(store).await.expect("fencing");
    hides_sessions_from_other_principals(store).await.expect("hiding");
    lists_newest_first(store).await.expect("listing");
    keeps_a_seal_until_adoption(store).await.expect("sealing");
}

fn record(id: &str) -> Record {
    let info = SessionInfo::new(id, "/project").with_updated_at("2026-01-01T00:00:00.000Z");
    Record { info, in_turn: false, notes: Json::default() }
}

fn batch(record: &Record, entries: &[String]) -> Batch {
    Batch { record: record.clone(), entries: entries.to_vec(), state: None }
}

async fn transcript(
    store: &impl SessionStore,
    id: &str,
    epoch: Epoch,
) -> Result<Vec<String>, StoreError> {
    let mut entries = Vec::new();
    loop {
        match store.replay(&id.into(), epoch, entries.len() as u64).await? {
            page if page.is_empty() => return Ok(entries),
            page => entries.extend(page),
        }
    }
}

async fn keeps_all_that_it_is_given(store: &impl SessionStore) -> Outcome {
    let (user, id) = (Principal::new("keeper"), "'; -- 🎉 \"");
    let epoch = store.create(&user, &record(id), false).await?;
    assert!(store.create(&user, &record(id), false).await.is_err(), "an id was used twice");

    let mut changed = Record { in_turn: true, notes: "notes".into(), ..record(id) };
    changed.info = changed
        .info
        .with_title("a\0\ntitle")
        .with_additional_directories(["/b".into(), "/a".into()]);
    let (entries, state) =
        (["{\"a\":\"\\n\u{2028}é\"}".to_owned(), "{}".to_owned()], Some(Json::from("state")));
    store.append(epoch, &Batch { state: state.clone(), ..batch(&changed, &entries) }).await?;
    store.append(epoch, &batch(&changed, &[])).await?;

    assert_eq!(store.find(&user, &id.into()).await?.as_ref(), Some(&changed.info));
    let claim = store.claim(&user, &id.into(), false).await?.expect("the session is gone");
    assert_eq!(
        (claim.record, claim.state),
        (changed, state),
        "a batch without a state must keep the last one"
    );
    assert_eq!(transcript(store, id, claim.epoch).await?, entries);
    Ok(())
}

async fn replays_in_pages(store: &impl SessionStore) -> Outcome {
    let epoch = store.create(&Principal::new("reader"), &record("long"), false).await?;
    let entries: Vec<_> = (0..4000).map(|index| format!("\"{index:01000}\"")).collect();
    for some in entries.chunks(70) {
        store.append(epoch, &batch(&record("long"), some)).await?;
    }
    assert!(transcript(store, "long", epoch).await? == entries, "the transcript has changed");
    let page = store.replay(&"long".into(), epoch, 75).await?;
    assert!(page.first() == Some(&entries[75]), "a page must start at any entry");
    assert!(page.len() < 3000, "a page must not hold a whole long transcript");
    Ok(())
}

async fn obeys_only_the_latest_owner(store: &impl SessionStore) -> Outcome {
    let (user, id, write) = (
        Principal::new("owner"),
        SessionId::from("owned"),
        batch(&record("owned"), &["1".to_owned()]),
    );
    let first = store.create(&user, &record("owned"), false).await?;
    store.find(&user, &id).await?;
    store.append(first, &write).await?;

    let second = store.claim(&user, &id, false).await?.expect("the session is gone").epoch;
    assert!(second > first, "epochs must grow");
    assert_eq!(store.append(first, &write).await, Err(StoreError::Superseded));
    assert_eq!(
        store.append(first, &batch(&record("owned"), &[])).await,
        Err(StoreError::Superseded)
    );
    assert_eq!(store.replay(&id, first, 0).await, Err(StoreError::Superseded));
    assert_eq!(transcript(store, "owned", second).await?, ["1"]);

    store.delete(&user, &id).await?;
    store.delete(&user, &id).await?;
    assert_eq!(store.replay(&id, second, 0).await, Err(StoreError::Superseded));
    let third = store.create(&user, &record("owned"), false).await?;
    assert_eq!(store.append(second, &write).await, Err(StoreError::Superseded));
    assert_eq!(store.append(first, &write).await, Err(StoreError::Superseded));
    assert!(transcript(store, "owned", third).await?.is_empty(), "a deleted transcript came back");
    Ok(())
}

async fn hides_sessions_from_other_principals(store: &impl SessionStore) -> Outcome {
    let (user, other, id) =
        (Principal::new("one"), Principal::new("other"), SessionId::from("private"));
    let epoch = store.create(&user, &record("private"), true).await?;
    assert_eq!(store.find(&other, &id).await?, None);
    assert_eq!(store.claim(&other, &id, false).await?, None);
    assert_eq!(store.list(&other, &ListQuery { cwd: None, before: None, limit: 9 }).await?, []);
    assert!(!store.adopt(&other, &id).await?);
    store.delete(&other, &id).await?;
    store.append(epoch, &batch(&record("private"), &[])).await
}

async fn lists_newest_first(store: &impl SessionStore) -> Outcome {
    let user = Principal::new("lister");
    for (id, day, cwd) in
        [("b", 2, "/project"), ("d", 1, "/project"), ("a", 3, "/other"), ("c", 2, "/project")]
    {
        let info =
            SessionInfo::new(id, cwd).with_updated_at(format!("2026-01-0{day}T00:00:00.000Z"));
        store.create(&user, &Record { info, ..record(id) }, false).await?;
    }
    let ids = async |cwd: Option<&str>, before: Option<(&str, &str)>, limit| {
        let query = ListQuery {
            cwd: cwd.map(Into::into),
            before: before.map(|(time, id)| (time.into(), id.into())),
            limit,
        };
        Ok::<String, StoreError>(
            store.list(&user, &query).await?.iter().map(|info| info.session_id.as_str()).collect(),
        )
    };
    assert_eq!(ids(None, None, 9).await?, "acbd");
    assert_eq!(ids(None, None, 2).await?, "ac");
    assert_eq!(ids(None, Some(("2026-01-02T00:00:00.000Z", "c")), 9).await?, "bd");
    assert_eq!(ids(Some("/project/"), None, 2).await?, "cb");
    assert_eq!(ids(Some("/none"), None, 9).await?, "");
    Ok(())
}

async fn keeps_a_seal_until_adoption(store: &impl SessionStore) -> Outcome {
    let (user, id) = (Principal::new("sealer"), SessionId::from("sealed"));
    let claim = async |seal| {
        store.claim(&user, &id, seal).await.map(|claim| claim.expect("the session is gone"))
    };
    store.create(&user, &record("sealed"), true).await?;
    let unattended = claim(false).await?;
    assert!(unattended.sealed, "a claim lifted the seal");

    store
        .append(unattended.epoch, &batch(&Record { in_turn: true, ..record("sealed") }, &[]))
        .await?;
    assert_eq!(store.adopt(&user, &id).await, Err(StoreError::Busy));
    let unattended = claim(false).await?;
    assert!(unattended.sealed, "a refused adoption lifted the seal");

    store.append(unattended.epoch, &batch(&record("sealed"), &[])).await?;
    assert!(store.adopt(&user, &id).await?);
    assert!(!claim(false).await?.sealed);
    assert!(
        claim(true).await?.sealed && claim(false).await?.sealed,
        "an attended claim must seal again"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_memory_store_keeps_it() {
        crate::Sim::new(1).run(super::store_contract(&acp_core::store::MemoryStore::new()));
    }
}
