package plan

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/scheduler"
	"github.com/clew-project/clew/internal/trace"
)

// The files of a plan's directory, beside the scheduler's.
const (
	PlanFile   = "plan.json"
	DiffFile   = "plan.diff"
	ReportFile = "report.html"
)

// Read returns the plan in a directory, or nil if it has none.
func Read(dir string) (*Plan, error) {
	path := filepath.Join(dir, PlanFile)
	data, err := conf.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var p Plan
	if err := json.Unmarshal(data, &p); err != nil || p.Version != Version {
		return nil, fmt.Errorf("%s is not a plan of version %d", path, Version)
	}
	return &p, nil
}

// CheckDir refuses a directory in which writing a plan would replace a configuration that is not an earlier plan.
func CheckDir(dir string) error {
	if _, err := os.Stat(filepath.Join(dir, PlanFile)); err == nil {
		return nil
	}
	for _, name := range []string{trace.SiteFile, trace.CapacityFile, trace.FairFile} {
		if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
			return fmt.Errorf("%s already has a %s: write the plan into a directory of its own", dir, name)
		}
	}
	return nil
}

// SchedulerFile returns the name of the planned file.
func (p *Plan) SchedulerFile() string {
	if p.after.Scheduler.Policy == scheduler.Fair {
		return trace.FairFile
	}
	return trace.CapacityFile
}

// Diff returns the change to the scheduler's file.
func (p *Plan) Diff() string {
	before, _ := conf.DecodeText(p.before.Files.Content[p.before.Files.Main])
	after, _ := conf.DecodeText(p.after.Files.Content[p.after.Files.Main])
	return udiff.Unified("current/"+p.SchedulerFile(), "plan/"+p.SchedulerFile(), string(before), string(after))
}

const siteComment = "<!-- Only the keys that the scheduler reads. Do not copy this over the site's own yarn-site.xml. -->\n"

// WriteDir writes a directory that replay, `config check` and `config apply` take as a configuration.
func (p *Plan) WriteDir(dir string) error {
	encoded, err := json.MarshalIndent(p, "", " ")
	if err != nil {
		return err
	}
	var site []conf.Property
	for _, key := range slices.Sorted(maps.Keys(trace.ConfigOf(p.after).Properties)) {
		if value, ok := p.after.Site.Lookup(key); ok {
			site = append(site, conf.Property{Key: key, Value: value})
		}
	}
	files := map[string][]byte{
		PlanFile: append(encoded, '\n'), DiffFile: []byte(p.Diff()), ReportFile: p.Document(true).HTML(),
		trace.SiteFile: bytes.Replace(conf.MarshalXML(site), []byte("<configuration"), []byte(siteComment+"<configuration"), 1),
	}
	main := p.after.Files.Main
	for path, data := range p.after.Files.Content { // the files that it includes go along
		if path == main {
			files[p.SchedulerFile()] = data
		} else if name, err := filepath.Rel(filepath.Dir(main), path); err == nil && filepath.IsLocal(name) && files[name] == nil && !strings.HasSuffix(name, "-scheduler.xml") {
			files[name] = data
		}
	}
	for name, data := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), conf.ReplaceFile(path, data, 0o644)); err != nil {
			return err
		}
	}
	return nil
}
