package resourcemanager

import (
	"encoding/binary"
	"strconv"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/hadoop/ipc"
	"github.com/clew-project/clew/internal/hadoop/token"
	"github.com/clew-project/clew/internal/hadoop/yarnpb"
)

// The messages that come once for each container are written here by hand, straight into the reply: built
// as generated structs, each would cost some thirty allocations. A test holds them to the generated code's bytes.
// Every field number in this file is below 16, so a tag is one byte.

func appendInt(b []byte, field byte, value int64) []byte {
	return binary.AppendUvarint(append(b, field<<3), uint64(value))
}

func appendBytes[T string | []byte](b []byte, field byte, value T) []byte {
	b = binary.AppendUvarint(append(b, field<<3|byte(protowire.BytesType)), uint64(len(value)))
	return append(b, value...)
}

// open starts a nested message, with one byte for its length. Pass start to closeAt.
func open(b []byte, field byte) (_ []byte, start int) {
	b = append(b, field<<3|byte(protowire.BytesType), 0)
	return b, len(b)
}

func closeAt(b []byte, start int) []byte {
	size := len(b) - start
	if size < 0x80 {
		b[start-1] = byte(size)
		return b
	}
	return closeLong(b, start, size)
}

func closeLong(b []byte, start, size int) []byte {
	extra := protowire.SizeVarint(uint64(size)) - 1
	b = append(b, make([]byte, extra)...)
	copy(b[start+extra:], b[start:start+size])
	binary.PutUvarint(b[start-1:], uint64(size))
	return b
}

func appendAttemptID(b []byte, field byte, id ids.Attempt) []byte {
	b, attempt := open(b, field)
	b, app := open(b, attemptIDAppField)
	b = appendInt(b, appIDSeqField, int64(id.App.Seq))
	b = appendInt(b, appIDClusterTimestampField, id.App.ClusterMs)
	b = closeAt(b, app)
	return closeAt(appendInt(b, attemptIDSeqField, int64(id.Seq)), attempt)
}

func appendContainerID(b []byte, field byte, id ids.Container) []byte {
	b, start := open(b, field)
	b = appendAttemptID(b, containerIDAttemptField, id.Attempt)
	b = appendInt(b, containerIDSeqField, id.Seq)
	return closeAt(b, start)
}

func appendPriority(b []byte, field byte, priority int32) []byte {
	b, start := open(b, field)
	return closeAt(appendInt(b, priorityValueField, int64(priority)), start)
}

// appendCompletion appends a ContainerStatus.
func appendCompletion(b []byte, field byte, app ids.App, k *cluster.Completion) []byte {
	b, start := open(b, field)
	b = appendContainerID(b, statusContainerField, k.ID(app))
	b = appendInt(b, statusStateField, int64(yarnpb.ContainerState_C_COMPLETE))
	b = appendBytes(b, statusDiagnosticsField, k.Diagnostics)
	b = appendInt(b, statusExitField, int64(k.Exit))
	return closeAt(b, start)
}

// encoded returns a message's bytes. Only a message that lacks a required field can fail, which is a bug here.
func encoded(m ipc.Encoder) []byte {
	b, err := ipc.AppendMessage(nil, m)
	if err != nil {
		panic(err)
	}
	return b
}

// decoded is the inverse of encoded, for bytes that this package wrote.
func decoded[T any, P message[T]](b []byte) *T {
	m := new(T)
	if err := P(m).UnmarshalVT(b); err != nil {
		panic(err)
	}
	return m
}

func appendNodeID(b []byte, field byte, id ids.Node) []byte {
	b, start := open(b, field)
	b = appendBytes(b, nodeIDHostField, id.Host)
	return closeAt(appendInt(b, nodeIDPortField, int64(id.Port)), start)
}

// appendAddress appends host:port as a string field.
func appendAddress(b []byte, field byte, host string, port int32) []byte {
	b, start := open(b, field)
	b = append(append(b, host...), ':')
	return closeAt(strconv.AppendInt(b, int64(port), 10), start)
}

func httpAddress(host string, port int32) string { return ids.Node{Host: host, Port: port}.String() }

// signer writes one application's containers and node tokens. It runs outside the loop.
type signer struct {
	app                   *cluster.Submission
	logContext            []byte
	types                 resource.Types
	containerKey, nodeKey *token.Key
	startMs, expiryMs     int64
	last                  template
}

// template holds the encoded fields that containers of one kind share, in the runs between the fields that they do not.
type template struct {
	kind    containerKind
	attempt []byte // of the ContainerId
	// shape and end are of the Container. The other two are of the token's identifier, on either side of its creation time.
	shape, end, before, after []byte
}

type containerKind struct {
	size                       *resource.Vector
	requestID                  int64
	attempt, priority, version int32
	am, extra                  bool
}

func (t *term) signer(app *cluster.Submission) *signer {
	return &signer{
		app: app, logContext: t.dataOf(app).logContext, types: t.rm.settings.types,
		containerKey: t.keys.container.Current(), nodeKey: t.keys.node.Current(),
		// Nodes compare the expiry with their wall clock, so it does not come from the term's.
		startMs: t.startMs, expiryMs: time.Now().UnixMilli() + t.rm.settings.cluster.ContainerExpiryMs,
	}
}

