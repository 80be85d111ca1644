version: v2
clean: true
inputs:
  - directory: ../../protos
  - proto_file: node_modules/google-proto-files/google/rpc/error_details.proto
plugins:
  - local: protoc-gen-es
    out: src/generated
    opt: [target=ts, import_extension=js]
