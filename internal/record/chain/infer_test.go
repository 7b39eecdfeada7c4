package chain

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/clew-project/clew/internal/base/human"
)

// site is a made-up workload, nearly all of it within three hours of each night, whose true links are known.
type site struct {
	*rand.Rand
	days    int64
	jobs    []Job
	follows map[string][]string
}

// add runs a job each day at the given time, for about so long, and returns its ends.
func (s *site) add(name string, lengthMs int64, variation float64, at func(day int64) int64) (endsMs []int64) {
	for day := range s.days {
		j := Job{ID: fmt.Sprint(len(s.jobs)), Name: fmt.Sprintf("%s 2026-03-%02d", name, day+1), User: "u", SubmitMs: at(day)}
		j.EndMs = j.SubmitMs + int64(float64(lengthMs)*math.Exp(variation*s.NormFloat64()))
		s.jobs, endsMs = append(s.jobs, j), append(endsMs, j.EndMs)
	}
	return endsMs
}

func (s *site) cron(atMs int64) func(int64) int64 {
	jitterMs := 1 + s.Int64N(30*human.SecondMs)
	return func(day int64) int64 { return day*human.DayMs + atMs + s.Int64N(jitterMs) }
}

func (s *site) after(ends ...[]int64) func(int64) int64 {
	gapMs, jitterMs := s.Int64N(human.MinuteMs), 1+s.Int64N(15*human.SecondMs)
	return func(day int64) (atMs int64) {
		for _, endsMs := range ends {
			atMs = max(atMs, endsMs[day])
		}
		return atMs + gapMs + s.Int64N(jitterMs)
	}
}

func newSite(seed uint64, days int64) *site {
	s := &site{Rand: rand.New(rand.NewPCG(seed, 26)), days: days, follows: map[string][]string{}}
	minute := func() int64 { return s.Int64N(180) * human.MinuteMs }
	length := func() int64 { return (10 + s.Int64N(50)) * human.MinuteMs }
	for i := range 20 {
		name := func(role string) string { return fmt.Sprintf("%s_v%d", role, i) }
		// Two from cron, the second just after the first usually ends: once where that end is steady, once where not.
		for role, variation := range []float64{0.001, 0.1} {
			atMs, lengthMs := minute(), length()
			s.add(name(fmt.Sprint("cron", role)), lengthMs, variation, s.cron(atMs))
			s.add(name(fmt.Sprint("neighbour", role)), length(), 0.1, s.cron(atMs+lengthMs+2*human.MinuteMs))
		}
		// One that waits for something outside the cluster, and one that a person starts.
		for role, spreadMs := range []float64{3 * human.MinuteMs, human.HourMs} {
			atMs := minute() + 6*int64(spreadMs)
			s.add(name(fmt.Sprint("loose", role)), length(), 0.1, func(day int64) int64 {
				return day*human.DayMs + atMs + int64(spreadMs*s.NormFloat64())
			})
		}
		atMs, lengthMs := minute(), length()
		left := s.add(name("left"), lengthMs, 0.15, s.cron(atMs))
		right := s.add(name("right"), lengthMs, 0.15, s.cron(atMs))
		joined := s.add(name("join"), length(), 0.15, s.after(left, right))
		s.add(name("report"), length(), 0.15, s.after(joined))
		s.add(name("export"), length(), 0.15, s.after(joined))
		s.follows[name("join")+" #"] = []string{name("left") + " #", name("right") + " #"}
		s.follows[name("report")+" #"] = []string{name("join") + " #"}
		s.follows[name("export")+" #"] = []string{name("join") + " #"}
	}
	return s
}

func TestInferenceOnMadeUpSites(t *testing.T) {
	for days, leastFound := range map[int64]float64{4: 0, 7: 0.6, 14: 0.9, 28: 0.9} {
		var links, found, wrong int
		for seed := range uint64(5) {
			s := newSite(seed, days)
			_, findings, err := Find(bySubmission(s.jobs), Rules{Infer: true})
			if err != nil {
				t.Fatal(err)
			}
			links += 4 * len(s.follows) / 3
			for _, inferred := range findings.Inferred {
				for _, earlier := range inferred.Follows {
					if slices.Contains(s.follows[inferred.Job], earlier) {
						found++
					} else {
						wrong++
						t.Logf("false: %+v", inferred)
					}
				}
			}
		}
		t.Logf("%d days: %d of %d links found, and %d false", days, found, links, wrong)
		if float64(found) < leastFound*float64(links) || wrong > found/100 || days < leastDays && found > 0 {
			t.Errorf("that is not good enough for %d days", days)
		}
	}
}

func TestNumberedStepsAreDifferentJobs(t *testing.T) {
	s := &site{Rand: rand.New(rand.NewPCG(1, 1)), days: 10}
	s.add("two", human.HourMs, 0.2, s.after(s.add("one", human.HourMs, 0.2, s.cron(0))))
	for i := range s.jobs {
		s.jobs[i].Name = fmt.Sprint("step-", 1+i/10)
	}
	for infer, want := range map[bool]int{true: 10, false: 0} {
		runs, _, _ := Find(bySubmission(s.jobs), Rules{Infer: infer})
		if len(runs) != want || infer && runs[0].Name != "step-1" {
			t.Errorf("with inference %v: %+v", infer, runs)
		}
	}
}

// A scheduler that runs late starts all its jobs late, so their times move together though none waits for another.
func TestJobsThatShareAClockAreNotLinked(t *testing.T) {
	var jobs, linked int
	for seed := range uint64(5) {
		s := &site{Rand: rand.New(rand.NewPCG(seed, 5)), days: 7 << (seed % 3)}
		var lateMs []int64
		for range s.days {
			lateMs = append(lateMs, s.Int64N(3*human.MinuteMs))
		}
		for i := range 200 {
			atMs, lengthMs := s.Int64N(36)*5*human.MinuteMs, (30+s.Int64N(900))*human.SecondMs
			s.add(fmt.Sprintf("job_v%d", i), lengthMs, []float64{0.002, 0.02, 0.2}[i%3], func(day int64) int64 {
				return day*human.DayMs + atMs + lateMs[day] + s.Int64N(3*human.SecondMs)
			})
			jobs++
		}
		_, findings, err := Find(bySubmission(s.jobs), Rules{Infer: true})
		if err != nil {
			t.Fatal(err)
		}
		linked += len(findings.Inferred)
	}
	t.Logf("%d of %d jobs were linked", linked, jobs)
	if linked > jobs/100 {
		t.Error("that is too many")
	}
}
