package trace

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/hadoop/conf"
)

// CSVFields are what a CSV file can say of a job. It needs the first, and the second or third.
var CSVFields = []string{
	"submit", "duration", "end", "start", "queue", "user", "containers", "memory", "vcores", "gpus",
	"name", "id", "tags", "priority", "elastic", "follows", "chain",
}

// assumedValues stand in for columns that a file lacks, and are noted in the trace.
var assumedValues = map[string]string{"queue": "default", "user": "unknown", "containers": "1", "memory": "1024 MB", "vcores": "1"}

const (
	// maxTitleLines is how far down the header is looked for.
	maxTitleLines = 50
	maxRowBytes   = 1 << 20
	serialUnit    = "serial"
	separators    = ",;\t|"
)

// column is where a field comes from: a place in the row, or with index -1 one value for all rows.
type column struct {
	index       int
	value, unit string
}

type csvFile struct {
	*importer
	format, path string
	columns      map[string]column
	width        int
	rows         int // read so far
	decimal      human.Decimal
	// spellings maps queue names in lower case to the first spelling met.
	spellings map[string]string
	sizes     map[[3]int64]Size
	// leastBare and mostBare span the submit times that came without a unit.
	leastBare, mostBare float64

	row []string
	err error
}

func (im *importer) newCSVFile(format, path string) *csvFile {
	return &csvFile{
		importer: im, format: format, path: path,
		spellings: map[string]string{}, sizes: map[[3]int64]Size{}, leastBare: math.Inf(1),
	}
}

func (im *importer) readCSV(path string, text *bufio.Reader) error {
	f := im.newCSVFile("csv", path)
	separator, skipped, err := f.findHeader(text)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	limited := &io.LimitedReader{R: text}
	rows := newRowReader(limited, separator)
	for {
		limited.N = maxRowBytes
		f.row, err = rows.Read()
		malformed, isMalformed := errors.AsType[*csv.ParseError](err)
		var line int
		switch {
		case isMalformed && (malformed.Line > malformed.StartLine || limited.N == 0):
			// A quote has swallowed other rows.
			return fmt.Errorf("%s:%d: %w", path, skipped+malformed.StartLine, malformed.Err)
		case isMalformed:
			line, err = malformed.StartLine, malformed.Err
		case errors.Is(err, io.EOF):
			return f.checkBareTimes()
		case err != nil:
			return fmt.Errorf("%s: %w", path, err)
		default:
			line, _ = rows.FieldPos(0)
			if limited.N == 0 {
				return fmt.Errorf("%s:%d: the row is longer than %d bytes", path, skipped+line, maxRowBytes)
			}
			err = f.addRow()
		}
		if err != nil {
			err = im.badRow(path, skipped+line, err)
		}
		if err != nil {
			return err
		}
	}
}

func hint(err error) string {
	switch {
	case errors.Is(err, human.ErrDecimalMark):
		return "; say --decimal point or --decimal comma"
	case errors.Is(err, human.ErrDateOrder):
		return "; say --dates dmy or --dates mdy"
	}
	return ""
}

func newRowReader(r io.Reader, separator rune) *csv.Reader {
	rows := csv.NewReader(r)
	rows.Comma, rows.FieldsPerRecord, rows.TrimLeadingSpace = separator, -1, separator != '\t'
	return rows
}

// findHeader reads up to the first line that names the required columns under some separator.
func (f *csvFile) findHeader(text *bufio.Reader) (separator rune, lines int, err error) {
	for _, field := range slices.Concat(slices.Sorted(maps.Keys(f.Columns)), slices.Sorted(maps.Keys(f.Values))) {
		if !slices.Contains(CSVFields, field) {
			return 0, 0, fmt.Errorf("%q is none of the fields %s%s", field, strings.Join(CSVFields, ", "), conf.Suggest(field, CSVFields))
		}
	}
	if f.Header != nil {
		separator, err = f.useGivenHeader(text)
		return separator, 0, err
	}
	var widest []string
	for lines < maxTitleLines {
		line, err := readLine(text)
		lines++
		for _, separator := range separators {
			header, _ := newRowReader(strings.NewReader(line), separator).Read()
			if f.hasRequired(header) {
				return separator, lines, f.useHeader(header, separator)
			} else if len(header) > len(widest) {
				widest = header
			}
		}
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return 0, 0, err
		}
	}
	if len(widest) == 0 {
		return 0, 0, errors.New("the file is empty")
	}
	return 0, 0, fmt.Errorf("no header names the columns submit and duration or end; the file has %.300q. "+
		"Map other names with --map, as in --map submit=start_time, "+
		"or if it has no header name its columns with --header", widest)
}

