// Package queueconf turns capacity-scheduler.xml, fair-scheduler.xml and the scheduler keys of yarn-site.xml into
// a scheduler.Config and a placement.Policy. It accepts and refuses what Hadoop does, and reports every fault.
package queueconf

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path/filepath"
	"strings"
	"time"

	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/queues/placement"
)

// ClassKey chooses the scheduler.
const ClassKey = "yarn.resourcemanager.scheduler.class"

const (
	allocationFileKey = "yarn.scheduler.fair.allocation.file"
	maxQueues         = 100_000
)

// Result is a valid configuration.
type Result struct {
	Scheduler *scheduler.Config
	Placement *placement.Policy
	Warnings  conf.Problems
	// Site and Files are what was read: Parse gives the same Result from them.
	Site  *conf.Config
	Files Files
}

// Files is the scheduler's own file with those that it refers to. The zero Files stands for no file.
type Files struct {
	Main    string            `json:"main,omitempty"`
	Content map[string][]byte `json:"content,omitempty"`
}

// Text returns Files that hold one document.
func Text(name, xml string) Files { return Files{name, map[string][]byte{name: []byte(xml)}} }

// Invalid is the error for a configuration that cannot be used. It holds the warnings too.
type Invalid struct{ Problems conf.Problems }

func (e *Invalid) Error() string { return e.Problems.Err().Error() }

// Path returns where the site's scheduler keeps its file, which need not exist. It is "" if there is no such place.
func Path(site *conf.Config) string {
	name := ""
	switch policyOf(site.Reader()) {
	case scheduler.Capacity:
		name = "capacity-scheduler.xml"
	case scheduler.Fair:
		name = site.String(allocationFileKey, "fair-scheduler.xml")
		if local, ok := strings.CutPrefix(name, "file:"); ok {
			name = filepath.Clean(local)
		}
	}
	if site.Dir() == "" && !filepath.IsAbs(name) {
		return ""
	}
	return site.Path(name)
}

// Load reads the site's scheduler file. If there is none, the defaults apply. The error is an *Invalid.
func Load(site *conf.Config) (*Result, error) { return parse(site, Path(site), nil, true) }

// Parse is Load for files in memory. It reads nothing from disk.
func Parse(site *conf.Config, files Files) (*Result, error) {
	return parse(site, files.Main, &files, false)
}

// loader is the state of one parse that both schedulers share.
type loader struct {
	*conf.Reader
	Result
	memory *Files // nil to read from disk
}

func parse(site *conf.Config, path string, memory *Files, optional bool) (*Result, error) {
	l := &loader{Reader: site.Clone().Reader(), memory: memory}
	policy := policyOf(l.Reader)
	l.Scheduler, l.Placement = &scheduler.Config{Policy: policy}, &placement.Policy{Scheduler: policy}
	l.Files.Content = map[string][]byte{}
	if err := l.open(path, optional); err != nil {
		return nil, &Invalid{append(l.Problems(), conf.ProblemsOf(err)...)}
	}
	explain := l.explainUnread
	switch policy {
	case scheduler.Capacity:
		c := loadCapacity(l)
		c.loadWindows(l)
		explain = c.explainUnread(l)
		l.Placement.Netgroups = capacityNetgroups(l)
	case scheduler.Fair:
		loadFair(l, nil).loadWindows(l)
	default:
		loadFIFO(l)
	}
	l.reportUnread(explain)
	problems := append(l.Config.Warnings()[len(site.Warnings()):], l.Problems()...).Sorted()
	if problems.Err() != nil {
		return nil, &Invalid{problems}
	}
	result := l.Result
	result.Site, result.Warnings = site, problems
	return &result, nil
}

