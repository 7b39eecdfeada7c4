package console

import (
	"os/exec"
	"strings"
	"testing"
)

func TestTheConsolesModulesCanBeJoined(t *testing.T) {
	if _, err := current(); err != nil {
		t.Fatal(err)
	}
}

func TestJoinedModulesKeepTheirOwnNames(t *testing.T) {
	if _, err := exec.LookPath("node"); err != nil {
		t.Skip("node is not installed")
	}
	script, err := link(map[string][]byte{
		"main.js":  []byte("import a from './lib/a.js';\nimport {\n  b as c,\n} from './b.js';\nconst own = 1;\nconsole.log(a, c(), own);"),
		"lib/a.js": []byte("import {b} from '../b.js';\nexport default b() + import.meta.resolve('../x.css');"),
		"b.js":     []byte("let own = 5;\nexport function b() { return own++; }"),
	}, "/root", "main.js")
	if err != nil {
		t.Fatal(err)
	}
	out, err := exec.CommandContext(t.Context(), "node", "-e", script).CombinedOutput()
	if err != nil || string(out) != "5/root/x.css 6 1\n" {
		t.Errorf("it prints %q: %v", out, err)
	}
}

func TestWhatCannotBeJoinedIsRefused(t *testing.T) {
	for text, words := range map[string]string{
		"export let n = 1;":            "export let",
		"import * as a from './a.js';": "import *",
		"import a from './main.js';":   "imports itself",
		"import a from './a.js';":      "no module a.js",
		"const end = '</SCRIPT>';":     "</SCRIPT",
	} {
		_, err := link(map[string][]byte{"main.js": []byte(text)}, "/", "main.js")
		if err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%s gives %v, want %q", text, err, words)
		}
	}
}
