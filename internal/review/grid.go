package review

import (
	"time"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/instant"
	"github.com/levee/levee/internal/rollup"
	"github.com/levee/levee/schemas"
)

const maxBuckets = 180

// grid cuts a span into steps that people count in.
type grid struct {
	since time.Time
	step  time.Duration
	count int
}

// newGrid covers two times with at most [maxBuckets] steps, of which the last has only begun.
func newGrid(from, to time.Time, least time.Duration) grid {
	const minute, hour = time.Minute, time.Hour
	step := least
	for _, step = range [...]time.Duration{
		5 * time.Second, 10 * time.Second, 30 * time.Second, minute, 2 * minute, 5 * minute, 10 * minute, 30 * minute, hour, 2 * hour,
	} {
		if step >= least && to.Sub(from) <= maxBuckets*step {
			break
		}
	}
	since := instant.Later(floor(from, step), floor(to, step).Add((1-maxBuckets)*step))
	return grid{since, step, int(to.Sub(since)/step) + 1}
}

// floor cuts a time as the audit's steps do, which all divide a day.
func floor(at time.Time, step time.Duration) time.Time { return at.UTC().Truncate(step) }

func (g grid) at(index int) time.Time { return g.since.Add(time.Duration(index) * g.step) }

func (g grid) until() time.Time { return g.at(g.count) }

func (g grid) index(at time.Time) (index int, inside bool) {
	index = int(at.Sub(g.since) / g.step)
	return index, !at.Before(g.since) && index < g.count
}

// buckets takes each minute's traffic from whichever has more of it. The court lacks what came before its process
// or to another levee, and the audit what has not been written yet.
func (g grid) buckets(stored []audit.TrafficTotal, live []rollup.Beat, made []audit.Total) []admin.Bucket {
	buckets := make([]admin.Bucket, g.count)
	for i := range buckets {
		buckets[i].Time = g.at(i)
	}
	add := func(beat rollup.Beat) {
		if i, inside := g.index(time.Unix(beat.Second, 0)); inside {
			b := &buckets[i]
			b.Ordinary += beat.Requests - beat.Suspect - beat.Refused
			b.Suspect, b.Refused, b.Errors = b.Suspect+beat.Suspect, b.Refused+beat.Refused, b.Errors+beat.Errors
		}
	}
	heard := map[int64]int64{}
	for _, beat := range live {
		heard[beat.Second/60] += beat.Requests
	}
	for _, t := range stored {
		if minute := t.Time.Unix() / 60; t.Requests > heard[minute] {
			delete(heard, minute)
			g.spread(t, add)
		}
	}
	for _, beat := range live {
		if heard[beat.Second/60] > 0 {
			add(beat)
		}
	}
	for i := range made {
		if at, inside := g.index(made[i].Time); inside {
			countStep(&buckets[at], &made[i])
		}
	}
	return buckets
}

// spread shares a minute out evenly among shorter steps, and loses nothing to rounding.
func (g grid) spread(t audit.TrafficTotal, add func(rollup.Beat)) {
	parts := max(int64(time.Minute/g.step), 1)
	for part := range parts {
		share := func(n int64) int64 { return n/parts + min(max(n%parts-part, 0), 1) }
		suspect, refused := t.Suspect-t.SuspectRefused, t.Refused
		add(rollup.Beat{
			Second: t.Time.Unix() + part*60/parts, Requests: share(t.Requests-suspect-refused) + share(suspect) + share(refused),
			Suspect: share(suspect), Refused: share(refused), Errors: share(t.Errors),
		})
	}
}

func countStep(b *admin.Bucket, t *audit.Total) {
	counts, n := &b.Enforced, int(t.Records)
	if t.Observed {
		counts = &b.Observed
	}
	switch {
	case t.Rule == actions.RuleUndo || t.Rule == actions.RuleWithdraw:
	case t.Kind == schemas.AuditPardon:
		b.Pardons += n
	default:
		counts.Add(t.Action, n)
	}
}

func sum(buckets []admin.Bucket) admin.Bucket {
	t := admin.Bucket{Time: buckets[0].Time}
	for i := range buckets {
		b := &buckets[i]
		t.Ordinary += b.Ordinary
		t.Suspect += b.Suspect
		t.Refused += b.Refused
		t.Errors += b.Errors
		t.Pardons += b.Pardons
		t.Enforced, t.Observed = t.Enforced.Plus(b.Enforced), t.Observed.Plus(b.Observed)
	}
	return t
}
