package plan

import (
	"bytes"
	"cmp"
	"crypto/sha256"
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

	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/queues/queueconf"
	"github.com/clew-project/clew/internal/queues/review"
	"github.com/clew-project/clew/internal/record/trace"
)

// The files of a plan's directory, beside the scheduler's.
const (
	PlanFile   = "plan.json"
	DiffFile   = "plan.diff"
	ReportFile = "report.html"
)

// ConfigFiles are those that make a directory a configuration.
var ConfigFiles = []string{trace.SiteFile, trace.CapacityFile, trace.FairFile}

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

// CheckDir refuses a directory that cannot be written, or in which writing a plan would replace a configuration that is
// not an earlier plan.
func CheckDir(dir string) error {
	if err := checkWritable(dir); err != nil {
		return fmt.Errorf("cannot write the plan into %s: %w", dir, err)
	}
	if _, err := os.Stat(filepath.Join(dir, PlanFile)); err == nil {
		return nil
	}
	name := configIn(dir)
	if name != "" {
		return fmt.Errorf("%s already has a %s: write the plan into a directory of its own", dir, name)
	}
	return nil
}

// checkWritable tries a directory or, if it is yet to be made, the nearest one above it. It leaves nothing behind.
func checkWritable(dir string) error {
	_, err := os.Stat(dir)
	if errors.Is(err, fs.ErrNotExist) && filepath.Dir(dir) != dir {
		return checkWritable(filepath.Dir(dir))
	}
	probe, err := os.MkdirTemp(dir, ".clew-")
	if err != nil {
		return cmp.Or(errors.Unwrap(err), err) // without the probe's name
	}
	return os.Remove(probe)
}

// configIn returns the name of a configuration file that a directory has, or "".
func configIn(dir string) string {
	for _, name := range ConfigFiles {
		if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
			return name
		}
	}
	return ""
}

// SchedulerFile returns the name of the planned file.
func (p *Plan) SchedulerFile() string { return schedulerFile(p.after) }

func schedulerFile(queues *queueconf.Result) string {
	if queues.Scheduler.Policy == scheduler.Fair {
		return trace.FairFile
	}
	return trace.CapacityFile
}

// Diff returns the change to the scheduler's file.
func (p *Plan) Diff() string {
	before, _ := queueconf.AsUTF8(p.before.Files.Content[p.before.Files.Main]) // both have been parsed
	after, _ := queueconf.AsUTF8(p.after.Files.Content[p.after.Files.Main])
	return udiff.Unified("current/"+p.SchedulerFile(), "plan/"+p.SchedulerFile(), string(before), string(after))
}

const siteComment = "<!-- Only the keys that the scheduler reads. " +
	"Do not copy this over the site's own yarn-site.xml. -->\n"

// WriteDir writes the planned configuration, and the evidence for it.
func (p *Plan) WriteDir(dir string) error {
	encoded, err := json.MarshalIndent(p, "", " ")
	if err != nil {
		return err
	}
	files := map[string][]byte{
		PlanFile:   append(encoded, '\n'),
		DiffFile:   []byte(p.Diff()),
		ReportFile: p.Document(true).HTML(),
	}
	if p.usesStore() {
		files[UpdateFile] = p.Hadoop.updateBody()
	}
	return writeFiles(dir, p.after, files)
}

// WriteConfig writes a directory that replay, plan, `config check` and `config apply` take as a whole configuration.
// It refuses one that holds any other than an earlier copy. A plan is no copy: its site keys would go with the file.
func WriteConfig(dir string, queues *queueconf.Result) error {
	site, _ := conf.ReadFile(filepath.Join(dir, trace.SiteFile))
	name := configIn(dir)
	_, noPlan := os.Stat(filepath.Join(dir, PlanFile))
	if name != "" && (noPlan == nil || !bytes.Contains(site, []byte(siteComment))) {
		return fmt.Errorf("%s already has a %s: name a directory of its own", dir, name)
	}
	return writeFiles(dir, queues, map[string][]byte{})
}

