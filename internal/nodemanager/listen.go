package nodemanager

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/ids"
	"github.com/clew-project/clew/internal/security"
)

const dnsTimeout = 5 * time.Second

// addresses are where the node listens, and where the ResourceManagers do.
type addresses struct {
	trackers               []string
	host                   string // as others reach the node
	rpcAddress, webAddress string
	webScheme              string
}

func (s *settings) readAddresses(r *conf.Reader) {
	s.trackers, s.webScheme = r.RMAddresses(conf.RMTracker), security.WebScheme(r)
	// A node whose ResourceManager is elsewhere is of no use on loopback.
	host := r.String(prefix+"hostname", "")
	if host == "" {
		if host = conf.Loopback; !s.Personal && !r.Probing() && slices.ContainsFunc(s.trackers, isRemote) {
			host = "0.0.0.0"
		}
	}
	webKey, webPort := prefix+"webapp.address", 8042
	if s.webScheme == "https" {
		webKey, webPort = prefix+"webapp.https.address", 8044
	}
	rpc := r.Address(prefix+"address", host, 0)
	host, _, _ = net.SplitHostPort(rpc)
	if !r.Probing() {
		s.host = canonicalName(host)
	}
	s.rpcAddress, s.webAddress = s.bindAddress(r, rpc), s.bindAddress(r, r.Address(webKey, host, webPort))
}

func (s *settings) bindAddress(r *conf.Reader, address string) string {
	host, port, _ := net.SplitHostPort(address)
	if s.Index > 0 || s.Throwaway {
		port = "0"
	}
	return net.JoinHostPort(cmp.Or(r.String(prefix+"bind-host", ""), host), port)
}

func isRemote(address string) bool {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	return err != nil || !resolved.IP.IsLoopback() && !resolved.IP.IsUnspecified()
}

// canonicalName turns an address into the name that HDFS, and so every locality request, uses for the machine.
func canonicalName(host string) string {
	ip, err := netip.ParseAddr(host)
	if err != nil {
		return host
	} else if host == conf.Loopback {
		return "localhost"
	}
	ctx, cancel := context.WithTimeout(context.Background(), dnsTimeout)
	defer cancel()
	address := host
	if ip.IsUnspecified() {
		host, _ = os.Hostname()
		found, _ := net.DefaultResolver.LookupNetIP(ctx, "ip4", host)
		if len(found) == 0 || found[0].Unmap().String() == conf.Loopback {
			return host
		}
		address = found[0].Unmap().String()
	}
	if names, _ := net.DefaultResolver.LookupAddr(ctx, address); len(names) > 0 {
		return strings.TrimSuffix(names[0], ".")
	}
	return host
}

type listeners struct{ rpc, web, shuffle net.Listener }

func (nm *NodeManager) listen() (l listeners, err error) {
	if l.rpc, err = nm.listenAgain("containers", nm.rpcAddress, nm.security.ListenRPC); err != nil {
		return l, err
	}
	if l.web, err = nm.listenAgain("web", nm.webAddress, nm.security.ListenWeb); err != nil {
		return l, err
	}
	if nm.aux.shuffleAddress != "" {
		if l.shuffle, err = nm.listenAgain("shuffle", nm.aux.shuffleAddress, nm.security.ListenHTTP); err != nil {
			return l, err
		}
	}
	nm.id, nm.httpPort = ids.Node{Host: nm.host, Port: int32(portOf(l.rpc))}, portOf(l.web)
	return l, nm.saveNode()
}

// listenAgain prefers the port of the last run where any port will do: it is the node's identity, and running jobs know it.
func (nm *NodeManager) listenAgain(purpose, address string, listen func(string) (net.Listener, error)) (listener net.Listener, err error) {
	if host, port, _ := net.SplitHostPort(address); port == "0" && nm.stored.Ports[purpose] > 0 {
		listener, err = listen(net.JoinHostPort(host, itoa(nm.stored.Ports[purpose])))
		nm.warnIf(err, "cannot have the port of the last run again", "for", purpose)
	}
	if listener == nil {
		if listener, err = listen(address); err != nil {
			return nil, fmt.Errorf("the NodeManager's %s port: %w", purpose, err)
		}
	}
	nm.stored.Ports[purpose] = portOf(listener)
	nm.closers = append(nm.closers, listener)
	return listener, nil
}

func portOf(listener net.Listener) int { return listener.Addr().(*net.TCPAddr).Port }
