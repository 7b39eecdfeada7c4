package queueconf

import (
	"bytes"
	"cmp"
	"fmt"
	"html"
	"maps"
	"slices"
	"strings"

	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/queues/placement"
)

// allocationEditor changes elements of a Fair Scheduler file, and leaves every other byte as it is.
type allocationEditor struct {
	text   []byte
	values map[string]map[string]string
	// declared holds the last element that declares each queue, and found the settings that some element has.
	declared map[string]*conf.Element
	found    map[[2]string]bool
	// added holds the elements to put into each declared queue.
	added   map[string][]string
	splices []splice
}

type splice struct {
	start, end int
	with       string
}

// EditAllocations sets elements, given by the queue's path and the element's name. An empty value removes one.
func EditAllocations(xml []byte, values map[string]map[string]string) ([]byte, error) {
	root, err := conf.ParseXML("the Fair Scheduler's file", xml)
	if err != nil {
		return nil, err
	}
	e := &allocationEditor{
		values:   values,
		declared: map[string]*conf.Element{"root": root},
		found:    map[[2]string]bool{},
	}
	if e.text, err = conf.DecodeText(xml); err != nil {
		return nil, err
	}
	e.added = map[string][]string{}
	e.walk(root, "root", true)
	// Root's own settings need an element for it, and that must hold every other queue.
	if values["root"] != nil && e.declared["root"] == root {
		return EditAllocations(e.withRoot(root), values)
	}
	for _, path := range slices.Sorted(maps.Keys(values)) {
		e.addMissing(path)
	}
	for _, path := range slices.Sorted(maps.Keys(e.added)) {
		e.append(e.declared[path], e.added[path])
	}
	return e.spliced(), nil
}

func (e *allocationEditor) spliced() []byte {
	slices.SortStableFunc(e.splices, func(a, b splice) int { return cmp.Compare(b.start, a.start) })
	edited := bytes.Clone(e.text)
	for _, s := range e.splices {
		edited = slices.Replace(edited, s.start, s.end, []byte(s.with)...)
	}
	return edited
}

func (e *allocationEditor) walk(parent *conf.Element, path string, top bool) {
	for _, child := range parent.Children {
		if value, ok := e.values[path][child.Name]; ok {
			e.found[[2]string{path, child.Name}] = true
			e.splices = append(e.splices, splice{child.Start, child.End, element(child.Name, value)})
		} else if isQueue(child) {
			below := declaredPath(child, path, top)
			e.declared[below] = child
			e.walk(child, below, false)
		}
	}
}

// declaredPath returns the path of the queue that an element declares, at the top of the file or inside another.
func declaredPath(queue *conf.Element, parent string, top bool) string {
	name, _ := queue.Attr("name")
	if top && strings.EqualFold(name, "root") {
		return "root"
	}
	return parent + "." + strings.TrimSpace(name)
}

// ReadAllocations returns the queues' elements as a file spells them, by the queue's path and the element's name.
func ReadAllocations(name string, xml []byte) (map[string]map[string]scheduler.Source, error) {
	top, err := conf.ParseXML(name, xml)
	if err != nil {
		return nil, err
	}
	written := map[string]map[string]scheduler.Source{}
	var read func(parent *conf.Element, path string)
	read = func(parent *conf.Element, path string) {
		if written[path] == nil {
			written[path] = map[string]scheduler.Source{}
		}
		for _, child := range parent.Children {
			if isQueue(child) {
				read(child, declaredPath(child, path, parent == top))
			} else {
				written[path][child.Name] = elementSource(child.Name, "", child)
			}
		}
	}
	read(top, "root")
	return written, nil
}

// withRoot returns the file with its queues, and whatever lies between them, inside a declaration of root.
// Settings of the whole file that lie between them follow it.
func (e *allocationEditor) withRoot(top *conf.Element) []byte {
	first := slices.IndexFunc(top.Children, isQueue)
	if first < 0 {
		e.append(top, []string{`<queue name="root"/>`})
		return e.spliced()
	}
	var others, between []byte
	endAt := top.Children[first].End
	var cuts []splice
	for _, child := range top.Children[first:] {
		if !isQueue(child) {
			between = append(append(between, "\n  "...), e.text[child.Start:child.End]...)
			cuts = append(cuts, splice{child.Start, child.End, ""})
			continue
		}
		e.splices, others, endAt = append(e.splices, cuts...), append(others, between...), child.End
		cuts, between = nil, nil
	}
	startAt := top.Children[first].Start
	e.splices = append(e.splices, splice{startAt, startAt, "<queue name=\"root\">\n  "})
	e.splices = append(e.splices, splice{endAt, endAt, "\n  </queue>" + string(others)})
	return e.spliced()
}

func element(name, value string) string {
	if value == "" {
		return ""
	}
	return fmt.Sprintf("<%s>%s</%s>", name, html.EscapeString(value), name)
}

func (e *allocationEditor) addMissing(path string) {
	var elements []string
	for _, name := range slices.Sorted(maps.Keys(e.values[path])) {
		if !e.found[[2]string{path, name}] && e.values[path][name] != "" {
			elements = append(elements, element(name, e.values[path][name]))
		}
	}
	if elements == nil {
		return
	}
	for e.declared[path] == nil { // the default queue, or one that submissions create
		var name string
		path, name = placement.Split(path)
		elements = []string{`<queue name="` + html.EscapeString(name) + `">` + strings.Join(elements, "") + "</queue>"}
	}
	e.added[path] = append(e.added[path], elements...)
}

// append puts elements at the end of another, each on a line of its own if its end tag has one.
func (e *allocationEditor) append(parent *conf.Element, elements []string) {
	if bytes.HasSuffix(e.text[:parent.End], []byte("/>")) {
		e.splices = append(
			e.splices,
			splice{parent.End - 2, parent.End, ">" + strings.Join(elements, "") + "</" + parent.Name + ">"},
		)
		return
	}
	endTag := bytes.LastIndex(e.text[:parent.End], []byte("</"))
	at := len(bytes.TrimRight(e.text[:endTag], " \t\r\n"))
	var lead string
	if space := string(e.text[at:endTag]); strings.Contains(space, "\n") {
		lead = space[len(strings.TrimRight(space[:strings.LastIndexByte(space, '\n')], "\r")):] + "  "
	}
	e.splices = append(e.splices, splice{at, at, lead + strings.Join(elements, lead)})
}