func writeFiles(dir string, queues *queueconf.Result, files map[string][]byte) error {
	var site []conf.Property
	for _, key := range slices.Sorted(maps.Keys(trace.ConfigOf(queues).Properties)) {
		if value, ok := queues.Site.Lookup(key); ok {
			site = append(site, conf.Property{Key: key, Value: value})
		}
	}
	const root = "<configuration"
	files[trace.SiteFile] = bytes.Replace(conf.MarshalXML(site), []byte(root), []byte(siteComment+root), 1)
	main := queues.Files.Main
	for path, data := range queues.Files.Content { // the files that it includes go along
		name, err := filepath.Rel(filepath.Dir(main), path)
		isTaken := files[name] != nil || strings.HasSuffix(name, "-scheduler.xml")
		if path == main {
			files[schedulerFile(queues)] = data
		} else if err == nil && filepath.IsLocal(name) && !isTaken {
			files[name] = data
		}
	}
	if err := replaceAll(dir, files); err != nil {
		return err
	}
	if err := removeStale(dir, files); err != nil {
		return err
	}
	if main == "" {
		return nil
	}
	if err := checkWritten(dir, queues); err != nil {
		return fmt.Errorf("do not use %s: it does not read back as it was written: %w", dir, err)
	}
	return nil
}

// replaceAll writes every file aside before it replaces any, so that a full disk cannot leave parts of two plans.
func replaceAll(dir string, files map[string][]byte) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	aside, err := os.MkdirTemp(dir, ".clew-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(aside)
	names := slices.Sorted(maps.Keys(files))
	for i, name := range names {
		path := filepath.Join(dir, name)
		info, err := os.Lstat(path)
		if err == nil && info.IsDir() {
			return fmt.Errorf("%s is a directory, so nothing was written", path)
		}
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := conf.ReplaceFile(filepath.Join(aside, fmt.Sprint(i)), files[name], 0o644); err != nil {
			return fmt.Errorf("cannot write %s: %w", path, err)
		}
	}
	for i, name := range names {
		if err := os.Rename(filepath.Join(aside, fmt.Sprint(i)), filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return conf.SyncDir(dir)
}

// removeStale removes the file that an earlier plan or copy has left for another scheduler.
func removeStale(dir string, written map[string][]byte) error {
	for _, name := range append([]string{UpdateFile}, ConfigFiles...) {
		if _, isNew := written[name]; isNew {
			continue
		}
		err := os.Remove(filepath.Join(dir, name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// checkWritten reads a directory as `config apply` will. An included file that could not go along, or a site file
// that was there already, can make that another configuration.
func checkWritten(dir string, queues *queueconf.Result) error {
	_, read, err := queueconf.LoadPath(conf.New(), dir)
	if err != nil {
		return err
	}
	changes := review.Diff(queues, read, review.Assume(queues.Scheduler, read.Scheduler))
	if len(changes) == 0 {
		return nil
	}
	c := changes[0]
	return fmt.Errorf("%q of %s is %q instead of %q; look for other site files there, and for includes from outside it",
		c.Figure, cmp.Or(c.Queue, "the cluster"), c.New, c.Old)
}

// SiteKeysFor returns the keys of yarn-site.xml that were planned along with a scheduler's file, if it is a plan's.
func SiteKeysFor(path string) (map[string]string, error) {
	p, err := Of(path)
	if p == nil {
		return nil, err
	}
	return p.SiteKeys, nil
}

// Of returns the plan that wrote a scheduler's file, or nil if none did.
func Of(path string) (*Plan, error) {
	dir, name := filepath.Split(path)
	_, err := os.Stat(filepath.Join(dir, DiffFile))
	if errors.Is(err, fs.ErrNotExist) || name != trace.CapacityFile && name != trace.FairFile {
		return nil, nil
	}
	return Read(dir)
}

// Fingerprint is the same for the queues of a site's file, of a version and of a trace's copy, if they are set alike.
func Fingerprint(queues *queueconf.Result) string {
	config := trace.ConfigOf(queues)
	maps.DeleteFunc(config.Properties, func(key, _ string) bool {
		isQueues := strings.HasPrefix(key, queueconf.CapacityPrefix+"root.") || queueconf.IsWindowKey(key)
		return queues.Scheduler.Policy == scheduler.Fair || !isQueues
	})
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q", config.Properties, config.Allocations)))
}
