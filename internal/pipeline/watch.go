package pipeline

import (
	"github.com/levee/levee/internal/detector"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/internal/rollup"
)

// Pulse is the traffic as it happens. Other goroutines may read it.
func (c *Court) Pulse() *rollup.Pulse { return &c.pulse }

// Unwritten gives the traffic and vectors of a site, or for "" of all, that no outcome has carried yet.
func (c *Court) Unwritten(site string) []rollup.Page { return c.book.Unwritten(site) }

// Weigh sets a vector against a site's model. It reports false if the site has none.
func (c *Court) Weigh(site string, vector *measure.Vector) (detector.Weighing, bool) {
	if index := c.siteNamed(site); index >= 0 {
		return c.sites[index].judge.Model().Weigh(vector)
	}
	return detector.Weighing{}, false
}
