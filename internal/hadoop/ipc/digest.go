package ipc

import (
	"cmp"
	"crypto/md5"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/clew-project/clew/internal/hadoop/yarnpb"
)

// DIGEST-MD5 (RFC 2831) proves that both ends know a token's password. The user name is the token's
// identifier and the password its password, both in base64.

const digestRealm = "default"

// digest holds the values that both ends hash.
type digest struct {
	username, realm, password, nonce, cnonce, uri string
	qop                                           Protection
}

// sessionKey is the RFC's H(A1).
func (d *digest) sessionKey() [md5.Size]byte {
	secret := md5.Sum([]byte(d.username + ":" + d.realm + ":" + d.password))
	return md5.Sum([]byte(string(secret[:]) + ":" + d.nonce + ":" + d.cnonce))
}

// proof returns the client's response for the method "AUTHENTICATE", and the server's for "".
func (d *digest) proof(method string) string {
	a2 := method + ":" + d.uri
	if d.qop != Authentication {
		a2 += ":" + strings.Repeat("0", 32)
	}
	return fmt.Sprintf("%x", md5.Sum(fmt.Appendf(nil, "%x:%s:00000001:%s:%s:%x", d.sessionKey(), d.nonce, d.cnonce, d.qop, md5.Sum([]byte(a2)))))
}

func (d *digest) proves(method, proof string) bool {
	return subtle.ConstantTimeCompare([]byte(d.proof(method)), []byte(proof)) == 1
}

// parseDirectives reads a list such as `realm="default",nc=00000001`.
func parseDirectives(text string) (map[string]string, error) {
	directives := map[string]string{}
	for {
		if text = strings.TrimLeft(text, ", \t\r\n"); text == "" {
			return directives, nil
		}
		key, rest, ok := strings.Cut(text, "=")
		if !ok {
			return nil, errors.New("a DIGEST-MD5 directive has no value")
		}
		var value string
		if value, text, ok = cutValue(strings.TrimLeft(rest, " \t")); !ok {
			return nil, errors.New("a DIGEST-MD5 directive has no closing quote")
		}
		directives[strings.ToLower(strings.TrimSpace(key))] = value
	}
}

func cutValue(text string) (value, rest string, ok bool) {
	if !strings.HasPrefix(text, `"`) {
		value, rest, _ = strings.Cut(text, ",")
		return strings.TrimSpace(value), rest, true
	}
	var unquoted strings.Builder
	for i := 1; i < len(text); i++ {
		if text[i] == '"' {
			return unquoted.String(), text[i+1:], true
		}
		if text[i] == '\\' && i+1 < len(text) {
			i++
		}
		unquoted.WriteByte(text[i])
	}
	return "", "", false
}

var quoteEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// chooseQOP takes the first of this end's levels that is in the peer's directives. Privacy needs the cipher too.
func chooseQOP(own []Protection, directives map[string]string) (Protection, error) {
	lists := func(list, item string) bool {
		return slices.Contains(strings.Split(strings.ReplaceAll(list, " ", ""), ","), item)
	}
	return choose(own, func(level Protection) bool {
		return lists(cmp.Or(directives["qop"], string(Authentication)), string(level)) && (level != Privacy || lists(directives["cipher"], digestCipher))
	})
}

// cipherDirective is the end of a challenge or response that has these levels.
func cipherDirective(levels ...Protection) string {
	if slices.Contains(levels, Privacy) {
		return `,cipher="` + digestCipher + `"`
	}
	return ""
}

type digestServer struct {
	config *ServerConfig
	nonce  string
}

func newDigestServer(config *ServerConfig) *digestServer { return &digestServer{config, rand.Text()} }

func (s *digestServer) challenge() []byte {
	var levels []string
	for _, level := range s.config.Protection {
		levels = append(levels, string(level))
	}
	return fmt.Appendf(nil, `realm="%s",nonce="%s",qop="%s",charset=utf-8,algorithm=md5-sess%s`,
		digestRealm, s.nonce, strings.Join(levels, ","), cipherDirective(s.config.Protection...))
}

func (s *digestServer) step(response []byte) ([]byte, *authenticated, error) {
	got, err := parseDirectives(string(response))
	if err != nil {
		return nil, nil, err
	}
	qop, err := chooseQOP(s.config.Protection, got)
	if err != nil {
		return nil, nil, err
	}
	identifier, err := base64.StdEncoding.DecodeString(got["username"])
	if err != nil {
		return nil, nil, InvalidToken.Errorf("the token's identifier is not base64")
	}
	caller, password, err := s.config.Tokens(identifier)
	if err != nil {
		if classOf(err) == Yarn {
			err = InvalidToken.Errorf("%v", err)
		}
		return nil, nil, err
	}
	// The hash takes this connection's nonce, not the one the client repeats, so a replayed response fails.
	d := digest{got["username"], digestRealm, base64.StdEncoding.EncodeToString(password), s.nonce, got["cnonce"], got["digest-uri"], qop}
	if len(password) == 0 || !d.proves("AUTHENTICATE", got["response"]) {
		return nil, nil, InvalidToken.Errorf("the token's password does not match its identifier")
	}
	caller.Auth = AuthToken
	return []byte("rspauth=" + d.proof("")), &authenticated{caller, d.layer(true)}, nil
}

// digestClient is the client's side, from the challenge on.
type digestClient struct{ digest }

// answerDigest returns the response to the challenge in a server's offer.
func answerDigest(offer *yarnpb.RpcSasl_SaslAuth, token *yarnpb.Token, levels []Protection) (*digestClient, []byte, error) {
	got, err := parseDirectives(string(offer.Challenge))
	if err != nil {
		return nil, nil, notHadoop(err)
	}
	qop, err := chooseQOP(levels, got)
	if err != nil {
		return nil, nil, err
	}
	c := &digestClient{digest{
		base64.StdEncoding.EncodeToString(token.Identifier), got["realm"], base64.StdEncoding.EncodeToString(token.Password),
		got["nonce"], rand.Text(), offer.GetProtocol() + "/" + offer.GetServerId(), qop,
	}}
	return c, fmt.Appendf(nil, `charset=utf-8,username="%s",realm="%s",nonce="%s",nc=00000001,cnonce="%s",digest-uri="%s",maxbuf=65536,response=%s,qop=%s%s`,
		c.username, quoteEscaper.Replace(c.realm), quoteEscaper.Replace(c.nonce), c.cnonce, quoteEscaper.Replace(c.uri), c.proof("AUTHENTICATE"), c.qop, cipherDirective(qop)), nil
}

// finish checks that the server knows the password too.
func (c *digestClient) finish(token []byte) error {
	if got, _ := parseDirectives(string(token)); !c.proves("", got["rspauth"]) {
		return AccessControl.Errorf("the server could not prove that it knows the token")
	}
	return nil
}
