package web

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/queues/review"
	"github.com/clew-project/clew/internal/queues/versions"
	"github.com/clew-project/clew/internal/record"
	"github.com/clew-project/clew/internal/record/driver"
	"github.com/clew-project/clew/internal/web/route"
)

// maxConfigBytes has room for the largest scheduler file, in base64.
const maxConfigBytes = conf.MaxFileBytes * 3 / 2

func configRoutes() []route.Route {
	return []route.Route{
		route.Get("/clew/v1/config", route.User, route.JSONWith(versionStatus)),
		route.Get("/clew/v1/config/{version}", route.User, route.JSONWith(namedVersion)),
		route.Get("/clew/v1/config/{version}/diff", route.User, route.JSONWith(diffVersions)),
		route.Post("/clew/v1/config", route.Admin, route.JSONWith(applyConfig)),
		route.Post("/clew/v1/config/{version}/rollback", route.Admin, route.JSONWith(rollBack)),
	}
}

func versionStatus(_ *route.Request, queues driver.QueueControl) (versions.Status, error) {
	return queues.VersionStatus(), nil
}

func versionError(err error) error {
	switch {
	case errors.Is(err, versions.ErrUnknown), errors.Is(err, record.ErrNoHistory):
		return route.NotFound("%v", err)
	case errors.Is(err, versions.ErrMoved):
		return route.Errorf(http.StatusConflict, "%v", err)
	}
	return err
}

// versionNumber returns zero for the word that stands for a default.
func versionNumber(r *route.Request, word string) (int, error) {
	text := r.PathValue("version")
	number, err := strconv.Atoi(text)
	if text != word && (err != nil || number < 1) {
		return 0, route.BadRequest("%.40q is neither a version's number nor %q", text, word)
	}
	return number, nil
}

func namedVersion(r *route.Request, queues driver.QueueControl) (versions.Detail, error) {
	number, err := versionNumber(r, "current")
	if err != nil {
		return versions.Detail{}, err
	}
	detail, err := queues.Versions().Get(number)
	return detail, versionError(err)
}

// VersionDiff is what differs between two versions, in effect and in text.
type VersionDiff struct {
	From    int             `json:"from"`
	To      int             `json:"to"`
	Changes []review.Change `json:"changes"`
	Patch   string          `json:"patch"`
}

func diffVersions(r *route.Request, queues driver.QueueControl) (*VersionDiff, error) {
	to, err := namedVersion(r, queues)
	if err != nil {
		return nil, err
	}
	number, err := r.Int("from", int64(max(to.Number-1, 1)), 1)
	if err != nil {
		return nil, err
	}
	from, err := queues.Versions().Get(int(number))
	if err != nil {
		return nil, versionError(err)
	}
	changes, err := queues.Versions().Diff(from, to)
	oldName, nextName := fmt.Sprint("of version ", from.Number), fmt.Sprint("of version ", to.Number)
	text := versions.Patch(from.Content, to.Content, oldName, nextName)
	return &VersionDiff{from.Number, to.Number, changes, text}, err
}

func applyConfig(r *route.Request, queues driver.QueueControl) (*versions.Outcome, error) {
	request := versions.Request{Author: r.Visitor.User, Route: versions.RouteApply}
	if err := r.DecodeUpTo(maxConfigBytes, &request); err != nil {
		return nil, err
	} else if request.Content.Files.Main == "" && request.Content.Site == nil {
		return nil, route.BadRequest("the request has no content")
	}
	outcome, err := queues.Versions().Apply(r.Context(), request)
	return outcome, versionError(err)
}

func rollBack(r *route.Request, queues driver.QueueControl) (*versions.Outcome, error) {
	request := versions.Request{Author: r.Visitor.User, Route: versions.RouteRollback}
	number, err := versionNumber(r, "previous")
	if err == nil {
		err = r.Decode(&request)
	}
	if err != nil {
		return nil, err
	}
	outcome, err := queues.Versions().Rollback(r.Context(), number, request)
	return outcome, versionError(err)
}
