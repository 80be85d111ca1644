version: v2
clean: true
inputs:
  - directory: ../../protos
managed:
  enabled: true
  override:
    - file_option: go_package
      value: tercet/tercetv1
plugins:
  - local: [go, run, google.golang.org/protobuf/cmd/protoc-gen-go]
    out: tercetv1
    opt: module=tercet/tercetv1
  - local: [go, run, google.golang.org/grpc/cmd/protoc-gen-go-grpc@v1.6.2]
    out: tercetv1
    opt: module=tercet/tercetv1
