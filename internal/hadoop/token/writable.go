package token

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/bits"

	"github.com/clew-project/clew/internal/hadoop/yarnpb"
)

// AppendVLong appends v in Hadoop's variable-length form, which serves for VInts too. It is not protobuf's varint:
// one byte holds -112 to 127, and otherwise gives the sign and the number of big-endian bytes that follow.
func AppendVLong(b []byte, v int64) []byte {
	if v >= -112 && v <= 127 {
		return append(b, byte(v))
	}
	marker := -112
	if v < 0 {
		v, marker = ^v, -120
	}
	n := (bits.Len64(uint64(v)) + 7) / 8
	b = append(b, byte(marker-n))
	for i := n - 1; i >= 0; i-- {
		b = append(b, byte(v>>(8*i)))
	}
	return b
}

// ReadVLong reads what AppendVLong wrote, and returns the rest of b.
func ReadVLong(b []byte) (v int64, rest []byte, err error) {
	if len(b) == 0 {
		return 0, nil, io.ErrUnexpectedEOF
	}
	marker := int(int8(b[0]))
	if marker >= -112 {
		return int64(marker), b[1:], nil
	}
	n, negative := -112-marker, marker < -120
	if negative {
		n -= 8
	}
	if len(b) <= n {
		return 0, nil, io.ErrUnexpectedEOF
	}
	for _, octet := range b[1 : 1+n] {
		v = v<<8 | int64(octet)
	}
	if negative {
		v = ^v
	}
	return v, b[1+n:], nil
}

// AppendText appends a string or a byte array behind its length.
func AppendText[T string | []byte](b []byte, text T) []byte {
	return append(AppendVLong(b, int64(len(text))), text...)
}

// AppendWritable appends a token in Hadoop's Writable form.
func AppendWritable(b []byte, t *yarnpb.Token) []byte {
	b = AppendText(AppendText(b, t.GetIdentifier()), t.GetPassword())
	return AppendText(AppendText(b, t.GetKind()), t.GetService())
}

// ReadWritable reads what AppendWritable wrote, and returns the rest of b.
func ReadWritable(b []byte) (t *yarnpb.Token, rest []byte, err error) {
	r := writableReader{rest: b}
	if t = r.token(); r.err != nil {
		return nil, nil, fmt.Errorf("malformed token: %w", r.err)
	}
	return t, r.rest, nil
}

// writableReader reads zero values after its first error.
type writableReader struct {
	rest []byte
	err  error
}

// count reads a number of bytes or of entries, neither of which can exceed the bytes that are left.
func (r *writableReader) count() int {
	if r.err != nil {
		return 0
	}
	var n int64
	if n, r.rest, r.err = ReadVLong(r.rest); n < 0 || n > int64(len(r.rest)) {
		n, r.err = 0, errors.New("a length runs past the end of the data")
	}
	return int(n)
}

func (r *writableReader) bytes() []byte {
	n := r.count()
	value := r.rest[:n]
	r.rest = r.rest[n:]
	return bytes.Clone(value)
}

func (r *writableReader) token() *yarnpb.Token {
	return &yarnpb.Token{Identifier: r.bytes(), Password: r.bytes(), Kind: new(string(r.bytes())), Service: new(string(r.bytes()))}
}
