package trace

import (
	"fmt"

	"github.com/clew-project/clew/internal/record/chain"
)

// maskedLinks are the links of one application, by the pseudonyms.
type maskedLinks struct {
	follows         []string
	launcher, chain string
}

// maskedID returns the pseudonym of the application at some place in the trace.
func maskedID(job int) string { return fmt.Sprintf("app-%d", job+1) }

// findLinks works out the chains while the names and tags still show them, so that the trace can declare them.
func (m *masks) findLinks(tagPrefix string) error {
	runs, _, err := chain.Find(m.jobs, chain.Rules{TagPrefix: tagPrefix, Infer: true})
	m.jobs, m.links = nil, map[int]maskedLinks{}
	for _, run := range runs {
		m.mask("chain", run.Name)
		for _, s := range run.Steps {
			links := maskedLinks{chain: run.Name}
			for _, earlier := range s.Follows {
				links.follows = append(links.follows, maskedID(run.Steps[earlier].Job))
			}
			if s.Launcher != chain.None {
				links.launcher = maskedID(run.Steps[s.Launcher].Job)
			}
			m.links[s.Job] = links
		}
	}
	return err
}

// declareLinks notes an application in the first reading, and gives it its links in the second.
func (m *masks) declareLinks(a *App, job int) {
	if !m.assigned {
		m.jobs = append(m.jobs, a.job())
		return
	}
	links := m.links[job]
	a.Follows, a.Launcher, a.Chain = links.follows, links.launcher, m.mask("chain", links.chain)
}
