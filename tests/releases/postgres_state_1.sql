-- What release 0.1.0 stored in the schema public, after one run had loaded the ids 1 and 2.
CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO meta VALUES ('version', '1');
CREATE TABLE positions (project TEXT, sink TEXT, source TEXT, body TEXT NOT NULL, PRIMARY KEY (project, sink, source));
INSERT INTO positions VALUES ('test', 'lake.t', 'raw.events', '{"cursor":"id","type":"BIGINT","value":"2"}');
CREATE TABLE history (project TEXT, sink TEXT, source TEXT, number BIGINT, previous TEXT, body TEXT, cause TEXT, changed_at TEXT, undone INTEGER, PRIMARY KEY (project, sink, source, number));
INSERT INTO history VALUES ('test', 'lake.t', 'raw.events', 1, NULL, '{"cursor":"id","type":"BIGINT","value":"2"}', 'run 20261225T190336Z-a39f5ccd', '2026-12-25T19:03:37.029144+00:00', 0);
CREATE TABLE intents (project TEXT, slot TEXT, body TEXT NOT NULL, PRIMARY KEY (project, slot));
CREATE TABLE deliveries (project TEXT, slot TEXT, run_id TEXT, delivered_at TEXT, PRIMARY KEY (project, slot, run_id));
INSERT INTO deliveries VALUES ('test', 'lake.t', '20261225T190336Z-a39f5ccd', '2026-12-25T19:03:37.030679+00:00');
CREATE TABLE shapes (project TEXT, source TEXT, body TEXT NOT NULL, PRIMARY KEY (project, source));
CREATE TABLE marks (project TEXT, name TEXT, PRIMARY KEY (project, name));
