// Package report holds a document of text, tables and charts, and writes it as one self-contained page.
package report

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"html"
	"strings"

	"github.com/clew-project/clew/internal/sla"
	"github.com/clew-project/clew/internal/trace"
	"github.com/clew-project/clew/internal/usage"
)

// Document is a report. A terminal shows all of it but the charts.
type Document struct {
	Title    string
	Sections []*Section
}

// Section has its parts in the order of the fields. Any may be empty.
type Section struct {
	Heading string
	Text    []string
	// Rows is a table, its header first.
	Rows   [][]string
	Code   string
	Charts *Charts
}

// Charts is what charts.js draws: each queue's usage under one or more configurations.
type Charts struct {
	// Zone is an IANA name. If it is empty, or the browser does not know it, the reader's own applies.
	Zone  string `json:"zone,omitempty"`
	Views []View `json:"views"`
}

// View is one column of charts.
type View struct {
	Name string `json:"name"`
	*usage.Table
	SLAs []sla.Result `json:"slas,omitempty"`
	Gaps []trace.Gap  `json:"gaps,omitempty"`
}

// Add appends a section.
func (d *Document) Add(heading string) *Section {
	s := &Section{Heading: heading}
	d.Sections = append(d.Sections, s)
	return s
}

// Say appends a paragraph.
func (s *Section) Say(format string, args ...any) *Section {
	s.Text = append(s.Text, fmt.Sprintf(format, args...))
	return s
}

// Row appends a row to the table.
func (s *Section) Row(cells ...string) *Section {
	s.Rows = append(s.Rows, cells)
	return s
}

// Script is the ES module that draws usage, here and in the console.
//
//go:embed charts.js
var Script string

// ChartStyle is the style sheet that goes with Script.
//
//go:embed charts.css
var ChartStyle string

//go:embed page.css
var pageStyle string

const drawAll = `
for (const data of document.querySelectorAll("script[type='application/json']")) {
  drawUsage(data.nextElementSibling, JSON.parse(data.textContent));
}
`

// HTML returns the document as a page that loads nothing.
func (d *Document) HTML() []byte {
	var page strings.Builder
	element := func(name, text string) { fmt.Fprintf(&page, "<%s>%s</%s>\n", name, html.EscapeString(text), name) }
	hash := sha256.Sum256([]byte(Script + drawAll))
	fmt.Fprintf(&page, `<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-%s'">
<style>%s%s</style>
`, base64.StdEncoding.EncodeToString(hash[:]), pageStyle, ChartStyle)
	element("title", d.Title)
	element("h1", d.Title)
	for _, s := range d.Sections {
		if s.Heading != "" {
			element("h2", s.Heading)
		}
		for _, text := range s.Text {
			element("p", text)
		}
		writeTable(&page, s.Rows)
		if s.Code != "" {
			element("pre", s.Code)
		}
		if s.Charts != nil {
			data, _ := json.Marshal(s.Charts) // It has only finite numbers, and Marshal escapes what could end the element.
			fmt.Fprintf(&page, "<script type=\"application/json\">%s</script><div></div>\n", data)
		}
	}
	fmt.Fprintf(&page, "<script type=\"module\">%s</script></html>\n", Script+drawAll)
	return []byte(page.String())
}

func writeTable(page *strings.Builder, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	page.WriteString(`<div class="wide"><table>`)
	for i, row := range rows {
		page.WriteString("<tr>")
		for _, cell := range row {
			switch {
			case i == 0:
				page.WriteString("<th>")
			case strings.HasPrefix(cell, "MISSED"):
				page.WriteString(`<td class="missed">`)
			default:
				page.WriteString("<td>")
			}
			page.WriteString(html.EscapeString(cell))
		}
		page.WriteString("\n")
	}
	page.WriteString("</table></div>\n")
}
