-- Format 2 has a table for each kind of row. This is PostgreSQL's spelling, and migrate.go makes SQLite's from it.
--
-- `value` is the row as JSON, and the package that owns the table has its Go type. The other columns are what the
-- database itself needs: `parent` is the row that this one is deleted with, `expires` is the Unix time from which a
-- sweep looks at the row, and `position` orders a list. Text is kept as bytes, so that it sorts alike everywhere.

-- Values that a state has one of, such as the freezes or the latest checkpoint.
CREATE TABLE tollbar_singles (id bytea PRIMARY KEY, value bytea NOT NULL);

-- Package session.
CREATE TABLE tollbar_sessions         (id bytea PRIMARY KEY, expires bigint NOT NULL DEFAULT 0, value bytea NOT NULL) /* small rows */;
CREATE TABLE tollbar_default_sessions (id bytea PRIMARY KEY, expires bigint NOT NULL DEFAULT 0, value bytea NOT NULL) /* small rows */;
CREATE TABLE tollbar_memos            (id bytea PRIMARY KEY, expires bigint NOT NULL DEFAULT 0, value bytea NOT NULL);
CREATE TABLE tollbar_session_parts    (parent bytea REFERENCES tollbar_sessions ON DELETE CASCADE, id bytea, value bytea NOT NULL, PRIMARY KEY (parent, id));
CREATE TABLE tollbar_open_calls       (parent bytea REFERENCES tollbar_sessions ON DELETE CASCADE, id bytea, value bytea NOT NULL, PRIMARY KEY (parent, id));
CREATE TABLE tollbar_facts            (parent bytea REFERENCES tollbar_sessions ON DELETE CASCADE, id bytea, value bytea NOT NULL, PRIMARY KEY (parent, id));
CREATE TABLE tollbar_trusted_values   (parent bytea REFERENCES tollbar_sessions ON DELETE CASCADE, id bytea, value bytea NOT NULL, PRIMARY KEY (parent, id)) /* small rows */;
CREATE TABLE tollbar_sightings        (parent bytea REFERENCES tollbar_sessions ON DELETE CASCADE, id bytea, value bytea NOT NULL, PRIMARY KEY (parent, id));
CREATE TABLE tollbar_origin_notes     (parent bytea REFERENCES tollbar_sessions ON DELETE CASCADE, id bytea, value bytea NOT NULL, PRIMARY KEY (parent, id));
CREATE TABLE tollbar_model_texts      (parent bytea REFERENCES tollbar_sessions ON DELETE CASCADE, id bytea, value bytea NOT NULL, PRIMARY KEY (parent, id));
CREATE TABLE tollbar_tool_counts      (parent bytea REFERENCES tollbar_sessions ON DELETE CASCADE, id bytea, value bytea NOT NULL, PRIMARY KEY (parent, id)) /* small rows */;
CREATE TABLE tollbar_withheld_results (parent bytea REFERENCES tollbar_sessions ON DELETE CASCADE, id bytea, value bytea NOT NULL, PRIMARY KEY (parent, id));
CREATE TABLE tollbar_held_sessions    (parent bytea REFERENCES tollbar_sessions ON DELETE CASCADE, id bytea, position bytea NOT NULL DEFAULT '', value bytea NOT NULL, PRIMARY KEY (parent, id));
CREATE INDEX tollbar_held_sessions_position ON tollbar_held_sessions (position);

-- Package mcpsession.
CREATE TABLE tollbar_mcp_sessions (id bytea PRIMARY KEY, expires bigint NOT NULL DEFAULT 0, value bytea NOT NULL);
CREATE TABLE tollbar_mcp_calls    (id bytea PRIMARY KEY, expires bigint NOT NULL DEFAULT 0, value bytea NOT NULL);

-- Package limit.
CREATE TABLE tollbar_limits          (id bytea PRIMARY KEY, value bytea NOT NULL);
CREATE TABLE tollbar_counters        (id bytea PRIMARY KEY, expires bigint NOT NULL DEFAULT 0, position bytea NOT NULL DEFAULT '', value bytea NOT NULL) /* small rows */;
CREATE TABLE tollbar_charges         (parent bytea REFERENCES tollbar_counters ON DELETE CASCADE, id bytea, value bytea NOT NULL, PRIMARY KEY (parent, id)) /* small rows */;
CREATE TABLE tollbar_counter_words   (parent bytea REFERENCES tollbar_counters ON DELETE CASCADE, id bytea, position bytea NOT NULL DEFAULT '', value bytea NOT NULL, PRIMARY KEY (parent, id)) /* small rows */;
CREATE TABLE tollbar_counter_aliases (id bytea PRIMARY KEY, value bytea NOT NULL) /* small rows */;
CREATE TABLE tollbar_back_charges    (id bytea PRIMARY KEY, value bytea NOT NULL) /* small rows */;
CREATE INDEX tollbar_counters_position ON tollbar_counters (position);
CREATE INDEX tollbar_counter_words_position ON tollbar_counter_words (position);