// useGivenHeader takes the separator that splits the first rows into the most fields.
func (f *csvFile) useGivenHeader(text *bufio.Reader) (separator rune, err error) {
	if !f.hasRequired(f.Header) {
		return 0, fmt.Errorf("--header needs the columns submit and duration or end, and has %q", f.Header)
	}
	start, _ := text.Peek(text.Size())
	separator = ','
	var width int
	for line := range strings.Lines(string(start)) {
		for _, candidate := range separators {
			row, _ := newRowReader(strings.NewReader(line), candidate).Read()
			if len(row) > max(width, len(f.Header)-1) {
				separator, width = candidate, len(row)
			}
		}
		if width > 0 {
			break
		}
	}
	unnamed := make([]string, max(width-len(f.Header), 0))
	return separator, f.useHeader(slices.Concat(f.Header, unnamed), separator)
}

func (f *csvFile) hasRequired(header []string) bool {
	return f.has(header, "submit") && (f.has(header, "duration") || f.has(header, "end"))
}

func readLine(text *bufio.Reader) (string, error) {
	var line []byte
	for len(line) < maxRowBytes {
		part, err := text.ReadSlice('\n')
		if line = append(line, part...); !errors.Is(err, bufio.ErrBufferFull) {
			return string(line), err
		}
	}
	return "", fmt.Errorf("a line is longer than %d bytes", maxRowBytes)
}

func (f *csvFile) has(header []string, field string) bool {
	_, fixed := f.Values[field]
	return len(f.find(header, field)) > 0 || fixed && field != "submit"
}

// find returns the columns that could hold a field: by its name or the one mapped to it, alone or followed by a unit.
func (f *csvFile) find(header []string, field string) (found []column) {
	name, unit := cmp.Or(f.Columns[field], field), ""
	if at := strings.LastIndexByte(name, ':'); at >= 0 && isUnit(field, strings.ToLower(name[at+1:])) {
		name, unit = name[:at], strings.ToLower(name[at+1:])
	}
	for i, title := range header {
		if rest, ok := strings.CutPrefix(human.Key(title), human.Key(name)); ok && (rest == "" || isUnit(field, rest)) {
			found = append(found, column{index: i, unit: cmp.Or(unit, rest, unitOfTitle(field, title))})
		}
	}
	return found
}

// unitOfTitle returns the unit in a mapped header such as elapsed_ms or "Mem (GB)".
func unitOfTitle(field, title string) string {
	words := strings.FieldsFunc(strings.ToLower(title), func(r rune) bool { return !unicode.IsLetter(r) })
	if len(words) > 1 && isUnit(field, words[len(words)-1]) {
		return words[len(words)-1]
	}
	return ""
}

func isUnit(field, unit string) bool {
	switch field {
	case "submit", "start", "end":
		return human.TimeUnitMs(unit) > 0 || unit == serialUnit
	case "duration":
		return human.TimeUnitMs(unit) > 0
	}
	return field == "memory" && human.MemoryUnitMB(unit) > 0
}

func (f *csvFile) useHeader(header []string, separator rune) error {
	f.columns, f.width, f.decimal = map[string]column{}, len(header), f.Decimal
	if separator == ';' && f.decimal == human.LikelyPoint {
		f.decimal = human.Unknown // spreadsheets use semicolons where the comma is the decimal mark
	}
	unused := slices.Clone(header)
	for _, field := range CSVFields {
		value, fixed := f.Values[field]
		found := f.find(header, field)
		if (field == "start" || field == "end") && f.Columns[field] == "" {
			found = slices.DeleteFunc(found, func(c column) bool { return f.isMapped(header, c.index) })
		}
		switch {
		case fixed:
			f.columns[field] = column{index: -1, value: strings.ReplaceAll(value, "{file}", stem(f.path))}
		case len(found) > 1:
			return fmt.Errorf("both %q and %q could be the %s column", header[found[0].index], header[found[1].index], field)
		case len(found) == 1:
			f.columns[field], unused[found[0].index] = found[0], ""
		case f.Columns[field] != "":
			return fmt.Errorf("it has no column %q, only %q", f.Columns[field], header)
		case assumedValues[field] != "":
			f.columns[field] = column{index: -1, value: assumedValues[field]}
			f.note("There is no %s column, so %s is assumed.", field, assumedValues[field])
		}
	}
	if unused = slices.DeleteFunc(unused, func(title string) bool { return human.Clean(title) == "" }); len(unused) > 0 {
		f.note("These columns are not used: %q.", unused)
	}
	return nil
}

// isMapped reports whether a column has been named for some field.
func (f *csvFile) isMapped(header []string, index int) bool {
	for field := range f.Columns {
		if slices.ContainsFunc(f.find(header, field), func(c column) bool { return c.index == index }) {
			return true
		}
	}
	return false
}

