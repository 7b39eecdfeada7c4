//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/clew-project/clew/test/rig"
)

// whatIfChange moves a little of one queue's guarantee to another.
const whatIfChange = `{"base": 1, "hours": 1, "edits": [
	{"queue": "root.q0", "name": "capacity", "value": "1"}, {"queue": "root.q1", "name": "capacity", "value": "3"}]}`

// whatIfCost measures allocation with and without a replay of the same load, as the console starts one.
func whatIfCost(config rig.Config) ([]figure, error) {
	return withLoad(config, saturated, func(c *rig.Cluster, l *load) ([]figure, error) {
		replay := func(ctx context.Context, c *rig.Cluster) {
			err := replayUntilDone(ctx, c)
			if err != nil {
				l.cancel(err)
			}
		}
		return costOf(replay, "during the replay", c, l, warmUp(config.RM))
	})
}

// replayUntilDone cancels the replay when ctx ends, which fails unless it has run all that time.
func replayUntilDone(ctx context.Context, c *rig.Cluster) error {
	started, err := postWhatIf(c, "replays", whatIfChange)
	if err != nil {
		return err
	}
	<-ctx.Done()
	ended, err := postWhatIf(c, "replays/"+started.ID+"/cancel", "{}")
	if err == nil && ended.State != "cancelled" {
		return fmt.Errorf("the replay was %s before the measured time was over", ended.State)
	}
	return err
}

type whatIfReplay struct{ ID, State string }

func postWhatIf(c *rig.Cluster, path, body string) (replay whatIfReplay, err error) {
	client := http.Client{Timeout: time.Minute}
	address := "http://" + c.Addr.Web + "/clew/v1/whatif/" + path + "?user.name=" + rig.User()
	response, err := client.Post(address, "application/json", strings.NewReader(body))
	if err != nil {
		return replay, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		return replay, err
	}
	if response.StatusCode != http.StatusOK {
		return replay, fmt.Errorf("%s answered %s: %s", path, response.Status, answer)
	}
	return replay, json.Unmarshal(answer, &replay)
}
