package trace

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/clew-project/clew/internal/human"
	"github.com/clew-project/clew/internal/resource"
	"github.com/clew-project/clew/internal/review"
)

// maxImportApps bounds an import, which sorts in memory.
const maxImportApps = 10_000_000

// Import is the settings for reading other formats.
type Import struct {
	// Columns maps a CSV field to the header that holds it, with an optional ":unit". Values gives a field the
	// same value for every job; in it, {file} stands for the file's name without its extension.
	Columns, Values map[string]string
	Calendar        human.Calendar
	// Decimal is left zero to go by the file's separator.
	Decimal human.Decimal
	// StartMs is added to times that count from the start of the workload.
	StartMs int64

	// Master is for jobs that do not describe their own. With a nil Size they have none.
	Master Master
	PollMs int64
	// Nodes replace any that the files describe.
	Nodes []review.NodeGroup
}

// ImportTypes returns the resource types that an import knows without a configuration.
func ImportTypes() resource.Types {
	return append(resource.DefaultTypes(), resource.Type{Name: resource.GPUName})
}

// Nodes returns the nodes of some groups, all present from atMs, with names that start with prefix.
func Nodes(groups []review.NodeGroup, types resource.Types, prefix string, atMs int64) (nodes []*Node) {
	for _, g := range groups {
		size := SizeOf(g.Size, types)
		for range g.Count {
			nodes = append(nodes, &Node{AtMs: atMs, ID: fmt.Sprintf("%s-%d", prefix, len(nodes)+1), Label: g.Label, Size: size})
		}
	}
	return nodes
}

type importer struct {
	Import
	records []Record
	notes   []string
	formats []string
	nodes   []review.NodeGroup
}

// Files reads CSV, SLS and Rumen files, told apart by their content, into one trace.
func (settings Import) Files(paths ...string) (Trace, error) {
	im := &importer{Import: settings}
	for _, path := range paths {
		before := len(im.records)
		if err := im.file(path); err != nil {
			return Trace{}, err
		}
		if len(im.records) == before {
			return Trace{}, fmt.Errorf("%s holds no jobs", path)
		}
	}
	t := Of(Header{Source: strings.Join(im.formats, ", ")}, im.records)
	if settings.Nodes != nil {
		im.nodes = settings.Nodes
	}
	for _, n := range Nodes(im.nodes, ImportTypes(), "node", t.FromMs) {
		im.records = append(im.records, Record{Node: n})
	}
	t.Notes = im.notes
	return Of(t.Header, im.records), nil
}

func (im *importer) file(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	text, err := openText(file)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	start, err := text.Peek(512)
	if err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf("%s: %w", path, err)
	}
	switch start = bytes.TrimSpace(start); {
	case bytes.HasPrefix(start, []byte("PK\x03\x04")):
		return fmt.Errorf("%s is a spreadsheet or a zip archive: save or unpack it as CSV", path)
	case len(start) > 262 && string(start[257:262]) == "ustar":
		return fmt.Errorf("%s is a tar archive: unpack it, and name the files in it", path)
	case bytes.HasPrefix(start, []byte("{")) || bytes.HasPrefix(start, []byte("[")):
		return im.readJSON(path, text)
	}
	return im.readCSV(path, bufio.NewReader(plainLineEnds{text}))
}

// plainLineEnds turns a carriage return that ends a line by itself into a line feed.
type plainLineEnds struct{ *bufio.Reader }

func (r plainLineEnds) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	for i, b := range p[:n] {
		if b != '\r' {
			continue
		}
		next := p[i+1 : n]
		if len(next) == 0 {
			next, _ = r.Peek(1)
		}
		if !bytes.HasPrefix(next, []byte("\n")) {
			p[i] = '\n'
		}
	}
	return n, err
}

func (im *importer) add(format string, a *App) error {
	if len(im.records) >= maxImportApps {
		return fmt.Errorf("an import may have %d jobs at most", maxImportApps)
	}
	if !slices.Contains(im.formats, format) {
		im.formats = append(im.formats, format)
	}
	a.PollMs = im.PollMs
	im.records = append(im.records, Record{App: a})
	return Record{App: a}.Check()
}

// assumedMaster returns the master of a job that describes none.
func (im *importer) assumedMaster() *Master {
	if im.Master.Size == nil {
		return nil
	}
	return &im.Master
}

func (im *importer) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(im.notes, text) && len(im.notes) < 100 {
		im.notes = append(im.notes, text)
	}
}

func stem(path string) string {
	name := strings.TrimSuffix(filepath.Base(path), ".gz")
	return strings.TrimSuffix(name, filepath.Ext(name))
}
