PRAGMA journal_mode = wal;
PRAGMA user_version = 1;
BEGIN;
CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE events (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    time REAL NOT NULL, sandbox TEXT NOT NULL, type TEXT NOT NULL, host TEXT NOT NULL, proxy TEXT NOT NULL,
    verdict TEXT NOT NULL, rule TEXT NOT NULL, rule_id TEXT NOT NULL, reason TEXT NOT NULL, policy TEXT NOT NULL,
    source TEXT NOT NULL, method TEXT NOT NULL, path TEXT NOT NULL, detail TEXT NOT NULL,
    sent INTEGER NOT NULL DEFAULT 0, received INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX events_by_sandbox ON events (sandbox);
CREATE TABLE counters (
    sandbox TEXT NOT NULL, type TEXT NOT NULL, host TEXT NOT NULL, proxy TEXT NOT NULL, verdict TEXT NOT NULL,
    rule TEXT NOT NULL, rule_id TEXT NOT NULL, reason TEXT NOT NULL, policy TEXT NOT NULL, source TEXT NOT NULL,
    count INTEGER NOT NULL, first_seen REAL NOT NULL, last_seen REAL NOT NULL,
    UNIQUE (sandbox, type, host, proxy, verdict, rule, rule_id, reason)
);
CREATE INDEX counters_by_age ON counters (sandbox, type, verdict, last_seen);
CREATE TABLE usage (sandbox TEXT PRIMARY KEY, events INTEGER NOT NULL);
CREATE TABLE activity (
    slot INTEGER NOT NULL, sandbox TEXT NOT NULL,
    allowed INTEGER NOT NULL, blocked INTEGER NOT NULL, bytes INTEGER NOT NULL,
    PRIMARY KEY (slot, sandbox)
) WITHOUT ROWID;
CREATE TABLE pending (
    sandbox TEXT NOT NULL, type TEXT NOT NULL, host TEXT NOT NULL, rule_id TEXT NOT NULL,
    proxy TEXT NOT NULL, method TEXT NOT NULL, path TEXT NOT NULL, detail TEXT NOT NULL,
    count INTEGER NOT NULL, first_seen REAL NOT NULL, last_seen REAL NOT NULL,
    UNIQUE (sandbox, type, host, rule_id)
);
INSERT INTO meta VALUES ('log_id', '1186696cc5521e73');
INSERT INTO events VALUES (1, 1798303873.2372653, 'default', 'network', 'origin.test:{{port}}', 'forward', 'allow', 'domain-allowed', 'c6365feb521c', '', 'local-policy', 'local', 'GET', '/items', '', 0, 5);
INSERT INTO events VALUES (2, 1798303873.5329444, 'build', 'network', 'build.test:{{port}}', 'forward', 'allow', 'domain-allowed', '5d39a3da8765', '', 'local-build', 'local', 'GET', '/', '', 0, 5);
INSERT INTO events VALUES (3, 1798303873.8009317, 'trial', 'network', 'audited.test:{{port}}', 'forward', 'allow', 'audit-allowed', '', 'default-deny, let through in audit mode', '', '', 'GET', '/', '', 0, 5);
INSERT INTO events VALUES (4, 1798303873.9007394, 'build', 'network', 'custom.origin.test:{{tls-port}}', 'forward', 'allow', 'domain-allowed', '51bbeb68e805', '', 'local-policy', 'local', 'GET', '/', '127.0.0.1', 0, 5);
INSERT INTO events VALUES (5, 1798303873.9287033, 'build', 'network', 'denied.origin.test:443', 'forward', 'deny', 'domain-blocked', '212bcd4cd9dd', 'denied by local:212bcd4cd9dd', 'local-policy', 'local', '', '', '', 0, 0);
INSERT INTO events VALUES (6, 1798303873.9515731, 'build', 'network', 'waiting.test:443', 'forward', 'deny', 'domain-blocked', '', 'default-deny', '', '', '', '', '', 0, 0);
INSERT INTO events VALUES (7, 1798303873.9725013, 'build', 'network', 'waiting.test:443', 'forward', 'deny', 'domain-blocked', '', 'default-deny', '', '', '', '', '', 0, 0);
INSERT INTO events VALUES (8, 1798303873.9933004, 'build', 'network', 'once.test:{{port}}', 'forward', 'deny', 'domain-blocked', '', 'default-deny', '', '', 'GET', '/', '', 0, 0);
INSERT INTO events VALUES (9, 1798303874.0151556, 'build', 'network', 'timed.test:{{port}}', 'forward', 'deny', 'domain-blocked', '', 'default-deny', '', '', 'GET', '/', '', 0, 0);
INSERT INTO events VALUES (10, 1798303874.0458791, 'build', 'network', 'always.test:{{port}}', 'forward', 'deny', 'domain-blocked', '', 'default-deny', '', '', 'GET', '/', '', 0, 0);
INSERT INTO events VALUES (11, 1798303874.0773475, 'build', 'network', 'bounded.test:{{port}}', 'forward', 'deny', 'domain-blocked', '', 'default-deny', '', '', 'PROPFIND', '/files', '', 0, 0);
INSERT INTO events VALUES (12, 1798303874.2566762, 'build', 'command', 'api:aws:ec2:TerminateInstances', 'forward', 'deny', 'aws_ec2_terminate', 'aws_ec2_terminate', 'critical', 'pack-aws', 'local', 'POST', '/', 'aws.origin.test:{{tls-port}}', 0, 0);
INSERT INTO events VALUES (13, 1798303874.5762112, 'build', 'filesystem', '{{root}}/home/src/app', 'mount', 'allow', 'default-fs-write-allow-all', 'default-fs-write-allow-all', '', 'local-policy', 'local', '', '', 'read, write', 0, 0);
INSERT INTO events VALUES (14, 1798303874.5763476, 'build', 'filesystem', '{{root}}/home/src/vendor', 'mount', 'allow', 'default-fs-read-allow-all', 'default-fs-read-allow-all', '', 'local-policy', 'local', '', '', 'read', 0, 0);
INSERT INTO events VALUES (15, 1798303876.525105, 'build', 'command', 'terraform plan', 'guard', 'allow', 'command-allowed', '', '', '', '', '', '', '', 0, 0);
INSERT INTO events VALUES (16, 1798303876.6475, 'build', 'command', 'terraform destroy', 'guard', 'deny', 'terraform_destroy', 'terraform_destroy', 'critical', 'pack-terraform', 'local', '', '', 'terraform destroy  # Tears down everything that Terraform manages', 0, 0);
INSERT INTO events VALUES (17, 1798303876.7917063, 'build', 'command', 'helm upgrade waiting', 'guard', 'ask', '05705762ec84', '05705762ec84', 'high', 'local-policy', 'local', '', '', 'helm upgrade waiting  #', 0, 0);
INSERT INTO events VALUES (18, 1798303876.9535007, 'build', 'command', 'helm upgrade once', 'guard', 'ask', '05705762ec84', '05705762ec84', 'high', 'local-policy', 'local', '', '', 'helm upgrade once  #', 0, 0);
INSERT INTO events VALUES (19, 1798303877.1388254, 'build', 'command', 'helm upgrade timed', 'guard', 'ask', '05705762ec84', '05705762ec84', 'high', 'local-policy', 'local', '', '', 'helm upgrade timed  #', 0, 0);
INSERT INTO events VALUES (20, 1798303877.3106651, 'build', 'command', 'helm upgrade standing', 'guard', 'ask', '05705762ec84', '05705762ec84', 'high', 'local-policy', 'local', '', '', 'helm upgrade standing  #', 0, 0);
INSERT INTO events VALUES (21, 1798303881.9382775, 'build', 'command', 'aws ec2 stop-instances', 'guard', 'ask', '4cd1c25d2886', '4cd1c25d2886', 'high', 'local-policy', 'local', '', '', 'aws ec2 stop-instances  #', 0, 0);
INSERT INTO events VALUES (22, 1798303882.7234488, 'build', 'command', 'aws ec2 stop-instances', 'guard', 'allow', '4cd1c25d2886', '4cd1c25d2886', 'approved', 'local-policy', 'local', '', '', 'aws ec2 stop-instances  #', 0, 0);
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES ('events', 22);
INSERT INTO counters VALUES ('default', 'network', 'origin.test:{{port}}', 'forward', 'allow', 'domain-allowed', 'c6365feb521c', '', 'local-policy', 'local', 1, 1798303873.2372653, 1798303873.2372653);
INSERT INTO counters VALUES ('build', 'network', 'build.test:{{port}}', 'forward', 'allow', 'domain-allowed', '5d39a3da8765', '', 'local-build', 'local', 1, 1798303873.5329444, 1798303873.5329444);
INSERT INTO counters VALUES ('trial', 'network', 'audited.test:{{port}}', 'forward', 'allow', 'audit-allowed', '', 'default-deny, let through in audit mode', '', '', 1, 1798303873.8009317, 1798303873.8009317);
INSERT INTO counters VALUES ('build', 'network', 'custom.origin.test:{{tls-port}}', 'forward', 'allow', 'domain-allowed', '51bbeb68e805', '', 'local-policy', 'local', 1, 1798303873.9007394, 1798303873.9007394);
INSERT INTO counters VALUES ('build', 'network', 'denied.origin.test:443', 'forward', 'deny', 'domain-blocked', '212bcd4cd9dd', 'denied by local:212bcd4cd9dd', 'local-policy', 'local', 1, 1798303873.9287033, 1798303873.9287033);
INSERT INTO counters VALUES ('build', 'network', 'waiting.test:443', 'forward', 'deny', 'domain-blocked', '', 'default-deny', '', '', 2, 1798303873.9515731, 1798303873.9725013);
INSERT INTO counters VALUES ('build', 'network', 'once.test:{{port}}', 'forward', 'deny', 'domain-blocked', '', 'default-deny', '', '', 1, 1798303873.9933004, 1798303873.9933004);
INSERT INTO counters VALUES ('build', 'network', 'timed.test:{{port}}', 'forward', 'deny', 'domain-blocked', '', 'default-deny', '', '', 1, 1798303874.0151556, 1798303874.0151556);
INSERT INTO counters VALUES ('build', 'network', 'always.test:{{port}}', 'forward', 'deny', 'domain-blocked', '', 'default-deny', '', '', 1, 1798303874.0458791, 1798303874.0458791);
INSERT INTO counters VALUES ('build', 'network', 'bounded.test:{{port}}', 'forward', 'deny', 'domain-blocked', '', 'default-deny', '', '', 1, 1798303874.0773475, 1798303874.0773475);
INSERT INTO counters VALUES ('build', 'command', 'api:aws:ec2:TerminateInstances', 'forward', 'deny', 'aws_ec2_terminate', 'aws_ec2_terminate', 'critical', 'pack-aws', 'local', 1, 1798303874.2566762, 1798303874.2566762);
INSERT INTO counters VALUES ('build', 'filesystem', '{{root}}/home/src/app', 'mount', 'allow', 'default-fs-write-allow-all', 'default-fs-write-allow-all', '', 'local-policy', 'local', 1, 1798303874.5762112, 1798303874.5762112);
INSERT INTO counters VALUES ('build', 'filesystem', '{{root}}/home/src/vendor', 'mount', 'allow', 'default-fs-read-allow-all', 'default-fs-read-allow-all', '', 'local-policy', 'local', 1, 1798303874.5763476, 1798303874.5763476);
INSERT INTO counters VALUES ('build', 'command', 'terraform plan', 'guard', 'allow', 'command-allowed', '', '', '', '', 1, 1798303876.525105, 1798303876.525105);
INSERT INTO counters VALUES ('build', 'command', 'terraform destroy', 'guard', 'deny', 'terraform_destroy', 'terraform_destroy', 'critical', 'pack-terraform', 'local', 1, 1798303876.6475, 1798303876.6475);
INSERT INTO counters VALUES ('build', 'command', 'helm upgrade waiting', 'guard', 'ask', '05705762ec84', '05705762ec84', 'high', 'local-policy', 'local', 1, 1798303876.7917063, 1798303876.7917063);
INSERT INTO counters VALUES ('build', 'command', 'helm upgrade once', 'guard', 'ask', '05705762ec84', '05705762ec84', 'high', 'local-policy', 'local', 1, 1798303876.9535007, 1798303876.9535007);
INSERT INTO counters VALUES ('build', 'command', 'helm upgrade timed', 'guard', 'ask', '05705762ec84', '05705762ec84', 'high', 'local-policy', 'local', 1, 1798303877.1388254, 1798303877.1388254);
INSERT INTO counters VALUES ('build', 'command', 'helm upgrade standing', 'guard', 'ask', '05705762ec84', '05705762ec84', 'high', 'local-policy', 'local', 1, 1798303877.3106651, 1798303877.3106651);
INSERT INTO counters VALUES ('build', 'command', 'aws ec2 stop-instances', 'guard', 'ask', '4cd1c25d2886', '4cd1c25d2886', 'high', 'local-policy', 'local', 1, 1798303881.9382775, 1798303881.9382775);
INSERT INTO counters VALUES ('build', 'command', 'aws ec2 stop-instances', 'guard', 'allow', '4cd1c25d2886', '4cd1c25d2886', 'approved', 'local-policy', 'local', 1, 1798303882.7234488, 1798303882.7234488);
INSERT INTO usage VALUES ('default', 1);
INSERT INTO usage VALUES ('build', 20);
INSERT INTO usage VALUES ('trial', 1);
INSERT INTO activity VALUES (179830387, 'build', 5, 13, 10);
INSERT INTO activity VALUES (179830387, 'default', 1, 0, 5);
INSERT INTO activity VALUES (179830387, 'trial', 1, 0, 5);
INSERT INTO activity VALUES (179830388, 'build', 1, 1, 0);
INSERT INTO pending VALUES ('build', 'network', 'waiting.test:443', '', 'forward', '', '', '', 2, 1798303873.9515731, 1798303873.9725013);
INSERT INTO pending VALUES ('build', 'command', 'helm upgrade waiting', '05705762ec84', 'guard', '', '', 'helm upgrade waiting  #', 1, 1798303876.7917063, 1798303876.7917063);
COMMIT;
