//go:build interop

// Package protocol_test checks clew's protocol code and its client against Hadoop's own.
package protocol_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	_ "github.com/clew-project/clew/internal/hadoop/yarnpb"
	"github.com/clew-project/clew/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m, rig.HadoopDist, rig.KerberosDist, rig.ClewBinary) }

var descriptorClasses = strings.Fields(`
	ha.proto.HAServiceProtocolProtos security.proto.SecurityProtos ipc.protobuf.RpcHeaderProtos
	ipc.protobuf.ProtobufRpcEngine2Protos ipc.protobuf.IpcConnectionContextProtos yarn.proto.YarnProtos
	yarn.proto.YarnServiceProtos yarn.proto.YarnSecurityTokenProtos yarn.proto.YarnServerCommonProtos
	yarn.proto.YarnServerCommonServiceProtos yarn.proto.YarnServerResourceManagerServiceProtos
	yarn.proto.ApplicationClientProtocol yarn.proto.ApplicationMasterProtocol yarn.proto.ContainerManagementProtocol
	yarn.proto.ResourceTracker yarn.proto.ResourceManagerAdministrationProtocol
	yarn.proto.YarnServerResourceManagerRecoveryProtos`)

// firstExtension is where the numbers of clew's own fields begin, which Hadoop ignores.
const firstExtension = 10_000

// ownTypes are the types that only those fields have.
var ownTypes = map[string]bool{"ContainerUse": true, "NodeLending": true, "LendingState": true}

// facts holds one sentence for each thing in some descriptors that decides the bytes on the wire or their meaning.
type facts map[string]bool

// short drops the package and Hadoop's suffix.
func short(name string) string {
	return strings.TrimSuffix(name[strings.LastIndexByte(name, '.')+1:], "Proto")
}

func (f facts) addTypes(messages []*descriptorpb.DescriptorProto, enums []*descriptorpb.EnumDescriptorProto) {
	for _, enum := range enums {
		if ownTypes[enum.GetName()] {
			continue
		}
		// The first value is the default, so its place counts.
		f[fmt.Sprintf("enum %s starts with %s", short(enum.GetName()), enum.Value[0].GetName())] = true
		for _, value := range enum.Value {
			f[fmt.Sprintf("enum %s has %s = %d", short(enum.GetName()), value.GetName(), value.GetNumber())] = true
		}
	}
	for _, message := range messages {
		if ownTypes[message.GetName()] {
			continue
		}
		f["message "+short(message.GetName())] = true
		for _, field := range message.Field {
			if field.GetNumber() >= firstExtension {
				continue
			}
			f[fmt.Sprintf("message %s has %v %v %s %s = %d, default %q, packed %v", short(message.GetName()), field.GetLabel(), field.GetType(),
				short(field.GetTypeName()), field.GetName(), field.GetNumber(), field.GetDefaultValue(), field.GetOptions().GetPacked())] = true
		}
		f.addTypes(message.NestedType, message.EnumType)
	}
}

func hadoopFacts(t *testing.T) facts {
	source, _ := os.ReadFile("testdata/Descriptors.java")
	c := rig.New(rig.Config{RM: rig.Hadoop, Files: map[string]string{"Descriptors.java": string(source)}})
	args := append(strings.Fields(rig.QuickJVM), "-cp", rig.HadoopClasspath(), filepath.Join(c.ConfDir, "Descriptors.java"))
	var set descriptorpb.FileDescriptorSet
	if err := proto.Unmarshal([]byte(rig.Run(t, c.Command(filepath.Join(rig.JavaHome(), "bin/java"), append(args, descriptorClasses...)...))), &set); err != nil {
		t.Fatal(err)
	}
	f := facts{}
	for _, file := range set.File {
		f.addTypes(file.MessageType, file.EnumType)
		for _, service := range file.Service {
			for _, m := range service.Method {
				f[fmt.Sprintf("method %s takes %s and returns %s", m.GetName(), short(m.GetInputType()), short(m.GetOutputType()))] = true
			}
		}
	}
	return f
}

func clewFacts(t *testing.T) facts {
	f := facts{}
	protoregistry.GlobalFiles.RangeFilesByPackage("clew.yarn", func(descriptor protoreflect.FileDescriptor) bool {
		file := protodesc.ToFileDescriptorProto(descriptor)
		f.addTypes(file.MessageType, file.EnumType)
		return true
	})
	source, _ := os.ReadFile(filepath.Join(rig.ModuleDir(), "internal/hadoop/yarnpb/methods.go"))
	methods := regexp.MustCompile(`Method\[(\w+), (\w+)\]\{\w+, "(\w+)"\}`).FindAllStringSubmatch(string(source), -1)
	for _, m := range methods {
		f[fmt.Sprintf("method %s takes %s and returns %s", m[3], m[1], m[2])] = true
	}
	if len(methods) < 50 || len(f) < 800 {
		t.Fatalf("found only %d methods and %d facts", len(methods), len(f))
	}
	return f
}

func TestDescriptorsAgreeWithHadoops(t *testing.T) {
	hadoop := hadoopFacts(t)
	for fact := range clewFacts(t) {
		if !hadoop[fact] {
			t.Errorf("not so in Hadoop: %s", fact)
		}
	}
}
