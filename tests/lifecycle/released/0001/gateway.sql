BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE application_versions (
    version_id TEXT NOT NULL PRIMARY KEY,
    version_name TEXT NOT NULL UNIQUE,
    version_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
, "application_name" TEXT DEFAULT NULL);
INSERT INTO "application_versions" VALUES('6fdf6164-9451-4647-9673-0999aed15fde','1',1798189169000,1798189169000,'cosmos-gateway');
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
	finished_at DOUBLE, 
	UNIQUE (id)
);
INSERT INTO "jobs" VALUES(1,'video_18f47385770cdb063166c0a1062af16614606817','video','acme/generator','completed','{"version": 1, "modality": "video", "prompt": "finished", "negative_prompt": "", "width": 64, "height": 64, "num_inference_steps": 35, "guidance_scale": 6.0, "flow_shift": 10.0, "seed": 1, "extra_params": {"use_system_prompt": true}, "num_frames": 9, "fps": 24.0, "has_reference": false, "n": 1, "output_format": "png", "output_compression": 100}','["size 70x70 became 64x64: sides are multiples of 16."]','[{"key": "video_18f47385770cdb063166c0a1062af16614606817/0.mp4", "media_type": "video/mp4", "size": 1804}]',NULL,NULL,1,1.79818916829299902913e+09,1.79818916953524947171e+09);
INSERT INTO "jobs" VALUES(2,'video_18f47385c2a3cfd710460b6d7eddd7301c8998ee','video','acme/generator','failed','{"version": 1, "modality": "video", "prompt": "too big", "negative_prompt": "", "width": 64, "height": 48, "num_inference_steps": 35, "guidance_scale": 6.0, "flow_shift": 10.0, "seed": 2, "extra_params": {}, "num_frames": 9, "fps": 24.0, "has_reference": false, "n": 1, "output_format": "png", "output_compression": 100}','[]','[]','out_of_memory','The engine ran out of memory.',1,1.79818916956119465824e+09,1.79818916959842061992e+09);
INSERT INTO "jobs" VALUES(3,'image_18f47385c677fcdae9fb358f34bbdba4f01d56a5','image','acme/generator','completed','{"version": 1, "modality": "image", "prompt": "kept", "negative_prompt": "", "width": 32, "height": 32, "num_inference_steps": 50, "guidance_scale": 7.0, "flow_shift": 3.0, "seed": 3, "extra_params": {}, "num_frames": 1, "fps": 24.0, "has_reference": false, "n": 1, "output_format": "png", "output_compression": 100}','[]','[{"key": "image_18f47385c677fcdae9fb358f34bbdba4f01d56a5/0.png", "media_type": "image/png", "size": 98}]',NULL,NULL,1,1.79818916962543606753e+09,1.79818916966859126092e+09);
INSERT INTO "jobs" VALUES(4,'video_18f47385cac7df3f1a957c6724acc27afe0770ee','video','acme/generator','in_progress','{"version": 1, "modality": "video", "prompt": "wait for upgrade", "negative_prompt": "", "width": 64, "height": 48, "num_inference_steps": 35, "guidance_scale": 6.0, "flow_shift": 10.0, "seed": 4, "extra_params": {}, "num_frames": 9, "fps": 24.0, "has_reference": false, "n": 1, "output_format": "png", "output_compression": 100}','[]','[]',NULL,NULL,1,1.79818916969776749614e+09,NULL);
INSERT INTO "jobs" VALUES(5,'video_18f47385cf8e0fba496d9cd48a78b4bb7255ba2a','video','acme/generator','queued','{"version": 1, "modality": "video", "prompt": "queued", "negative_prompt": "", "width": 64, "height": 48, "num_inference_steps": 35, "guidance_scale": 6.0, "flow_shift": 10.0, "seed": 5, "extra_params": {}, "num_frames": 9, "fps": 24.0, "has_reference": true, "n": 1, "output_format": "png", "output_compression": 100}','[]','[]',NULL,NULL,0,1.79818916978091859811e+09,NULL);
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
INSERT INTO "queues" VALUES('C9B0D8662E4D761D2BFCA2AD201A313A','render:acme/generator',NULL,1,NULL,NULL,1,0,0.05,1798189169000,1798189169390,'cosmos-gateway',NULL,NULL,NULL,NULL);
CREATE TABLE streams (
    workflow_uuid TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    "offset" INTEGER NOT NULL, function_id INTEGER NOT NULL DEFAULT 0, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, key, "offset"),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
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
INSERT INTO "workflow_input" VALUES('video_18f47385770cdb063166c0a1062af16614606817','{"namedArgs":{},"positionalArgs":["video_18f47385770cdb063166c0a1062af16614606817"]}',1798189168000);
INSERT INTO "workflow_input" VALUES('video_18f47385c2a3cfd710460b6d7eddd7301c8998ee','{"namedArgs":{},"positionalArgs":["video_18f47385c2a3cfd710460b6d7eddd7301c8998ee"]}',1798189169000);
INSERT INTO "workflow_input" VALUES('image_18f47385c677fcdae9fb358f34bbdba4f01d56a5','{"namedArgs":{},"positionalArgs":["image_18f47385c677fcdae9fb358f34bbdba4f01d56a5"]}',1798189169000);
INSERT INTO "workflow_input" VALUES('video_18f47385cac7df3f1a957c6724acc27afe0770ee','{"namedArgs":{},"positionalArgs":["video_18f47385cac7df3f1a957c6724acc27afe0770ee"]}',1798189169000);
INSERT INTO "workflow_input" VALUES('video_18f47385cf8e0fba496d9cd48a78b4bb7255ba2a','{"namedArgs":{},"positionalArgs":["video_18f47385cf8e0fba496d9cd48a78b4bb7255ba2a"]}',1798189169000);
CREATE TABLE workflow_output (
    workflow_uuid TEXT NOT NULL PRIMARY KEY,
    output TEXT,
    error TEXT,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
);
INSERT INTO "workflow_output" VALUES('video_18f47385770cdb063166c0a1062af16614606817','null',NULL,1798189169000);
INSERT INTO "workflow_output" VALUES('video_18f47385c2a3cfd710460b6d7eddd7301c8998ee','null',NULL,1798189169000);
INSERT INTO "workflow_output" VALUES('image_18f47385c677fcdae9fb358f34bbdba4f01d56a5','null',NULL,1798189169000);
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
INSERT INTO "workflow_status" VALUES('video_18f47385770cdb063166c0a1062af16614606817','SUCCESS','render',NULL,NULL,NULL,NULL,NULL,NULL,'local:acme/generator',1798189168000,1798189169000,'1',NULL,NULL,NULL,1,'render:acme/generator',NULL,NULL,NULL,1798189169000,NULL,1,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1798189169000,'null',NULL,NULL,0,'cosmos-gateway','600d622f-b502-438d-8d46-3c893f414875',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('video_18f47385c2a3cfd710460b6d7eddd7301c8998ee','SUCCESS','render',NULL,NULL,NULL,NULL,NULL,NULL,'local:acme/generator',1798189169000,1798189169000,'1',NULL,NULL,NULL,1,'render:acme/generator',NULL,NULL,NULL,1798189169000,NULL,2,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1798189169000,'null',NULL,NULL,0,'cosmos-gateway','c361575a-4110-4513-ac38-d08737c8acd7',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('image_18f47385c677fcdae9fb358f34bbdba4f01d56a5','SUCCESS','render',NULL,NULL,NULL,NULL,NULL,NULL,'local:acme/generator',1798189169000,1798189169000,'1',NULL,NULL,NULL,1,'render:acme/generator',NULL,NULL,NULL,1798189169000,NULL,3,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1798189169000,'null',NULL,NULL,0,'cosmos-gateway','ed1195fc-4177-4c05-afdc-c7c29a188a1c',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('video_18f47385cac7df3f1a957c6724acc27afe0770ee','PENDING','render',NULL,NULL,NULL,NULL,NULL,NULL,'local:acme/generator',1798189169000,1798189169000,'1',NULL,NULL,NULL,1,'render:acme/generator',NULL,NULL,NULL,1798189169000,NULL,4,NULL,NULL,'f2b4eb2b-5337-4581-9aff-930b36762b12',NULL,'portable_json',NULL,0,0,NULL,'null',NULL,NULL,0,'cosmos-gateway','5d12e2a8-a694-4a96-b3d0-33b710849ac2',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('video_18f47385cf8e0fba496d9cd48a78b4bb7255ba2a','ENQUEUED','render',NULL,NULL,NULL,NULL,NULL,NULL,NULL,1798189169000,1798189169000,'1',NULL,NULL,NULL,0,'render:acme/generator',NULL,NULL,NULL,NULL,NULL,5,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,NULL,'null',NULL,NULL,0,'cosmos-gateway','0319b4b0-19b2-47b7-aa72-4c38263dab67',NULL,NULL,NULL,NULL,NULL);
CREATE INDEX jobs_by_kind ON jobs (kind, id);
CREATE INDEX jobs_by_status ON jobs (status);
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
INSERT INTO "sqlite_sequence" VALUES('jobs',5);
COMMIT;
