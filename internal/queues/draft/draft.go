// Package draft lists the figures of queues as the site's files spell them, and writes new ones into those files.
package draft

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/queues/queueconf"
	"github.com/clew-project/clew/internal/queues/versions"
)

const (
	maxEdits      = 2000
	maxValueBytes = 256
)

// ErrFIFO is the error for a scheduler that has nothing to edit.
var ErrFIFO = errors.New("the FIFO scheduler has one queue, with no guarantee or limit to change")

// Kind is one of the figures that a queue has.
type Kind struct {
	// Name is the last part of Capacity's key, or Fair's element.
	Name    string `json:"name"`
	Title   string `json:"title"`
	Example string `json:"example"`

	setting   scheduler.Setting
	leafOnly  bool
	partition bool // whether it can differ by partition
}

// minResources is the one figure that the scheduler has no Setting for, since it never blocks a grant.
const minResources = "minResources"

var kinds = map[scheduler.Policy][]Kind{
	scheduler.Capacity: {
		{"capacity", "Guarantee", "40, 2w or [memory=65536,vcores=16]", scheduler.SettingCapacity, false, true},
		{"maximum-capacity", "Maximum", "80 or [memory=65536,vcores=16]", scheduler.SettingMaximum, false, true},
		{"user-limit-factor", "User limit factor", "2, or -1 for none", scheduler.SettingUserLimitFactor, true, false},
		{"minimum-user-limit-percent", "Least for a user, %", "25", scheduler.SettingMinUserLimit, true, false},
		{"maximum-am-resource-percent", "AM share", "0.2", scheduler.SettingAMShare, true, true},
		{"max-parallel-apps", "Running apps", "50", scheduler.SettingQueueRunningApps, false, false},
	},
	scheduler.Fair: {
		{"weight", "Weight", "2", scheduler.SettingCapacity, false, false},
		{minResources, "Minimum", "65536 mb, 16 vcores", scheduler.NoSetting, false, false},
		{"maxResources", "Maximum", "50% or 65536 mb, 16 vcores", scheduler.SettingMaximum, false, false},
		{"maxAMShare", "AM share", "0.5, or -1 for none", scheduler.SettingAMShare, true, false},
		{"maxRunningApps", "Running apps", "50", scheduler.SettingQueueRunningApps, false, false},
	},
}

// Sheet is the figures of one parent's children, in one partition.
type Sheet struct {
	Kinds  []Kind  `json:"kinds"`
	Parent string  `json:"parent"`
	Queues []Queue `json:"queues"`
	// Parents are all the queues that have configured children, and Partitions those that the files have keys for.
	Parents    []string `json:"parents"`
	Partitions []string `json:"partitions"`
}

// Queue is one row of a Sheet.
type Queue struct {
	Path string `json:"path"`
	// Figures are by the name of their Kind. A parent lacks those of a leaf.
	Figures map[string]scheduler.Source `json:"figures"`
	// Windows names, for each figure, the windows that have a value of their own, which no edit changes.
	Windows map[string][]string `json:"windows,omitempty"`
}

// Edit gives a figure a new value. An empty one removes the queue's own setting, so that the general one applies.
type Edit struct {
	Queue     string `json:"queue"`
	Partition string `json:"partition"`
	Name      string `json:"name"`
	Value     string `json:"value"`
}

// Base is the configuration that a change starts from.
type Base struct {
	*queueconf.Result
	// paths are those of the configured queues, in the order of the tree.
	paths      []string
	queues     map[string]*scheduler.QueueConfig
	partitions map[string]bool
	// written holds the elements of Fair's file.
	written map[string]map[string]scheduler.Source
}

// Of prepares a configuration for editing.
func Of(config *queueconf.Result) (*Base, error) {
	b := &Base{Result: config, queues: map[string]*scheduler.QueueConfig{}, partitions: map[string]bool{"": true}}
	if config.Scheduler.Policy == scheduler.FIFO {
		return nil, ErrFIFO
	}
	b.add("root", config.Scheduler.Root)
	if !b.isFair() || config.Files.Main == "" {
		return b, nil
	}
	var err error
	b.written, err = queueconf.ReadAllocations(config.Files.Main, config.Files.Content[config.Files.Main])
	return b, err
}

func (b *Base) isFair() bool { return b.Scheduler.Policy == scheduler.Fair }

func (b *Base) add(path string, q *scheduler.QueueConfig) {
	b.paths = append(b.paths, path)
	b.queues[path] = q
	for label := range q.Quotas {
		b.partitions[label] = true
	}
	for _, child := range q.Children {
		b.add(path+"."+child.Name, child)
	}
}

// Sheet returns the children of the nearest queue, at or above the given one, that has configured children.
func (b *Base) Sheet(queue, partition string) (*Sheet, error) {
	if !b.partitions[partition] {
		return nil, fmt.Errorf("no queue has figures for the partition %.100q", partition)
	}
	s := &Sheet{Kinds: kinds[b.Scheduler.Policy], Parent: "root", Partitions: slices.Sorted(maps.Keys(b.partitions))}
	for _, path := range b.paths {
		if len(b.queues[path].Children) == 0 {
			continue
		}
		s.Parents = append(s.Parents, path)
		if strings.HasPrefix(queue+".", path+".") {
			s.Parent = path
		}
	}
	for _, child := range b.queues[s.Parent].Children {
		s.Queues = append(s.Queues, b.row(s.Parent+"."+child.Name, partition))
	}
	return s, nil
}

