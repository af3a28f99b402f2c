package enforcer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/levee/levee/enforcer/internal/adaptive"
	"github.com/levee/levee/enforcer/internal/limit"
	"github.com/levee/levee/enforcer/internal/redisvalues"
)

// Adaptive multiplies a quota's limit by Baseline over the present p95 of the requests that it covers.
// Each zero value means the default.
type Adaptive struct {
	// Baseline is the p95 at which the limit is as written. By default it is learned.
	Baseline time.Duration
	// MinRatio and MaxRatio bound the factor, by default at 0.3 and 3. A sliding window's MaxRatio is 1 by default,
	// and so should be that of any quota against guessing.
	MinRatio, MaxRatio float64
	// A Period lasts 2 seconds, and until it has MinRequests answers, 50. After 30 times that the limit is as written.
	Period      time.Duration
	MinRequests int
	// The factor ignores differences within DeadBand, 0.1, and rests for Cooldown, 4 seconds, after a change.
	DeadBand float64
	Cooldown time.Duration
	// An error rate over ErrorRate, 0.15, for ErrorPeriods in a row, 3, takes ErrorCut, 0.3, off the limit.
	ErrorRate    float64
	ErrorPeriods int
	ErrorCut     float64
}

// AdaptiveStats describes an adaptive quota on one site.
type AdaptiveStats struct {
	Quota, Site string
	// Ratio multiplies the limit now.
	Ratio float64
	// Baseline is 0 until it is learned. P95 and ErrorRate are of the last period, and 0 without data.
	Baseline, P95 time.Duration
	ErrorRate     float64
}

// feedback is the control loop of a quota on one site.
type feedback struct {
	*adaptive.Loop
	settings adaptive.Settings
	// key is the same for as long as the quota covers the same requests.
	key limit.Key
}

func (a *Adaptive) settings(window bool) (adaptive.Settings, error) {
	s := adaptive.Settings{
		Baseline: a.Baseline, MinRatio: cmp.Or(a.MinRatio, 0.3), MaxRatio: cmp.Or(a.MaxRatio, 3),
		Period: cmp.Or(a.Period, 2*time.Second), MinRequests: cmp.Or(a.MinRequests, 50),
		DeadBand: cmp.Or(a.DeadBand, 0.1), Cooldown: cmp.Or(a.Cooldown, 4*time.Second),
		ErrorRate: cmp.Or(a.ErrorRate, 0.15), ErrorPeriods: cmp.Or(a.ErrorPeriods, 3), ErrorCut: cmp.Or(a.ErrorCut, 0.3),
	}
	if window {
		s.MaxRatio = cmp.Or(a.MaxRatio, 1)
	}
	switch {
	case s.Baseline != 0 && (s.Baseline < adaptive.MinLatency || s.Baseline > time.Minute):
		return s, errors.New("the baseline must be from 1 ms to a minute")
	case !isShare(s.MinRatio) || !(s.MaxRatio >= 1 && s.MaxRatio <= 100):
		return s, errors.New("the least ratio must be from 0 to 1, and the greatest from 1 to 100")
	case !isShare(s.DeadBand) || !isShare(s.ErrorRate) || !isShare(s.ErrorCut):
		return s, errors.New("the dead band, the error rate and the cut must be from 0 to 1")
	case s.Period < limit.MinPeriod || s.Period > time.Hour:
		return s, errors.New("the period of adapting must be from 100 ms to an hour")
	case s.Cooldown < 0 || s.MinRequests < 0 || s.ErrorPeriods < 0:
		return s, errors.New("the cool-down and the numbers of requests and periods cannot be negative")
	}
	return s, nil
}

