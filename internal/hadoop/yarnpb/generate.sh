#!/bin/sh
# Regenerates the Go code of this directory's .proto files.
set -e
cd "$(dirname "$0")/.."
protoc \
	--plugin=protoc-gen-go="$(go tool -n protoc-gen-go)" --go_out=paths=source_relative:. \
	--plugin=protoc-gen-vt="$(go tool -n protoc-gen-go-vtproto)" --vt_out=paths=source_relative,features=marshal+unmarshal+size:. \
	yarnpb/*.proto
