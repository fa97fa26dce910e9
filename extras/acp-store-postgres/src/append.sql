-- One statement, so that a batch takes one round trip and is stored whole or not at all. If it has had
-- to wait for an earlier batch, it cannot see that one's rows to delete them. So readers go by the
-- session's own counts.
WITH session AS (
    UPDATE acp_sessions
    SET revision = $3, length = $4, item_count = least(item_count, $5) + cardinality($6::text[]),
        in_turn = $7, updated_at = $8, info = $9, notes = $10, state = coalesce($11, state),
        worker = $12::bigint, worker_epoch = CASE WHEN $12::bigint IS NOT NULL THEN epoch END
    WHERE epoch = $1 AND id = $2 AND revision < $3
    RETURNING key, length, item_count
), set_entries AS (
    INSERT INTO acp_entries
    SELECT key, number, entry
    FROM session, unnest($13::bigint[], $14::text[]) AS batch (number, entry)
    WHERE number < length
    ON CONFLICT (session, number) DO UPDATE SET entry = excluded.entry
), cut_entries AS (
    DELETE FROM acp_entries WHERE session = (SELECT key FROM session) AND number >= $4
), set_items AS (
    INSERT INTO acp_items
    SELECT key, item_count - cardinality($6::text[]) + place - 1, item
    FROM session, unnest($6::text[]) WITH ORDINALITY AS batch (item, place)
    ON CONFLICT (session, number) DO UPDATE SET item = excluded.item
), cut_items AS (
    DELETE FROM acp_items
    WHERE session = (SELECT key FROM session) AND number >= (SELECT item_count FROM session)
)
SELECT FROM session
