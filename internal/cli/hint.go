package cli

import (
	"crypto/x509"
	"errors"
	"net"
	"slices"

	"github.com/clew-project/clew/client"
	"github.com/clew-project/clew/internal/auth/kerberos"
	"github.com/clew-project/clew/internal/cli/webclient"
	"github.com/clew-project/clew/internal/hadoop/ipc"
)

// hintFor returns the next step after a command's error, or "" if the error says all there is.
func hintFor(err error) string {
	_, isUntrusted := errors.AsType[x509.UnknownAuthorityError](err)
	webPort, isWebPort := errors.AsType[webPortError](err)
	switch {
	case isWebPort:
		return "its RPC port, " + webPort.rpcAddress + ", is open and its web port is not: check " +
			"yarn.resourcemanager.webapp.address (or webapp.https.address), yarn.http.policy and any firewall"
	case isUntrusted:
		return "name the authority in ssl-client.xml's truststore, or in clew.security.tls.ca-file"
	case errors.Is(err, webclient.ErrNotClew):
		return "beside Hadoop's, `clew observe` keeps history: run it, and give its URL with --observer. " +
			"If it is an older clew's, upgrade it and restart it"
	case errors.Is(err, webclient.ErrNoObserver) && findsNobody(err):
		return "start `clew observe`, or correct --observer or clew.observe.url"
	case errors.Is(err, client.ErrUnreachable) && findsNobody(err):
		return "start a cluster with `clew up`, or point --conf or HADOOP_CONF_DIR at the configuration of one"
	}
	return ""
}

// findsNobody is false if any of the servers is there, though it is a standby, is frozen or wants a ticket.
func findsNobody(err error) bool {
	answered := errors.Is(err, kerberos.ErrKDCUnreachable) || errors.Is(err, ipc.Standby)
	return !answered && onlyFailsToDial(err)
}

func onlyFailsToDial(err error) bool {
	several, ok := errors.AsType[joined](err)
	if ok {
		return !slices.ContainsFunc(several.Unwrap(), func(part error) bool { return !onlyFailsToDial(part) })
	}
	failure, ok := errors.AsType[*net.OpError](err)
	isMark := errors.Is(err, client.ErrUnreachable) || errors.Is(err, webclient.ErrNoObserver)
	return isMark || ok && failure.Op == "dial"
}

// joined is an error with several causes.
type joined interface {
	error
	Unwrap() []error
}
