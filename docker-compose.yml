# docker compose up                                    one box with GPUs
# docker compose --profile demo up demo                small models on a CPU
# docker compose --profile cluster up front worker     a gateway and workers on PostgreSQL and S3
#
# There are no default secrets. A service whose secret is not in the environment or in .env refuses to start.

x-ours: &ours
  init: true
  restart: unless-stopped
  stop_grace_period: 60s
  shm_size: 8gb

x-gateway: &gateway
  <<: *ours
  ports: ["${LISTEN:-127.0.0.1:8000}:8000"]
  healthcheck:
    test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/health')"]
    interval: 15s
    start_period: 120s

x-gpus: &gpus
  resources:
    reservations:
      devices: [{ driver: nvidia, count: all, capabilities: [gpu] }]

x-keys: &keys
  COSMOS_GATEWAY_API_KEYS: ${COSMOS_GATEWAY_API_KEYS:-}
  HF_TOKEN: ${HF_TOKEN:-}

x-bucket: &bucket
  AWS_ACCESS_KEY_ID: cosmos
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:-}

x-cluster: &cluster
  <<: *bucket
  HF_TOKEN: ${HF_TOKEN:-}
  AWS_ENDPOINT_URL: http://s3:8333
  PGPASSWORD: ${POSTGRES_PASSWORD:-}
  COSMOS_GATEWAY_DATABASE_URL: postgresql://cosmos@postgres/cosmos
  COSMOS_GATEWAY_STORAGE_URL: s3://cosmos
  COSMOS_GATEWAY_GENERATOR: ${GENERATOR:-nvidia/Cosmos3-Nano}

x-stores: &stores
  postgres: { condition: service_healthy }
  s3: { condition: service_healthy }

services:
  gateway:
    <<: *gateway
    build: { context: ., args: { EXTRA: cuda } }
    environment: *keys
    volumes: [data:/data, models:/models, cache:/cache]
    deploy: *gpus

  demo:
    <<: *gateway
    profiles: [demo]
    build: { context: ., args: { EXTRA: cpu } }
    command: [serve, --demo]
    environment: *keys
    volumes: [demo-data:/data, models:/models, demo-cache:/cache]

  front:
    <<: *gateway
    profiles: [cluster]
    build: { context: ., args: { EXTRA: "" } }
    command: [serve, --generator-replicas, "0"]
    environment:
      <<: [*cluster, *keys]
      # For chat, set REASONER_URLS to your vLLM servers and REASONER to their model.
      COSMOS_GATEWAY_REASONER: ${REASONER:-none}
      COSMOS_GATEWAY_REASONER_URLS: ${REASONER_URLS:-}
    volumes: [models:/models]
    depends_on: *stores

  worker:
    <<: *ours
    profiles: [cluster]
    build: { context: ., args: { EXTRA: cuda } }
    command: [worker]
    environment: *cluster
    volumes: [models:/models, cache:/cache]
    depends_on: *stores
    deploy: *gpus
    healthcheck:
      # It restarts its engines itself, and holds this lock while it runs.
      test: [CMD-SHELL, "flock --nonblock /data/gateway-scratch/*/lock true; [ $$? = 1 ]"]
      interval: 15s
      start_period: 120s

  postgres:
    profiles: [cluster]
    image: postgres:17.2-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: cosmos
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, cosmos]
      interval: 5s

  s3:
    profiles: [cluster]
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    environment: *bucket
    # With no secret, SeaweedFS would let everyone in.
    entrypoint: [sh, -c, ': "$${AWS_SECRET_ACCESS_KEY:?Set S3_SECRET}" && exec weed "$$@"', weed]
    command: [server, -dir=/data, -ip=127.0.0.1, -ip.bind=127.0.0.1, -master.telemetry=false, -volume.max=0,
              -master.volumeSizeLimitMB=1024, -s3, -s3.ip.bind=0.0.0.0, -s3.port.iceberg=0]
    volumes: [s3:/data]
    healthcheck:
      test:
        - CMD-SHELL
        - >-
          wget -q -O /dev/null http://127.0.0.1:8333/healthz
          && { echo s3.bucket.list | weed shell | grep -q cosmos || ! echo s3.bucket.create -name cosmos | weed shell; }
      interval: 5s
      retries: 12

volumes: { cache: {}, data: {}, demo-cache: {}, demo-data: {}, models: {}, postgres: {}, s3: {} }
