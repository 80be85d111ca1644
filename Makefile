BIN := .venv/bin

.PHONY: protos
protos:
	PATH="$(BIN):$$PATH" $(BIN)/python -m grpc_tools.protoc -I protos \
		--python_out=clients/python --grpc_python_out=clients/python \
		--mypy_out=quiet:clients/python --mypy_grpc_out=quiet:clients/python protos/tercet/v1/*.proto
