// Package yarnpb holds the protobuf messages of YARN's protocols, and their conversions to and from clew's own types.
//
// The .proto files declare only what clew uses. A message has Hadoop's name without the suffix "Proto", and
// Hadoop's field names and numbers. Generating needs protoc on the PATH.
package yarnpb

//go:generate sh generate.sh
