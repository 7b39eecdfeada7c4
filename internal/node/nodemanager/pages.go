package nodemanager

import (
	"cmp"
	_ "embed"
	"fmt"
	"html"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/clew-project/clew/internal/auth/security"
	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/files/logs"
)

// A page shows this much of a log at most. The plain-text link has all of it.
const maxPageBytes = 2 << 20

//go:embed page.css
var pageStyle string

// page is any of the node's few pages.
type page struct {
	Title   string
	Message string
	AskName bool
	Links   []link // in one line
	Rows    []link // one below the other
	Log     string
}

type link struct{ Text, URL, Note string }

// showPage does without html/template, whose use of reflection makes the linker keep every method in the binary.
func showPage(w http.ResponseWriter, status int, p page) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	write := func(markup string, texts ...string) {
		escaped := make([]any, len(texts))
		for i, text := range texts {
			escaped[i] = html.EscapeString(text)
		}
		fmt.Fprintf(w, markup+"\n", escaped...)
	}
	fmt.Fprintf(w, "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n<style>\n%s</style>\n", pageStyle)
	write(`<meta name="viewport" content="width=device-width, initial-scale=1">`+
		`<title>%s</title><h1>%[1]s</h1><nav>`, p.Title)
	for _, l := range p.Links {
		write(`<a href="%s">%s</a>`, l.URL, l.Text)
	}
	write(`</nav><p>%s</p>`, p.Message)
	if p.AskName {
		write(`<form><label>Your user name <input name="user.name" required autofocus></label> ` +
			`<button>Show</button></form>`)
	}
	write(`<ul>`)
	for _, l := range p.Rows {
		write(`<li><a href="%s">%s</a>%s</li>`, l.URL, l.Text, l.Note)
	}
	write(`</ul>`)
	if p.Log != "" {
		write(`<pre>%s</pre>`, p.Log)
	}
}

// linkTo returns a URL with the given pairs as its query, which keeps the visitor's name.
func linkTo(r *http.Request, path string, pairs ...string) string {
	query := url.Values{}
	if name := r.URL.Query().Get("user.name"); name != "" {
		query.Set("user.name", name)
	}
	for i := 0; i < len(pairs); i += 2 {
		query.Set(pairs[i], pairs[i+1])
	}
	return strings.TrimSuffix(path+"?"+query.Encode(), "?")
}

func (s *webServer) showNode(w http.ResponseWriter, r *http.Request) error {
	containers := s.containers.running()
	total, viewable := len(containers), s.viewable(r)
	containers = slices.DeleteFunc(containers, func(c *container) bool { return !viewable[c.app] })
	status := s.health.Current()
	admitted, capacity := s.containers.room()
	p := page{Title: s.id.String()}
	p.Message = fmt.Sprintf("In use: %s of %s. %s %s",
		s.types.Format(admitted), s.types.Format(capacity), s.lendingSentences(), status.Report)
	if !status.Healthy {
		p.Title += " is unhealthy"
	}
	for _, c := range containers {
		now := s.containers.info(c)
		note := fmt.Sprintf("%s, %s, %s", c.app.access.Owner, now.state, s.types.Format(now.size)) + useNote(c, now)
		p.Rows = append(p.Rows, link{c.id.String(), linkTo(r, logsPath(c)), note})
	}
	if hidden := total - len(containers); hidden > 0 {
		p.Message += " Not shown: " + human.Plural(hidden, "container") + " of applications that you may not view."
		p.AskName = security.VisitorOf(r).User == "" && !s.users.rights.ChecksNames
	}
	showPage(w, http.StatusOK, p)
	return nil
}

// showLogs is where Spark's and the ResourceManager's log links lead: a container's logs, or part of one.
func (s *webServer) showLogs(w http.ResponseWriter, r *http.Request) error {
	elsewhere := s.atLogServer(r)
	if elsewhere != "" {
		http.Redirect(w, r, elsewhere, http.StatusTemporaryRedirect)
		return nil
	}
	v, id, err := s.viewContainerLogs(w, r)
	if err != nil {
		return err
	}
	base := "/node/containerlogs/" + id.String() + "/" + url.PathEscape(cmp.Or(v.owner, "-"))
	if name := strings.TrimSuffix(r.PathValue("file"), "/"); name != "" {
		log, err := v.open(id, name)
		if err != nil {
			return err
		}
		defer log.Close()
		raw := linkTo(r, "/clew/v1/containers/"+id.String()+"/logs/"+url.PathEscape(name), "owner", v.owner)
		links := []link{{Text: "All logs", URL: linkTo(r, base)}, {Text: "Plain text", URL: raw}}
		return showLog(w, r, log, page{Title: name + " of " + id.String(), Links: links})
	}
	places, err := v.places(id)
	if err != nil {
		return err
	}
	p := page{Title: "Logs of " + id.String()}
	for _, file := range mergeLogs(places, nil)[0].Files {
		tail := linkTo(r, base+"/"+url.PathEscape(file.Name), "start", "-65536")
		p.Rows = append(p.Rows, link{file.Name, tail, fmt.Sprintf("%d bytes", file.Size)})
	}
	showPage(w, http.StatusOK, p)
	return nil
}

func showLog(w http.ResponseWriter, r *http.Request, log *openLog, p page) error {
	start, startErr := queryNumber(r, "start", -4096)
	end, endErr := queryNumber(r, "end", wholeLog)
	if err := cmp.Or(startErr, endErr); err != nil {
		return err
	}
	start = logs.Start(start, log.Size)
	end = min(max(logs.Start(end, log.Size), start), start+maxPageBytes)
	var text strings.Builder
	if err := log.copy(&text, start, end-start); err != nil {
		return err
	}
	number := func(n int64) string { return strconv.FormatInt(n, 10) }
	if start > 0 {
		earlier := linkTo(r, "", "start", number(max(start-maxPageBytes, 0)), "end", number(start))
		p.Links = append(p.Links, link{Text: "Earlier", URL: earlier})
	}
	if end < log.Size {
		p.Links = append(p.Links, link{Text: "Later", URL: linkTo(r, "", "start", number(end))})
	}
	p.Message, p.Log = fmt.Sprintf("Bytes %d to %d of %d.", start, end, log.Size), text.String()
	showPage(w, http.StatusOK, p)
	return nil
}