// open reads the main file. Capacity's holds properties, which go over the site's.
func (l *loader) open(path string, optional bool) error {
	name := ""
	if l.Scheduler.Policy == scheduler.Fair {
		name = l.String(allocationFileKey, "")
	}
	if path == "" || l.Scheduler.Policy == scheduler.FIFO {
		return nil
	}
	_, err := l.read(path)
	switch missing := optional && errors.Is(err, fs.ErrNotExist); {
	case missing && strings.Contains(name, ":/") && !strings.HasPrefix(name, "file:"):
		l.Errorf(allocationFileKey, "%s is not a local file", name)
	case missing && filepath.IsAbs(strings.TrimPrefix(name, "file:")):
		l.Errorf(allocationFileKey, "%v", err)
	case missing && name != "":
		l.Warnf(allocationFileKey, "%s does not exist, so the defaults apply", path)
	case missing:
	case err != nil:
		return err
	default:
		l.Files.Main = path
		if l.Scheduler.Policy == scheduler.Capacity {
			return l.AddFrom(l.read, path)
		}
	}
	return nil
}

func (l *loader) read(path string) ([]byte, error) { return l.readAs(path, path) }

// readAs keeps a file under the name by which the configuration refers to it, which holds on any machine.
func (l *loader) readAs(name, path string) (data []byte, err error) {
	if data, ok := l.Files.Content[name]; ok {
		return data, nil
	}
	if l.memory == nil {
		data, err = conf.ReadFile(path)
	} else if data = l.memory.Content[name]; data == nil {
		err = &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	}
	if err == nil {
		l.Files.Content[name] = data
	}
	return data, err
}

func policyOf(r *conf.Reader) scheduler.Policy {
	return conf.Parse(r, ClassKey, scheduler.Capacity, func(class string) (scheduler.Policy, error) {
		for _, policy := range [...]scheduler.Policy{scheduler.Capacity, scheduler.Fair, scheduler.FIFO} {
			if strings.EqualFold(strings.TrimSuffix(conf.SimpleName(class), "Scheduler"), policy.String()) {
				return policy, nil
			}
		}
		return 0, fmt.Errorf("%q is none of CapacityScheduler, FairScheduler and FifoScheduler", class)
	})
}

// cluster reads the settings that all three schedulers have.
func (l *loader) cluster() {
	c := l.Scheduler
	c.Types = l.ResourceTypes()
	sizes := l.Allocation(c.Types)
	c.MinAllocation, c.Increment, c.MaxAllocation = sizes.Minimum, sizes.Minimum, sizes.Maximum
	step := "minimum"
	if c.Policy == scheduler.Fair {
		c.Increment, step = sizes.Increment, "increment"
	}
	for _, typ := range c.Types {
		if key := l.AllocationKey(typ, "increment"); c.Policy != scheduler.Fair && l.Has(key) {
			l.Warnf(key, "has no effect under the %s scheduler, which rounds to the minimum allocation", c.Policy)
		}
	}
	for _, i := range [...]int{resource.Memory, resource.VCores} {
		if c.Increment[i] == 0 && (i == resource.Memory || c.Policy != scheduler.FIFO) {
			l.Errorf(l.AllocationKey(c.Types[i], step), "must be more than 0")
		}
	}
	c.HeartbeatMs = int64(l.IntIn("yarn.resourcemanager.nodemanagers.heartbeat-interval-ms", 1000, 1, math.MaxInt32))
	c.MaxApplications, c.MaxRunningAppsPerUser = scheduler.NoCountLimit, scheduler.NoCountLimit
	c.MaxRunningAppsByUser = map[string]int{}
	l.reclaim()

	const tagKey = "yarn.resourcemanager.application-tag-based-placement."
	if submitters := l.Strings(tagKey+"username.whitelist", ""); l.Bool(tagKey+"enable", false) {
		l.Placement.TagSubmitters = submitters
	}
	l.Placement.ACLsEnabled = l.Bool("yarn.acl.enable", true)
}

func (l *loader) milliseconds(key string, fallback int64) int64 {
	return l.Duration(key, time.Duration(fallback)*time.Millisecond, time.Millisecond).Milliseconds()
}

func secondsToMs(seconds int64) int64 { return conf.Times(seconds, time.Second).Milliseconds() }
