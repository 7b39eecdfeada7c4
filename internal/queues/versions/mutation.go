package versions

import (
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/queues/placement"
	"github.com/clew-project/clew/internal/queues/queueconf"
)

// Mutation is a change to Capacity's keys, as Hadoop's scheduler-conf API has it. An empty value removes a key.
type Mutation struct {
	Remove      []string
	Add, Update []QueueKeys
	Global      map[string]string
}

// QueueKeys are keys of one queue, without the prefix and the path.
type QueueKeys struct {
	Queue  string
	Params map[string]string
}

// editable returns content that has a file. With none, the default queue is in force, and a change starts from that.
func (c Content) editable() Content {
	if c.Files.Main == "" {
		keys := conf.New()
		if !slices.ContainsFunc(c.Site, func(p conf.Property) bool { return p.Key == queuesKey("root") }) {
			keys = conf.Of(map[string]string{queuesKey("root"): "default", queueconf.CapacityPrefix + "root.default.capacity": "100"})
		}
		c.Files = queueconf.Text("capacity-scheduler.xml", string(keys.XML()))
	}
	return c
}

// Properties returns the keys of a Capacity version.
func (c Content) Properties() (*conf.Config, error) {
	c, keys := c.editable(), c.Over(conf.New())
	return keys, keys.AddFrom(func(name string) ([]byte, error) {
		if data, ok := c.Files.Content[name]; ok {
			return data, nil
		}
		return nil, fs.ErrNotExist
	}, c.Files.Main)
}

// Mutate returns a Capacity version with a mutation made. The files keep their comments and layout.
func (c Content) Mutate(mutation Mutation) (Content, error) {
	keys, err := c.Properties()
	if err != nil {
		return c, err
	}
	e := keyEdits{keys, map[string]bool{}}
	if err := e.make(mutation); err != nil {
		return c, err
	}
	set, touched := map[string]string{}, slices.Collect(maps.Keys(e.touched))
	for _, key := range touched {
		if value, ok := keys.Raw(key); ok {
			set[key] = value
		}
	}
	c = c.editable()
	next := Content{queueconf.Files{Main: c.Files.Main, Content: maps.Clone(c.Files.Content)},
		slices.DeleteFunc(slices.Clone(c.Site), func(p conf.Property) bool { return e.touched[p.Key] })}
	for name, data := range c.Files.Content {
		// The keys leave the included files, and the JSON of the mapping rules is not XML.
		if edited, err := queueconf.EditProperties(data, nil, touched); err == nil {
			next.Files.Content[name] = edited
		}
	}
	next.Files.Content[c.Files.Main], err = queueconf.EditProperties(c.Text(), set, touched)
	return next, err
}

type keyEdits struct {
	keys    *conf.Config
	touched map[string]bool
}

func queuesKey(path string) string { return queueconf.CapacityPrefix + path + ".queues" }

func (e keyEdits) set(prefix string, params map[string]string) {
	for key, value := range params {
		if e.touched[prefix+key] = true; value == "" {
			e.keys.Unset(prefix + key)
		} else {
			e.keys.Set(prefix+key, value)
		}
	}
}

// setChildren drops the ordering policy of a queue that turns from leaf to parent or back, since they take different ones.
func (e keyEdits) setChildren(parent string, names []string) {
	params := map[string]string{"queues": strings.Join(names, ",")}
	if len(names) == 0 || !e.keys.Has(queuesKey(parent)) {
		params["ordering-policy"] = ""
	}
	e.set(queueconf.CapacityPrefix+parent+".", params)
}

func (e keyEdits) make(mutation Mutation) error {
	for _, path := range mutation.Remove {
		parent, name := placement.Split(path)
		siblings := e.keys.Strings(queuesKey(parent), "")
		if !slices.Contains(siblings, name) {
			return fmt.Errorf("cannot remove queue %s: it is not configured", path)
		}
		e.setChildren(parent, slices.DeleteFunc(siblings, func(sibling string) bool { return sibling == name }))
		for _, key := range e.keysOf(path) {
			e.set("", map[string]string{key: ""})
		}
	}
	for _, added := range mutation.Add {
		parent, name := placement.Split(added.Queue)
		siblings := e.keys.Strings(queuesKey(parent), "")
		if !e.isConfigured(parent) || name == "" || slices.Contains(siblings, name) {
			return fmt.Errorf("cannot add queue %s: give the full path of a new child of a configured queue", added.Queue)
		}
		e.setChildren(parent, append(siblings, name))
		e.set(queueconf.CapacityPrefix+added.Queue+".", added.Params)
	}
	for _, updated := range mutation.Update {
		e.set(queueconf.CapacityPrefix+updated.Queue+".", updated.Params)
	}
	e.set("", mutation.Global)
	return nil
}

// keysOf returns the keys of a queue and of those below it: Capacity's, clew's own, and those in windows.
func (e keyEdits) keysOf(path string) []string {
	keys := slices.Concat(e.keys.Keys(queueconf.CapacityPrefix+path+"."), e.keys.Keys("clew.scheduler."+path+"."))
	for _, window := range e.keys.Strings(queueconf.WindowKey(queueconf.WindowList), "") {
		keys = append(keys, e.keys.Keys(queueconf.WindowKey(queueconf.InWindow(window, path+".")))...)
	}
	return keys
}

func (e keyEdits) isConfigured(path string) bool {
	parent, name := placement.Split(path)
	return path == "root" || slices.Contains(e.keys.Strings(queuesKey(parent), ""), name)
}
