package conf

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// MaxFileBytes bounds a file together with what it includes. 10,000 queues take about a quarter of it.
	MaxFileBytes = 64 << 20
	maxElements  = 2_000_000
	maxNesting   = 128
)

// Element is an XML element with its place in the file. Names have no namespace prefix.
type Element struct {
	Origin
	Name     string
	Attrs    []xml.Attr
	Text     string // the character data directly inside, untrimmed
	Children []*Element
	// Start and End bound the element, tags included, in what DecodeText makes of the document.
	Start, End int
}

// Attr returns the value of an attribute, and whether the element has it.
func (e *Element) Attr(name string) (string, bool) {
	for _, attr := range e.Attrs {
		if attr.Name.Local == name {
			return attr.Value, true
		}
	}
	return "", false
}

// ReadFile reads a file of at most MaxFileBytes.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, MaxFileBytes+1))
	if err == nil && len(data) > MaxFileBytes {
		return nil, errTooLarge(path)
	}
	return data, err
}

func errTooLarge(file string) error {
	return Origin{File: file}.errorf("larger than the limit of %d MiB", MaxFileBytes>>20)
}

// DecodeText drops a byte order mark, and turns UTF-16 that has one into UTF-8.
func DecodeText(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), data)
	return text, err
}

// ParseXML returns the root element of a document. The name labels origins and errors.
func ParseXML(name string, data []byte) (*Element, error) {
	if len(data) > MaxFileBytes {
		return nil, errTooLarge(name)
	}
	text, err := DecodeText(data)
	if err != nil {
		return nil, Origin{File: name}.errorf("%v", err)
	}
	p := treeParser{file: name, text: text, decoder: xml.NewDecoder(bytes.NewReader(text))}
	p.decoder.CharsetReader = declaredCharset
	return p.parse()
}

func declaredCharset(label string, input io.Reader) (io.Reader, error) {
	if upper := strings.ToUpper(label); strings.HasPrefix(upper, "UTF-16") || upper == "UTF8" {
		return input, nil // DecodeText has made it UTF-8
	}
	charset, err := ianaindex.IANA.Encoding(label)
	if err != nil || charset == nil {
		return nil, errors.New("unknown encoding: save the file as UTF-8")
	}
	return charset.NewDecoder().Reader(input), nil
}

type treeParser struct {
	file     string
	text     []byte
	decoder  *xml.Decoder
	root     *Element
	open     []*Element
	texts    [maxNesting][]byte // of the open elements
	elements int
}

func (p *treeParser) parse() (*Element, error) {
	for {
		line, _ := p.decoder.InputPos()
		here := Origin{p.file, line}
		offset := int(p.decoder.InputOffset())
		token, err := p.decoder.Token()
		syntax, malformed := errors.AsType[*xml.SyntaxError](err)
		switch {
		case malformed:
			return nil, Origin{p.file, syntax.Line}.errorf("malformed XML: %s", syntax.Msg)
		case errors.Is(err, io.EOF) && p.root == nil:
			return nil, here.errorf("holds no XML element")
		case errors.Is(err, io.EOF):
			return p.root, nil
		case err == nil:
			err = p.take(token, here, offset)
		}
		if err != nil {
			return nil, here.errorf("%v", err)
		}
	}
}

func (p *treeParser) take(token xml.Token, here Origin, offset int) error {
	top := len(p.open) - 1
	switch t := token.(type) {
	case xml.StartElement:
		return p.push(&Element{Origin: here, Name: t.Name.Local, Attrs: t.Attr, Start: offset})
	case xml.EndElement:
		p.open[top].Text, p.open[top].End = string(p.texts[top]), int(p.decoder.InputOffset())
		p.open, p.texts[top] = p.open[:top], p.texts[top][:0]
	case xml.CharData:
		if top >= 0 {
			p.texts[top] = append(p.texts[top], t...)
		} else if len(bytes.TrimSpace(t)) > 0 {
			return errors.New("malformed XML: text outside the root element")
		}
	case xml.Directive:
		return p.declareEntities(t)
	}
	return nil
}

func (p *treeParser) push(e *Element) error {
	p.elements++
	switch {
	case len(p.open) == maxNesting:
		return fmt.Errorf("elements are nested more than %d deep", maxNesting)
	case p.elements > maxElements:
		return fmt.Errorf("more than %d elements", maxElements)
	case len(p.open) > 0:
		parent := p.open[len(p.open)-1]
		parent.Children = append(parent.Children, e)
	case p.root != nil:
		return fmt.Errorf("malformed XML: <%s> follows the end of <%s>", e.Name, p.root.Name)
	default:
		p.root = e
	}
	p.open = append(p.open, e)
	return nil
}

// declareEntities takes the plain-text entities of a DOCTYPE. Those that hold markup or name a file stay
// undeclared, so a use of one is an error.
func (p *treeParser) declareEntities(doctype []byte) error {
	if p.decoder.Entity != nil || p.root != nil {
		return errors.New("malformed XML: misplaced <!...> declaration")
	}
	p.decoder.Entity = map[string]string{}
	references := bytes.Count(p.text, []byte("&"))
	declaration := regexp.MustCompile(`<!ENTITY\s+([\w.-]+)\s+(?:"([^"<&]*)"|'([^'<&]*)')\s*>`)
	for _, match := range declaration.FindAllSubmatch(doctype, -1) {
		value := string(match[2]) + string(match[3])
		if len(value)*references > MaxFileBytes {
			return fmt.Errorf("entity %s could expand past the limit of %d MiB", match[1], MaxFileBytes>>20)
		}
		p.decoder.Entity[string(match[1])] = value
	}
	return nil
}
