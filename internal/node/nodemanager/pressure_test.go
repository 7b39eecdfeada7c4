package nodemanager

import (
	"testing"
	"time"
)

func TestCPUPressure(t *testing.T) {
	const cpus = 4
	// Each character is a second: the containers are idle (.) or fill the machine (#), or something else fills it while
	// they are idle (o) or wait for it (w). Below each is whether the node is under pressure (P).
	for _, c := range []struct{ seconds, want string }{
		{"....###.....", "............"},
		{"....######..", ".......PPP.."},
		{"oooooooo", "........"},
		{"wwwwww..", "...PPP.."},
	} {
		now := load{at: time.Unix(0, 0)}
		var history loads
		history.add(now)
		got := ""
		for _, second := range c.seconds {
			now.at = now.at.Add(time.Second)
			switch second {
			case '.':
				now.idle += cpus * time.Second
			case '#':
				now.used += cpus * time.Second
			case 'w':
				now.cpuStalled += time.Second
			}
			history.add(now)
			if history.cpuPressed(cpus, 0.9) {
				got += "P"
			} else {
				got += "."
			}
		}
		if got != c.want {
			t.Errorf("%s gives %s, want %s", c.seconds, got, c.want)
		}
	}
}
