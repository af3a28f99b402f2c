package features

import "github.com/levee/levee/internal/classify"

// Embedded reports whether the request is for an asset that a page may have led to. Some browsers send no referer.
func (o *Observation) Embedded() bool {
	return o.resource == classify.Asset && (o.Event.Referer != "" || o.Claim == classify.Browser || o.Event.Agent == "")
}

// Served reports whether the site answered the request well.
func (o *Observation) Served() bool { return o.succeeded() && !o.isRefusal() }
