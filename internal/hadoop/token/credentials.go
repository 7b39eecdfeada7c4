package token

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/clew-project/clew/internal/hadoop/yarnpb"
)

// FileVariable names the environment variable that holds the path of a container's credentials file.
const FileVariable = "HADOOP_TOKEN_FILE_LOCATION"

const (
	credentialsMagic = "HDTS"
	writableFormat   = 0
	protobufFormat   = 1
)

// Credentials are the tokens and secrets of a launch context or a credentials file, by alias. The zero value is empty.
type Credentials struct {
	Tokens  map[string]*yarnpb.Token
	Secrets map[string][]byte
}

// ParseCredentials reads either of Hadoop's formats. No bytes at all are empty credentials, and padding at the end is ignored.
func ParseCredentials(data []byte) (*Credentials, error) {
	c := &Credentials{Tokens: map[string]*yarnpb.Token{}, Secrets: map[string][]byte{}}
	var err error
	switch rest, ok := bytes.CutPrefix(data, []byte(credentialsMagic)); {
	case len(data) == 0:
	case !ok || len(rest) == 0:
		err = errors.New("they do not start with HDTS and a version")
	case rest[0] == writableFormat:
		err = c.readWritable(rest[1:])
	case rest[0] == protobufFormat:
		err = c.readProtobuf(rest[1:])
	default:
		err = fmt.Errorf("unknown version %d", rest[0])
	}
	if err != nil {
		return nil, fmt.Errorf("malformed credentials: %w", err)
	}
	return c, nil
}

func (c *Credentials) readWritable(data []byte) error {
	r := writableReader{rest: data}
	for n := r.count(); n > 0 && r.err == nil; n-- {
		alias := string(r.bytes())
		c.Tokens[alias] = r.token()
	}
	for n := r.count(); n > 0 && r.err == nil; n-- {
		alias := string(r.bytes())
		c.Secrets[alias] = r.bytes()
	}
	return r.err
}

func (c *Credentials) readProtobuf(data []byte) error {
	encoded, n := protowire.ConsumeBytes(data)
	if n < 0 {
		return protowire.ParseError(n)
	}
	var stored yarnpb.Credentials
	if err := stored.UnmarshalVT(encoded); err != nil {
		return err
	}
	for _, entry := range stored.Tokens {
		if entry.Token == nil {
			return fmt.Errorf("alias %.100q has no token", entry.GetAlias())
		}
		c.Tokens[entry.GetAlias()] = entry.Token
	}
	for _, entry := range stored.Secrets {
		c.Secrets[entry.GetAlias()] = entry.Secret
	}
	return nil
}

// Bytes returns the credentials in the Writable format, which every version of Hadoop reads.
func (c *Credentials) Bytes() []byte {
	b := AppendVLong(append([]byte(credentialsMagic), writableFormat), int64(len(c.Tokens)))
	for _, alias := range slices.Sorted(maps.Keys(c.Tokens)) {
		b = AppendWritable(AppendText(b, alias), c.Tokens[alias])
	}
	b = AppendVLong(b, int64(len(c.Secrets)))
	for _, alias := range slices.Sorted(maps.Keys(c.Secrets)) {
		b = AppendText(AppendText(b, alias), c.Secrets[alias])
	}
	return b
}

// Add stores a token under an alias, which by Hadoop's convention is the token's service.
func (c *Credentials) Add(alias string, t *yarnpb.Token) {
	if c.Tokens == nil {
		c.Tokens = map[string]*yarnpb.Token{}
	}
	c.Tokens[alias] = t
}

// OfKind returns the token of that kind with the least alias, or nil.
func (c *Credentials) OfKind(kind string) *yarnpb.Token {
	for _, alias := range slices.Sorted(maps.Keys(c.Tokens)) {
		if c.Tokens[alias].GetKind() == kind {
			return c.Tokens[alias]
		}
	}
	return nil
}
