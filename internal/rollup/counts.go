// Package rollup sums requests up by the minute, for tuning and for the audit's record of enforcement.
// Whoever sees the events counts them on a [Sheet], and the judge merges sheets into a [Book]. Neither reads a clock.
//
// Sheets, books and rows hold raw subjects and tenants. Package audit redacts rows before they are stored.
package rollup

import (
	"math"

	"github.com/levee/levee/schemas"
)

// Other stands for the routes or decisions that found no room of their own.
const Other = "(other)"

// NoDecision is the rule of the refusals that no enforced decision explains, such as a quota's.
const NoDecision = "(no decision)"

// Counts describe some requests. They merge by addition, and stop at the largest int64.
type Counts struct {
	Requests int64
	// Refused were answered by a gate in place of the origin.
	Refused int64
	// Statuses are the responses from 2xx to 5xx.
	Statuses                    [4]int64
	RequestBytes, ResponseBytes int64
	// Timed counts the requests whose duration is known, and Micros sums those durations.
	Timed, Micros int64
}

func (c *Counts) note(e *schemas.Event, refused bool) {
	c.Requests++
	if refused {
		c.Refused++
	}
	if class := e.Status/100 - 2; class >= 0 && class < len(c.Statuses) {
		c.Statuses[class]++
	}
	add(&c.RequestBytes, e.RequestBytes)
	add(&c.ResponseBytes, e.ResponseBytes)
	if e.HasDuration {
		c.Timed++
		add(&c.Micros, e.Duration.Microseconds())
	}
}

func (c *Counts) merge(more *Counts) {
	add(&c.Requests, more.Requests)
	add(&c.Refused, more.Refused)
	for class, count := range more.Statuses {
		add(&c.Statuses[class], count)
	}
	add(&c.RequestBytes, more.RequestBytes)
	add(&c.ResponseBytes, more.ResponseBytes)
	add(&c.Timed, more.Timed)
	add(&c.Micros, more.Micros)
}

// add copes with any number that a log can claim.
func add(sum *int64, amount int64) { *sum += min(max(amount, 0), math.MaxInt64-*sum) }

// Tenant is whose traffic is counted. The zero value is traffic without an authenticated tenant.
type Tenant struct {
	Name string
	// Other stands for the tenants that found no room, and for names that are too long or not UTF-8.
	Other bool
}

// Step is what enforcement is counted by: one decision, or with no ID all that have the rule [Other] or [NoDecision].
type Step struct {
	ID                       string
	Subject                  schemas.Subject
	Action                   schemas.Action
	Observed                 bool
	Detector, Rule, Campaign string
}

func (s *Step) asOther() Step {
	if s.Rule == NoDecision {
		return *s
	}
	return Step{Action: s.Action, Observed: s.Observed, Rule: Other}
}

// minuteOf gives the first second of a second's minute, also before 1970.
func minuteOf(second int64) int64 { return second - (second%60+60)%60 }

func bit(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}
