BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0005');
CREATE TABLE application_versions (
    version_id TEXT NOT NULL PRIMARY KEY,
    version_name TEXT NOT NULL UNIQUE,
    version_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
, "application_name" TEXT DEFAULT NULL);
INSERT INTO "application_versions" VALUES('e3a74dbc-7030-448b-897e-d118d62898d1','1',1798516886000,1798516886000,'cosmos-gateway');
CREATE TABLE dbos_migrations (version INTEGER NOT NULL PRIMARY KEY);
INSERT INTO "dbos_migrations" VALUES(142);
CREATE TABLE "durable_object_state" (
    "application_name" TEXT NOT NULL,
    "object_name" TEXT NOT NULL,
    "object_id" TEXT NOT NULL,
    "key" TEXT NOT NULL,
    "value" TEXT NOT NULL,
    "serialization" TEXT,
    "updated_at" INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    PRIMARY KEY ("application_name", "object_name", "object_id", "key")
);
CREATE TABLE "external_objects" (
    "object_key" TEXT NOT NULL,
    "store_id" TEXT NOT NULL,
    "workflow_uuid" TEXT NOT NULL,
    "created_at" INTEGER NOT NULL,
    PRIMARY KEY ("store_id", "object_key")
);
CREATE TABLE facts (
	name VARCHAR NOT NULL, 
	value VARCHAR NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "facts" VALUES('deployment','66b3fb26a76fdca75f47ae136f5c6a0a');
INSERT INTO "facts" VALUES('blobs_marked','yes');
INSERT INTO "facts" VALUES('webhook_secret','lhnUYHX1zyRrCN3VII3iRr3a/4ymjiDD101uQQPqZSU=');
CREATE TABLE files (
	id VARCHAR NOT NULL, 
	filename TEXT NOT NULL, 
	purpose VARCHAR NOT NULL, 
	size BIGINT NOT NULL, 
	kind VARCHAR NOT NULL, 
	width INTEGER NOT NULL, 
	height INTEGER NOT NULL, 
	seconds DOUBLE, 
	created_at DOUBLE NOT NULL, owner VARCHAR DEFAULT '' NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "files" VALUES('file-18f59d94595f9847695df120c30029c64028e83b','clip.mp4','vision',1712,'video',96,32,0.5,1.79851688668469405175e+09,'');
INSERT INTO "files" VALUES('file-18f59d945ae3678cfadd45b45b843bfe1d6c9489','blue.png','vision',137,'image',64,48,NULL,1.79851688671004486088e+09,'');
CREATE TABLE job_labels (
	job_id VARCHAR NOT NULL, 
	name VARCHAR NOT NULL, 
	value VARCHAR NOT NULL, 
	PRIMARY KEY (job_id, name), 
	FOREIGN KEY(job_id) REFERENCES jobs (id) ON DELETE CASCADE
);
INSERT INTO "job_labels" VALUES('video_18f59d945c6f2d6e4926f2b4198c65b3e1ff38c6','run','7');
CREATE TABLE jobs (
	sequence INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	id VARCHAR NOT NULL, 
	kind VARCHAR NOT NULL, 
	model VARCHAR NOT NULL, 
	status VARCHAR NOT NULL, 
	request JSON NOT NULL, 
	warnings JSON NOT NULL, 
	outputs JSON NOT NULL, 
	error_code VARCHAR, 
	error_message TEXT, 
	attempts INTEGER NOT NULL, 
	created_at DOUBLE NOT NULL, 
	finished_at DOUBLE, priority INTEGER DEFAULT '0' NOT NULL, overtakes_left INTEGER DEFAULT '0' NOT NULL, steps INTEGER DEFAULT '0' NOT NULL, steps_done INTEGER DEFAULT '0' NOT NULL, step_work BIGINT DEFAULT '0' NOT NULL, timings JSON DEFAULT '{}' NOT NULL, result JSON DEFAULT '{}' NOT NULL, metadata JSON DEFAULT '{}' NOT NULL, callback JSON DEFAULT '{}' NOT NULL, stage VARCHAR, source_id VARCHAR, idempotency_key VARCHAR, fingerprint VARCHAR, callback_url VARCHAR, callback_due_at DOUBLE, expires_at DOUBLE, owner VARCHAR DEFAULT '' NOT NULL, starts INTEGER DEFAULT '0' NOT NULL, worker VARCHAR, keep_seconds DOUBLE, loop JSON, reasoner VARCHAR, parent_id VARCHAR, verdict JSON, wakes INTEGER DEFAULT '0' NOT NULL, leased_until DOUBLE DEFAULT '0' NOT NULL, 
	UNIQUE (id)
);
INSERT INTO "jobs" VALUES(1,'video_18f59d945c6f2d6e4926f2b4198c65b3e1ff38c6','video','acme/generator','completed','{"version": 1, "modality": "video", "prompt": "finished", "negative_prompt": "", "width": 64, "height": 48, "num_inference_steps": 35, "guidance_scale": 6.0, "flow_shift": 10.0, "seed": 576579391, "extra_params": {}, "lora": null, "guardrails": false, "quality": "standard", "full_steps": null, "num_frames": 9, "fps": 24.0, "has_reference": false, "clips": [], "extension": null, "n": 1, "output_format": "png", "output_compression": 100}','[]','[{"key": "video_18f59d945c6f2d6e4926f2b4198c65b3e1ff38c6/0.mp4", "media_type": "video/mp4", "size": 1800}]',NULL,NULL,1,1.79851688673611259453e+09,1.79851688693634223937e+09,16,8,35,35,55296,'{"queued": 0.085, "preparing": 0.005, "denoising": 0.0, "decoding": 0.0, "encoding": 0.11}','{"guardrails": false, "revision": "double", "approximations": []}','{"run": "7"}','{}','completed',NULL,'released','b0470b357e7f54bbcda797f98dde0a3a0758ae20cc377824d253af63f989bb5c',NULL,NULL,NULL,'',1,'local:acme/generator',NULL,NULL,NULL,NULL,NULL,0,0.0);
INSERT INTO "jobs" VALUES(2,'video_18f59d946ed003f65c5889ade56bee3788bc7476','video','acme/generator','failed','{"version": 1, "modality": "video", "prompt": "too big", "negative_prompt": "", "width": 64, "height": 48, "num_inference_steps": 35, "guidance_scale": 6.0, "flow_shift": 10.0, "seed": 344166736, "extra_params": {}, "lora": null, "guardrails": false, "quality": "standard", "full_steps": null, "num_frames": 9, "fps": 24.0, "has_reference": false, "clips": [], "extension": null, "n": 1, "output_format": "png", "output_compression": 100}','[]','[]','out_of_memory','The engine ran out of memory.',1,1.79851688704439878463e+09,1.79851688710368061061e+09,16,8,35,17,55296,'{"queued": 0.046, "preparing": 0.009, "denoising": 0.004}','{"guardrails": false, "revision": "double", "approximations": []}','{}','{}','failed',NULL,NULL,NULL,NULL,NULL,NULL,'',1,'local:acme/generator',NULL,NULL,NULL,NULL,NULL,0,0.0);
INSERT INTO "jobs" VALUES(3,'image_18f59d94744e103dc771acfd44ae04bdd811726c','image','acme/generator','completed','{"version": 1, "modality": "image", "prompt": "kept", "negative_prompt": "", "width": 32, "height": 32, "num_inference_steps": 50, "guidance_scale": 7.0, "flow_shift": 3.0, "seed": 1955461014, "extra_params": {}, "lora": null, "guardrails": false, "quality": "standard", "full_steps": null, "num_frames": 1, "fps": 24.0, "has_reference": false, "clips": [], "extension": null, "n": 1, "output_format": "png", "output_compression": 100}','[]','[{"key": "image_18f59d94744e103dc771acfd44ae04bdd811726c/0.png", "media_type": "image/png", "size": 99}]',NULL,NULL,1,1.79851688713659191133e+09,1.79851688719848442081e+09,16,0,50,50,2048,'{"queued": 0.037, "preparing": 0.006, "denoising": 0.0, "decoding": 0.0, "encoding": 0.018}','{"guardrails": false, "revision": "double", "approximations": []}','{}','{}','completed',NULL,NULL,NULL,NULL,NULL,NULL,'',1,'local:acme/generator',NULL,NULL,NULL,NULL,NULL,0,0.0);
INSERT INTO "jobs" VALUES(4,'video_18f59d947963deb488e76f4500704bfd787552e0','video','acme/generator','completed','{"version": 1, "modality": "video", "prompt": "hooked", "negative_prompt": "", "width": 64, "height": 48, "num_inference_steps": 35, "guidance_scale": 6.0, "flow_shift": 10.0, "seed": 1803540458, "extra_params": {}, "lora": null, "guardrails": false, "quality": "standard", "full_steps": null, "num_frames": 9, "fps": 24.0, "has_reference": false, "clips": [], "extension": null, "n": 1, "output_format": "png", "output_compression": 100}','[]','[{"key": "video_18f59d947963deb488e76f4500704bfd787552e0/0.mp4", "media_type": "video/mp4", "size": 1800}]',NULL,NULL,1,1.79851688722216415403e+09,1.79851688733699560164e+09,16,8,35,35,55296,'{"queued": 0.045, "preparing": 0.003, "denoising": 0.0, "decoding": 0.0, "encoding": 0.067}','{"guardrails": false, "revision": "double", "approximations": []}','{}','{"status": "pending", "attempts": 2, "error": "HTTP 503"}','completed',NULL,NULL,NULL,'http://127.0.0.1:40223/hook',1.79851689065290904043e+09,NULL,'',1,'local:acme/generator',NULL,NULL,NULL,NULL,NULL,0,0.0);
INSERT INTO "jobs" VALUES(5,'video_18f59d9481ac8a10a3558047bf6c0326ffa80aa1','video','acme/generator','in_progress','{"version": 1, "modality": "video", "prompt": "take 0.5", "negative_prompt": "", "width": 64, "height": 48, "num_inference_steps": 35, "guidance_scale": 6.0, "flow_shift": 10.0, "seed": 10, "extra_params": {}, "lora": null, "guardrails": false, "quality": "standard", "full_steps": null, "num_frames": 9, "fps": 24.0, "has_reference": false, "clips": [], "extension": null, "n": 1, "output_format": "png", "output_compression": 100}','[]','[]',NULL,NULL,0,1.79851688736095261574e+09,NULL,0,0,70,0,55296,'{"judging": 0.022}','{}','{}','{}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'',4,NULL,NULL,'{"reasoner": "acme/reasoner", "enhance_prompt": false, "best_of": 2, "min_score": 0.9, "criteria": null}','acme/reasoner',NULL,NULL,0,0.0);
INSERT INTO "jobs" VALUES(6,'video_18f59d9481ae9b179c618bde95922642b9624f6c','video','acme/generator','completed','{"version": 1, "modality": "video", "prompt": "take 0.5", "negative_prompt": "", "width": 64, "height": 48, "num_inference_steps": 35, "guidance_scale": 6.0, "flow_shift": 10.0, "seed": 10, "extra_params": {}, "lora": null, "guardrails": false, "quality": "standard", "full_steps": null, "num_frames": 9, "fps": 24.0, "has_reference": false, "clips": [], "extension": null, "n": 1, "output_format": "png", "output_compression": 100}','[]','[{"key": "video_18f59d9481ae9b179c618bde95922642b9624f6c/0.mp4", "media_type": "video/mp4", "size": 1800}]',NULL,NULL,1,1.7985168873630201817e+09,1.79851688800806641579e+09,16,8,35,35,55296,'{"queued": 0.059, "preparing": 0.007, "denoising": 0.502, "decoding": 0.0, "encoding": 0.077}','{"guardrails": false, "revision": "double", "approximations": []}','{}','{}','completed',NULL,NULL,NULL,NULL,NULL,NULL,'',1,'local:acme/generator',NULL,NULL,NULL,'video_18f59d9481ac8a10a3558047bf6c0326ffa80aa1','{"score": 0.04101562500000001, "scores": {"physics": 0.041015625, "prompt": 0.041015625}, "reason": "Its grey is 10."}',0,0.0);
INSERT INTO "jobs" VALUES(7,'video_18f59d948309d49ea8cacd6c9b6e471ea129e9bd','video','acme/generator','in_progress','{"version": 1, "modality": "video", "prompt": "wait for upgrade", "negative_prompt": "", "width": 64, "height": 48, "num_inference_steps": 35, "guidance_scale": 6.0, "flow_shift": 10.0, "seed": 2087187334, "extra_params": {}, "lora": null, "guardrails": false, "quality": "standard", "full_steps": null, "num_frames": 9, "fps": 24.0, "has_reference": false, "clips": [], "extension": null, "n": 1, "output_format": "png", "output_compression": 100}','[]','[]',NULL,NULL,1,1.79851688738372159004e+09,NULL,32,8,35,17,55296,'{"queued": 0.582, "preparing": 0.005}','{"guardrails": false, "revision": "double", "approximations": []}','{}','{}','denoising',NULL,NULL,NULL,NULL,NULL,NULL,'',1,'local:acme/generator',NULL,NULL,NULL,NULL,NULL,0,0.0);
INSERT INTO "jobs" VALUES(8,'video_18f59d94ac0287b13b5c2ed7938c1cf0202a9faa','video','acme/generator','queued','{"version": 1, "modality": "video", "prompt": "take 0.5", "negative_prompt": "", "width": 64, "height": 48, "num_inference_steps": 35, "guidance_scale": 6.0, "flow_shift": 10.0, "seed": 11, "extra_params": {}, "lora": null, "guardrails": false, "quality": "standard", "full_steps": null, "num_frames": 9, "fps": 24.0, "has_reference": false, "clips": [], "extension": null, "n": 1, "output_format": "png", "output_compression": 100}','[]','[]',NULL,NULL,0,1.79851688807214522359e+09,NULL,48,8,35,0,55296,'{}','{}','{}','{}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'',0,NULL,NULL,NULL,NULL,'video_18f59d9481ac8a10a3558047bf6c0326ffa80aa1',NULL,0,0.0);
INSERT INTO "jobs" VALUES(9,'video_18f59d94af929724f7d6348be4515ab89671a55e','video','acme/generator','queued','{"version": 1, "modality": "video", "prompt": "queued", "negative_prompt": "", "width": 64, "height": 48, "num_inference_steps": 35, "guidance_scale": 6.0, "flow_shift": 10.0, "seed": 927632868, "extra_params": {}, "lora": null, "guardrails": false, "quality": "standard", "full_steps": null, "num_frames": 9, "fps": 24.0, "has_reference": true, "clips": [], "extension": null, "n": 1, "output_format": "png", "output_compression": 100}','[]','[]',NULL,NULL,0,1.79851688813488841053e+09,NULL,64,8,35,0,55296,'{}','{}','{}','{}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'',0,NULL,NULL,NULL,NULL,NULL,NULL,0,0.0);
CREATE TABLE notifications (
    message_uuid TEXT NOT NULL DEFAULT (hex(randomblob(16))) PRIMARY KEY,
    destination_uuid TEXT NOT NULL,
    topic TEXT,
    message TEXT NOT NULL,
    created_at_epoch_ms INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000), "serialization" TEXT DEFAULT NULL, "consumed" BOOLEAN NOT NULL DEFAULT FALSE, consumed_by_function_id INTEGER,
    FOREIGN KEY (destination_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE "operation_outputs" (
    workflow_uuid TEXT NOT NULL,
    function_id INTEGER NOT NULL,
    function_name TEXT NOT NULL DEFAULT '',
    output TEXT,
    error TEXT,
    child_workflow_id TEXT,
    started_at_epoch_ms INTEGER,
    completed_at_epoch_ms INTEGER,
    serialization TEXT,
    application_name TEXT DEFAULT NULL,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    PRIMARY KEY (workflow_uuid, function_id)
);
CREATE TABLE paces (
	model VARCHAR NOT NULL, 
	work_class INTEGER NOT NULL, 
	step_rate DOUBLE NOT NULL, 
	other_rate DOUBLE, 
	PRIMARY KEY (model, work_class)
);
INSERT INTO "paces" VALUES('acme/generator',32,1.72467143447310826661e-11,1.51724520104902755677e-06);
INSERT INTO "paces" VALUES('acme/generator',22,4.65661287307739257812e-10,1.19103351607918739318e-05);
CREATE TABLE queues (
    queue_id TEXT PRIMARY KEY DEFAULT (hex(randomblob(16))),
    name TEXT NOT NULL UNIQUE,
    concurrency INTEGER,
    worker_concurrency INTEGER,
    rate_limit_max INTEGER,
    rate_limit_period_sec REAL,
    priority_enabled BOOLEAN NOT NULL DEFAULT FALSE,
    partition_queue BOOLEAN NOT NULL DEFAULT FALSE,
    polling_interval_sec REAL NOT NULL DEFAULT 1.0,
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    updated_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
, "application_name" TEXT DEFAULT NULL, "partition_concurrency" INTEGER DEFAULT NULL, "partition_worker_concurrency" INTEGER DEFAULT NULL, "partition_rate_limit_max" INTEGER DEFAULT NULL, "partition_rate_limit_period_sec" REAL DEFAULT NULL);
INSERT INTO "queues" VALUES('2DBD294C65455132EED35F00427F9D48','render:acme/generator',NULL,1,NULL,NULL,1,0,0.5,1798516886000,1798516886397,'cosmos-gateway',NULL,NULL,NULL,NULL);
CREATE TABLE streams (
    workflow_uuid TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    "offset" INTEGER NOT NULL, function_id INTEGER NOT NULL DEFAULT 0, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, key, "offset"),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE tallies (
	model VARCHAR NOT NULL, 
	name VARCHAR NOT NULL, 
	count BIGINT NOT NULL, 
	seconds DOUBLE NOT NULL, 
	PRIMARY KEY (model, name)
);
INSERT INTO "tallies" VALUES('acme/generator','completed',4,1.02199983596801757812e+00);
INSERT INTO "tallies" VALUES('acme/generator','decoding',4,0.0);
INSERT INTO "tallies" VALUES('acme/generator','denoising',5,0.506);
INSERT INTO "tallies" VALUES('acme/generator','encoding',4,0.272);
INSERT INTO "tallies" VALUES('acme/generator','preparing',5,2.99999999999999954203e-02);
INSERT INTO "tallies" VALUES('acme/generator','queued',5,0.272);
INSERT INTO "tallies" VALUES('acme/generator','failed',1,5.9281826019287109375e-02);
CREATE TABLE workers (
	id VARCHAR NOT NULL, 
	model VARCHAR NOT NULL, 
	seen_at DOUBLE NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "workers" VALUES('local:acme/generator','acme/generator',1.79851688837072873111e+09);
CREATE TABLE workflow_events (
    workflow_uuid TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, key),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE workflow_events_history (
    workflow_uuid TEXT NOT NULL,
    function_id INTEGER NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, function_id, key),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid)
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE workflow_input (
    workflow_uuid TEXT NOT NULL PRIMARY KEY,
    inputs TEXT,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
);
INSERT INTO "workflow_input" VALUES('video_18f59d945c6f2d6e4926f2b4198c65b3e1ff38c6','{"namedArgs":{},"positionalArgs":["video_18f59d945c6f2d6e4926f2b4198c65b3e1ff38c6"]}',1798516886000);
INSERT INTO "workflow_input" VALUES('video_18f59d946ed003f65c5889ade56bee3788bc7476','{"namedArgs":{},"positionalArgs":["video_18f59d946ed003f65c5889ade56bee3788bc7476"]}',1798516887000);
INSERT INTO "workflow_input" VALUES('image_18f59d94744e103dc771acfd44ae04bdd811726c','{"namedArgs":{},"positionalArgs":["image_18f59d94744e103dc771acfd44ae04bdd811726c"]}',1798516887000);
INSERT INTO "workflow_input" VALUES('video_18f59d947963deb488e76f4500704bfd787552e0','{"namedArgs":{},"positionalArgs":["video_18f59d947963deb488e76f4500704bfd787552e0"]}',1798516887000);
INSERT INTO "workflow_input" VALUES('video_18f59d9481ae9b179c618bde95922642b9624f6c','{"namedArgs":{},"positionalArgs":["video_18f59d9481ae9b179c618bde95922642b9624f6c"]}',1798516887000);
INSERT INTO "workflow_input" VALUES('video_18f59d948309d49ea8cacd6c9b6e471ea129e9bd','{"namedArgs":{},"positionalArgs":["video_18f59d948309d49ea8cacd6c9b6e471ea129e9bd"]}',1798516887000);
INSERT INTO "workflow_input" VALUES('video_18f59d94ac0287b13b5c2ed7938c1cf0202a9faa','{"namedArgs":{},"positionalArgs":["video_18f59d94ac0287b13b5c2ed7938c1cf0202a9faa"]}',1798516888000);
INSERT INTO "workflow_input" VALUES('video_18f59d94af929724f7d6348be4515ab89671a55e','{"namedArgs":{},"positionalArgs":["video_18f59d94af929724f7d6348be4515ab89671a55e"]}',1798516888000);
CREATE TABLE workflow_output (
    workflow_uuid TEXT NOT NULL PRIMARY KEY,
    output TEXT,
    error TEXT,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
);
INSERT INTO "workflow_output" VALUES('video_18f59d945c6f2d6e4926f2b4198c65b3e1ff38c6','null',NULL,1798516886000);
INSERT INTO "workflow_output" VALUES('video_18f59d946ed003f65c5889ade56bee3788bc7476','null',NULL,1798516887000);
INSERT INTO "workflow_output" VALUES('image_18f59d94744e103dc771acfd44ae04bdd811726c','null',NULL,1798516887000);
INSERT INTO "workflow_output" VALUES('video_18f59d947963deb488e76f4500704bfd787552e0','null',NULL,1798516887000);
INSERT INTO "workflow_output" VALUES('video_18f59d9481ae9b179c618bde95922642b9624f6c','null',NULL,1798516887000);
CREATE TABLE workflow_schedules (
    schedule_id TEXT PRIMARY KEY,
    schedule_name TEXT NOT NULL UNIQUE,
    workflow_name TEXT NOT NULL,
    workflow_class_name TEXT,
    schedule TEXT NOT NULL,
    status TEXT NOT NULL DEFAULT 'ACTIVE',
    context TEXT NOT NULL
, "last_fired_at" TEXT DEFAULT NULL, "automatic_backfill" BOOLEAN NOT NULL DEFAULT FALSE, "cron_timezone" TEXT DEFAULT NULL, "queue_name" TEXT DEFAULT NULL, "application_name" TEXT DEFAULT NULL, "object_name" TEXT DEFAULT NULL, "object_id" TEXT DEFAULT NULL, "queue_partition_key" TEXT DEFAULT NULL);
CREATE TABLE workflow_status (
    workflow_uuid TEXT PRIMARY KEY,
    status TEXT,
    name TEXT,
    authenticated_user TEXT,
    assumed_role TEXT,
    authenticated_roles TEXT,
    request TEXT,
    output TEXT,
    error TEXT,
    executor_id TEXT,
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    updated_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    application_version TEXT,
    application_id TEXT,
    class_name TEXT DEFAULT NULL,
    config_name TEXT DEFAULT NULL,
    recovery_attempts INTEGER DEFAULT 0,
    queue_name TEXT,
    workflow_timeout_ms INTEGER,
    workflow_deadline_epoch_ms INTEGER,
    inputs TEXT,
    started_at_epoch_ms INTEGER,
    deduplication_id TEXT,
    priority INTEGER NOT NULL DEFAULT 0
, queue_partition_key TEXT, forked_from TEXT, "owner_xid" TEXT DEFAULT NULL, "parent_workflow_id" TEXT DEFAULT NULL, "serialization" TEXT DEFAULT NULL, "delay_until_epoch_ms" BIGINT DEFAULT NULL, "was_forked_from" BOOLEAN NOT NULL DEFAULT FALSE, "rate_limited" BOOLEAN NOT NULL DEFAULT FALSE, "completed_at" BIGINT, "attributes" TEXT, "schedule_name" TEXT, "debounce_deadline_epoch_ms" BIGINT DEFAULT NULL, "is_debounced" BOOLEAN NOT NULL DEFAULT FALSE, "application_name" TEXT DEFAULT NULL, "creator_xid" TEXT DEFAULT NULL, "suspend_key" TEXT DEFAULT NULL, "archive_pending" BOOLEAN DEFAULT NULL, "result_waiter_ids" TEXT DEFAULT NULL, "object_name" TEXT DEFAULT NULL, "object_id" TEXT DEFAULT NULL);
INSERT INTO "workflow_status" VALUES('video_18f59d945c6f2d6e4926f2b4198c65b3e1ff38c6','SUCCESS','render',NULL,NULL,NULL,NULL,NULL,NULL,'local:acme/generator',1798516886000,1798516886000,'1',NULL,NULL,NULL,1,'render:acme/generator',NULL,NULL,NULL,1798516886000,NULL,16,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1798516886000,'null',NULL,NULL,0,'cosmos-gateway','647d1a64-fc69-4b1f-9a59-1b72afd2be19',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('video_18f59d946ed003f65c5889ade56bee3788bc7476','SUCCESS','render',NULL,NULL,NULL,NULL,NULL,NULL,'local:acme/generator',1798516887000,1798516887000,'1',NULL,NULL,NULL,1,'render:acme/generator',NULL,NULL,NULL,1798516887000,NULL,16,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1798516887000,'null',NULL,NULL,0,'cosmos-gateway','3c2eeb45-4d1b-4513-9505-3eaeab805e18',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('image_18f59d94744e103dc771acfd44ae04bdd811726c','SUCCESS','render',NULL,NULL,NULL,NULL,NULL,NULL,'local:acme/generator',1798516887000,1798516887000,'1',NULL,NULL,NULL,1,'render:acme/generator',NULL,NULL,NULL,1798516887000,NULL,16,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1798516887000,'null',NULL,NULL,0,'cosmos-gateway','f28aedb4-5660-416b-b2e2-85e0df66dedf',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('video_18f59d947963deb488e76f4500704bfd787552e0','SUCCESS','render',NULL,NULL,NULL,NULL,NULL,NULL,'local:acme/generator',1798516887000,1798516887000,'1',NULL,NULL,NULL,1,'render:acme/generator',NULL,NULL,NULL,1798516887000,NULL,16,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1798516887000,'null',NULL,NULL,0,'cosmos-gateway','c2998a42-608b-4941-9652-ccdeb3d48e56',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('video_18f59d9481ae9b179c618bde95922642b9624f6c','SUCCESS','render',NULL,NULL,NULL,NULL,NULL,NULL,'local:acme/generator',1798516887000,1798516887000,'1',NULL,NULL,NULL,1,'render:acme/generator',NULL,NULL,NULL,1798516887000,NULL,16,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1798516887000,'null',NULL,NULL,0,'cosmos-gateway','f5f06c19-dea0-405e-b27d-e8e229a9f7df',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('video_18f59d948309d49ea8cacd6c9b6e471ea129e9bd','PENDING','render',NULL,NULL,NULL,NULL,NULL,NULL,'local:acme/generator',1798516887000,1798516887000,'1',NULL,NULL,NULL,1,'render:acme/generator',NULL,NULL,NULL,1798516887000,NULL,32,NULL,NULL,'4fb1a1a8-425f-4b85-b092-8ca8d500a1ca',NULL,'portable_json',NULL,0,0,NULL,'null',NULL,NULL,0,'cosmos-gateway','7a5d6be5-6909-497e-aa47-ffc815777d87',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('video_18f59d94ac0287b13b5c2ed7938c1cf0202a9faa','ENQUEUED','render',NULL,NULL,NULL,NULL,NULL,NULL,NULL,1798516888000,1798516888000,'1',NULL,NULL,NULL,0,'render:acme/generator',NULL,NULL,NULL,NULL,NULL,48,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,NULL,'null',NULL,NULL,0,'cosmos-gateway','023beb8a-3a56-4545-b3b1-85ca94c2ff4b',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('video_18f59d94af929724f7d6348be4515ab89671a55e','ENQUEUED','render',NULL,NULL,NULL,NULL,NULL,NULL,NULL,1798516888000,1798516888000,'1',NULL,NULL,NULL,0,'render:acme/generator',NULL,NULL,NULL,NULL,NULL,64,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,NULL,'null',NULL,NULL,0,'cosmos-gateway','9f1743bf-ab31-4f34-961d-4919e0c61fe1',NULL,NULL,NULL,NULL,NULL);
CREATE INDEX jobs_by_kind ON jobs (kind, id);
CREATE UNIQUE INDEX jobs_by_key ON jobs (idempotency_key);
CREATE INDEX jobs_by_callback ON jobs (callback_due_at);
CREATE INDEX jobs_by_expiry ON jobs (expires_at);
CREATE INDEX job_labels_by_value ON job_labels (name, value, job_id);
CREATE INDEX jobs_by_owner ON jobs (owner, kind, id);
CREATE INDEX jobs_by_parent ON jobs (parent_id) WHERE parent_id IS NOT NULL;
CREATE INDEX jobs_by_status ON jobs (status, kind, id);
CREATE INDEX jobs_by_owner_and_status ON jobs (owner, status, kind, id);
CREATE INDEX jobs_by_wakes ON jobs (wakes);
CREATE INDEX workflow_status_created_at_index ON workflow_status (created_at);
CREATE INDEX idx_workflow_topic ON notifications (destination_uuid, topic);
CREATE INDEX "idx_workflow_status_delayed" ON "workflow_status" ("delay_until_epoch_ms") WHERE status = 'DELAYED';
CREATE INDEX "idx_workflow_status_forked_from" ON "workflow_status" ("forked_from") WHERE "forked_from" IS NOT NULL;
CREATE INDEX "idx_workflow_status_parent_workflow_id" ON "workflow_status" ("parent_workflow_id") WHERE "parent_workflow_id" IS NOT NULL;
CREATE UNIQUE INDEX "uq_workflow_status_dedup_id" ON "workflow_status" ("queue_name", "deduplication_id") WHERE "deduplication_id" IS NOT NULL;
CREATE INDEX "idx_workflow_status_pending" ON "workflow_status" ("created_at") WHERE "status" = 'PENDING';
CREATE INDEX "idx_workflow_status_failed" ON "workflow_status" ("status", "created_at") WHERE "status" IN ('ERROR', 'CANCELLED', 'MAX_RECOVERY_ATTEMPTS_EXCEEDED');
CREATE INDEX "idx_workflow_status_rate_limited" ON "workflow_status" ("queue_name", "started_at_epoch_ms") WHERE "rate_limited" = TRUE;
CREATE INDEX "idx_workflow_status_completed_at" ON "workflow_status" ("completed_at") WHERE "completed_at" IS NOT NULL;
CREATE INDEX "idx_workflow_status_started_at" ON "workflow_status" ("started_at_epoch_ms") WHERE "started_at_epoch_ms" IS NOT NULL;
CREATE INDEX "idx_workflow_status_schedule_name" ON "workflow_status" ("schedule_name") WHERE "schedule_name" IS NOT NULL;
CREATE UNIQUE INDEX "uq_application_versions_owner_version"
    ON application_versions ("application_name", "version_name")
    WHERE "application_name" IS NOT NULL;
CREATE UNIQUE INDEX "uq_application_versions_unclaimed_version"
    ON application_versions ("version_name")
    WHERE "application_name" IS NULL;
CREATE INDEX idx_workflow_input_retention
    ON workflow_input (retention_timestamp);
CREATE INDEX idx_workflow_output_retention
    ON workflow_output (retention_timestamp);
CREATE INDEX idx_operation_outputs_retention
    ON operation_outputs (retention_timestamp);
CREATE INDEX "idx_workflow_status_in_flight_v2" ON "workflow_status" ("queue_name", "status", "priority", "created_at", "application_name") WHERE "status" IN ('ENQUEUED', 'PENDING');
CREATE INDEX "idx_workflow_status_partition_dequeue_v3" ON "workflow_status" ("queue_name", "status", "queue_partition_key", "priority", "created_at", "workflow_uuid", "application_name") WHERE "status" IN ('ENQUEUED', 'PENDING') AND "queue_partition_key" IS NOT NULL;
CREATE INDEX "idx_operation_outputs_completed_at_function_name_v2" ON "operation_outputs" ("completed_at_epoch_ms", "function_name", "application_name");
CREATE INDEX "idx_application_versions_timestamp" ON "application_versions" ("version_timestamp" DESC);
CREATE INDEX "idx_application_versions_owner_timestamp" ON "application_versions" ("application_name", "version_timestamp" DESC);
CREATE INDEX "idx_workflow_status_suspended" ON "workflow_status" ("delay_until_epoch_ms") WHERE "status" = 'SUSPENDED';
CREATE INDEX "idx_workflow_status_deadline_v2" ON "workflow_status" ("workflow_deadline_epoch_ms") WHERE "status" IN ('ENQUEUED', 'PENDING', 'DELAYED', 'SUSPENDED') AND "workflow_deadline_epoch_ms" IS NOT NULL;
CREATE INDEX "idx_external_objects_store_created_at" ON "external_objects" ("store_id", "created_at");
CREATE INDEX "idx_workflow_status_archive_pending" ON "workflow_status" ("application_name", "completed_at", "workflow_uuid") WHERE "archive_pending" IS TRUE;
CREATE INDEX "idx_workflow_status_object" ON "workflow_status" ("object_name", "created_at", "application_name") WHERE "object_name" IS NOT NULL;
CREATE INDEX "idx_workflow_status_object_id" ON "workflow_status" ("object_id", "created_at", "application_name") WHERE "object_id" IS NOT NULL;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('jobs',9);
COMMIT;
