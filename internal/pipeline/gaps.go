package pipeline

import (
	"fmt"
	"net/http"

	"github.com/levee/levee/schemas"
)

// fieldGaps notices a log that parses but lacks what detection depends on, as after a typo in a field mapping.
// Such a log would otherwise get a clean bill of health.
type fieldGaps struct {
	requests, withPath, withStatus int
}

func (g *fieldGaps) note(e *schemas.Event) {
	// Messages need neither, and a request that never finished has no path.
	if e.MessageType != "" || e.Status == http.StatusRequestTimeout || e.Status == http.StatusBadRequest {
		return
	}
	g.requests++
	if e.Path != "" {
		g.withPath++
	}
	if e.Status != 0 {
		g.withStatus++
	}
}

func (g *fieldGaps) warnings() (warnings []string) {
	const minRequests = 10
	for _, field := range [...]struct {
		name string
		seen int
	}{{"path", g.withPath}, {"status", g.withStatus}} {
		if g.requests >= minRequests && field.seen*2 < g.requests {
			warnings = append(warnings, fmt.Sprintf("most requests have no %s, so levee's findings cannot be trusted. "+
				"See what 'levee parse' reads, and check --log-format or --json-field", field.name))
		}
	}
	return warnings
}
