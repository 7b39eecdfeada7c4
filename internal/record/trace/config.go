package trace

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/queues/queueconf"
)

// Config is the scheduler's configuration when a trace was made.
type Config struct {
	// Properties are those that the scheduler reads, with variables expanded, and Capacity's own among them.
	// Nothing else of the site's files is here.
	Properties map[string]string `json:"properties"`
	// Allocations is the Fair Scheduler's file.
	Allocations string `json:"allocations,omitempty"`
}

const (
	allocationFileKey = "yarn.scheduler.fair.allocation.file"
	ruleFileKey       = queueconf.CapacityPrefix + "mapping-rule-json-file"
	ruleTextKey       = queueconf.CapacityPrefix + "mapping-rule-json"
)

// ConfigOf makes a copy of a configuration that needs no other file.
func ConfigOf(queues *queueconf.Result) *Config {
	site := queues.Site
	c, files, all := &Config{Properties: map[string]string{}}, queues.Files, site.Clone()
	if queues.Scheduler.Policy == scheduler.Fair {
		c.Allocations = decoded(files.Content[files.Main])
	} else if files.Main != "" {
		_ = all.AddFrom(func(path string) ([]byte, error) { return files.Content[path], nil }, files.Main) // it has been read without fault before
	}
	keys := all.Asked(func(site *conf.Config) { _, _ = queueconf.Parse(site, files) })
	for _, key := range append(keys, all.Keys(queueconf.CapacityPrefix)...) {
		if value, ok := all.Lookup(key); ok {
			c.Properties[key] = value
		}
	}
	if path := c.Properties[ruleFileKey]; path != "" && c.Properties[ruleTextKey] == "" {
		c.Properties[ruleTextKey] = decoded(files.Content[site.Path(strings.TrimSpace(path))])
	}
	if queues.Scheduler.Timetable == nil {
		c.dropWindows()
	}
	delete(c.Properties, ruleFileKey)
	delete(c.Properties, allocationFileKey)
	return c
}

// dropWindows is for the files of a cluster that does not apply their windows, so that no replay of it does.
func (c *Config) dropWindows() {
	maps.DeleteFunc(c.Properties, func(key, _ string) bool { return queueconf.IsWindowKey(key) })
	c.Allocations = queueconf.WithoutWindowElements(c.Allocations)
}

func decoded(data []byte) string {
	text, _ := conf.DecodeText(data)
	return string(text)
}

// Files returns the configuration as the files of a directory.
func (c *Config) Files() map[string][]byte {
	var site, capacity []conf.Property
	_, hasQueues := c.Properties[queueconf.CapacityPrefix+"root.queues"] // a file without them is refused
	for _, key := range slices.Sorted(maps.Keys(c.Properties)) {
		if p := (conf.Property{Key: key, Value: c.Properties[key]}); hasQueues && strings.HasPrefix(key, queueconf.CapacityPrefix) {
			capacity = append(capacity, p)
		} else {
			site = append(site, p)
		}
	}
	files := map[string][]byte{SiteFile: conf.MarshalXML(site)}
	if c.Allocations != "" {
		files[FairFile] = []byte(c.Allocations)
	} else if capacity != nil {
		files[CapacityFile] = conf.MarshalXML(capacity)
	}
	return files
}

// The names that Hadoop gives the files.
const (
	SiteFile     = "yarn-site.xml"
	CapacityFile = "capacity-scheduler.xml"
	FairFile     = "fair-scheduler.xml"
)

// Load parses the configuration.
func (c *Config) Load() (*queueconf.Result, error) {
	site, files := conf.New(), queueconf.Files{Content: c.Files()}
	if err := site.AddXML(SiteFile, files.Content[SiteFile]); err != nil {
		return nil, err
	}
	for _, name := range []string{CapacityFile, FairFile} {
		if files.Content[name] != nil {
			files.Main = name
		}
	}
	return queueconf.Parse(site, files)
}

// WriteDir writes the configuration into a directory that does not hold any of its files yet.
func (c *Config) WriteDir(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	files := c.Files()
	for name := range files {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			return &os.PathError{Op: "create", Path: filepath.Join(dir, name), Err: os.ErrExist}
		}
	}
	for name, data := range files {
		if err := conf.ReplaceFile(filepath.Join(dir, name), data, 0o644); err != nil {
			return err
		}
	}
	return nil
}
