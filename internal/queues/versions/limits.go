package versions

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/resource"
)

// DefaultPendingFor is how long pending memory may stay above its limit, unless the watch says otherwise.
const DefaultPendingFor = time.Minute

// Limits are a watch's conditions as a person writes them, each as [QUEUE=]LIMIT.
type Limits struct {
	GuaranteeWait []string `json:"guaranteeWait"`
	MasterWait    []string `json:"amWait"`
	Pending       []string `json:"pending"`
	Slowdown      []string `json:"slowdown"`

	PendingFor time.Duration `json:"-"`
}

// Conditions reads the limits. An error starts with the limit's name, such as max-am-wait.
func (l Limits) Conditions() ([]Condition, error) {
	var conditions []Condition
	for _, kind := range []struct {
		metric Metric
		values []string
		parse  func(string) (int64, error)
		hold   time.Duration
	}{
		{GuaranteeWait, l.GuaranteeWait, parseWaitMs, 0},
		{MasterWait, l.MasterWait, parseWaitMs, 0},
		{Pending, l.Pending, resource.ParseMemoryMB, l.PendingFor},
		{Slowdown, l.Slowdown, parseFactor, 0},
	} {
		for _, value := range kind.values {
			split := strings.LastIndexByte(value, '=')
			limit, err := kind.parse(value[split+1:])
			if err != nil {
				return nil, fmt.Errorf("max-%s %s: %w", kind.metric, value, err)
			}
			queue := value[:max(split, 0)]
			conditions = append(conditions, Condition{kind.metric, queue, limit, kind.hold.Milliseconds()})
		}
	}
	return conditions, nil
}

func parseWaitMs(text string) (int64, error) {
	wait, err := time.ParseDuration(text)
	return wait.Milliseconds(), err
}

// parseFactor reads 2 or 1.5x, and returns it in percent.
func parseFactor(text string) (int64, error) {
	factor, err := human.Point.Number(strings.TrimRight(text, "xX"))
	if err != nil || factor < 1.01 || factor > 1e6 {
		return 0, errors.New("give a factor above 1, such as 2")
	}
	return int64(math.Round(100 * factor)), nil
}