-- Package mark.
CREATE TABLE tollbar_marks (id bytea PRIMARY KEY, expires bigint NOT NULL DEFAULT 0, value bytea NOT NULL);

-- Package approval.
CREATE TABLE tollbar_approvals        (id bytea PRIMARY KEY, expires bigint NOT NULL DEFAULT 0, position bytea NOT NULL DEFAULT '', value bytea NOT NULL);
CREATE TABLE tollbar_latest_approvals (id bytea PRIMARY KEY, value bytea NOT NULL) /* small rows */;
CREATE TABLE tollbar_exact_calls      (id bytea PRIMARY KEY, expires bigint NOT NULL DEFAULT 0, value bytea NOT NULL);
CREATE TABLE tollbar_ask_subjects     (id bytea PRIMARY KEY, expires bigint NOT NULL DEFAULT 0, value bytea NOT NULL);
CREATE TABLE tollbar_remembered       (id bytea PRIMARY KEY, value bytea NOT NULL);
CREATE INDEX tollbar_approvals_position ON tollbar_approvals (position);
CREATE INDEX tollbar_approvals_expires  ON tollbar_approvals (expires);

-- Package control.
CREATE TABLE tollbar_pins           (id bytea PRIMARY KEY, value bytea NOT NULL);
CREATE TABLE tollbar_agent_pins     (id bytea PRIMARY KEY, value bytea NOT NULL);
CREATE TABLE tollbar_definitions    (id bytea PRIMARY KEY, value bytea NOT NULL);
CREATE TABLE tollbar_listings       (id bytea PRIMARY KEY, expires bigint NOT NULL DEFAULT 0, value bytea NOT NULL);
CREATE TABLE tollbar_person_aliases (id bytea PRIMARY KEY, value bytea NOT NULL);

-- Packages repeat, announcement and nonce.
CREATE TABLE tollbar_repeats       (id bytea PRIMARY KEY, expires bigint NOT NULL DEFAULT 0, value bytea NOT NULL);
CREATE TABLE tollbar_announcements (id bytea PRIMARY KEY, expires bigint NOT NULL DEFAULT 0, value bytea NOT NULL);
CREATE TABLE tollbar_nonces        (id bytea PRIMARY KEY, expires bigint NOT NULL DEFAULT 0, value bytea NOT NULL) /* small rows */;

-- Packages ledger and keys. The table of records is as in format 1.
CREATE TABLE tollbar_tree_nodes        (id bytea PRIMARY KEY, value bytea NOT NULL) /* small rows */;
CREATE TABLE tollbar_record_segments   (id bytea PRIMARY KEY, value bytea NOT NULL);
CREATE TABLE tollbar_record_terms      (parent bytea REFERENCES tollbar_record_segments ON DELETE CASCADE, id bytea, value bytea NOT NULL, PRIMARY KEY (parent, id));
CREATE TABLE tollbar_record_times      (parent bytea REFERENCES tollbar_record_segments ON DELETE CASCADE, id bytea, value bytea NOT NULL, PRIMARY KEY (parent, id));
CREATE TABLE tollbar_checkpoint_copies (id bytea PRIMARY KEY, value bytea NOT NULL);
CREATE TABLE tollbar_archives          (id bytea PRIMARY KEY, value bytea NOT NULL);
CREATE TABLE tollbar_policy_texts      (id bytea PRIMARY KEY, value bytea NOT NULL);
CREATE TABLE tollbar_keys              (id bytea PRIMARY KEY, value bytea NOT NULL);
CREATE TABLE tollbar_latest_keys       (id bytea PRIMARY KEY, value bytea NOT NULL);

