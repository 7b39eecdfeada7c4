// Package scenario reads scheduling scenarios and plays them, in process or against any Driver.
// docs/develop/testing.md describes the files.
package scenario

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

const (
	expectMark = "----"
	hadoopMark = "---- hadoop"
	variesMark = "---- hadoop varies"
)

// A Script is one scenario file.
type Script struct {
	Path  string
	Steps []*Step
	tail  string // comments after the last step
}

// A Step is one command, with what it is expected to print.
type Step struct {
	Line    int
	Command string
	Words   []string          // the arguments without a "="
	Options map[string]string // the others
	Body    string            // the indented lines below it

	// Want is what both ResourceManagers print, unless Hadoop is set or Varies: then it is clew's alone.
	Want   string
	Hadoop *string
	Varies bool

	text string // as written, from the comments before it to the end of its body
}

// Read parses a file.
func Read(path string) (*Script, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, string(text))
}

// Parse parses the text of a file.
func Parse(path, text string) (*Script, error) {
	s := &Script{Path: path}
	var step *Step     // the one that following lines may belong to
	var output *string // the expectation being read
	number := 0
	for line := range strings.Lines(text) {
		number++
		trimmed := strings.TrimSpace(line)
		switch isMark, indented := strings.HasPrefix(line, expectMark), line[0] == ' ' || line[0] == '\t'; {
		case trimmed == "" || output == nil && line[0] == '#':
			step, output, s.tail = nil, nil, s.tail+line
		case step == nil && (isMark || indented):
			return nil, fmt.Errorf("%s:%d: %q follows no command", path, number, trimmed)
		case isMark:
			if output = step.expectation(trimmed); output == nil {
				return nil, fmt.Errorf("%s:%d: %q is none of %q, %q and %q", path, number, trimmed, expectMark, hadoopMark, variesMark)
			}
		case output != nil:
			*output += trimmed + "\n"
		case indented:
			step.Body, step.text = step.Body+trimmed+"\n", step.text+line
		default:
			step = newStep(number, trimmed)
			step.text, s.tail = s.tail+trimmed+"\n", ""
			s.Steps = append(s.Steps, step)
		}
	}
	return s, nil
}

func newStep(number int, line string) *Step {
	words := strings.Fields(line)
	step := &Step{Line: number, Command: words[0], Options: map[string]string{}}
	for _, word := range words[1:] {
		if key, value, ok := strings.Cut(word, "="); ok {
			step.Options[key] = value
		} else {
			step.Words = append(step.Words, word)
		}
	}
	return step
}

// expectation returns where the lines below a mark go.
func (s *Step) expectation(mark string) *string {
	switch mark {
	case expectMark:
		return &s.Want
	case hadoopMark:
		s.Hadoop = new("")
		return s.Hadoop
	case variesMark:
		s.Varies = true
		return new("")
	}
	return nil
}

// Shared reports whether Hadoop and clew are expected to print the same.
func (s *Step) Shared() bool { return s.Hadoop == nil && !s.Varies }

// ClewOnly reports whether the script is played only in process.
func (s *Script) ClewOnly() bool {
	return slices.ContainsFunc(s.Steps, func(step *Step) bool { return step.Command == "clew-only" })
}

// IsClews reports whether a step's Want comes from clew. All others come from Hadoop.
func (s *Script) IsClews(step *Step) bool {
	return !step.Shared() || inspections[step.Command] != nil || s.ClewOnly()
}

// OfHadoop returns where the step keeps Hadoop's output, or nil if that varies.
func (s *Step) OfHadoop() *string {
	if s.Shared() {
		return &s.Want
	}
	return s.Hadoop
}

// String returns the text of the file, with the expectations as they now stand.
func (s *Script) String() string {
	var out strings.Builder
	expecting := false
	for _, step := range s.Steps {
		if expecting && !strings.HasPrefix(step.text, "\n") {
			out.WriteString("\n") // only an empty line ends an expectation
		}
		out.WriteString(step.text)
		if expecting = step.Want != "" || !step.Shared(); expecting {
			out.WriteString(expectMark + "\n" + step.Want)
		}
		if step.Hadoop != nil {
			out.WriteString(hadoopMark + "\n" + *step.Hadoop)
		} else if step.Varies {
			out.WriteString(variesMark + "\n")
		}
	}
	return out.String() + s.tail
}

// Save writes the script back to its file.
func (s *Script) Save() error { return os.WriteFile(s.Path, []byte(s.String()), 0o644) }

// Mismatch describes a step that printed got in place of want.
func (s *Script) Mismatch(step *Step, got, want string) string {
	return fmt.Sprintf("%s:%d: %s printed\n%sin place of\n%s", s.Path, step.Line, step.Command, indent(got), indent(want))
}

func indent(output string) string {
	if output == "" {
		return "  (nothing)\n"
	}
	return "  " + strings.ReplaceAll(strings.TrimSuffix(output, "\n"), "\n", "\n  ") + "\n"
}