func (f *csvFile) addRow() error {
	isFilled := func(cell string) bool { return human.Clean(cell) != "" }
	if !slices.ContainsFunc(f.row, isFilled) {
		return nil
	}
	if len(f.row) > f.width && slices.ContainsFunc(f.row[f.width:], isFilled) {
		return fmt.Errorf("the row has %d fields and the header %d; put a value that holds the separator in quotes", len(f.row), f.width)
	}
	f.err = nil
	a := &App{SubmitMs: parseCell(f, "submit", f.timeMs), Master: f.assumedMaster()}
	f.rows++
	a.ID = cmp.Or(parseCell(f, "id", parseText), stem(f.path)+"-"+strconv.Itoa(f.rows))
	a.Name, a.Queue = parseCell(f, "name", parseText), parseCell(f, "queue", f.queue)
	if a.User = parseCell(f, "user", parseText); a.User == "" {
		a.User = assumedValues["user"]
		f.note("Some jobs have no user, so %s is assumed.", a.User)
	}
	a.Tags = conf.SplitList(strings.ReplaceAll(parseCell(f, "tags", parseText), ";", ","))
	a.Follows = conf.SplitList(strings.ReplaceAll(parseCell(f, "follows", parseText), ";", ","))
	a.Chain = parseCell(f, "chain", parseText)
	a.Priority = int32(parseCell(f, "priority", f.optionalCount))
	a.Stages = f.stages(f.runMs(a))
	if f.err != nil {
		return f.err
	}
	return f.add(f.format, a)
}

func (f *csvFile) stages(runMs int64) []Stage {
	count := parseCell(f, "containers", func(text, _ string) (int64, error) { return f.decimal.Count(text, MaxContainers) })
	amounts := [3]int64{
		parseCell(f, "memory", func(text, unit string) (int64, error) {
			return f.decimal.MemoryMB(text, human.MemoryUnitMB(cmp.Or(unit, "m")))
		}),
		parseCell(f, "vcores", f.count), parseCell(f, "gpus", f.optionalCount),
	}
	if f.sizes[amounts] == nil {
		f.sizes[amounts] = SizeOf(resource.Vector{amounts[0], amounts[1], amounts[2]}, ImportTypes())
	}
	if count == 0 && f.err == nil {
		f.err = errors.New("containers: a job needs at least one")
	}
	if parseCell(f, "elastic", func(text, _ string) (bool, error) { return human.Yes(text) }) {
		workMs := int64(min(float64(count)*float64(runMs), 1<<60))
		return []Stage{{Size: f.sizes[amounts], Phases: []Phase{{Width: count, WorkMs: workMs}}}}
	}
	return []Stage{{Size: f.sizes[amounts], Count: count, RunsMs: []int64{runMs}}}
}

// parseCell returns a field of the current row, or the zero value if it has no column. It keeps the row's first error.
func parseCell[T any](f *csvFile, field string, parse func(text, unit string) (T, error)) (value T) {
	c, ok := f.columns[field]
	switch {
	case !ok || f.err != nil:
		return value
	case c.index >= len(f.row):
		f.err = fmt.Errorf("the row %.200q ends before its %s column", f.row, field)
		return value
	case c.index >= 0:
		c.value = f.row[c.index]
	}
	value, err := parse(c.value, c.unit)
	if err != nil {
		f.err = fmt.Errorf("%s: %w", field, err)
	}
	return value
}

func parseText(text, _ string) (string, error) {
	switch text = strings.TrimSpace(text); {
	case !utf8.ValidString(text):
		return "", fmt.Errorf("%q is not UTF-8: save the file as UTF-8", text)
	case strings.ContainsFunc(text, unicode.IsControl):
		return "", fmt.Errorf("%q holds a control character", text)
	}
	return norm.NFC.String(text), nil
}

func (f *csvFile) count(text, _ string) (int64, error) { return f.decimal.Count(text, math.MaxInt32) }

func (f *csvFile) optionalCount(text, _ string) (int64, error) {
	return f.count(cmp.Or(human.Clean(text), "0"), "")
}

func (f *csvFile) queue(text, _ string) (string, error) {
	name, err := parseText(text, "")
	name = human.Clean(name)
	first := cmp.Or(f.spellings[strings.ToLower(name)], name)
	switch {
	case err != nil:
		return "", err
	case slices.Contains(strings.Split(name, "."), ""):
		return "", fmt.Errorf("%q is not a queue's name: it is empty, or has a stray dot", text)
	case first != name:
		return "", fmt.Errorf("%q and %q differ only in letter case, and YARN would take them for two queues", first, name)
	}
	f.spellings[strings.ToLower(name)] = name
	return name, nil
}
