package trace

import (
	"encoding/xml"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/clew-project/clew/internal/base/recurring"
	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/queues/placement"
	"github.com/clew-project/clew/internal/queues/queueconf"
	"github.com/clew-project/clew/internal/record/chain"
)

// Anonymize gives users, groups, applications, tags, hosts and racks pseudonyms, in the records and in the
// configuration. A queue that is named after a user is renamed with the user. It calls open twice: the first
// reading collects the names.
func Anonymize(open func() (Trace, error)) (Trace, error) {
	t, err := open()
	if err != nil {
		return t, err
	}
	m := &masks{names: map[string]map[string]string{}}
	if _, err := m.config(t.Config); err != nil {
		return t, err
	}
	for r, err := range t.Records {
		if err != nil {
			return t, err
		}
		m.record(r)
	}
	if err := m.findLinks(t.TagPrefix()); err != nil {
		return t, err
	}
	m.assign()
	if t, err = open(); err != nil {
		return t, err
	}
	records := t.Records
	t.Records = func(yield func(Record, error) bool) {
		for r, err := range records {
			if !yield(m.record(r), err) {
				return
			}
		}
	}
	t.Notes = []string{"Users, groups, applications, tags, hosts and racks have pseudonyms."}
	t.Config, err = m.config(t.Config)
	return t, err
}

// masks first collects names by kind and then, after assign, replaces them.
type masks struct {
	names    map[string]map[string]string
	assigned bool
	apps     int
	jobs     []chain.Job
	links    map[int]maskedLinks
}

const (
	userKind = "user"
	jobKind  = "job"
)

func (m *masks) mask(kind, name string) string {
	switch {
	case name == "" || name == "*" || strings.HasPrefix(name, "%"): // a wildcard, or a mapping's variable
		return name
	case m.assigned:
		return m.names[kind][name]
	case m.names[kind] == nil:
		m.names[kind] = map[string]string{}
	}
	m.names[kind][name] = ""
	return name
}

// assign numbers the names in their own order, because the scheduler breaks some ties by name.
func (m *masks) assign() {
	for kind, names := range m.names {
		digits := len(strconv.Itoa(len(names)))
		for i, name := range slices.Sorted(maps.Keys(names)) {
			names[name] = fmt.Sprintf("%s-%0*d", kind, digits, i+1)
		}
	}
	keepJobsApart(m.names[jobKind])
	m.assigned, m.apps = true, 0
}

// keepJobsApart adds letters that only the runs of one recurring job share. Numbers alone would make all applications
// runs of the same job, and lending judges a container by those of earlier runs.
func keepJobsApart(pseudonyms map[string]string) {
	numbers := map[string]int64{}
	toLetter := func(digit rune) rune { return 'a' + digit - '0' }
	for _, name := range slices.Sorted(maps.Keys(pseudonyms)) {
		pattern := recurring.Pattern(name)
		if numbers[pattern] == 0 {
			numbers[pattern] = int64(len(numbers) + 1)
		}
		pseudonyms[name] += "-" + strings.Map(toLetter, strconv.FormatInt(numbers[pattern], 10))
	}
}

func (m *masks) record(r Record) Record {
	switch {
	case r.App != nil:
		m.apps++
		a := *r.App
		m.declareLinks(&a, m.apps-1)
		a.ID, a.Name = maskedID(m.apps-1), m.mask(jobKind, a.Name)
		a.User, a.Queue = m.mask(userKind, a.User), m.queue(a.Queue)
		a.Tags = slices.Clone(a.Tags)
		for i, tag := range a.Tags {
			if !slices.Contains(ownTags, tag) {
				a.Tags[i] = m.mask("tag", tag)
			}
		}
		r.App = &a
	case r.Node != nil:
		n := *r.Node
		n.ID = m.mask("node", n.ID)
		if n.Rack != "" {
			n.Rack = "/" + m.mask("rack", n.Rack)
		}
		r.Node = &n
	case r.Gap != nil:
		r.Gap = &Gap{FromMs: r.Gap.FromMs, ToMs: r.Gap.ToMs} // its reason may quote a path or a host
	}
	return r
}

// The tags that change how an application is recorded or scheduled.
const (
	ElasticTag = "clew.elastic"
	RigidTag   = "clew.rigid"
)

var ownTags = []string{"clew.costly", ElasticTag, RigidTag, cluster.NoLendingTag}

func (m *masks) queue(path string) string { return mapParts(path, ".", m.queueName) }

