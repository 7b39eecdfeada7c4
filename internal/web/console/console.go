// Package console serves the web console: plain ES modules, embedded in the binary, that show the JSON of /clew/v1.
// Each file in static/pages is one page, and needs no registration.
package console

import (
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"path"

	"github.com/clew-project/clew/internal/web/route"
)

//go:embed static
var files embed.FS

// policy lets a page load nothing from elsewhere, and makes any use of text as markup an error.
const policy = "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'; require-trusted-types-for 'script'"

var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8", ".svg": "image/svg+xml",
}

// Routes returns the console's, and redirects for the addresses of Hadoop's pages, which clients print.
func Routes() []route.Route {
	return []route.Route{
		route.Get("/{$}", route.Anyone, func(r *route.Request) error { return serve(r, "index.html") }),
		route.Always("/console/pages.js", listPages),
		route.Always("/console/{file...}", func(r *route.Request) error { return serve(r, r.PathValue("file")) }),
		route.Always("/cluster", fromHadoop),
		route.Always("/cluster/{page...}", fromHadoop),
		route.Always("/ui2/{page...}", fromHadoop),
	}
}

func serve(r *route.Request, name string) error {
	content, err := files.ReadFile("static/" + name)
	if err != nil {
		return route.NotFound("the console has no file %.100q", name)
	}
	r.Writer.Header().Set("Content-Security-Policy", policy)
	r.Writer.Header().Set("Referrer-Policy", "no-referrer")
	r.Send(http.StatusOK, contentTypes[path.Ext(name)], content)
	return nil
}

func listPages(r *route.Request) error {
	pages, err := fs.Glob(files, "static/pages/*.js")
	var imports, names []byte
	for i, page := range pages {
		imports, names = fmt.Appendf(imports, "import p%d from './pages/%s';\n", i, path.Base(page)), fmt.Appendf(names, "p%d, ", i)
	}
	if err == nil {
		r.Send(http.StatusOK, contentTypes[".js"], fmt.Appendf(imports, "export default [%s];\n", names))
	}
	return err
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