// templateFor writes the identifier's fields in ascending order, since Java hashes what it encodes again from the parsed message.
func (s *signer) templateFor(k *cluster.Container) *template {
	t, kind := &s.last, containerKind{k.Size, k.RequestID, k.Attempt, k.Priority, k.Version, k.AM, k.Extra}
	if kind == t.kind {
		return t
	}
	size, role := encoded(yarnpb.NewResource(*k.Size, s.types)), yarnpb.ContainerType_TASK
	if k.AM {
		role = yarnpb.ContainerType_APPLICATION_MASTER
	}
	b := make([]byte, 0, 128)
	cut := func() (run []byte) {
		run, b = b, b[len(b):]
		return run
	}
	b = appendAttemptID(b, containerIDAttemptField, k.ID(s.app.ID).Attempt)
	t.kind, t.attempt = kind, cut()
	b = appendBytes(b, containerResourceField, size)
	b = appendPriority(b, containerPriorityField, k.Priority)
	t.shape = cut()
	b = appendInt(b, containerRequestIDField, k.RequestID)
	b = appendInt(b, containerVersionField, int64(k.Version))
	t.end = cut()
	b = appendBytes(b, grantUserField, s.app.User)
	b = appendBytes(b, grantResourceField, size)
	b = appendInt(b, grantExpiryField, s.expiryMs)
	b = appendInt(b, grantKeyIDField, int64(s.containerKey.ID))
	b = appendInt(b, grantRMIdentifierField, s.startMs)
	b = appendPriority(b, grantPriorityField, k.Priority)
	t.before = cut()
	if s.logContext != nil {
		b = appendBytes(b, grantLogContextField, s.logContext)
	}
	b = appendInt(b, grantContainerTypeField, int64(role))
	if k.Extra {
		// Only the token says so. An AM matches containers to its asks by the type in the Container.
		b = appendInt(b, grantExecutionTypeField, int64(yarnpb.ExecutionType_OPPORTUNISTIC))
	}
	b = appendInt(b, grantVersionField, int64(k.Version))
	t.after = appendInt(b, grantRequestIDField, k.RequestID)
	return t
}

// appendContainer appends a Container, with its token.
func (s *signer) appendContainer(b []byte, field byte, k *cluster.Container) []byte {
	b, start := open(b, field)
	return closeAt(s.appendContainerFields(b, k), start)
}

func (s *signer) appendContainerFields(b []byte, k *cluster.Container) []byte {
	t, node, first := s.templateFor(k), k.Node.ID, len(b)
	b, start := open(b, containerIDField)
	b = append(b, t.attempt...)
	b = appendInt(b, containerIDSeqField, k.Seq)
	b = closeAt(b, start)
	id := b[first:] // the first field of the identifier too

	b = appendNodeID(b, containerNodeField, node)
	b = appendAddress(b, containerHTTPAddressField, node.Host, k.Node.HTTPPort)
	b = append(b, t.shape...)
	b, tokenStart := open(b, containerTokenField)
	b, start = open(b, tokenIdentifierField)
	b = append(b, id...)
	b = appendAddress(b, grantNodeAddressField, node.Host, node.Port)
	b = append(b, t.before...)
	b = appendInt(b, grantCreationTimeField, k.StartMs)
	b = append(b, t.after...)
	return append(closeAt(seal(b, start, s.containerKey, token.KindContainer, node), tokenStart), t.end...)
}

// seal completes the fields of a Token whose identifier is open at start. Clients put
// the node's address in place of the service themselves, so its host is not resolved here.
func seal(b []byte, start int, key *token.Key, kind string, node ids.Node) []byte {
	size := len(b) - start
	b = closeAt(b, start)
	identifier := b[len(b)-size:]
	b = append(b, tokenPasswordField<<3|byte(protowire.BytesType), token.PasswordLen)
	b = key.AppendPassword(b, identifier)
	b = appendBytes(b, tokenKindField, kind)
	return appendAddress(b, tokenServiceField, node.Host, node.Port)
}

// appendNodeToken appends an NMToken.
func (s *signer) appendNodeToken(b []byte, field byte, attempt ids.Attempt, info *cluster.NodeInfo) []byte {
	b, start := open(b, field)
	return closeAt(s.appendNodeTokenFields(b, attempt, info), start)
}

func (s *signer) appendNodeTokenFields(b []byte, attempt ids.Attempt, info *cluster.NodeInfo) []byte {
	node := info.ID
	b = appendNodeID(b, nmTokenNodeField, node)
	b, tokenStart := open(b, nmTokenTokenField)
	b, start := open(b, tokenIdentifierField)
	b = appendAttemptID(b, nmIdentifierAttemptField, attempt)
	b = appendNodeID(b, nmIdentifierNodeField, node)
	b = appendBytes(b, nmIdentifierUserField, s.app.User)
	b = appendInt(b, nmIdentifierKeyIDField, int64(s.nodeKey.ID))
	return closeAt(seal(b, start, s.nodeKey, token.KindNM, node), tokenStart)
}

// container and nodeToken give the same messages as structs, for the rare paths.

func (s *signer) container(k *cluster.Container) *yarnpb.Container {
	return decoded[yarnpb.Container](s.appendContainerFields(nil, k))
}

func (s *signer) containers(list []cluster.Container) []*yarnpb.Container {
	return mapSlice(list, func(k cluster.Container) *yarnpb.Container { return s.container(&k) })
}

func (s *signer) nodeToken(attempt ids.Attempt, info *cluster.NodeInfo) *yarnpb.NMToken {
	return decoded[yarnpb.NMToken](s.appendNodeTokenFields(nil, attempt, info))
}

func mapSlice[T, U any](list []T, convert func(T) U) []U {
	if len(list) == 0 {
		return nil
	}
	converted := make([]U, len(list))
	for i, item := range list {
		converted[i] = convert(item)
	}
	return converted
}
