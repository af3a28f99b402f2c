package enforcer

import (
	"time"

	"github.com/levee/levee/enforcer/internal/limit"
	"github.com/levee/levee/internal/match"
)

// These masks give a quota's key further counts.
const (
	circuitMask limit.Key = 0x63697263756974 << iota
	deviceMask
	pendingMask
	turnedAwayMask
)

// maxTightenedWait bounds the wait that a client is told of, since a tightening may end long before a day's quota is back.
const maxTightenedWait = time.Minute

// tightened describes a check that is tighter than its quota as written.
type tightened struct {
	// at is the check's place, and of is that of the quota's own check, which may be the same.
	at, of int
	// written is the scale of the quota's own check before any tightening.
	written float64
}

// mask keeps devices that have the benefit of the doubt apart from those that have a share.
func (d *deviceVisit) mask() limit.Key {
	if d.share == 1 {
		return pendingMask
	}
	return deviceMask
}

// tighten scales the checks of the request's quotas by the adaptive ratio, the breakers and the device's share.
//
// The last two differ between requests that share a count, so they get a second count. In the first, a tightened
// request would be starved by the others, and would have the limiter forgive what they had spent.
func (g *Gate) tighten(checks []limit.Check, cuts []tightened, q *request, m *match.Request, device *deviceVisit) ([]limit.Check, []tightened) {
	if q.fitted == 0 {
		return checks, cuts
	}
	circuit := g.tightening(q, m)
	if circuit == 1 && !device.cut && len(q.policy.feedbacks) == 0 {
		return checks, cuts
	}
	for i, quota := range q.quotas {
		written := checks[i].Scale
		if f := quota.feedback; f != nil {
			ratio := f.Ratio(&f.settings, q.now)
			if checks[i].Scale, checks[i].Elastic = written*ratio, true; ratio < 1 {
				cuts = append(cuts, tightened{at: i, of: i, written: written})
			}
		}
		second := checks[i]
		if quota.personal && device.cut {
			second.Key, second.Scale = quota.keyWithoutDevice(q, m)^device.mask(), second.Scale*device.share
		}
		if circuit < 1 {
			second.Key, second.Scale = second.Key^circuitMask, second.Scale*circuit
		}
		if second.Key != checks[i].Key {
			checks, cuts = append(checks, second), append(cuts, tightened{at: len(checks), of: i, written: written})
		}
	}
	return checks, cuts
}

// refusedBy says which check a refusal is due to: a quota's own in place of its second. It also reports whether the client
// is blameless for a tightening, as it is until the requests turned away would by themselves overrun the quota as written.
func (g *Gate) refusedBy(q *request, v *verdict, checks []limit.Check, cuts []tightened, personal uint64) (index int, blameless bool) {
	for _, cut := range cuts {
		if cut.at != v.count.Index {
			continue
		}
		v.count.RetryAfter = min(v.count.RetryAfter, maxTightenedWait)
		turnedAway := checks[cut.of]
		turnedAway.Key, turnedAway.Scale = turnedAway.Key^turnedAwayMask, cut.written
		return cut.of, personal>>cut.of&1 == 0 || g.limiter.Allow(q.now, turnedAway).Allowed
	}
	return v.count.Index, false
}

// notePressure tells an adaptive quota that it has refused a request, or each of them that one would have. index is -1 then.
func (g *Gate) notePressure(q *request, checks []limit.Check, index int) {
	for i, quota := range q.quotas {
		if quota.feedback != nil && (i == index || index < 0 && checks[i].AlertOnly) {
			quota.feedback.Refused(g.voice(q.event.Client))
		}
	}
}
