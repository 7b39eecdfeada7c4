package store

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// clew uses five of etcd's calls, through the JSON gateway that etcd 3.4 and later serve on the client port.
// The official client would bring gRPC into every clew process, the helper of each container included.

const (
	dialTimeout = time.Second
	scanTimeout = 30 * time.Second
	scanPage    = 2000
)

// EtcdConfig says how to reach etcd.
type EtcdConfig struct {
	// Endpoints are the members' client URLs.
	Endpoints []string
	TLS       *tls.Config
	// Prefix starts every key, so that clusters can share an etcd.
	Prefix string
}

// Etcd reads one cluster's state and elects its leader. Only a Leadership writes.
type Etcd struct {
	config  EtcdConfig
	client  *http.Client
	current atomic.Int32 // counts the changes of endpoint
}

// NewEtcd does not connect yet.
func NewEtcd(config EtcdConfig) *Etcd {
	return &Etcd{config: config, client: &http.Client{Transport: &http.Transport{
		DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext, TLSClientConfig: config.TLS, TLSHandshakeTimeout: 2 * dialTimeout,
	}}}
}

// Close drops its connections.
func (e *Etcd) Close() error {
	e.client.CloseIdleConnections()
	return nil
}

// The gateway's messages. It writes 64-bit numbers as strings, and leaves out what is zero.
type (
	keyValue struct {
		Key   []byte `json:"key"`
		Value []byte `json:"value,omitempty"`
		Lease int64  `json:"lease,string,omitempty"`
	}
	header struct {
		Revision int64 `json:"revision,string"`
	}
	rangeRequest struct {
		Key      []byte `json:"key"`
		End      []byte `json:"range_end,omitempty"`
		Limit    int64  `json:"limit,omitempty"`
		Revision int64  `json:"revision,string,omitempty"`
	}
	rangeResponse struct {
		Header header     `json:"header"`
		KVs    []keyValue `json:"kvs"`
		More   bool       `json:"more"`
	}
	comparison struct {
		Key            []byte `json:"key"`
		Target         string `json:"target"`
		CreateRevision int64  `json:"create_revision,string"`
	}
	operation struct {
		Put    *keyValue `json:"request_put,omitempty"`
		Delete *keyValue `json:"request_delete_range,omitempty"`
	}
	txnRequest struct {
		Compare []comparison `json:"compare"`
		Success []operation  `json:"success"`
	}
	txnResponse struct {
		Header    header `json:"header"`
		Succeeded bool   `json:"succeeded"`
	}
	lease struct {
		ID      int64 `json:"ID,string,omitempty"`
		Seconds int64 `json:"TTL,string,omitempty"`
	}
)

// call moves on to the next member after any failure. It sends the request again only if
// it never left, since a write that may have arrived could be applied late, over a newer one.
func (e *Etcd) call(ctx context.Context, timeout time.Duration, path string, request, response any) (err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	for range e.config.Endpoints {
		turn := e.current.Load()
		endpoint := e.config.Endpoints[int(turn)%len(e.config.Endpoints)]
		if err = e.post(ctx, timeout, endpoint+"/v3/"+path, body, response); err == nil {
			return nil
		}
		err = fmt.Errorf("etcd at %s: %w", endpoint, err)
		e.current.CompareAndSwap(turn, (turn+1)%int32(len(e.config.Endpoints)))
		if failure, ok := errors.AsType[*net.OpError](err); !ok || failure.Op != "dial" {
			break
		}
	}
	return err
}

func (e *Etcd) post(ctx context.Context, timeout time.Duration, url string, body []byte, response any) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	reply, err := e.client.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	content, err := io.ReadAll(reply.Body)
	if err != nil {
		return err
	}
	if reply.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %.300s", reply.Status, bytes.TrimSpace(content))
	}
	return json.Unmarshal(content, response)
}

func (e *Etcd) stateKey(key string) []byte { return []byte(e.config.Prefix + "/state/" + key) }

// Scan implements Source. All its pages are of one revision.
func (e *Etcd) Scan(ctx context.Context, prefix string, visit func(Record)) error {
	request := rangeRequest{Key: e.stateKey(prefix), End: append(e.stateKey(prefix), 0xff), Limit: scanPage}
	for {
		var page rangeResponse
		if err := e.call(ctx, scanTimeout, "kv/range", request, &page); err != nil {
			return err
		}
		for _, kv := range page.KVs {
			visit(Record{strings.TrimPrefix(string(kv.Key), string(e.stateKey(""))), append([]byte{}, kv.Value...)})
		}
		if !page.More || len(page.KVs) == 0 {
			return nil
		}
		request.Key, request.Revision = slices.Concat(page.KVs[len(page.KVs)-1].Key, []byte{0}), cmp.Or(request.Revision, page.Header.Revision)
	}
}