// useFeedback gives each adaptive quota its loop: the one it had before the reload, or outside the trial.
func (p *policy) useFeedback(old *policy) error {
	had := map[limit.Key]*adaptive.Loop{}
	if old != nil {
		for _, f := range old.feedbacks {
			had[f.key] = f.Loop
		}
	}
	made := map[limit.Key]*feedback{}
	for _, q := range p.adaptiveQuotas() {
		settings, err := q.Adaptive.settings(q.SlidingWindow)
		if err != nil {
			return fmt.Errorf("quota %.80q: %w", q.Name, err)
		}
		covers := q.hasher.Text(fmt.Sprint(q.Routes, q.Methods, q.MessageTypes, q.Tenants, q.SkipAssets))
		if other := made[covers.Key()]; other != nil && other.settings != settings {
			covers = covers.Text("trial")
		}
		key := covers.Key()
		if made[key] == nil {
			made[key] = &feedback{Loop: cmp.Or(had[key], adaptive.New()), settings: settings, key: key}
			p.feedbacks = append(p.feedbacks, made[key])
		}
		q.feedback, p.watchesOrigin = made[key], true
	}
	return nil
}

// adaptiveQuotas gives each with its site's name, and a trial's last.
func (p *policy) adaptiveQuotas() iter.Seq2[string, *quota] {
	all := [][]site{p.sites}
	if p.trial != nil {
		all = append(all, p.trial.policy.sites)
	}
	return func(yield func(string, *quota) bool) {
		for _, sites := range all {
			for _, s := range sites {
				for i := range s.quotas {
					if s.quotas[i].Adaptive != nil && !yield(s.name, &s.quotas[i]) {
						return
					}
				}
			}
		}
	}
}

// adapt tells the loops of the request's quotas.
func (x *exchange) adapt(a *answer) {
	if len(x.policy.feedbacks) == 0 {
		return
	}
	heard := adaptive.Answer{Client: x.gate.voice(x.event.Client), Took: a.took, Failed: a.failed(), Abandoned: a.abandoned}
	for _, quota := range x.quotas {
		if f := quota.feedback; f != nil {
			if change := f.Observe(&f.settings, a.at, heard); change.Cause != 0 {
				x.gate.noticeRatio(x.site.name, quota.Name, &change)
			}
		}
	}
}

func (g *Gate) noticeRatio(site, quota string, c *adaptive.Change) {
	rule, why := "adaptive.raised", fmt.Sprintf("its p95 is %v against a baseline of %v", c.P95.Round(time.Millisecond), c.Baseline.Round(time.Millisecond))
	if c.Ratio < c.From {
		rule = "adaptive.lowered"
	}
	switch {
	case c.Cause == adaptive.NoData:
		rule, why = "adaptive.reset", "it has too few answers to go by"
	case c.Cause == adaptive.Errors:
		why = fmt.Sprintf("%.0f%% of its requests fail", 100*c.ErrorRate)
	case c.Baseline == 0:
		why = "its errors have eased"
	}
	g.notice(rule, about{site: site}, "The quota %s went from %.2f to %.2f times its limit, since %s.", quota, c.From, c.Ratio, why)
}

// agreeOnRatios exchanges the ratios with the other gates.
func (g *Gate) agreeOnRatios(ctx context.Context, feedbacks []*feedback) error {
	if len(feedbacks) == 0 {
		return nil
	}
	keys := make([]string, len(feedbacks))
	for i, f := range feedbacks {
		keys[i] = fmt.Sprintf("ratio:%016x", f.key)
	}
	texts, err := g.values.Get(ctx, keys)
	if err != nil {
		return err
	}
	var writes []redisvalues.Write
	for i, f := range feedbacks {
		if text, keep := f.Agree(&f.settings, g.options.Now(), texts[i]); keep {
			writes = append(writes, redisvalues.Write{Key: keys[i], Value: text, Keep: adaptive.SharedFor})
		}
	}
	return g.values.Put(ctx, writes)
}

func (g *Gate) adaptiveStats() (stats []AdaptiveStats) {
	listed := map[[2]string]bool{}
	for site, q := range g.policy.Load().adaptiveQuotas() {
		if name := [2]string{site, q.Name}; !listed[name] {
			listed[name] = true
			s := q.feedback.State(&q.feedback.settings, g.options.Now())
			stats = append(stats, AdaptiveStats{Quota: q.Name, Site: site, Ratio: s.Ratio, Baseline: s.Baseline, P95: s.P95, ErrorRate: s.ErrorRate})
		}
	}
	return stats
}
