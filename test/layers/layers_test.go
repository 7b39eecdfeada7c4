// Package layers holds the source to the layers in docs/develop/architecture.md.
package layers

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

// layers go from the bottom up. Those on one line stand side by side, and do not import each other.
var layers = [][]string{
	{"internal/base"},
	{"internal/core"},
	{"internal/hadoop"},
	{"internal/auth"},
	{"client"},
	{"internal/files"},
	{"internal/queues"},
	{"internal/record"},
	{"internal/whatif"},
	{"internal/rm", "internal/node", "internal/observe", "internal/web"},
	{"internal/daemon"},
	{"internal/cli"},
	{"cmd"},
}

// layerOf returns a package's layer and its height. The layer is empty if the package has none.
func layerOf(pkg string) (layer string, height int) {
	for height, row := range layers {
		for _, layer := range row {
			if isUnder(pkg, layer) {
				return layer, height
			}
		}
	}
	return "", 0
}

// misplaced lists the packages in no layer, and the imports that do not point down or stay within a layer.
func (source tree) misplaced() (faults []string) {
	for pkg, files := range source.packages {
		layer, height := layerOf(pkg)
		if layer == "" {
			faults = append(faults, source.at(files[0], pkg+" is in no layer"))
			continue
		}
		for _, file := range files {
			for _, spec := range file.Imports {
				imported, ours := strings.CutPrefix(pathOf(spec), module)
				other, otherHeight := layerOf(imported)
				if ours && other != layer && (other == "" || otherHeight >= height) {
					faults = append(faults, source.at(spec, fmt.Sprintf("%s is not below %s", imported, layer)))
				}
			}
		}
	}
	slices.Sort(faults)
	return faults
}

func product(t *testing.T) tree {
	source := parse(t, os.DirFS("../.."))
	for _, dir := range pure {
		if len(source.under(dir)) == 0 {
			t.Fatalf("there is no package in %s", dir)
		}
	}
	return source
}

func TestImportsPointDown(t *testing.T) {
	for _, fault := range product(t).misplaced() {
		t.Error(fault)
	}
}

// madeUp returns a tree with one file in each directory. In their text, "@" stands for the module.
func madeUp(t *testing.T, texts map[string]string) tree {
	root := fstest.MapFS{}
	for dir, text := range texts {
		root[dir+"/a.go"] = &fstest.MapFile{Data: []byte("package p; " + strings.ReplaceAll(text, "@", module))}
	}
	return parse(t, root)
}

// expectFault requires one fault with these words, or none if there are no words.
func expectFault(t *testing.T, text string, faults []string, words string) {
	t.Helper()
	if words == "" && len(faults) == 0 || words != "" && len(faults) == 1 && strings.Contains(faults[0], words) {
		return
	}
	t.Errorf("%s\nhas the faults %q, want %q", text, faults, words)
}

func TestAMisplacedImportIsFound(t *testing.T) {
	for _, c := range []struct{ dir, imported, fault string }{
		{"internal/web/api", "@internal/core/ids", ""},
		{"internal/web/api", "@internal/web", ""},
		{"internal/core/ids", "@internal/hadoop/conf", "internal/core/ids/a.go:1: internal/hadoop/conf is not below"},
		{"internal/web", "@internal/rm/store", "is not below"},
		{"internal/rm", "@internal/web", "is not below"},
		{"client", "@internal/files/logs", "is not below"},
		{"cmd/clew", "@test/rig", "is not below"},
		{"internal/corelike", "fmt", "is in no layer"},
	} {
		source := madeUp(t, map[string]string{c.dir: fmt.Sprintf("import %q", c.imported)})
		expectFault(t, c.dir+" with "+c.imported, source.misplaced(), c.fault)
	}
}
