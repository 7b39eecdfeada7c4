package queueconf

import (
	"maps"
	"slices"
	"strings"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/calendar"
	"github.com/clew-project/clew/internal/hadoop/conf"
)

// fairWindowSettings are the elements that a window may change.
var fairWindowSettings = []string{"weight", "minResources", "maxResources", "maxChildResources", "maxAMShare"}

func isWindowElement(name string) bool { return strings.HasPrefix(name, WindowElement("window")) }

// windowOf splits the name of an element such as clew.window.night.weight. For any other, the window is "".
func windowOf(element string) (window, setting string) {
	rest, ok := strings.CutPrefix(element, WindowElement("window."))
	if ok {
		window, setting, _ = strings.Cut(rest, ".")
	}
	return window, setting
}

// overlay puts the elements of some windows in the place of the plain ones.
func (f *fair) overlay(windows []string) {
	for _, q := range f.declared {
		for _, window := range windows {
			for _, setting := range fairWindowSettings {
				e := q.fields[WindowElement(InWindow(window, setting))]
				if e != nil {
					q.fields[setting] = e
				}
			}
		}
	}
}

func (f *fair) loadWindows(l *loader) {
	definitions := conf.New()
	for _, name := range slices.Sorted(maps.Keys(f.top)) {
		if isWindowElement(name) {
			definitions.Put(conf.Property{Origin: f.top[name].Origin, Key: "<" + name + ">", Value: f.top[name].Text})
		}
	}
	r := windowReader{definitions.Reader(), func(name string) string { return "<" + WindowElement(name) + ">" }}
	windows := r.calendar()
	if r.Err() == nil {
		f.checkWindowElements(elementReader{l.Reader}, windows)
	}
	l.loadVariants(r, windows, len(f.declared), func(in *loader, names []string) conf.Problems {
		loadFair(in, names)
		return in.Problems()
	})
	for _, p := range r.Problems() {
		l.Report(p)
	}
}

func (f *fair) checkWindowElements(r elementReader, windows *calendar.Calendar) {
	check := func(e *conf.Element, allowed []string, fault string) {
		window, setting := windowOf(e.Name)
		warning := unlisted(windows, window, "<"+WindowElement(WindowList)+">")
		switch {
		case !slices.Contains(allowed, setting):
			r.errorf(e, "%s %s%s", fault, human.List(allowed), conf.Suggest(setting, allowed))
		case warning != "":
			r.warnf(e, "%s", warning)
		}
	}
	for name, e := range f.top {
		if isWindowElement(name) && name != WindowElement(WindowList) && name != WindowElement(WindowZone) {
			check(e, []string{WindowWhen, WindowLead}, "outside a <queue>, clew.window.NAME takes only")
		}
	}
	for path, q := range f.declared {
		for name, e := range q.fields {
			if _, setting := windowOf(name); setting == "maxAMShare" && q.parent {
				r.errorf(e, "%s is a parent queue, and only a leaf can have this", path)
			} else if isWindowElement(name) {
				check(e, fairWindowSettings, "inside a <queue>, clew.window.NAME takes only")
			}
		}
	}
}

// WithoutWindowElements returns an allocation file without what it says of windows. It must be valid, and UTF-8.
func WithoutWindowElements(text string) string {
	root, err := conf.ParseXML("", []byte(text))
	if err != nil {
		return text
	}
	e := editor{text: []byte(text)}
	var walk func(parent *conf.Element)
	walk = func(parent *conf.Element) {
		for _, child := range parent.Children {
			if isWindowElement(child.Name) {
				e.replace(child.Start, child.End, "")
			} else {
				walk(child)
			}
		}
	}
	walk(root)
	return string(e.out) + text[e.copied:]
}

// EditWindowDefinitions sets the elements directly inside <allocations> for settings such as WindowList.
func EditWindowDefinitions(xml []byte, values map[string]string) ([]byte, error) {
	root, err := conf.ParseXML("the Fair Scheduler's file", xml)
	if err != nil {
		return nil, err
	}
	e := &allocationEditor{}
	e.text, err = conf.DecodeText(xml)
	if err != nil {
		return nil, err
	}
	var added []string
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(values))) {
		text, found := element(WindowElement(name), values[name]), false
		for _, child := range root.Children {
			if child.Name == WindowElement(name) {
				e.splices, found = append(e.splices, splice{child.Start, child.End, text}), true
			}
		}
		if !found {
			added = append(added, text)
		}
	}
	if added != nil {
		e.append(root, added)
	}
	return e.spliced(), nil
}