-- Package identity.
CREATE TABLE tollbar_tokens      (id bytea PRIMARY KEY, value bytea NOT NULL);
CREATE TABLE tollbar_logins      (id bytea PRIMARY KEY, value bytea NOT NULL);
CREATE TABLE tollbar_login_links (id bytea PRIMARY KEY, value bytea NOT NULL);

-- Package credential.
CREATE TABLE tollbar_upstream_accounts (id bytea PRIMARY KEY, value bytea NOT NULL);
CREATE TABLE tollbar_upstream_clients  (id bytea PRIMARY KEY, expires bigint NOT NULL DEFAULT 0, value bytea NOT NULL);
CREATE TABLE tollbar_upstream_sign_ins (id bytea PRIMARY KEY, expires bigint NOT NULL DEFAULT 0, value bytea NOT NULL);

-- Package signinlink.
CREATE TABLE tollbar_sign_in_links (id bytea PRIMARY KEY, expires bigint NOT NULL DEFAULT 0, value bytea NOT NULL);

-- Packages findings and watch.
CREATE TABLE tollbar_findings          (id bytea PRIMARY KEY, position bytea NOT NULL DEFAULT '', status bytea NOT NULL DEFAULT '', value bytea NOT NULL);
CREATE TABLE tollbar_watch_settings    (id bytea PRIMARY KEY, value bytea NOT NULL);
CREATE TABLE tollbar_detector_memories (id bytea PRIMARY KEY, expires bigint NOT NULL DEFAULT 0, value bytea NOT NULL);
CREATE INDEX tollbar_findings_position ON tollbar_findings (position);
CREATE INDEX tollbar_findings_status   ON tollbar_findings (status, position);

-- The rest converts format 1, which had one table of entries. No value changes. The first sweep fills in `expires`.

INSERT INTO tollbar_singles SELECT CAST(kind AS bytea), value FROM tollbar_entries
    WHERE kind IN ('applied', 'checkpoint', 'clock', 'freezes', 'policy', 'probe', 'swept', 'tag-key', 'watched-up-to');

INSERT INTO tollbar_sessions (id, value)          SELECT name, value FROM tollbar_entries WHERE kind = 'session';
INSERT INTO tollbar_default_sessions (id, value)  SELECT name, value FROM tollbar_entries WHERE kind = 'standing';
INSERT INTO tollbar_memos (id, value)             SELECT name, value FROM tollbar_entries WHERE kind = 'memo';
INSERT INTO tollbar_limits (id, value)            SELECT name, value FROM tollbar_entries WHERE kind = 'limit';
INSERT INTO tollbar_counters (id, position, value) SELECT name, name, value FROM tollbar_entries WHERE kind = 'counter';
INSERT INTO tollbar_counter_aliases (id, value)   SELECT name, value FROM tollbar_entries WHERE kind = 'counter-merged';
INSERT INTO tollbar_approvals (id, value)         SELECT name, value FROM tollbar_entries WHERE kind = 'approval';
INSERT INTO tollbar_latest_approvals (id, value)  SELECT name, value FROM tollbar_entries WHERE kind = 'approval-latest';
INSERT INTO tollbar_exact_calls (id, value)       SELECT name, value FROM tollbar_entries WHERE kind = 'approval-exact';
INSERT INTO tollbar_pins (id, value)              SELECT name, value FROM tollbar_entries WHERE kind = 'pin';
INSERT INTO tollbar_agent_pins (id, value)        SELECT name, value FROM tollbar_entries WHERE kind = 'agent-pin';
INSERT INTO tollbar_definitions (id, value)       SELECT name, value FROM tollbar_entries WHERE kind = 'definition';
INSERT INTO tollbar_listings (id, value)          SELECT name, value FROM tollbar_entries WHERE kind = 'listing';
INSERT INTO tollbar_person_aliases (id, value)    SELECT name, value FROM tollbar_entries WHERE kind = 'alias';
INSERT INTO tollbar_repeats (id, value)           SELECT name, value FROM tollbar_entries WHERE kind = 'repeat';
INSERT INTO tollbar_announcements (id, value)     SELECT name, value FROM tollbar_entries WHERE kind = 'announcement';
INSERT INTO tollbar_tree_nodes (id, value)        SELECT name, value FROM tollbar_entries WHERE kind = 'node';
INSERT INTO tollbar_checkpoint_copies (id, value) SELECT name, value FROM tollbar_entries WHERE kind = 'checkpoint-copied';
INSERT INTO tollbar_keys (id, value)              SELECT name, value FROM tollbar_entries WHERE kind = 'key';
INSERT INTO tollbar_latest_keys (id, value)       SELECT name, value FROM tollbar_entries WHERE kind = 'key-latest';
INSERT INTO tollbar_tokens (id, value)            SELECT name, value FROM tollbar_entries WHERE kind = 'token';
INSERT INTO tollbar_logins (id, value)            SELECT name, value FROM tollbar_entries WHERE kind = 'login';
INSERT INTO tollbar_login_links (id, value)       SELECT name, value FROM tollbar_entries WHERE kind = 'login-link';
INSERT INTO tollbar_findings (id, value)          SELECT name, value FROM tollbar_entries WHERE kind = 'finding';
INSERT INTO tollbar_watch_settings (id, value)    SELECT name, value FROM tollbar_entries WHERE kind = 'watch-settings';
INSERT INTO tollbar_detector_memories (id, value) SELECT name, value FROM tollbar_entries WHERE kind = 'watched';
INSERT INTO tollbar_back_charges (id, value)      SELECT CAST(scope || '/' AS bytea) || name, value FROM tollbar_entries WHERE kind = 'back-charge';

