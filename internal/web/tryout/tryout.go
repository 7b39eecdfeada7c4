// Package tryout is the API of the console's "What if" page, under /clew/v1/whatif. An administrator edits queues'
// figures, replays history under them, and applies what was replayed.
package tryout

import (
	"errors"
	"net/http"
	"path/filepath"
	"strings"

	"github.com/clew-project/clew/internal/core/why"
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/queues/draft"
	"github.com/clew-project/clew/internal/queues/queueconf"
	"github.com/clew-project/clew/internal/queues/review"
	"github.com/clew-project/clew/internal/queues/versions"
	"github.com/clew-project/clew/internal/record/driver"
	"github.com/clew-project/clew/internal/web/route"
)

// Routes returns the package's routes, which are all for administrators.
func (s *Service) Routes() []route.Route {
	const replay = "/clew/v1/whatif/replays/{replay}"
	return []route.Route{
		route.Get("/clew/v1/whatif", route.Admin, route.JSON(s.status)),
		route.Get("/clew/v1/whatif/figures", route.Admin, route.JSON(figures)),
		route.Post("/clew/v1/whatif/review", route.Admin, route.JSON(reviewChange)),
		route.Post("/clew/v1/whatif/replays", route.Admin, route.JSON(s.start)),
		route.Get(replay, route.Admin, route.JSON(s.report)),
		route.Get(replay+"/page", route.Admin, s.page),
		route.Post(replay+"/cancel", route.Admin, route.JSON(s.cancel)),
		route.Post(replay+"/apply", route.Admin, route.JSONWith(s.apply)),
	}
}

// inForce is the configuration that a change starts from.
type inForce struct {
	*draft.Base
	// version is zero where the queues are Hadoop's, and reading is then set.
	version int
	reading *why.Reading
	nodes   []review.NodeGroup
}

func readInForce(r *route.Request) (*inForce, error) {
	var now inForce
	queues, err := route.Read(r, func(v *driver.View) (*queueconf.Result, error) {
		now.nodes, now.reading = versions.PartitionsOf(v.Scheduler()), v.Reading
		return v.Queues, nil
	})
	if err != nil {
		return nil, err
	}
	// The view's queues include those that drain, so the files are read again.
	content := versions.ContentOf(queues)
	control, keepsVersions := r.Session.(driver.QueueControl)
	if keepsVersions {
		current, err := control.Versions().Get(0)
		if err != nil {
			return nil, err
		}
		now.version, content = current.Number, current.Content
	}
	queues, err = content.Parse(queues.Site)
	if err != nil {
		return nil, err
	}
	now.Base, err = draft.Of(queues)
	if errors.Is(err, draft.ErrFIFO) {
		return nil, route.NotFound("%v", err)
	}
	return &now, err
}

// Figures is one parent's children, as the version in force has them.
type Figures struct {
	*draft.Sheet
	Version int `json:"version"`
	// Origin says where the settings of Hadoop's queues were read.
	Origin string `json:"origin,omitempty"`
}

func figures(r *route.Request) (*Figures, error) {
	now, err := readInForce(r)
	if err != nil {
		return nil, err
	}
	sheet, err := now.Sheet(r.Query.Get("queue"), r.Query.Get("partition"))
	if err != nil {
		return nil, route.NotFound("%v", err)
	}
	reply := &Figures{Sheet: sheet, Version: now.version}
	if now.reading != nil {
		reply.Origin = now.reading.Queues
	}
	return reply, nil
}

// Change is edits to one version.
type Change struct {
	Base  int          `json:"base"`
	Edits []draft.Edit `json:"edits"`
}

// Review is what `clew config check` and `clew config diff` say of a change, and what it does to the files.
type Review struct {
	Valid    bool            `json:"valid"`
	Problems conf.Problems   `json:"problems"`
	Changes  []review.Change `json:"changes"`
	Patch    string          `json:"patch"`
	// Settings are the new values by key. An empty one is removed.
	Settings map[string]string `json:"settings"`
	// File is the whole new scheduler file, for Hadoop. It is absent if no file of the site's was the start.
	File     string `json:"file,omitempty"`
	FileName string `json:"fileName,omitempty"`

	now     *inForce
	content versions.Content
	next    *queueconf.Result
}

func reviewChange(r *route.Request) (*Review, error) {
	var change Change
	if err := r.Decode(&change); err != nil {
		return nil, err
	}
	return change.review(r)
}

func (c Change) review(r *route.Request) (*Review, error) {
	now, err := readInForce(r)
	if err != nil {
		return nil, err
	}
	if c.Base != now.version {
		return nil, route.Errorf(http.StatusConflict, "%v: version %d is in force and not %d",
			versions.ErrMoved, now.version, c.Base)
	}
	edited, err := now.Edit(c.Edits)
	if err != nil {
		return &Review{Problems: conf.ProblemsOf(err)}, nil
	}
	v := &Review{now: now, content: edited.Content, Settings: edited.Settings}
	v.Patch = versions.Patch(versions.ContentOf(now.Result), edited.Content, "now", "changed")
	v.next, err = now.Parse(edited, c.Edits)
	invalid, isInvalid := errors.AsType[*queueconf.Invalid](err)
	switch {
	case isInvalid:
		v.Problems = invalid.Problems
	case err != nil:
		v.Problems = conf.ProblemsOf(err)
	default:
		v.Valid = true
		v.Changes, v.Problems = versions.Review(now.Result, v.next, now.nodes)
	}
	// A file that was made up from Hadoop's figures lacks the ACLs and the rules, and must never replace the real one.
	if v.Valid && now.reading != nil && strings.HasSuffix(now.Files.Main, ".xml") {
		v.File, v.FileName = string(edited.Content.Text()), filepath.Base(now.Files.Main)
	}
	return v, nil
}
