# docker compose -f docker-compose.yml -f docker-compose.gpu.yml up --build
services:
  inference:
    image: tercet-inference-cuda
    build:
      args: { FLAVOR: cuda }
    environment:
      TERCET_DEVICE: cuda
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: 1, capabilities: [gpu] }
