# One node: the API and its worker in one container, with everything in one volume.
name: boostyard

services:
  boostyard:
    image: boostyard
    build: {context: .., dockerfile: docker/Dockerfile, target: cpu}
    environment:
      BOOSTYARD_API_KEY: ${BOOSTYARD_API_KEY:?choose a long random key}
      BOOSTYARD_PREDICT_KEY: ${BOOSTYARD_PREDICT_KEY:-}
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["data:/data"]
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    init: true
    stop_grace_period: 30s
    restart: unless-stopped

volumes:
  data:
