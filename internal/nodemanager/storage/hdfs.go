package storage

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"slices"
	"time"

	"github.com/colinmarc/hdfs/v2"
	"github.com/colinmarc/hdfs/v2/hadoopconf"

	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/hadoop/ipc"
	"github.com/clew-project/clew/internal/hadoop/token"
	"github.com/clew-project/clew/internal/hadoop/yarnpb"
	"github.com/clew-project/clew/internal/security"
)

const (
	protectionKey   = "hadoop.rpc.protection"
	nameNodePort    = "8020"
	completeTimeout = time.Minute
)

// hdfsSite holds the keys that the HDFS client reads.
type hdfsSite hadoopconf.HadoopConf

func readHDFSSite(r *conf.Reader) hdfsSite {
	site := hdfsSite{}
	for _, key := range append(r.Keys("dfs."), "hadoop.security.authentication", protectionKey) {
		site[key] = r.Config.String(key, "")
	}
	return site
}

// nameNodes returns the addresses behind the host of a URL, which may be a nameservice.
func (s hdfsSite) nameNodes(host string) []string {
	if addresses := hadoopconf.HadoopConf(s).NamenodesForNameservice(host); len(addresses) > 0 {
		return addresses
	}
	if _, _, err := net.SplitHostPort(host); err != nil {
		host += ":" + nameNodePort
	}
	return []string{host}
}

func (s hdfsSite) connect(ctx context.Context, host string, user User) (FS, error) {
	options := hdfs.ClientOptionsFromConf(hadoopconf.HadoopConf(s))
	options.Addresses, options.User, options.DatanodeRecovery = s.nameNodes(host), user.Name, true
	ctx, cancel := context.WithCancel(ctx)
	if options.KerberosClient != nil {
		if err := authenticate(ctx, &options, host, user); err != nil {
			cancel()
			return nil, err
		}
	}
	options.NamenodeDialFunc = func(_ context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err == nil {
			context.AfterFunc(ctx, func() { conn.Close() })
		}
		return conn, err
	}
	options.DatanodeDialFunc = options.NamenodeDialFunc
	s.protect(ctx, &options)
	client, err := hdfs.NewClient(options)
	if err != nil {
		cancel()
		return nil, fmt.Errorf("connect to hdfs://%s: %w", host, err)
	}
	return &hdfsFS{client, cancel}, nil
}

// protect takes the NameNode's handshake over where hadoop.rpc.protection asks for more than the client library can do.
func (s hdfsSite) protect(ctx context.Context, options *hdfs.ClientOptions) {
	levels := security.Protections(conf.Of(map[string]string{protectionKey: s[protectionKey]}).Reader())
	if options.Token == nil || len(levels) == 0 || levels[0] == ipc.Authentication {
		return
	}
	held := &yarnpb.Token{Identifier: options.Token.Identifier, Password: options.Token.Password}
	options.Token, options.KerberosClient = nil, nil
	options.NamenodeDialFunc = func(_ context.Context, _, address string) (net.Conn, error) {
		conn, err := ipc.NewClient(ipc.ClientConfig{Addresses: []string{address}, Token: held, Protection: levels}).Tunnel(ctx, yarnpb.HDFSClientProtocol)
		if err != nil {
			return nil, err
		}
		context.AfterFunc(ctx, func() { conn.Close() })
		return impatientConn{conn}, nil
	}
}

func authenticate(ctx context.Context, options *hdfs.ClientOptions, host string, user User) (err error) {
	if options.Token = delegationToken(ctx, user.Credentials, host, options.Addresses); options.Token != nil {
		return nil
	}
	if user.Login == nil {
		return fmt.Errorf("hdfs://%s uses Kerberos, and %s has no delegation token for it", host, user.Name)
	}
	if options.KerberosClient, err = user.Login.Client(); err == nil {
		context.AfterFunc(ctx, options.KerberosClient.Destroy)
	}
	return err
}

// delegationToken picks the token issued by this NameNode or nameservice, and no other: a token is a password.
func delegationToken(ctx context.Context, credentials *token.Credentials, host string, addresses []string) *hdfs.Token {
	if credentials == nil {
		return nil
	}
	services := append([]string{"ha-hdfs:" + host}, addresses...)
	for _, address := range addresses {
		name, port, _ := net.SplitHostPort(address)
		ips, _ := net.DefaultResolver.LookupHost(ctx, name)
		for _, ip := range ips {
			services = append(services, net.JoinHostPort(ip, port))
		}
	}
	for _, t := range credentials.Tokens {
		if t.GetKind() == token.KindHDFS && slices.Contains(services, t.GetService()) {
			return &hdfs.Token{Identifier: t.Identifier, Password: t.Password, Kind: t.GetKind(), Service: t.GetService()}
		}
	}
	return nil
}

type hdfsFS struct {
	*hdfs.Client
	disconnect func()
}

func (h *hdfsFS) Open(path string) (fs.File, error) {
	reader, err := h.Client.Open(path)
	if err != nil {
		return nil, err
	}
	return hdfsFile{reader}, nil
}

func (h *hdfsFS) List(dir string) ([]fs.FileInfo, error) { return h.ReadDir(dir) }

func (h *hdfsFS) Chmod(path string, mode fs.FileMode) error {
	if mode&fs.ModeSticky != 0 {
		mode = mode.Perm() | 0o1000 // the client passes the bits on as they are
	}
	return h.Client.Chmod(path, mode)
}

func (h *hdfsFS) Create(path string, mode os.FileMode) (io.WriteCloser, error) {
	defaults, err := h.ServerDefaults()
	if err != nil {
		return nil, err
	}
	writer, err := h.CreateFile(path, defaults.Replication, defaults.BlockSize, mode)
	return hdfsWriter{writer}, err
}

func (h *hdfsFS) Close() error {
	defer h.disconnect()
	return h.Client.Close()
}

type hdfsFile struct{ *hdfs.FileReader }

func (f hdfsFile) Stat() (fs.FileInfo, error) { return f.FileReader.Stat(), nil }

type hdfsWriter struct{ *hdfs.FileWriter }

// Close waits until the NameNode has heard from the DataNodes, and so counts the file as complete.
func (w hdfsWriter) Close() error {
	for start := time.Now(); ; time.Sleep(10*time.Millisecond + time.Since(start)/2) {
		if err := w.FileWriter.Close(); !hdfs.IsErrReplicating(err) || time.Since(start) > completeTimeout {
			return err
		}
	}
}
