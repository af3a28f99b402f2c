package review

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/detector"
	"github.com/levee/levee/internal/instant"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/schemas"
)

const (
	// maxPoints bounds the vectors of ordinary clients, and again those of other suspects.
	maxPoints = 300
	// vectorReach is how far back from a subject's time its own vectors and other suspects' are looked for.
	vectorReach = 6 * time.Hour
	// leastClients is the fewest stored vectors whose median and percentile are worth showing.
	leastClients = 20
)

// point is a subject's latest vector.
type point struct {
	hash   schemas.Digest
	rule   string
	time   time.Time
	vector measure.Vector
}

// samples are the vectors around a subject's time.
type samples struct{ own, ordinary, others []point }

// measure adds the profile and the plot.
func (q *inquiry) measure(f *file) {
	p, at := admin.Profile{Site: f.Suspect.Site}, cmp.Or(f.active.Until, q.now)
	window := f.window()
	if window != nil {
		p.Site = window.Site
	}
	s := q.sample(f, p.Site, at)
	var vector measure.Vector
	switch {
	case window != nil:
		for _, feature := range window.Features {
			setFeature(&vector, feature.Feature, float32(feature.Seen))
		}
		p.Source, p.Time, s.own = admin.FromWindow, window.Last, []point{{vector: vector}}
	case len(s.own) > 0 && f.key.campaign != "":
		p.Source, p.Time, vector = admin.FromMembers, s.own[0].time, quantiles(s.own, 0.5)
	case len(s.own) > 0:
		p.Source, p.Time, vector = admin.FromVector, s.own[0].time, s.own[0].vector
	}
	var campaigns []audit.Total
	together(func() {
		if p.Source != "" {
			weigh(&p, &vector, q.ask(&Question{Site: p.Site, Weigh: &vector}).Weighing, s.ordinary)
		}
	}, func() { campaigns = q.campaignsOf(s.others, at) })
	f.addReasons(&p)
	slices.SortStableFunc(p.Features, func(a, b admin.Feature) int {
		excess := func(f admin.Feature) float64 { return math.Log1p(f.Seen) - math.Log1p(max(f.High, f.Normal)) }
		return cmp.Or(cmp.Compare(b.Weight, a.Weight), cmp.Compare(excess(b), excess(a)))
	})
	p.Features = first(p.Features, len(p.Features))
	f.Profile, f.Plot = p, plot(&s, campaigns, f.key.campaign)
}

// window gives the subject's present state, on its decision's site if it has one there.
func (f *file) window() (best *pipeline.Activity) {
	for i := range f.Explanation.Activity {
		a := &f.Explanation.Activity[i]
		if best == nil || cmp.Or(preferring(a.Site == f.Suspect.Site, best.Site == f.Suspect.Site), best.Last.Compare(a.Last)) < 0 {
			best = a
		}
	}
	return best
}

func setFeature(vector *measure.Vector, name string, value float32) {
	if feature, known := measure.FeatureNamed(name); known {
		vector[feature] = value
	}
}

func (q *inquiry) sample(f *file, site string, at time.Time) (s samples) {
	if site == schemas.AllSites {
		site = ""
	}
	// A finding's vector is the subject's last of that minute.
	filter := audit.VectorFilter{Site: site, Since: at.Add(-vectorReach), Until: at.Add(time.Minute), Limit: maxPoints}
	own, ordinary, found := filter, filter, filter
	own.Subjects, own.Since = f.digests, instant.Later(instant.Earlier(f.active.Since, at).Add(-time.Minute), at.Add(-4*vectorReach))
	ordinary.Ordinary, ordinary.Since, found.Found = true, at.Add(-admin.MaxSpan), true
	var unwritten, ownRows, foundRows, ordinaryRows []audit.VectorRow
	together(
		func() { unwritten = q.ask(&Question{Site: site, Vectors: true}).Vectors },
		func() {
			if len(own.Subjects) > 0 {
				ownRows = q.vectors(own)
			}
		},
		func() { foundRows = q.vectors(found) },
		func() { ordinaryRows = q.vectors(ordinary) },
	)
	all := slices.Concat(unwritten, ownRows, foundRows, ordinaryRows)
	// Someone who was found later may have been sampled as ordinary before.
	slices.SortStableFunc(all, func(a, b audit.VectorRow) int {
		return cmp.Or(preferring(a.Rule != "", b.Rule != ""), b.Time.Compare(a.Time))
	})
	seen := map[schemas.Digest]bool{}
	for i := range all {
		row, into := &all[i], &s.others
		if slices.Contains(f.digests, row.SubjectHash) {
			into = &s.own
		} else if row.Rule == "" {
			into = &s.ordinary
		}
		if seen[row.SubjectHash] || len(*into) == maxPoints || !row.Time.Before(filter.Until) && f.window() == nil {
			continue
		}
		next := point{hash: row.SubjectHash, rule: row.Rule, time: row.Time}
		for name, value := range row.Features {
			setFeature(&next.vector, name, value)
		}
		seen[row.SubjectHash], *into = true, append(*into, next)
	}
	return s
}

