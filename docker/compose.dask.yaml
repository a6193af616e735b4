# Gives the single node a Dask cluster: docker compose -f docker/compose.yaml -f docker/compose.dask.yaml up
# Dask's ports run any code that they are sent, so they are on a network of their own and none is published.
x-dask: &dask
  image: boostyard:dask
  pull_policy: never  # it is the image that `boostyard` builds
  entrypoint: [dask]
  networks: [dask]
  healthcheck: {disable: true}  # the image's own asks the API
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  init: true
  restart: unless-stopped

services:
  boostyard:
    image: boostyard:dask
    build: {target: dask}
    environment:
      BOOSTYARD_DASK_SCHEDULER: tcp://dask-scheduler:8786
    networks: [default, dask]

  dask-scheduler:
    <<: *dask
    command: [scheduler, --no-dashboard, --dashboard-address, "127.0.0.1:0"]

  dask-worker:
    <<: *dask
    command: >-
      worker tcp://dask-scheduler:8786 --no-dashboard --dashboard-address 127.0.0.1:0
      --local-directory /data --preload service.cluster.preload
    volumes:
      - {type: volume, source: data, target: /data/files, read_only: true, volume: {subpath: files}}
      - /data  # each container's own, for kernels and pages
    depends_on:
      boostyard: {condition: service_healthy}  # it makes the folder of files
      dask-scheduler: {condition: service_started}
    deploy: {replicas: 2}

networks:
  dask: {internal: true}
