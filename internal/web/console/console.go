// Package console serves the web console: plain ES modules, embedded in the binary, that show the JSON of /clew/v1.
// Each file in static/pages is one page, and needs no registration.
package console

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/clew-project/clew/internal/web/route"
	"github.com/clew-project/clew/internal/whatif/report"
)

//go:embed static
var files embed.FS

// policy lets a page load nothing from elsewhere, and makes any use of text as markup an error. It takes the hashes
// of the script and the style sheet that are part of the page.
const policy = "default-src 'self'; script-src 'self' '%s'; style-src 'self' '%s'; base-uri 'none'; " +
	"form-action 'self'; frame-ancestors 'none'; require-trusted-types-for 'script'"

var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8", ".svg": "image/svg+xml",
}

// Routes returns the console's, and redirects for the addresses of Hadoop's pages, which clients print.
func Routes() []route.Route {
	return []route.Route{
		route.Get("/{$}", route.Anyone, func(r *route.Request) error { return serve(r, "index.html") }),
		route.Always("/console/{build}/{file...}", func(r *route.Request) error { return serve(r, r.PathValue("file")) }),
		route.Always("/cluster", fromHadoop),
		route.Always("/cluster/{page...}", fromHadoop),
		route.Always("/ui2/{page...}", fromHadoop),
	}
}

// ObserverRoutes returns those of a console that leaves out what `clew observe` cannot serve.
func ObserverRoutes() []route.Route {
	routes := Routes()
	routes[0].Handle = func(r *route.Request) error { return serve(r, observerIndex) }
	return routes
}

// observerIndex is index.html with the mark that lib/api.js looks for.
const observerIndex = "observer.html"

// A site is every file of the console, and a name that changes with any of them.
type site struct {
	files map[string][]byte
	// packed has the first pages, compressed.
	packed        map[string][]byte
	build, policy string
}

var current = sync.OnceValues(func() (*site, error) {
	all := map[string][]byte{"charts.js": []byte(report.Script), "charts.css": []byte(report.ChartStyle)}
	top, _ := fs.Glob(files, "static/*.*") // Neither a valid pattern nor an embedded file can fail.
	below, _ := fs.Glob(files, "static/*/*")
	var imports, pages []byte
	for i, file := range append(top, below...) {
		name := strings.TrimPrefix(file, "static/")
		if all[name], _ = files.ReadFile(file); path.Dir(name) == "pages" {
			imports, pages = fmt.Appendf(imports, "import p%d from './%s';\n", i, name), fmt.Appendf(pages, "p%d, ", i)
		}
	}
	all["pages.js"] = fmt.Appendf(imports, "export default [%s];\n", pages)
	sum := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(all)) {
		sum.Write(all[name])
	}
	s := &site{files: all, packed: map[string][]byte{}, build: hex.EncodeToString(sum.Sum(nil)[:8])}
	return s, s.fillIndex()
})

// fillIndex puts the script and the style sheet into the first page, which can then ask for its figures at once.
func (s *site) fillIndex() error {
	script, err := link(s.files, "/console/"+s.build, "main.js")
	if err != nil {
		return err
	}
	style := string(s.files["style.css"])
	s.policy = fmt.Sprintf(policy, hashOf(script), hashOf(style))
	index := strings.NewReplacer("BUILD", s.build, "/* style.css */", style, "/* main.js */", script).
		Replace(string(s.files["index.html"]))
	for name, page := range map[string]string{
		"index.html": index, observerIndex: strings.Replace(index, "<html", "<html data-observing", 1),
	} {
		var packed bytes.Buffer
		zip := gzip.NewWriter(&packed)
		_, _ = zip.Write([]byte(page)) // The target is memory.
		_ = zip.Close()
		s.files[name], s.packed[name] = []byte(page), packed.Bytes()
	}
	return nil
}

func hashOf(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "sha256-" + base64.StdEncoding.EncodeToString(sum[:])
}

// serve lets a browser keep a file for good if its address names this build.
func serve(r *route.Request, name string) error {
	s, err := current()
	if err != nil {
		return err
	}
	content, header := s.files[name], r.Writer.Header()
	if content == nil {
		return route.NotFound("the console has no file %.100q", name)
	}
	if r.PathValue("build") == s.build {
		header.Set("Cache-Control", "private, max-age=31536000, immutable")
	}
	if s.packed[name] != nil && strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		content = s.packed[name]
		header.Set("Content-Encoding", "gzip")
		header.Set("Vary", "Accept-Encoding")
	}
	header.Set("Content-Security-Policy", s.policy)
	header.Set("Referrer-Policy", "no-referrer")
	r.Send(http.StatusOK, contentTypes[path.Ext(name)], content)
	return nil
}

func fromHadoop(r *route.Request) error {
	kind, name := path.Split(r.PathValue("page"))
	target := map[string]string{"apps": "apps", "scheduler": "queues", "nodes": "nodes", "nodelabels": "nodes"}[name]
	switch kind {
	case "app/":
		target = "apps/" + url.PathEscape(name)
	case "apps/", "nodes/":
		target = path.Clean(kind)
	}
	// http.Redirect would take the fragment for a part of the path, and clean it.
	r.Writer.Header().Set("Location", "/#/"+target)
	r.Writer.WriteHeader(http.StatusFound)
	return nil
}