// campaignsOf finds the campaigns of some suspects, which their vectors do not name.
func (q *inquiry) campaignsOf(points []point, at time.Time) []audit.Total {
	filter := audit.Filter{Kinds: findingKinds(), Scope: audit.InCampaign, Since: at.Add(-2 * vectorReach)}
	for i := range points {
		filter.Subjects, filter.Until = append(filter.Subjects, points[i].hash), instant.Later(filter.Until, points[i].time.Add(time.Minute))
	}
	if filter.Subjects == nil {
		return nil
	}
	return q.tally(filter, audit.Grouping{Fields: audit.BySubject | audit.ByCampaign})
}

func quantiles(points []point, share float64) (result measure.Vector) {
	column := make([]float32, len(points))
	for feature := range measure.NumFeatures {
		for i := range points {
			column[i] = points[i].vector[feature]
		}
		slices.Sort(column)
		result[feature] = column[int(math.Round(share*float64(len(column)-1)))]
	}
	return result
}

func rounded[N float32 | float64](value N) float64 { return math.Round(float64(value)*100) / 100 }

// weigh takes the normal from the site's model, or while it has none from the stored vectors.
func weigh(p *admin.Profile, vector *measure.Vector, w *detector.Weighing, ordinary []point) {
	if w == nil {
		if w = (&detector.Weighing{}); len(ordinary) >= leastClients {
			w.Typical, w.High, w.Clients = quantiles(ordinary, 0.5), quantiles(ordinary, 0.99), len(ordinary)
		}
	}
	p.Clients, p.Anomaly, p.Threshold, p.Usual = w.Clients, rounded(w.Anomaly), rounded(w.Threshold), rounded(w.Usual)
	for feature := range measure.NumFeatures {
		reason := schemas.Reason{Feature: feature.String(), Seen: rounded(vector[feature]), Normal: rounded(w.Typical[feature]), Weight: rounded(w.Weights[feature])}
		if high := rounded(w.High[feature]); reason.Seen+high > 0 {
			p.Features = append(p.Features, admin.Feature{Reason: reason, High: high})
		}
	}
}

// addReasons adds what the decision itself names: measures that are no feature, and the weights and normals that no model has given.
func (f *file) addReasons(p *admin.Profile) {
	var reasons []schemas.Reason
	if f.lead != nil {
		reasons = f.lead.Reasons
	}
	for i := range f.Explanation.Decisions {
		if d := &f.Explanation.Decisions[i]; d.Subject == f.subject && len(d.Reasons) > 0 && (d.ID == f.Suspect.ID || reasons == nil) {
			reasons = d.Reasons
		}
	}
	if p.Source == "" && len(reasons) > 0 {
		p.Source, p.Time = admin.FromReasons, f.Suspect.Start
	}
	for _, reason := range reasons {
		switch at := slices.IndexFunc(p.Features, func(f admin.Feature) bool { return f.Feature == reason.Feature }); {
		case at < 0:
			p.Features = append(p.Features, admin.Feature{Reason: reason})
		case p.Clients == 0:
			p.Features[at].Normal, p.Features[at].Weight = reason.Normal, reason.Weight
		case p.Anomaly == 0:
			p.Features[at].Weight = reason.Weight
		}
	}
}
