package tryout

import (
	"errors"
	"net/http"
	"time"

	"github.com/clew-project/clew/internal/queues/versions"
	"github.com/clew-project/clew/internal/record/driver"
	"github.com/clew-project/clew/internal/web/route"
)

// Status is what the page follows.
type Status struct {
	// Version is the one in force. It is zero where the queues are Hadoop's.
	Version int `json:"version"`
	// Replay is the latest, and Applied the version that its change became, with its watch.
	Replay  *Replay           `json:"replay,omitempty"`
	Applied *versions.Version `json:"applied,omitempty"`
}

func (s *Service) status(r *route.Request) (*Status, error) {
	status := &Status{}
	s.mu.Lock()
	if s.latest != nil {
		status.Replay = new(*s.latest)
	}
	s.mu.Unlock()
	control, keepsVersions := r.Session.(driver.QueueControl)
	if !keepsVersions {
		return status, nil
	}
	current, err := control.Versions().Get(0)
	if err != nil {
		return nil, err
	}
	status.Version = current.Number
	if status.Replay != nil && status.Replay.Applied != 0 {
		applied, err := control.Versions().Get(status.Replay.Applied)
		if err == nil { // it may be older than the versions that are kept
			status.Applied = &applied.Version
		}
	}
	return status, nil
}

// terms are how a change is to be watched, in the words of the flags of `clew config apply`.
type terms struct {
	versions.Limits
	Watch string `json:"watch"`
	SLAs  bool   `json:"slas"`
	Note  string `json:"note"`
}

func (t terms) watch(p *Replay) (*versions.Watch, error) {
	length, err := time.ParseDuration(t.Watch)
	if err != nil {
		return nil, route.BadRequest("the watch lasts a time such as 30m or 2h, not %.40q", t.Watch)
	}
	t.PendingFor = versions.DefaultPendingFor
	conditions, err := t.Conditions()
	if err != nil {
		return nil, route.BadRequest("%v", err)
	}
	watch := &versions.Watch{DurationMs: length.Milliseconds(), Conditions: conditions}
	if t.SLAs && !p.HasSLAs {
		return nil, route.BadRequest("the site has no SLA file to watch")
	} else if t.SLAs {
		watch.SLA = p.slas
	}
	return watch, nil
}

// apply takes no figures from its caller, so what it puts in force is the very content that was replayed.
func (s *Service) apply(r *route.Request, queues driver.QueueControl) (*versions.Outcome, error) {
	var asked terms
	if err := r.Decode(&asked); err != nil {
		return nil, err
	}
	p, err := s.find(r)
	if err != nil {
		return nil, err
	}
	if p.State != Done && p.State != Empty {
		return nil, route.Errorf(http.StatusConflict, "the change cannot be applied: its replay is %s", p.State)
	}
	watch, err := asked.watch(p)
	if err != nil {
		return nil, err
	}
	outcome, err := queues.Versions().Apply(r.Context(), versions.Request{
		Base: p.Base, Content: p.content, Note: asked.Note, Watch: watch,
		Author: r.Visitor.User, Route: versions.RouteApply,
	})
	if errors.Is(err, versions.ErrMoved) {
		return nil, route.Errorf(http.StatusConflict, "%v; replay the change again", err)
	} else if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.latest.ID == p.ID {
		s.latest.Applied = outcome.Version
	}
	return outcome, nil
}
