package console

import (
	"fmt"
	"path"
	"regexp"
	"strings"
)

// The console's modules keep to these forms, each at the start of a line, so joining them takes no parser. A bundler
// would add megabytes to the binary, and its tables to the start of every command.
var (
	importLine  = regexp.MustCompile(`(?m)^import (\w+|\{[\w,\s]*\}) from ['"](\.[^'"]+)['"];`)
	exportLine  = regexp.MustCompile(`(?m)^export ((?:const|class|function|async function) (\w+))`)
	defaultLine = regexp.MustCompile(`(?m)^export default `)
	resolveCall = regexp.MustCompile(`import\.meta\.resolve\('([^']+)'\)`)
	leftOver    = regexp.MustCompile(`(?mi)^(?:import|export)\b.*|import\.meta|</script|<!--`)
)

// linker joins ES modules into one script. Each becomes a function that returns its exports.
type linker struct {
	files map[string][]byte
	// root is the address that the files are served under.
	root   string
	script strings.Builder
	// done is false for a module whose imports are still being added.
	done map[string]bool
}

// link returns a script that does what the module does. A browser takes some milliseconds over each file, even from
// its cache, and learns of a module's imports only once it has that module.
func link(files map[string][]byte, root, main string) (string, error) {
	l := &linker{files: files, root: root, done: map[string]bool{}}
	l.script.WriteString("'use strict';\n{\nconst linked = {};\n")
	err := l.add(main)
	return l.script.String() + "}\n", err
}

func (l *linker) add(name string) error {
	done, begun := l.done[name]
	switch {
	case done:
		return nil
	case begun:
		return fmt.Errorf("%s imports itself, by way of others", name)
	case l.files[name] == nil:
		return fmt.Errorf("there is no module %s", name)
	}
	l.done[name] = false
	text := string(l.files[name])
	for _, match := range importLine.FindAllStringSubmatch(text, -1) {
		names, from := match[1], path.Join(path.Dir(name), match[2])
		if err := l.add(from); err != nil {
			return err
		}
		if names[0] != '{' {
			names = "{default: " + names + "}"
		}
		names = strings.ReplaceAll(names, " as ", ": ")
		text = strings.Replace(text, match[0], fmt.Sprintf("const %s = linked[%q];", names, from), 1)
	}
	for _, match := range resolveCall.FindAllStringSubmatch(text, -1) {
		text = strings.Replace(text, match[0], fmt.Sprintf("%q", path.Join(l.root, path.Dir(name), match[1])), 1)
	}
	text, exports := withoutExports(text)
	unknown := leftOver.FindString(text)
	if unknown != "" {
		return fmt.Errorf("%s has %q, which cannot be joined into the page", name, unknown)
	}
	fmt.Fprintf(&l.script, "linked[%q] = (function () {\n%s\nreturn {%s};\n})();\n", name, text, strings.Join(exports, ", "))
	l.done[name] = true
	return nil
}

func withoutExports(text string) (plain string, exports []string) {
	for _, match := range exportLine.FindAllStringSubmatch(text, -1) {
		exports = append(exports, match[2])
	}
	if defaultLine.MatchString(text) {
		exports = append(exports, "default: defaultExport")
	}
	return defaultLine.ReplaceAllString(exportLine.ReplaceAllString(text, "$1"), "const defaultExport = "), exports
}
