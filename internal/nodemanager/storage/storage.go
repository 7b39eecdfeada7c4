// Package storage reaches the file systems that resources come from and logs go to: file, hdfs, http and https.
package storage

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/hadoop/token"
	"github.com/clew-project/clew/internal/kerberos"
	"github.com/clew-project/clew/internal/nodemanager/account"
	"github.com/clew-project/clew/internal/security"
)

const (
	dialTimeout  = 20 * time.Second
	stallTimeout = 2 * time.Minute
)

// User is on whose behalf a file system is used.
type User struct {
	Name        string           // what HDFS is told under simple authentication
	Account     *account.Account // whose rights apply to local files
	Credentials *token.Credentials
	Login       *kerberos.Login // a daemon's, which has no tokens
}

// Daemon returns the user that a daemon is in its own right.
func Daemon(policy *security.Policy) User { return User{Name: policy.User(), Login: policy.Login()} }

// Source is a file system that can be read. Paths are absolute.
type Source interface {
	// Open opens a file or a directory. A file is an io.Seeker too, except over HTTP.
	Open(path string) (fs.File, error)
	List(dir string) ([]fs.FileInfo, error)
	Stat(path string) (fs.FileInfo, error)
	Close() error
}

// FS is a file system that can also be written.
type FS interface {
	Source
	MkdirAll(dir string, mode fs.FileMode) error
	Chmod(path string, mode fs.FileMode) error
	// Create makes a new file, which is durable once closed.
	Create(path string, mode fs.FileMode) (io.WriteCloser, error)
	Rename(from, to string) error
	RemoveAll(path string) error
}

// Systems connects to file systems as a site's configuration says.
type Systems struct {
	defaultFS *url.URL
	hdfs      hdfsSite
	http      *http.Client
}

// New reads fs.defaultFS and the keys of hdfs-site.xml.
func New(r *conf.Reader) *Systems {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.DialContext = dial
	transport.DisableCompression = true // a server may label a .tar.gz as gzip-encoded, and it must arrive as it is
	s := &Systems{hdfs: readHDFSSite(r), http: &http.Client{Transport: transport}}
	s.defaultFS = conf.Parse(r, "fs.defaultFS", conf.Parse(r, "fs.default.name", &url.URL{Scheme: "file"}, url.Parse), url.Parse)
	return s
}

// Qualify completes a URL that lacks a scheme or, on the default file system, a host.
func (s *Systems) Qualify(u url.URL) *url.URL {
	if u.Scheme == "" {
		u.Scheme = s.defaultFS.Scheme
	}
	if u.Scheme = strings.ToLower(u.Scheme); u.Scheme == s.defaultFS.Scheme && u.Host == "" {
		u.Host = s.defaultFS.Host
	}
	return &u
}

// Read connects to the file system of a qualified URL. The connection breaks when ctx ends.
func (s *Systems) Read(ctx context.Context, u *url.URL, user User) (Source, error) {
	if u.Scheme == "http" || u.Scheme == "https" {
		return &webSource{ctx: ctx, client: s.http, base: *u}, nil
	}
	return s.Write(ctx, u, user)
}

// Write is Read for a file system that is to be changed.
func (s *Systems) Write(ctx context.Context, u *url.URL, user User) (FS, error) {
	switch {
	case !path.IsAbs(u.Path):
		return nil, fmt.Errorf("%q is not an absolute path", u.Path)
	case u.Scheme == "file":
		return localFS{user.Account}, nil
	case u.Scheme == "hdfs":
		return s.hdfs.connect(ctx, u.Host, user)
	}
	return nil, fmt.Errorf("clew cannot use the file system %q: it writes file and hdfs, and also reads http and https", u.Scheme)
}

func dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return impatientConn{conn}, nil
}

// impatientConn gives up on a peer that stalls, but not on a long transfer.
type impatientConn struct{ net.Conn }

func (c impatientConn) Read(p []byte) (int, error) {
	_ = c.SetReadDeadline(time.Now().Add(stallTimeout))
	return c.Conn.Read(p)
}

func (c impatientConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(stallTimeout))
	return c.Conn.Write(p)
}
