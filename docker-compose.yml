# docker compose up                                       the default model
# TERCET_MODEL=HuggingFaceTB/SmolLM2-1.7B-Instruct docker compose up
name: tercet

x-environment: &environment
  TERCET_MODEL: ${TERCET_MODEL:-ibm-granite/granite-4.0-350m}
  TERCET_API_KEY: ${TERCET_API_KEY:-}
  HF_TOKEN: ${HF_TOKEN:-}
  TERCET_METRICS_PORT: "9090"
  TERCET_UNIX_SOCKET: /tmp/tercet.sock

x-service: &service
  build:
    context: .
    args: { FLAVOR: light }
  environment: *environment
  volumes: [models:/models]
  healthcheck:
    test: [CMD, tercet, health, "unix:/tmp/tercet.sock"]
    interval: 10s
    timeout: 10s
    start_period: 2h # A first start downloads and converts the model.
  init: true
  restart: unless-stopped
  stop_grace_period: 40s # longer than the drain
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  inference:
    <<: *service
    build:
      context: .
      args: { FLAVOR: full }
    command: [inference]
    environment:
      <<: *environment
      TERCET_PRECISION: ${TERCET_PRECISION:-auto}

  # These two start after inference, which has by then downloaded the model for all.
  tokenizer:
    <<: *service
    command: [tokenizer]
    depends_on:
      inference: { condition: service_healthy }

  parser:
    <<: *service
    command: [parser]
    depends_on:
      inference: { condition: service_healthy }

  gateway:
    <<: *service
    command: [gateway]
    environment:
      <<: *environment
      TERCET_TOKENIZER_ADDRESS: tokenizer:50052
      TERCET_INFERENCE_ADDRESS: inference:50053
      TERCET_PARSER_ADDRESS: parser:50054
    ports:
      - 127.0.0.1:8000:8000
      - 127.0.0.1:50051:50051
    depends_on:
      tokenizer: { condition: service_healthy }
      inference: { condition: service_healthy }
      parser: { condition: service_healthy }

volumes:
  models:
