package tryout

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/queues/versions"
	"github.com/clew-project/clew/internal/record"
	"github.com/clew-project/clew/internal/record/driver"
	"github.com/clew-project/clew/internal/record/trace"
	"github.com/clew-project/clew/internal/web/route"
	"github.com/clew-project/clew/internal/whatif/apart"
)

// The bounds of a replay. `clew replay` has none, and can run on another machine.
const (
	maxHours       = 14 * 24
	maxApps        = 200_000
	maxTime        = 30 * time.Minute
	memoryKey      = "clew.whatif.max-memory-mb"
	activeInterval = 200 * time.Millisecond
)

// State is how far a replay has come.
type State string

// The states. A change can be applied once its replay is Done or Empty.
const (
	Running   State = "running"
	Done      State = "done"
	Empty     State = "empty" // history has nothing to replay
	Failed    State = "failed"
	Cancelled State = "cancelled"
)

// Replay is a change with its replay.
type Replay struct {
	Change
	ID      string `json:"id"`
	Author  string `json:"author"`
	Hours   int64  `json:"hours"`
	StartMs int64  `json:"startMs"`
	State   State  `json:"state"`
	// Progress is from 0 to 1. Reason says why there is no report.
	Progress float64 `json:"progress"`
	Reason   string  `json:"reason,omitempty"`
	// Cautions say why the report may mislead.
	Cautions []string `json:"cautions,omitempty"`
	// HasSLAs says that the site's SLAs were judged, and can be watched.
	HasSLAs bool `json:"hasSLAs"`
	// Applied is the version that the change became, if it has.
	Applied int `json:"applied,omitempty"`

	content versions.Content
	slas    []byte
	outcome *apart.Outcome
	stop    context.CancelCauseFunc
	ended   chan struct{}
}

// Replayer is the type of apart.Replay.
type Replayer func(context.Context, trace.Trace, apart.Job, func(share float64)) (*apart.Outcome, error)

// Service runs one replay at a time, and keeps the latest.
type Service struct {
	driver      driver.Driver
	keeper      *record.Keeper
	replay      Replayer
	maxMemoryMB int64

	mu     sync.Mutex
	latest *Replay
	closed bool
}

// New returns a service whose replay ends when the driver closes, or stops being active.
func New(d driver.Driver, r *conf.Reader, keeper *record.Keeper, replay Replayer) *Service {
	s := &Service{driver: d, keeper: keeper, replay: replay, maxMemoryMB: ReadMaxMemoryMB(r)}
	d.OnClose(s.close)
	return s
}

// ReadMaxMemoryMB reads the site's limit on a replay's memory.
func ReadMaxMemoryMB(r *conf.Reader) int64 {
	limit := r.Int(memoryKey, 1024)
	if limit < 1 {
		r.Errorf(memoryKey, "must be at least 1")
	}
	return int64(limit)
}

// interruption is why a replay was ended early, with no fault in it.
type interruption struct{ error }

func (s *Service) close() error {
	s.mu.Lock()
	s.closed = true
	latest := s.latest
	s.mu.Unlock()
	if latest != nil {
		latest.stop(interruption{errors.New("the daemon is stopping")})
		<-latest.ended
	}
	return nil
}

func (s *Service) start(r *route.Request) (*Replay, error) {
	var asked struct {
		Change
		Hours int64 `json:"hours"`
	}
	if err := r.Decode(&asked); err != nil {
		return nil, err
	}
	if asked.Hours < 1 || asked.Hours > maxHours {
		return nil, route.BadRequest("a replay covers from 1 to %d hours; clew replay takes longer periods", maxHours)
	}
	v, err := asked.review(r)
	switch {
	case err != nil:
		return nil, err
	case !v.Valid:
		return nil, route.BadRequest("%v", v.Problems.Err())
	case v.Patch == "":
		return nil, route.BadRequest("no figure differs from the configuration in force")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, route.Errorf(http.StatusServiceUnavailable, "the daemon is stopping")
	}
	if s.latest != nil && s.latest.State == Running {
		return nil, route.Errorf(http.StatusConflict, "a replay by %s is running: wait for it, or cancel it", s.latest.Author)
	}
	ctx, stop := context.WithCancelCause(context.Background())
	s.latest = &Replay{
		Change: asked.Change, ID: rand.Text(), Author: r.Visitor.User, Hours: asked.Hours,
		StartMs: time.Now().UnixMilli(), State: Running, content: v.content, stop: stop, ended: make(chan struct{}),
	}
	go s.run(ctx, s.latest, v)
	go s.supervise(s.latest)
	return new(*s.latest), nil
}

// supervise ends a replay that takes too long, or whose daemon has become a standby.
func (s *Service) supervise(p *Replay) {
	ticks, deadline := time.Tick(activeInterval), time.After(maxTime)
	for {
		select {
		case <-p.ended:
			return
		case <-deadline:
			p.stop(fmt.Errorf("the replay takes more than %s: choose a shorter period, or use clew replay",
				human.Duration(maxTime.Milliseconds())))
		case <-ticks:
			if !s.driver.Active() {
				p.stop(interruption{errors.New("this ResourceManager stopped being the active one")})
			}
		}
	}
}

func (s *Service) run(ctx context.Context, p *Replay, v *Review) {
	defer close(p.ended)
	defer p.stop(nil)
	outcome, err := s.play(ctx, p, v)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	_, interrupted := errors.AsType[interruption](err)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case interrupted:
		p.State, p.Reason = Cancelled, err.Error()
	case errors.Is(err, record.ErrNoHistory):
		p.State, p.Reason = Empty, err.Error()
	case err != nil:
		p.State, p.Reason = Failed, err.Error()
	case outcome.Apps == 0:
		p.State, p.Reason = Empty, "history has no application that was submitted in this period"
	default:
		p.State, p.Progress, p.outcome = Done, 1, outcome
		p.Cautions = append(p.Cautions, cautions(outcome, p.Hours*human.HourMs)...)
	}
}

func (s *Service) play(ctx context.Context, p *Replay, v *Review) (*apart.Outcome, error) {
	past, err := s.keeper.History()
	if err != nil {
		return nil, err
	}
	t, err := past.Export(ctx, p.StartMs-p.Hours*human.HourMs, trace.MaxTimeMs)
	if err != nil {
		return nil, err
	}
	t.Config = trace.ConfigOf(v.now.Result)
	job := apart.Job{Next: trace.ConfigOf(v.next), MaxApps: maxApps, MaxMemoryMB: s.maxMemoryMB}
	file, slaErr := past.SLAs()
	if file != nil {
		job.SLAs = file.Text()
	}
	s.mu.Lock()
	p.slas, p.HasSLAs = job.SLAs, file != nil
	if slaErr != nil {
		p.Cautions = append(p.Cautions, "The SLA file on disk cannot be used: "+slaErr.Error())
	}
	if t.Damaged {
		p.Cautions = append(p.Cautions, "History files are damaged or missing, so the replay may lack applications.")
	}
	s.mu.Unlock()
	return s.replay(ctx, t, job, func(share float64) {
		s.mu.Lock()
		defer s.mu.Unlock()
		p.Progress = share
	})
}

func cautions(o *apart.Outcome, askedMs int64) (sentences []string) {
	coveredMs := o.ToMs - o.FromMs
	if coveredMs < askedMs*9/10 {
		sentences = append(sentences, fmt.Sprintf(
			"History covers only %s of the %s asked for, with %s. The busy hours may not be among them.",
			human.Duration(coveredMs), human.Duration(askedMs), human.Counted(o.Apps, "application")))
	}
	if o.Poor {
		sentences = append(sentences,
			"Do not rely on this replay: under the configuration in force it is too far from what really happened.")
	}
	return sentences
}

// find returns a copy of the replay that the path names.
func (s *Service) find(r *route.Request) (*Replay, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.latest == nil || s.latest.ID != r.PathValue("replay") {
		return nil, route.NotFound("that replay is gone: only the latest is kept, and none outlives a restart or a failover")
	}
	return new(*s.latest), nil
}

// cancel returns once the replay has ended, so that another can start.
func (s *Service) cancel(r *route.Request) (*Replay, error) {
	p, err := s.find(r)
	if err != nil {
		return nil, err
	}
	p.stop(interruption{fmt.Errorf("%s cancelled it", r.Visitor.User)})
	select {
	case <-p.ended:
		return s.find(r)
	case <-r.Context().Done():
		return nil, r.Context().Err()
	}
}

func (s *Service) outcome(r *route.Request) (*apart.Outcome, error) {
	p, err := s.find(r)
	if err != nil {
		return nil, err
	}
	if p.outcome == nil {
		return nil, route.NotFound("the replay has no report: it is %s", p.State)
	}
	return p.outcome, nil
}

func (s *Service) report(r *route.Request) (*apart.Outcome, error) {
	outcome, err := s.outcome(r)
	if err != nil {
		return nil, err
	}
	brief := *outcome
	brief.Page = nil
	return &brief, nil
}

// page is the file that `clew replay --html` writes.
func (s *Service) page(r *route.Request) error {
	outcome, err := s.outcome(r)
	if err != nil {
		return err
	}
	r.Writer.Header().Set("Content-Disposition", `attachment; filename="what-if.html"`)
	r.Send(http.StatusOK, "text/html; charset=utf-8", outcome.Page)
	return nil
}