func (b *Base) row(path, partition string) Queue {
	row := Queue{Path: path, Figures: map[string]scheduler.Source{}, Windows: map[string][]string{}}
	for _, kind := range kinds[b.Scheduler.Policy] {
		if !kind.appliesTo(b.queues[path], partition) {
			continue
		}
		row.Figures[kind.Name] = b.figure(kind, path, partition)
		windows := b.windowsOver(kind, path, partition)
		if windows != nil {
			row.Windows[kind.Name] = windows
		}
	}
	return row
}

// windowsOver returns the windows that set a figure, by name.
func (b *Base) windowsOver(kind Kind, path, partition string) []string {
	table := b.Scheduler.Timetable
	if table == nil {
		return nil
	}
	sets := map[string]bool{}
	for _, w := range table.Windows {
		_, isWritten := b.written[path][queueconf.WindowElement(queueconf.InWindow(w.Name, kind.Name))]
		if isWritten {
			sets[w.Name] = true
		}
	}
	for _, variant := range table.Variants {
		if !b.isFair() {
			sets[variant.Source(kind.setting, path, partition, "").Window] = true
		}
	}
	delete(sets, "")
	return slices.Sorted(maps.Keys(sets))
}

func (k Kind) appliesTo(q *scheduler.QueueConfig, partition string) bool {
	isLeaf := !q.Parent && !q.ManagedParent && len(q.Children) == 0
	return (isLeaf || !k.leafOnly) && (partition == "" || k.partition)
}

func (b *Base) figure(kind Kind, path, partition string) scheduler.Source {
	if kind.Name != minResources {
		return b.Scheduler.Source(kind.setting, path, partition, "")
	}
	source := b.written[path][minResources]
	source.Key = "<" + minResources + "> of " + path
	source.Value = cmp.Or(source.Value, "none")
	return source
}

// kindOf checks that an edit names a figure that the queue has.
func (b *Base) kindOf(e Edit) (Kind, error) {
	all := kinds[b.Scheduler.Policy]
	at := slices.IndexFunc(all, func(k Kind) bool { return k.Name == e.Name })
	switch {
	case b.queues[e.Queue] == nil:
		return Kind{}, fmt.Errorf("the queue %.200q is not configured", e.Queue)
	case !b.partitions[e.Partition]:
		return Kind{}, fmt.Errorf("no queue has figures for the partition %.100q", e.Partition)
	case at < 0 || !all[at].appliesTo(b.queues[e.Queue], e.Partition):
		return Kind{}, fmt.Errorf("%s has no figure %.100q to edit", e.Queue, e.Name)
	// A variable would show any key of the site in an error, and be expanded differently elsewhere.
	case len(e.Value) > maxValueBytes || strings.Contains(e.Value, "${") || strings.ContainsFunc(e.Value, unicode.IsControl):
		return Kind{}, fmt.Errorf("%s of %s: write a figure such as %s", e.Name, e.Queue, all[at].Example)
	}
	return all[at], nil
}

// Draft is a base with edits made. Its files keep their comments and layout.
type Draft struct {
	Content versions.Content
	// Settings are the new values, by Capacity's key or Fair's element.
	Settings map[string]string
}

// Edit writes the edits into the files. It does not check that they make a valid configuration.
func (b *Base) Edit(edits []Edit) (*Draft, error) {
	if len(edits) > maxEdits {
		return nil, fmt.Errorf("a change is limited to %d figures", maxEdits)
	}
	d := &Draft{Content: versions.ContentOf(b.Result), Settings: map[string]string{}}
	elements := map[string]map[string]string{}
	for _, e := range edits {
		e.Value = strings.TrimSpace(e.Value)
		kind, err := b.kindOf(e)
		if err != nil {
			return nil, err
		}
		d.Settings[b.figure(kind, e.Queue, e.Partition).Key] = e.Value
		if elements[e.Queue] == nil {
			elements[e.Queue] = map[string]string{}
		}
		elements[e.Queue][e.Name] = e.Value
	}
	files, err := b.editableFiles()
	if err != nil {
		return nil, err
	}
	d.Content.Files = files
	if b.isFair() {
		files.Content[files.Main], err = queueconf.EditAllocations(files.Content[files.Main], elements)
	} else {
		d.Content, err = d.Content.Mutate(versions.Mutation{Global: d.Settings})
	}
	return d, err
}

// editableFiles returns a copy of the files, with the main one in UTF-8.
func (b *Base) editableFiles() (queueconf.Files, error) {
	files := queueconf.Files{Main: b.Files.Main, Content: maps.Clone(b.Files.Content)}
	var err error
	if files.Main != "" {
		files.Content[files.Main], err = queueconf.AsUTF8(files.Content[files.Main])
	} else if b.isFair() {
		files = queueconf.Text("fair-scheduler.xml", "<allocations>\n</allocations>\n")
	}
	return files, err
}

// Parse validates a draft, and checks that each new value is the one in force. A key that the site has made final
// would otherwise leave a change that changes nothing.
func (b *Base) Parse(d *Draft, edits []Edit) (*queueconf.Result, error) {
	next, err := d.Content.Parse(b.Site)
	if err != nil {
		return nil, err
	}
	after, err := Of(next)
	if err != nil {
		return nil, err
	}
	for _, e := range edits {
		kind, err := after.kindOf(e)
		if err != nil && strings.TrimSpace(e.Value) == "" { // a partition's last key has gone
			continue
		} else if err != nil {
			return nil, err
		}
		got := after.figure(kind, e.Queue, e.Partition)
		wanted := d.Settings[got.Key]
		if wanted != "" && got.Value != wanted {
			return nil, fmt.Errorf("%s stays %s, as %s:%d has it: change it there", got.Key, got.Value, got.File, got.Line)
		}
	}
	return next, nil
}