// queueName renames a queue after a user or a group. Placement rules spell a dot in such a name as _dot_.
func (m *masks) queueName(name string) string {
	if name == "root" || name == "default" || !m.assigned {
		return name
	}
	for _, kind := range []string{userKind, "group"} {
		if mask := m.names[kind][strings.ReplaceAll(name, "_dot_", ".")]; mask != "" {
			return mask
		}
	}
	return name
}

func mapParts(text, separator string, change func(string) string) string {
	parts := strings.Split(text, separator)
	for i, part := range parts {
		parts[i] = change(strings.TrimSpace(part))
	}
	return strings.Join(parts, separator)
}

func (m *masks) list(kind, names string) string {
	return mapParts(names, ",", func(name string) string { return m.mask(kind, name) })
}

func (m *masks) acl(text string) string {
	users, groups, both := strings.Cut(text, " ")
	if !both {
		return m.list(userKind, users)
	}
	return m.list(userKind, users) + " " + m.list("group", groups)
}

func (m *masks) config(c *Config) (*Config, error) {
	if c == nil {
		return nil, nil
	}
	masked := &Config{Properties: map[string]string{}}
	for key, value := range c.Properties {
		if key, value = m.property(key, value); key != "" {
			masked.Properties[key] = value
		}
	}
	if c.Allocations != "" {
		root, err := conf.ParseXML(FairFile, []byte(c.Allocations))
		if err != nil {
			return nil, err
		}
		var text strings.Builder
		m.element(&text, root, "")
		masked.Allocations = text.String()
	}
	return masked, nil
}

// property returns an empty key for a setting that has names in a free form, and that no replay depends on.
func (m *masks) property(key, value string) (string, string) {
	for _, mark := range []string{"mapping-rule-", "queue-placement-rules", "priority-mappings", "acl_application_max_priority"} {
		if strings.Contains(key, mark) {
			return "", ""
		}
	}
	switch {
	case strings.Contains(key, ".acl_"):
		value = m.acl(value)
	case strings.HasSuffix(key, ".whitelist"):
		value = m.list(userKind, value)
	case strings.HasSuffix(key, ".queues"):
		value = mapParts(value, ",", m.queueName)
	case strings.HasSuffix(key, ".queue-mappings"):
		value = mapParts(strings.Join(conf.SplitList(value), ","), ",", m.mapping)
	}
	return m.key(key), value
}

func (m *masks) mapping(rule string) string {
	parts := strings.Split(mapParts(rule, ":", strings.TrimSpace), ":")
	if len(parts) != 3 {
		return ""
	}
	kind := map[string]string{"u": userKind, "g": "group"}[parts[0]]
	return parts[0] + ":" + m.mask(kind, parts[1]) + ":" + m.queue(parts[2])
}

// key renames the user that a key is about, and the queues in it.
func (m *masks) key(key string) string {
	for _, around := range [][2]string{{".user-settings.", ".weight"}, {queueconf.CapacityPrefix + "user.", ".max-parallel-apps"}} {
		before, rest, _ := strings.Cut(key, around[0])
		if user, ok := strings.CutSuffix(rest, around[1]); ok {
			key = before + around[0] + m.mask(userKind, user) + around[1]
		}
	}
	prefix, rest, ok := strings.Cut(key, ".root.")
	if !ok {
		return key
	}
	path, setting := placement.Split(rest)
	if path == "" {
		return key
	}
	return prefix + ".root." + m.queue(path) + "." + setting
}

// element writes a Fair Scheduler element again, which also drops the file's comments.
func (m *masks) element(out *strings.Builder, e *conf.Element, indent string) {
	out.WriteString(indent + "<" + e.Name)
	for _, attr := range e.Attrs {
		switch name := attr.Name.Local; {
		case e.Name == "user" && name == "name":
			attr.Value = m.mask(userKind, attr.Value)
		case e.Name != "rule" && name == "name", name == "queue":
			attr.Value = m.queue(attr.Value)
		}
		out.WriteString(" " + attr.Name.Local + `="`)
		_ = xml.EscapeText(out, []byte(attr.Value))
		out.WriteString(`"`)
	}
	out.WriteString(">")
	switch {
	case len(e.Children) > 0:
		out.WriteString("\n")
		for _, child := range e.Children {
			m.element(out, child, indent+"  ")
		}
		out.WriteString(indent)
	case strings.HasPrefix(e.Name, "acl"):
		_ = xml.EscapeText(out, []byte(m.acl(e.Text)))
	default:
		_ = xml.EscapeText(out, []byte(strings.TrimSpace(e.Text)))
	}
	out.WriteString("</" + e.Name + ">\n")
}
