package trace

import (
	"errors"
	"fmt"

	"github.com/clew-project/clew/internal/base/human"
)

// Use is what a node measured of one container. Memory is what cannot be dropped, so it leaves out the page cache.
type Use struct {
	MeanMB int64 `json:"meanMB"`
	PeakMB int64 `json:"peakMB"`
	// MilliCores is its mean CPU, in thousandths of a core.
	MilliCores int64 `json:"milliCores,omitempty"`
	// Ms is how long it was measured.
	Ms int64 `json:"ms,omitempty"`
}

// maxUse is far above any machine's MB or thousandths of a core, and keeps sums over ten years within 64 bits.
const maxUse = 1 << 25

// NewUse returns the Use of a container that a node has summed up over ms.
func NewUse(peakMB, mbSeconds, cpuMs, ms int64) Use {
	u := Use{PeakMB: min(max(peakMB, 1), maxUse), Ms: min(max(ms, 0), human.MaxDurationMs)}
	u.MeanMB = u.PeakMB
	if u.Ms > 0 {
		perMs := func(sum, most int64) int64 { return int64(min(max(1000*float64(sum)/float64(u.Ms), 0), float64(most))) }
		u.MeanMB, u.MilliCores = perMs(mbSeconds, u.PeakMB), perMs(cpuMs, maxUse)
	}
	return u
}

// MemoryMB returns what the container is taken to use at some age, in a life of lifeMs. A trace does not say when the
// peak came. It is put at the end, where it surprises a lender most, and the rest is such that the mean holds: a steady
// rise where the two are close, and otherwise a jump from half the mean.
func (u Use) MemoryMB(ageMs, lifeMs int64) int64 {
	if ageMs >= lifeMs || u.MeanMB == u.PeakMB {
		return u.PeakMB
	}
	at, mean, peak := float64(ageMs)/float64(lifeMs), float64(u.MeanMB), float64(u.PeakMB)
	switch {
	case 3*mean >= 2*peak:
		return int64(peak - 2*(peak-mean)*(1-at))
	case at < (peak-mean)/(peak-mean/2):
		return u.MeanMB / 2
	}
	return u.PeakMB
}

func (u Use) check() error {
	if u.MeanMB < 0 || u.MeanMB > u.PeakMB || u.PeakMB > maxUse || u.MilliCores < 0 || u.MilliCores > maxUse {
		return fmt.Errorf("a use with meanMB %d, peakMB %d and milliCores %d is out of range",
			u.MeanMB, u.PeakMB, u.MilliCores)
	}
	return checkDurations(u.Ms)
}

func checkUses(all []Use) error {
	for _, u := range all {
		if err := u.check(); err != nil {
			return err
		}
	}
	return nil
}

// Measured reports whether any of the application's containers has a Use.
func (a *App) Measured() bool {
	for i := range a.Stages {
		if len(a.Stages[i].Uses) > 0 {
			return true
		}
	}
	return a.Master != nil && a.Master.Use.PeakMB > 0
}

// Machine is what is known of a node beside what it offers. The zero Machine lends, and has what it offers.
type Machine struct {
	// Cores is its real processors.
	Cores int64 `json:"cores,omitempty"`
	// RealMB is the real memory that it has for containers, if that is less than it offers.
	RealMB int64 `json:"realMB,omitempty"`
	// CannotLend marks Hadoop's NodeManager, or one that cannot enforce limits.
	CannotLend bool `json:"cannotLend,omitempty"`
}

func (m Machine) check() error {
	if m.Cores < 0 || m.Cores > maxUse || m.RealMB < 0 {
		return errors.New("its cores or realMB are out of range")
	}
	return nil
}
