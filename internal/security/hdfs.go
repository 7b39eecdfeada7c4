package security

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/hadoop/ipc"
	"github.com/clew-project/clew/internal/hadoop/token"
	"github.com/clew-project/clew/internal/hadoop/yarnpb"
)

const (
	// nameservicePrefix starts the service of a token for a group of NameNodes. Other services are host:port.
	nameservicePrefix = "ha-hdfs:"
	nameNodePort      = 8020
	nameNodeTimeout   = time.Minute
)

func (id *Identity) hdfsConf() (*conf.Config, error) {
	c := id.conf.Clone()
	if err := c.AddFile(c.Path("hdfs-site.xml")); c.Dir() != "" && err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return c, nil
}

// CallNameNode calls one of the delegation-token methods, whose names and messages HDFS shares with YARN,
// on the NameNode that a token's service names.
func (id *Identity) CallNameNode(ctx context.Context, service, method string, request ipc.Encoder, response ipc.Decoder) error {
	c, err := id.hdfsConf()
	if err != nil {
		return err
	}
	addresses, err := nameNodes(c.Reader(), service)
	if err != nil {
		return err
	}
	client := id.rpcClient(c, "dfs.namenode.kerberos.principal", ipc.ClientConfig{Addresses: addresses})
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, nameNodeTimeout)
	defer cancel()
	return client.Invoke(ctx, ipc.MethodName{Protocol: yarnpb.HDFSClientProtocol, Name: method}, request, response)
}

func nameNodes(r *conf.Reader, service string) (addresses []string, err error) {
	name, isGroup := strings.CutPrefix(service, nameservicePrefix)
	if !isGroup {
		return []string{service}, nil
	}
	for _, id := range r.Strings("dfs.ha.namenodes."+name, "") {
		addresses = append(addresses, r.Address("dfs.namenode.rpc-address."+name+"."+id, "", nameNodePort))
	}
	if addresses == nil {
		return nil, fmt.Errorf("hdfs-site.xml does not describe the nameservice %.100q", name)
	}
	return addresses, r.Err()
}

// JobCredentials returns what a job needs to reach HDFS under Kerberos: a token, renewable by the ResourceManager, for
// the default file system, the one for logs, and each that urls name. Without Kerberos there is nothing in them.
func (id *Identity) JobCredentials(ctx context.Context, urls ...string) (*token.Credentials, error) {
	credentials := &token.Credentials{}
	if id.login == nil {
		return credentials, nil
	}
	c, err := id.hdfsConf()
	if err != nil {
		return nil, err
	}
	for _, text := range append(urls, c.String("fs.defaultFS", ""), c.String("yarn.nodemanager.remote-app-log-dir", "")) {
		location, err := url.Parse(text)
		if err != nil || location.Scheme != "hdfs" || location.Host == "" {
			continue
		}
		if err := id.addHDFSToken(ctx, c.Reader(), location.Host, credentials); err != nil {
			return nil, fmt.Errorf("getting a token for hdfs://%s: %w", location.Host, err)
		}
	}
	return credentials, nil
}

func (id *Identity) addHDFSToken(ctx context.Context, r *conf.Reader, authority string, credentials *token.Credentials) error {
	service, err := hdfsService(r, authority)
	if err != nil || credentials.Tokens[service] != nil {
		return err
	}
	// The NameNode keeps only the renewer's short name, so any of the ResourceManagers' hosts will do.
	renewer := strings.Replace(r.String(principalKey(ResourceManager), ""), anyHost, hostOf(r.RMAddresses(conf.RMClient)[0]), 1)
	var response yarnpb.GetDelegationTokenResponse
	err = id.CallNameNode(ctx, service, yarnpb.GetDelegationToken.Name, &yarnpb.GetDelegationTokenRequest{Renewer: &renewer}, &response)
	if err == nil && response.Token != nil {
		response.Token.Service = &service
		credentials.Add(service, response.Token)
	}
	return err
}

// hdfsService returns the name under which Hadoop's clients look for a file system's token.
func hdfsService(r *conf.Reader, authority string) (string, error) {
	if r.Has("dfs.ha.namenodes." + authority) {
		return nameservicePrefix + authority, nil
	}
	if _, _, err := net.SplitHostPort(authority); err != nil {
		authority = r.Address("dfs.namenode.rpc-address."+authority, authority, nameNodePort)
	}
	if !r.Bool("hadoop.security.token.service.use_ip", true) {
		return strings.ToLower(authority), nil
	}
	resolved, err := net.ResolveTCPAddr("tcp", authority)
	return resolved.String(), err
}
