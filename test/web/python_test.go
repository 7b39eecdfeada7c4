//go:build interop

package web_test

import (
	_ "embed"
	"testing"

	"github.com/clew-project/clew/test/rig"
)

//go:embed testdata/client.py
var pythonClient string

func TestPythonClient(t *testing.T) {
	c := rig.StartFor(t, rig.Config{
		RM: rig.Clew, NMs: []rig.Impl{rig.Clew}, Yarn: rig.Props{"yarn.cluster.max-application-priority": "5"},
		Files: rig.CapacityFile(rig.Props{"root.queues": "a,b", "root.a.capacity": "50", "root.b.capacity": "50"}),
	})
	if out := rig.Run(t, c.PythonWithRESTClient(pythonClient, c.Addr.Web, c.NMs[0].Web, "alice")); out != "done\n" {
		t.Errorf("the script printed %q", out)
	}
}
