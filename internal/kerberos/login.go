package kerberos

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/crypto"
	"github.com/jcmturner/gokrb5/v8/gssapi"
	"github.com/jcmturner/gokrb5/v8/iana/flags"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/krberror"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/spnego"
	"github.com/jcmturner/gokrb5/v8/types"
)

// loadConfig reads the first file that KRB5_CONFIG names, or /etc/krb5.conf.
func loadConfig() (_ *config.Config, err error) {
	path, _, _ := strings.Cut(cmp.Or(os.Getenv("KRB5_CONFIG"), "/etc/krb5.conf"), ":")
	defer guard(path, &err)
	c, err := config.Load(path)
	if _, skipped := errors.AsType[config.UnsupportedDirective](err); err != nil && !skipped {
		return nil, fmt.Errorf("reading %s: %w", path, err)
	}
	return c, nil
}

// DefaultRealm returns the one that krb5.conf names.
func DefaultRealm() (string, error) {
	c, err := loadConfig()
	if err != nil {
		return "", err
	}
	return c.LibDefaults.DefaultRealm, nil
}

// Login obtains tickets for one principal. It reads no file and asks no KDC until it is used, and is safe for concurrent use.
type Login struct {
	open func(*config.Config) (*client.Client, error)

	mu     sync.Mutex
	client *client.Client
}

// Login returns the login of one of the keytab's principals.
func (k *Keytab) Login(p Principal) *Login {
	return &Login{open: func(c *config.Config) (*client.Client, error) {
		// Active Directory does not answer the FAST probe as gokrb5 expects.
		return client.NewWithKeytab(p.name(), p.Realm, k.keys, c, client.DisablePAFXFAST(true)), nil
	}}
}

// UserLogin returns the login that kinit made.
func UserLogin() *Login { return &Login{open: openTicketCache} }

func openTicketCache(c *config.Config) (_ *client.Client, err error) {
	path := strings.TrimPrefix(cmp.Or(os.Getenv("KRB5CCNAME"), "/tmp/krb5cc_"+strconv.Itoa(os.Getuid())), "FILE:")
	defer guard("ticket cache "+path, &err)
	cache, err := credentials.LoadCCache(path)
	if err != nil {
		return nil, fmt.Errorf("no Kerberos ticket: run kinit, with KRB5CCNAME naming a file if your default cache is not one (%w)", err)
	}
	return client.NewFromCCache(cache, c, client.DisablePAFXFAST(true))
}

// ErrKDCUnreachable marks a failure that is worth a retry.
var ErrKDCUnreachable = errors.New("the KDC does not answer")

// ticket starts afresh after a failure, so that it finds a ticket cache that has been renewed since.
func (l *Login) ticket(server Principal) (_ *client.Client, ticket messages.Ticket, key types.EncryptionKey, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer guard("reply from the KDC", &err)
	for {
		fresh := l.client == nil
		if fresh {
			c, err := loadConfig()
			if err == nil {
				l.client, err = l.open(c)
			}
			if err != nil {
				l.client = nil
				return nil, ticket, key, err
			}
		}
		if ticket, key, err = l.client.GetServiceTicket(server.name()); err == nil {
			return l.client, ticket, key, nil
		}
		l.client.Destroy()
		if l.client = nil; fresh {
			if strings.Contains(err.Error(), krberror.NetworkingError) {
				err = fmt.Errorf("%w: %w", ErrKDCUnreachable, err)
			}
			return nil, ticket, key, fmt.Errorf("cannot get a Kerberos ticket for %s: %w", server.name(), err)
		}
	}
}

// Initiation is a context that awaits the server's proof.
type Initiation struct {
	// Token goes to the server.
	Token      []byte
	sessionKey types.EncryptionKey
	proof      types.Authenticator
}

// Initiate starts a mutually authenticated context with a server.
func (l *Login) Initiate(server Principal) (*Initiation, error) {
	c, ticket, key, err := l.ticket(server)
	if err != nil {
		return nil, err
	}
	wanted := []int{gssapi.ContextFlagMutual, gssapi.ContextFlagSequence, gssapi.ContextFlagInteg, gssapi.ContextFlagConf}
	token, err := spnego.NewKRB5TokenAPREQ(c, ticket, key, wanted, []int{flags.APOptionMutualRequired})
	if err != nil {
		return nil, err
	}
	encoded, err := token.Marshal()
	if err == nil {
		err = token.APReq.DecryptAuthenticator(key) // gokrb5 keeps its time and sequence number nowhere else
	}
	return &Initiation{encoded, key, token.APReq.Authenticator}, err
}

// Finish checks the server's reply.
func (i *Initiation) Finish(reply []byte) (_ *Context, err error) {
	defer guard("Kerberos reply", &err)
	var token spnego.KRB5Token
	if token.Unmarshal(reply) != nil || !token.IsAPRep() {
		return nil, errors.New("the server did not prove its Kerberos identity")
	}
	var part messages.EncAPRepPart
	plain, err := crypto.DecryptEncPart(token.APRep.EncPart, i.sessionKey, keyusage.AP_REP_ENCPART)
	if err != nil || part.Unmarshal(plain) != nil || !part.CTime.Equal(i.proof.CTime.Truncate(time.Second)) || part.Cusec != i.proof.Cusec {
		return nil, errors.New("the server's proof of its Kerberos identity is wrong")
	}
	c := &Context{key: i.sessionKey, sendSeq: uint64(uint32(i.proof.SeqNumber)), expectSeq: uint64(uint32(part.SequenceNumber))}
	if len(part.Subkey.KeyValue) > 0 {
		c.key, c.flags = part.Subkey, flagAcceptorSubkey
	}
	return c, nil
}

// Negotiate returns the token for an HTTP Negotiate header.
func (l *Login) Negotiate(host string) ([]byte, error) {
	c, ticket, key, err := l.ticket(Principal{Service: WebService, Host: host})
	if err != nil {
		return nil, err
	}
	first, err := spnego.NewNegTokenInitKRB5(c, ticket, key)
	if err != nil {
		return nil, err
	}
	return (&spnego.SPNEGOToken{Init: true, NegTokenInit: first}).Marshal()
}
