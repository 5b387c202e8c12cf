-- Keys, and an audit chain whose first two events were pruned. Its secret is in test_format.py.
BEGIN TRANSACTION;
CREATE TABLE audit (seq INTEGER PRIMARY KEY, time BIGINT NOT NULL, actor TEXT NOT NULL,
            category TEXT NOT NULL, action TEXT NOT NULL, target TEXT NOT NULL, outcome TEXT NOT NULL,
            duration BIGINT NOT NULL, count BIGINT NOT NULL, mac BLOB NOT NULL);
INSERT INTO "audit" VALUES(3,1798761603000000,'local','trust_enforcement','key_create','ann (developer)','ok',0,1,X'81CA09F89222792ABED2730B18CB4666');
INSERT INTO "audit" VALUES(4,1798761604000000,'local','trust_enforcement','key_create','gone (admin)','ok',0,1,X'8C792A0DEE8CDB577EB624AA07D768A3');
INSERT INTO "audit" VALUES(5,1798761605000000,'local','trust_enforcement','key_create','lapsed (admin)','ok',0,1,X'A314D1A194776E3E27F84B0F709BEB69');
INSERT INTO "audit" VALUES(6,1798761606000000,'local','trust_enforcement','key_revoke','gone','ok',0,1,X'1610E3FE46A736989AAA50EBF4947A4B');
INSERT INTO "audit" VALUES(7,1798761607000000,'ann','tool_invocation','tools/call','crm/é "\	 😀','ok',1500,1,X'63025D8CD492D330ACCCC18AFC10631C');
CREATE TABLE chain (name TEXT PRIMARY KEY, seq BIGINT NOT NULL, state BLOB NOT NULL);
INSERT INTO "chain" VALUES('head',7,X'63025D8CD492D330ACCCC18AFC10631CC397477313A24747B0421C9BFAFC09B7');
INSERT INTO "chain" VALUES('base',2,X'FEF8D6DC11EF9CEA4EEF98401EC7E974EB8EB5461FAA59BB2A7B771D5CC554FF');
CREATE TABLE counters (name TEXT PRIMARY KEY, value BIGINT NOT NULL);
INSERT INTO "counters" VALUES('keys',4);
INSERT INTO "counters" VALUES('schema',1);
CREATE TABLE keys (hash TEXT PRIMARY KEY, name TEXT NOT NULL, role TEXT NOT NULL, org TEXT NOT NULL,
            created BIGINT NOT NULL, expires BIGINT, revoked BIGINT);
INSERT INTO "keys" VALUES('6a2b0270f04b4fe52feb82814fc4b3f087a22838371cb6bebae62204cae2fa12','ann','developer','acme',1798761603000000,NULL,NULL);
INSERT INTO "keys" VALUES('f5750b0dd1ed372886aa439f15d48443978b325ba80da1731ccb0303289f559a','gone','admin','',1798761604000000,NULL,1798761606000000);
INSERT INTO "keys" VALUES('85066d55daee429be29c1bfe0ef016841246d883ab22dd7980766ef4616b5fc4','lapsed','admin','',1798761605000000,1798761608000000,NULL);
CREATE INDEX keys_by_name ON keys (name);
CREATE INDEX audit_by_actor ON audit (actor, seq);
CREATE INDEX audit_by_category ON audit (category, seq);
CREATE INDEX audit_by_time ON audit (time);
COMMIT;
