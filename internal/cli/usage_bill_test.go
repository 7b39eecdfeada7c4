package cli

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/clew-project/clew/internal/hadoop/conf"
)

func TestABillThatACrashCutShortIsPrintedAndFails(t *testing.T) {
	// 100 GB for an hour.
	const usage = `{"split": true, "resources": ["memory-mb", "vcores"], "toMs": 3600000, "unaccounted": [%s],
		"accounts": [{"queue": "root.etl", "apps": 1, "seconds": {"memory-mb": 368640000}}]}`
	for lost, isWhole := range map[string]bool{"": true, `{"fromMs": 0, "toMs": 60000}`: false} {
		web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, usage, lost)
		}))
		defer web.Close()
		dir := t.TempDir()
		site := fmt.Sprintf("<configuration><property><name>%s</name><value>%s</value></property></configuration>",
			conf.RMWeb.Key, web.Listener.Addr())
		if err := os.WriteFile(filepath.Join(dir, "yarn-site.xml"), []byte(site), 0o600); err != nil {
			t.Fatal(err)
		}
		var out strings.Builder
		cmd := newRoot()
		cmd.SetOut(&out)
		cmd.SetErr(io.Discard)
		cmd.SetArgs([]string{"usage", "--conf", dir, "--price", "memory=0.25"})
		err := cmd.ExecuteContext(t.Context())
		if (err == nil) != isWhole || !strings.Contains(out.String(), "25.00") {
			t.Errorf("with %q lost, got %v and\n%s", lost, err, &out)
		}
	}
}
