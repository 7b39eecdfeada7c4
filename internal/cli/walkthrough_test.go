package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestWalkthrough runs the commands of docs/plan/nightly-waits.md, as printed, on a cluster that has the problem.
// Its night lasts seconds, so the limit is cut to match, and leaves out start-up times, which vary with load.
func TestWalkthrough(t *testing.T) {
	page, err := os.ReadFile("../../docs/plan/nightly-waits.md")
	if err != nil {
		t.Fatal(err)
	}
	blocks := map[string]string{}
	for _, match := range regexp.MustCompile("(?s)```(\\w+)\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		blocks[match[1]] += match[2]
	}
	files := map[string]string{"page.sh": blocks["sh"], "sla.yaml": strings.Replace(blocks["yaml"], "wait: 5m", "total-wait: 2s", 1)}
	testscript.Run(t, testscript.Params{
		Files: []string{"testdata/walkthrough.txtar"}, RequireExplicitExec: true,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"up": scriptUp, "await": scriptAwait},
		Setup: func(env *testscript.Env) error {
			for name, text := range files {
				if err := os.WriteFile(filepath.Join(env.WorkDir, name), []byte(text), 0o644); err != nil {
					return err
				}
			}
			return writeScriptConf(env)
		},
	})
}
