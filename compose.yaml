# A server and two workers on PostgreSQL, with dataset files in an S3 bucket of yours. See docs/operations.md.
x-outgate: &outgate
  build: .
  restart: unless-stopped
  stop_grace_period: 40s
  environment:
    OUTGATE_DATABASE_URL: postgresql://outgate:${POSTGRES_PASSWORD:?Choose one, of letters and digits}@postgres/outgate
    OUTGATE_STORAGE_URL: ${OUTGATE_STORAGE_URL:?Name a bucket, as s3://BUCKET/PREFIX}
    OUTGATE_STORAGE_ENDPOINT:
    OUTGATE_KEYS_DIR: /keys
    AWS_REGION:
    AWS_ACCESS_KEY_ID:
    AWS_SECRET_ACCESS_KEY:

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: outgate
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=outgate]
      interval: 2s
      retries: 30

  server:
    <<: *outgate
    command: [serve, --workers, "0"]
    ports: ["127.0.0.1:8420:8420"]
    # The first start writes the keys, and admin.token in /data.
    volumes: ["keys:/keys", "server:/data"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8420/readyz"]
      interval: 5s

  worker:
    <<: *outgate
    command: [worker]
    volumes: ["keys:/keys"]
    deploy: {replicas: 2}
    depends_on:
      server: {condition: service_healthy}

volumes:
  postgres:
  keys:
  server:
