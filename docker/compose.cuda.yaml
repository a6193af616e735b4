# Gives the single node a GPU: docker compose -f docker/compose.yaml -f docker/compose.cuda.yaml up
services:
  boostyard:
    image: boostyard:cuda
    build: {target: cuda}
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]
