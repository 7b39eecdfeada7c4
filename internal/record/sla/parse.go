package sla

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/unicode/norm"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/queues/placement"
)

const (
	version      = "1"
	maxFileBytes = 1 << 20
	maxSLAs      = 1000
)

// Load reads an SLA file.
func Load(path string) (*File, error) {
	data, err := conf.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

// Parse reads an SLA file from memory. The error lists every fault, each with the name and a line.
// A file that names no zone is read in this machine's.
func Parse(name string, data []byte) (*File, error) { return parseIn(name, data, human.LocalZone()) }

// Text returns what the file was read from.
func (f *File) Text() []byte { return f.text }

func parseIn(name string, data []byte, zone *time.Location) (*File, error) {
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("%s: an SLA file may have %d bytes at most", name, maxFileBytes)
	}
	var document, second yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	switch err := decoder.Decode(&document); {
	case errors.Is(err, io.EOF):
		return nil, fmt.Errorf("%s is empty: it needs a list of slas", name)
	case err != nil:
		return nil, fmt.Errorf("%s: %w%s", name, err, syntaxHint(data))
	case !errors.Is(decoder.Decode(&second), io.EOF) && (len(second.Content) == 0 || second.Content[0].Tag != "!!null"):
		return nil, fmt.Errorf("%s: it holds more than one YAML document", name)
	}
	p := &parser{File: &File{Name: name, Zone: zone, text: data}}
	p.file(document.Content[0])
	if err := p.problems.Err(); err != nil {
		return nil, err
	}
	return p.File, nil
}

func syntaxHint(data []byte) string {
	for _, h := range [][2]string{
		{"```", "remove the ``` lines"}, {"\t", "indent with spaces, not tabs"},
		{"\u00a0", "the file holds a no-break space"}, {": *", "put a pattern that starts with * in quotes"},
	} {
		if bytes.Contains(data, []byte(h[0])) {
			return " (" + h[1] + ")"
		}
	}
	return ""
}

type parser struct {
	*File
	problems conf.Problems
}

func (p *parser) errorf(at *yaml.Node, key, format string, args ...any) {
	if len(p.problems) < 100 {
		p.problems = append(p.problems, conf.Problem{Origin: conf.Origin{File: p.Name, Line: at.Line}, Key: key, Message: fmt.Sprintf(format, args...)})
	}
}

// fields is a mapping, by the proper spelling of its keys.
type fields map[string]*yaml.Node

// fields reads a mapping with the given keys, in any letter case and with any separator, or with none given any keys.
func (p *parser) fields(n *yaml.Node, what string, keys ...string) fields {
	found := fields{}
	if n = cmp.Or(n.Alias, n); n.Kind != yaml.MappingNode {
		p.errorf(n, what, "needs lines of the form key: value, with a plain space after the colon")
		return found
	}
	for pair := range slices.Chunk(n.Content, 2) {
		key := human.Clean(pair[0].Value)
		if i := slices.IndexFunc(keys, func(k string) bool { return human.Key(k) == human.Key(key) }); i >= 0 {
			key = keys[i]
		} else if keys != nil {
			p.errorf(pair[0], key, "is not a key of %s%s", what, cmp.Or(conf.Suggest(key, keys), ", which has "+strings.Join(keys, ", ")))
			continue
		}
		if found[key] != nil {
			p.errorf(pair[0], key, "is given twice")
		}
		found[key] = cmp.Or(pair[1].Alias, pair[1])
	}
	return found
}

// value reads a key's scalar, or returns the fallback if the key is missing or wrong.
func value[T any](p *parser, f fields, key string, fallback T, parse func(string) (T, error)) T {
	n := f[key]
	if n == nil {
		return fallback
	}
	if n.Kind != yaml.ScalarNode || n.Tag == "!!null" || human.Clean(n.Value) == "" {
		p.errorf(n, key, "needs one value")
		return fallback
	}
	parsed, err := parse(norm.NFC.String(strings.TrimSpace(n.Value)))
	if err != nil {
		p.errorf(n, key, "%v", err)
		return fallback
	}
	return parsed
}

func (p *parser) list(f fields, key string) []*yaml.Node {
	n := f[key]
	switch {
	case n == nil || n.Tag == "!!null":
		return nil
	case n.Kind != yaml.SequenceNode:
		p.errorf(n, key, "needs a list, each item starting with a dash")
		return nil
	}
	return n.Content
}

func verbatim(text string) (string, error) { return text, nil }

func queueName(text string) (string, error) {
	name := human.Clean(text)
	if slices.Contains(strings.Split(name, "."), "") {
		return "", fmt.Errorf("%q is not a queue's name: it has a stray dot", text)
	}
	return name, nil
}

func (p *parser) file(n *yaml.Node) {
	f := p.fields(n, "an SLA file", "version", "zone", "slas", "incidents", "plan", "accept")
	if v := value(p, f, "version", version, verbatim); v != version {
		p.errorf(f["version"], "version", "is %s, and this clew reads version %s", v, version)
	}
	p.Zone, p.namesZone = value(p, f, "zone", p.Zone, human.Zone), f["zone"] != nil
	items := p.list(f, "slas")
	if (len(items) == 0 || len(items) > maxSLAs) && len(p.problems) == 0 {
		p.errorf(n, "slas", "needs from 1 to %d items", maxSLAs)
	}
	for _, item := range items[:min(len(items), maxSLAs)] {
		p.sla(item)
	}
	for _, item := range p.list(f, "incidents") {
		p.incident(item)
	}
	p.accept(f["accept"])
	if f["plan"] != nil {
		p.bounds(f["plan"])
	}
}

