# docker compose -f docker-compose.yml -f docker-compose.replicas.yml up --scale inference=3
services:
  inference:
    deploy: { replicas: 2 }

  proxy:
    image: haproxy:2.8-alpine
    volumes: ["./deploy/haproxy/haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro"]
    ports:
      - 127.0.0.1:8000:8000
      - 127.0.0.1:50051:50051
    restart: unless-stopped
    stop_grace_period: 40s
    read_only: true
    cap_drop: [ALL]

  gateway:
    environment:
      TERCET_TOKENIZER_ADDRESS: proxy:50052
      TERCET_INFERENCE_ADDRESS: proxy:50053
      TERCET_PARSER_ADDRESS: proxy:50054
    ports: !reset []
    depends_on:
      proxy: { condition: service_started }