-- Format 1 let entries outlast their session. Those get an empty one.
INSERT INTO tollbar_sessions (id, value) SELECT name, '{}' FROM tollbar_entries
    WHERE kind IN ('prompt', 'prompt-exact', 'said', 'story', 'mark') ON CONFLICT DO NOTHING;
INSERT INTO tollbar_sessions (id, value) SELECT CAST(scope AS bytea), '{}' FROM tollbar_entries
    WHERE kind IN ('call', 'fact', 'trust', 'sighting', 'model-text', 'called', 'withheld') ON CONFLICT DO NOTHING;

INSERT INTO tollbar_session_parts    SELECT name, CAST(kind AS bytea), value FROM tollbar_entries WHERE kind IN ('prompt', 'prompt-exact', 'said', 'mark');
INSERT INTO tollbar_session_parts    SELECT name, 'transcript', value FROM tollbar_entries WHERE kind = 'story';
INSERT INTO tollbar_open_calls       SELECT CAST(scope AS bytea), name, value FROM tollbar_entries WHERE kind = 'call';
INSERT INTO tollbar_facts            SELECT CAST(scope AS bytea), name, value FROM tollbar_entries WHERE kind = 'fact';
INSERT INTO tollbar_trusted_values   SELECT CAST(scope AS bytea), name, value FROM tollbar_entries WHERE kind = 'trust';
INSERT INTO tollbar_sightings        SELECT CAST(scope AS bytea), name, value FROM tollbar_entries WHERE kind = 'sighting';
INSERT INTO tollbar_model_texts      SELECT CAST(scope AS bytea), name, value FROM tollbar_entries WHERE kind = 'model-text';
INSERT INTO tollbar_tool_counts      SELECT CAST(scope AS bytea), name, value FROM tollbar_entries WHERE kind = 'called';
INSERT INTO tollbar_withheld_results SELECT CAST(scope AS bytea), name, value FROM tollbar_entries WHERE kind = 'withheld';
INSERT INTO tollbar_charges          SELECT CAST(scope AS bytea), name, value FROM tollbar_entries WHERE kind = 'charge';
INSERT INTO tollbar_held_sessions    SELECT name, 'held', name, '"' || name || '"' FROM tollbar_entries WHERE kind = 'session' AND value LIKE '%"holds":[%';

-- Two kinds of entry were indexes. Each name was 16 digits to sort by, and then a row's id.
UPDATE tollbar_approvals SET position = name FROM tollbar_entries WHERE kind = 'approval-waiting' AND id = substr(name, 17);
UPDATE tollbar_findings  SET position = name FROM tollbar_entries WHERE kind = 'finding-order' AND id = substr(name, 17);

UPDATE tollbar_findings SET status = 'open'      WHERE CAST(value AS bytea) LIKE '%"status":"open"%';
UPDATE tollbar_findings SET status = 'applied'   WHERE CAST(value AS bytea) LIKE '%"status":"applied"%';
UPDATE tollbar_findings SET status = 'reverted'  WHERE CAST(value AS bytea) LIKE '%"status":"reverted"%';
UPDATE tollbar_findings SET status = 'dismissed' WHERE CAST(value AS bytea) LIKE '%"status":"dismissed"%';

DROP TABLE tollbar_entries;
