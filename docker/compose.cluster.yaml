# API replicas and workers, with records in PostgreSQL and files in S3-compatible storage.
name: boostyard-cluster

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: boostyard
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?choose a long random key}

x-stores: &stores
  <<: *s3-keys
  BOOSTYARD_DATABASE_URL: postgresql://boostyard@postgres/boostyard
  PGPASSWORD: &postgres-password ${POSTGRES_PASSWORD:?choose a long random password}
  BOOSTYARD_STORAGE_URL: s3://boostyard
  AWS_ENDPOINT: http://s3:8333
  AWS_REGION: us-east-1
  AWS_ALLOW_HTTP: "true"

x-boostyard: &boostyard
  image: boostyard
  depends_on:
    postgres: {condition: service_healthy}
    bucket: {condition: service_completed_successfully}
  volumes: [/data]  # each container's own, for kernels, scratch space and copies: nothing that cannot be lost
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  init: true
  stop_grace_period: 30s
  restart: unless-stopped
  deploy: {replicas: 2}

services:
  api:
    <<: *boostyard
    build: {context: .., dockerfile: docker/Dockerfile, target: cpu}
    command: [serve, --workers, "0"]
    environment:
      <<: *stores
      BOOSTYARD_API_KEY: ${BOOSTYARD_API_KEY:?choose a long random key}
      BOOSTYARD_PREDICT_KEY: ${BOOSTYARD_PREDICT_KEY:-}
    ports: ["127.0.0.1:8000-8001:8000"]
    networks: [default, stores]

  worker:
    <<: *boostyard
    pull_policy: never  # it is the image that `api` builds
    command: [worker]
    environment: *stores
    healthcheck: {disable: true}  # a worker listens on no port
    networks: [stores]

  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: boostyard
      POSTGRES_PASSWORD: *postgres-password
    healthcheck: {test: [CMD, pg_isready, -h, 127.0.0.1, -U, boostyard], interval: 2s, retries: 30}
    volumes: ["records:/var/lib/postgresql/data"]
    networks: [stores]
    restart: unless-stopped

  s3:
    image: &seaweedfs chrislusf/seaweedfs:4.18
    # The master, the volume server and the filer ask for no key, so they stay on the container's loopback.
    command: >-
      server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.peers=none
      -s3 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0
    environment: *s3-keys
    healthcheck: {test: [CMD, wget, -qO, /dev/null, "http://127.0.0.1:8333/healthz"], interval: 2s, retries: 60}
    volumes: ["files:/data"]
    networks: [stores]
    restart: unless-stopped

  bucket:
    image: *seaweedfs
    network_mode: service:s3
    depends_on:
      s3: {condition: service_healthy}
    entrypoint: [sh, -c, "echo s3.bucket.create -name boostyard | weed shell -master=127.0.0.1:9333"]

networks:
  stores: {internal: true}

volumes:
  records:
  files:
