package resourcemanager

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/store"
)

const etcdPrefix = "clew.store.etcd."

type etcdSettings struct {
	store.EtcdConfig
	lease     time.Duration
	automatic bool
}

// readEtcdSettings returns nil if the state is not in etcd.
func readEtcdSettings(r *conf.Reader) *etcdSettings {
	endpoints := r.Strings(etcdPrefix+"endpoints", "")
	if len(endpoints) == 0 {
		if r.RMIDs() != nil {
			r.Errorf(rmPrefix+"ha.enabled", "clew elects its leader and shares its state through etcd, not ZooKeeper: set %sendpoints", etcdPrefix)
		}
		return nil
	}
	s := &etcdSettings{
		EtcdConfig: store.EtcdConfig{TLS: readEtcdTLS(r), Prefix: "/clew/" + url.PathEscape(r.String(rmPrefix+"cluster-id", "default"))},
		lease:      r.Duration(etcdPrefix+"lease", 10*time.Second, time.Second),
		automatic:  r.RMIDs() == nil || r.Bool(rmPrefix+"ha.automatic-failover.enabled", true),
	}
	if s.lease < time.Second {
		r.Errorf(etcdPrefix+"lease", "must be at least one second")
	}
	if r.RMIDs() != nil && !r.Has(rmPrefix+"cluster-id") {
		r.Errorf(rmPrefix+"cluster-id", "must be set with high availability: it keeps this cluster's state apart from others in etcd")
	}
	for _, endpoint := range endpoints {
		s.Endpoints = append(s.Endpoints, readEndpoint(r, endpoint, s.TLS != nil))
	}
	return s
}

func readEndpoint(r *conf.Reader, endpoint string, hasTLS bool) string {
	if !strings.Contains(endpoint, "://") {
		scheme := "http://"
		if hasTLS {
			scheme = "https://"
		}
		endpoint = scheme + endpoint
	}
	switch u, err := url.Parse(endpoint); {
	case err != nil || u.Port() == "" || u.User != nil || u.Scheme != "http" && u.Scheme != "https":
		r.Errorf(etcdPrefix+"endpoints", "each must be host:port, or a URL such as https://etcd1:2379")
	case u.Scheme == "http" && hasTLS:
		r.Errorf(etcdPrefix+"endpoints", "%s has no TLS, but certificates are configured", endpoint)
	case u.Scheme == "http" && u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback():
		r.Warnf(etcdPrefix+"endpoints", "%s has no TLS, and the state holds keys and applications' credentials", endpoint)
	}
	return strings.TrimSuffix(endpoint, "/")
}

func readEtcdTLS(r *conf.Reader) *tls.Config {
	authority, certificate, key := r.String(etcdPrefix+"ca-file", ""), r.String(etcdPrefix+"cert-file", ""), r.String(etcdPrefix+"key-file", "")
	if authority+certificate+key == "" {
		return nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if authority != "" {
		config.RootCAs = x509.NewCertPool()
		if pem, err := os.ReadFile(r.Path(authority)); err != nil || !config.RootCAs.AppendCertsFromPEM(pem) {
			r.Errorf(etcdPrefix+"ca-file", "%v", cmp.Or(err, errors.New("it holds no PEM certificate")))
		}
	}
	if certificate+key != "" {
		// It is read for each connection, so that it can be renewed without a restart.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			pair, err := tls.LoadX509KeyPair(r.Path(certificate), r.Path(key))
			return &pair, err
		}
		if _, err := config.GetClientCertificate(nil); err != nil {
			r.Errorf(etcdPrefix+"cert-file", "with %skey-file: %v", etcdPrefix, err)
		}
	}
	return config
}
