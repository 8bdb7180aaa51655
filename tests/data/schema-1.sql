BEGIN TRANSACTION;
CREATE TABLE jobs (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        state TEXT NOT NULL,
        fingerprint TEXT,  -- set once the job has a peak worth learning from
        record TEXT NOT NULL
    );
INSERT INTO "jobs" VALUES(1,'running',NULL,'{"id": "1", "kind": "render", "name": "out.mp4", "rank": {"priority": 5, "queued_at": 1.0}, "work": {"command": ["ffmpeg", "out.mp4"], "claim": {"memory_bytes": 9, "gpu_memory_bytes": 0, "slots": {"cpu_encode": 1}, "cards": [], "may_use_floor": true, "is_lasting": false, "is_guess": false}, "claim_basis": "given", "cwd": "/", "environment": null, "fingerprint": null, "container_name": null, "model_files": [], "encode": {"mode": "auto", "width": 1920, "height": 1080, "is_on_gpu": false, "encoder": "libx264", "threads": null, "duration_s": null, "is_stream": false}, "files": {}, "may_wait": true}, "is_attached": true, "wrapper": {"boot_id": "boot", "pid": 10, "start_ticks": 20}, "parent_lease_id": null, "lease_id": "ab", "state": "running", "reason": null, "is_cancelling": false, "outcome": null, "exit_code": null, "detail": null, "started_at": 2.0, "finished_at": null, "peak": {"memory_bytes": 7, "gpu_memory_bytes": 0, "is_whole": true}, "attempts": [{"encoder": "h264_nvenc", "command": ["ffmpeg"], "exit_code": 1, "cause": "no_driver", "detail": null, "is_test": false, "started_at": null, "duration_s": null, "speed": null, "peak_bytes": null, "dropped_options": []}], "progress": null, "is_on_air": false}');
INSERT INTO "jobs" VALUES(2,'queued',NULL,'{"id": "2", "kind": "command", "name": "train", "rank": {"priority": 7, "queued_at": 3.0}, "work": {"command": ["train"], "claim": {"memory_bytes": 1, "gpu_memory_bytes": 2, "slots": {"gpu": 1}, "cards": [0], "may_use_floor": false, "is_lasting": false, "is_guess": false}, "claim_basis": "given", "cwd": "/", "environment": {"A": "b"}, "fingerprint": null, "container_name": null, "model_files": [], "encode": null, "files": {}, "may_wait": true}, "is_attached": false, "wrapper": null, "parent_lease_id": null, "lease_id": null, "state": "queued", "reason": null, "is_cancelling": false, "outcome": null, "exit_code": null, "detail": null, "started_at": null, "finished_at": null, "peak": null, "attempts": [], "progress": null, "is_on_air": false}');
CREATE TABLE leases (id TEXT PRIMARY KEY, record TEXT NOT NULL);
INSERT INTO "leases" VALUES('ab','{"id": "ab", "name": "out.mp4", "grant": {"amounts": {"host": 9, "cpu_encode": 1}, "card": null, "drawn": {}}, "rank": {"priority": 5, "queued_at": 1.0}, "granted_at": 2.0, "boot_id": "boot", "baseline": {"usage": {"private": {"host": 5}, "shared_bytes": 0, "is_whole": true}, "box_shared_bytes": 0}, "process": {"boot_id": "boot", "pid": 10, "start_ticks": 20}, "container_name": null, "container": {"id": "3f", "init": {"boot_id": "boot", "pid": 10, "start_ticks": 20}}, "parent_id": null, "job_id": "1", "is_lasting": false, "ttl_s": null, "expires_at": null}');
CREATE INDEX jobs_by_state ON jobs (state, id);
CREATE INDEX jobs_by_fingerprint ON jobs (fingerprint, id) WHERE fingerprint IS NOT NULL;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('jobs',2);
COMMIT;
PRAGMA user_version = 1;