var measures = []Measure{Wait, TotalWait, CompleteWithin, FinishBy}

func (p *parser) sla(n *yaml.Node) {
	before := len(p.problems)
	f := p.fields(n, "an SLA", "name", "queue", "app", "tag", "chain", "jobs", "window", "zone", "percentile", string(Wait), string(TotalWait), string(CompleteWithin), string(FinishBy))
	s := &SLA{
		Line: n.Line, Queue: value(p, f, "queue", "", queueName), Tag: value(p, f, "tag", "", verbatim), App: value(p, f, "app", nil, parsePattern),
		Window: value(p, f, "window", nil, parseWindow), Zone: value(p, f, "zone", p.Zone, human.Zone), Percentile: value(p, f, "percentile", 95, parsePercentile),
	}
	s.namesZone = p.namesZone || f["zone"] != nil
	s.Chain = p.chain(n, f)
	s.Name = value(p, f, "name", cmp.Or(value(p, f, "chain", s.Tag, verbatim), value(p, f, "app", s.Queue, verbatim)), verbatim)
	given := slices.DeleteFunc(slices.Clone(measures), func(m Measure) bool { return f[string(m)] == nil })
	switch {
	case len(p.problems) > before:
		return
	case len(given) != 1:
		p.errorf(n, s.Name, "an SLA needs exactly one of wait, total-wait, complete-within and finish-by")
		return
	case s.Queue == "" && s.Tag == "" && s.App == nil && s.Chain == nil:
		p.errorf(n, s.Name, "an SLA needs a queue, an app, a tag or a chain; for all applications write queue: root")
	case slices.ContainsFunc(p.SLAs, func(other *SLA) bool { return other.Name == s.Name }):
		p.errorf(n, s.Name, "another SLA has this name; give each its own")
	}
	parse := parseDuration
	if s.Measure = given[0]; s.Measure == FinishBy {
		parse = parseClock
	}
	s.LimitMs = value(p, f, string(s.Measure), 0, parse)
	p.SLAs = append(p.SLAs, s)
}

func parseDuration(text string) (int64, error) { return human.LikelyPoint.DurationMs(text, 0) }

func parsePercentile(text string) (float64, error) {
	n, err := human.LikelyPoint.Number(strings.Trim(strings.ToLower(text), "p%"))
	if err != nil || n <= 1 || n > 100 {
		return 0, fmt.Errorf("%q is not a percentile such as 95 or 99.9", text)
	}
	return n, nil
}

// parsePattern reads a pattern for a whole name, in which * is any text and ? any character.
func parsePattern(text string) (*regexp.Regexp, error) {
	return regexp.Compile("(?s)^" + strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(text)) + "$")
}

func parseClock(text string) (int64, error) {
	clean := strings.ToUpper(strings.ReplaceAll(human.Clean(text), " ", ""))
	if clean == "24:00" {
		return 0, nil
	}
	for _, layout := range []string{"15:04", "15:04:05", "3:04PM", "3PM"} {
		if t, err := time.Parse(layout, clean); err == nil {
			return clockMs(t), nil
		}
	}
	return 0, fmt.Errorf("%q is not a time of day such as 06:30", text)
}

func parseWindow(text string) (*Window, error) {
	from, to, _ := strings.Cut(strings.NewReplacer("–", "-", "—", "-", "..", "-", " to ", "-").Replace(text), "-")
	fromMs, fromErr := parseClock(from)
	toMs, toErr := parseClock(to)
	if fromErr != nil || toErr != nil {
		return nil, fmt.Errorf("%q is not a part of the day such as 01:00-03:30", text)
	}
	return &Window{fromMs, toMs}, nil
}

func (p *parser) incident(n *yaml.Node) {
	before := len(p.problems)
	f := p.fields(n, "an incident", "app", "from", "to", "queue", "note")
	calendar := human.Calendar{Zone: p.Zone}
	moment := func(text string) (int64, error) {
		t, err := calendar.Time(text)
		return t.UnixMilli(), err
	}
	i := Incident{value(p, f, "app", "", verbatim), value(p, f, "queue", "", queueName), value(p, f, "from", 0, moment), value(p, f, "to", 0, moment)}
	isPeriod := f["from"] != nil && i.FromMs < i.ToMs
	if len(p.problems) == before && (isPeriod == (i.App != "") || i.App != "" && cmp.Or(f["from"], f["to"]) != nil) {
		p.errorf(n, "incidents", "an incident needs either an application's id as app, or a from and a later to")
	}
	p.Incidents = append(p.Incidents, i)
}

// CheckQueues reports the SLAs that name none of the given queues, and so would be met by saying nothing, and the
// acceptances that do.
func (f *File) CheckQueues(paths []string) error {
	var problems conf.Problems
	check := func(queue, key string, line int) {
		if queue == "" || slices.ContainsFunc(paths, func(path string) bool { return InQueue(path, queue) }) {
			return
		}
		names := map[string]bool{}
		for _, path := range paths {
			_, name := placement.Split(path)
			names[path], names[name] = true, true
		}
		problems = append(problems, conf.Problem{
			Origin: conf.Origin{File: f.Name, Line: line}, Key: key,
			Message: fmt.Sprintf("there is no queue %s%s", queue, conf.Suggest(queue, slices.Sorted(maps.Keys(names)))),
		})
	}
	for _, s := range f.SLAs {
		check(s.Queue, s.Name, s.Line)
	}
	for _, a := range f.Accept {
		check(a.Queue, "accept", a.Line)
	}
	return problems.Err()
}
