package pipeline

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/rollout"
	"github.com/levee/levee/internal/sim"
	"github.com/levee/levee/schemas"
)

func (tr *trial) roll(t *testing.T, order rollout.Order, at time.Time) rollout.Receipt {
	t.Helper()
	order.Author = "on-call"
	receipt, err := tr.Roll(&order, at)
	if err != nil {
		t.Fatal(err)
	}
	return receipt
}

func withoutForest(c *config.Config) { c.Detectors.Forest.Mode = config.Off }

// trying gives a core that tries a policy from a world's start until shortly before its end.
func trying(t *testing.T, w *sim.World, text string, share float64, changes ...func(*config.Config)) *trial {
	t.Helper()
	tr := newTrial(append(changes, withoutForest)...)
	tr.roll(t, rollout.Order{Verb: rollout.Start, File: tr.Settings().Policy()}, w.Start)
	tr.roll(t, rollout.Order{Verb: rollout.Try, Text: text, Share: share, For: (sim.End - 60) * time.Second}, w.Start)
	return tr
}

func (tr *trial) wantVerdict(t *testing.T, parts ...string) *rollout.Trial {
	t.Helper()
	rows := tr.collect().ofKind(schemas.AuditPolicy)
	for _, part := range parts {
		if got := rows[len(rows)-1].Summary; !strings.Contains(got, part) {
			t.Errorf("%q is not in: %s", part, got)
		}
	}
	return tr.Rollout().Trial
}

// mildScanners are too gentle for the default thresholds of the direct rules.
func mildScanners(count int) func(*sim.World) {
	return func(w *sim.World) {
		for i := range count {
			scan(w, w.Bot(), 100+float64(i), 3)
		}
	}
}

const strictScans = "detectors: {scan: {tolerance: 0.25}}"

func TestAShadowTrialChangesNoVerdictUntilItIsPromoted(t *testing.T) {
	t.Parallel()
	w := world(1, sim.Readers, sim.Scanner, mildScanners(3), func(w *sim.World) { scan(w, w.Bot().From("203.0.113.7"), sim.End-30, 3) })
	tr, plain := trying(t, w, strictScans, 0).feed(w.Hits()).finish(), replay(w, withoutForest)
	trial := tr.wantVerdict(t, "Policy 2 was promoted after 24m in shadow", "3 subjects treated harder")
	during, _ := splitAt(w.Hits(), trial.Ends)
	if !slices.Equal(tr.verdicts[:len(during)], plain.verdicts[:len(during)]) {
		t.Error("the trial changed a verdict")
	}
	if shadows := tr.ofKind(schemas.AuditShadow); len(shadows) < 3 || !strings.HasPrefix(shadows[0].Summary, "Under policy 2, on trial: Made about") {
		t.Errorf("the candidate's findings are %+v", shadows)
	}
	plain.expect(t, "a mild scanner, before", from("203.0.113.7"), schemas.Allow, schemas.Allow)
	tr.expect(t, "a mild scanner, afterwards", from("203.0.113.7"), schemas.Limit, schemas.Ban)
}

func TestATrialIsRolledBackFor(t *testing.T) {
	t.Parallel()
	regulars := func(w *sim.World) {
		person := w.Person()
		person.Open(50, w.Page())
		scan(w, person, 200, 6)
	}
	for name, c := range map[string]struct {
		parts      []func(*sim.World)
		text, want string
		change     func(*config.Config)
	}{
		"an established visitor": {[]func(*sim.World){regulars}, strictScans, "1 established visitors treated harder (at most 0)", nil},
		"clear harm":             {[]func(*sim.World){mildScanners(60)}, strictScans, "rolled back early after 3m", nil},
		"too little traffic":     {nil, strictScans, "it takes 5000 clients to tell", func(c *config.Config) { c.Rollout.MinClients = 5000 }},
		"campaigns": {
			[]func(*sim.World){sim.Stuffing}, "detectors: {campaign: {mode: on}}", "rolled back early",
			func(c *config.Config) { c.Detectors.Campaign.Mode = config.Off },
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := world(1, append(c.parts, sim.Readers)...)
			if c.change == nil {
				c.change = func(*config.Config) {}
			}
			tr := trying(t, w, c.text, 0, c.change).feed(w.Hits())
			tr.wantVerdict(t, "Policy 2 was rolled back", c.want)
			if status := tr.Rollout(); status.Current.Number != 1 || status.Policies != (rollout.Outcomes{RolledBack: 1}) {
				t.Errorf("got %+v", status)
			}
		})
	}
}

func TestAShareIsGovernedAndFreedAgainAfterAPardon(t *testing.T) {
	t.Parallel()
	w := world(1, sim.Readers, mildScanners(40), sim.Scanner)
	lenient := func(c *config.Config) { c.Rollout.StoppedPercent = 100 }
	before, after := splitAt(w.Hits(), second(w, 200))
	tr := trying(t, w, strictScans+"\nladder: {limit_for: 3h, challenge_for: 3h}", 0.3, lenient).feed(before)
	governed := tr.InForce(tr.Now())
	for _, d := range governed {
		if !tr.lottery.Draws(d.Subject, 0.3) || d.Expires.Sub(d.Start) != 3*time.Hour || !strings.Contains(d.Summary, "policy 2 is tried on") {
			t.Fatalf("the candidate has not made %+v", d)
		}
	}
	if len(governed) < 5 || len(governed) > 20 {
		t.Fatalf("%d of 40 are governed", len(governed))
	}
	if _, err := tr.Pardon(actions.Order{Subject: governed[0].Subject, At: tr.Now(), Author: "on-call"}); err != nil {
		t.Fatal(err)
	}
	// The evidence outlives a restart.
	var saved bytes.Buffer
	next := newTrial(lenient)
	if err := tr.collect().Save(&saved); err != nil {
		t.Fatal(err)
	}
	if _, err := next.Load(&saved); err != nil {
		t.Fatal(err)
	}
	next.Restore(tr.State())
	next.feed(after).wantVerdict(t, "rolled back after 24m on 30% of subjects", "1 treated harder and then pardoned (at most 0)")
	for _, d := range governed {
		if _, held := next.Decision(d.ID); held {
			t.Errorf("%s is still held", d.Subject)
		}
	}
	if !slices.ContainsFunc(next.InForce(next.Now()), func(d *schemas.Decision) bool { return d.Action == schemas.Ban }) {
		t.Error("the real scanner's ban has gone too")
	}
}

func TestASolvedChallengeCountsAgainstTheCandidate(t *testing.T) {
	w := sim.New(1)
	scan(w, w.Bot(), 0, 4)
	tr, hits := trying(t, w, strictScans, 0.99), w.Hits()
	solved := hits[len(hits)-1]
	solved.Gate, solved.Note = schemas.GateSolved, true
	if got := tr.feed(append(hits, solved)).Rollout().Trial.Tally; got.Harder.Solved != 1 || got.Incumbent.Solved != 0 {
		t.Errorf("got %+v", got)
	}
}

func TestRetrainedModelsAreTriedPinnedAndRolledBack(t *testing.T) {
	t.Parallel()
	w := world(1, sim.Readers)
	tried := func(c *config.Config) {
		c.Rollout.Models, c.Rollout.TrialFor, c.Rollout.MinClients = config.OnShare, 2*time.Minute, 20
	}
	before, after := splitAt(w.Hits(), second(w, 1100))
	tr := newTrial(tried).feed(before)
	rows, models := tr.ofKind(schemas.AuditPolicy), tr.Rollout().Models[0]
	if len(rows) == 0 || !strings.HasPrefix(rows[0].Summary, "Model 2 of site default was ") || tr.Rollout().Forests.Promoted == 0 || models.Serving < 2 {
		t.Fatalf("got %+v after %+v", models, rows)
	}
	receipt := tr.roll(t, rollout.Order{Verb: rollout.Rollback, Site: config.DefaultSite}, tr.Now())
	if got := tr.feed(after).Rollout().Models[0]; receipt.Version >= models.Serving || got.Serving != receipt.Version || !got.Pinned {
		t.Errorf("got %+v after %+v", got, receipt)
	}
}

func TestAModelThatFlagsOrdinaryClientsIsRejected(t *testing.T) {
	t.Parallel()
	// For a while the site has only apps, and the candidate learns from those. Then the readers are back.
	var hits []sim.Hit
	add := func(seed uint64, part func(*sim.World), times int) {
		for range times {
			w := sim.New(seed + uint64(len(hits)))
			if len(hits) > 0 {
				w.Start = hits[len(hits)-1].Time.Add(time.Second)
			}
			part(w)
			hits = append(hits, w.Hits()...)
		}
	}
	add(1, sim.Readers, 1)
	tr := newTrial().feed(hits)
	tr.roll(t, rollout.Order{Verb: rollout.Pin, Site: config.DefaultSite}, tr.Now())
	calm, fed := tr.Rollout().Models[0], len(hits)
	add(2, sim.Apps, 3)
	drifted := tr.feed(hits[fed:]).Rollout().Models[0]
	if calm.Drift.Score > 0.25 || drifted.Drift.Score < 1 || drifted.Drift.Features[0].Index < 1 || drifted.Serving != calm.Serving {
		t.Errorf("the drift is %+v, and with other clients %+v", calm.Drift, drifted.Drift)
	}

	tr.Configure(enforcing(func(c *config.Config) { c.Rollout.Models = config.InShadow }), nil)
	tr.roll(t, rollout.Order{Verb: rollout.Unpin, Site: config.DefaultSite}, tr.Now())
	fed = len(hits)
	add(3, sim.Readers, 2)
	rows := tr.feed(hits[fed:]).ofKind(schemas.AuditPolicy)
	i := slices.IndexFunc(rows, func(d schemas.Decision) bool { return strings.Contains(d.Summary, " after ") })
	if i < 0 || rows[i].Rule != "model.rollback" || !strings.Contains(rows[i].Summary, "ordinary samples found anomalous") {
		t.Errorf("got %+v", rows)
	}
}

func TestAForestsDecisionNamesItsModel(t *testing.T) {
	t.Parallel()
	tr := replay(world(1, sim.Readers, sim.Scraper))
	i := slices.IndexFunc(tr.decisions(), func(d schemas.Decision) bool { return d.Detector == "forest" })
	if i < 0 || !strings.Contains(tr.decisions()[i].Summary, " in model ") {
		t.Errorf("got %+v", tr.decisions())
	}
}

func policyOf(t *testing.T, text string) *config.Policy {
	t.Helper()
	settings, err := config.Parse("levee.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return settings.Policy()
}

func TestAWorkersEditsLeaveTheRestOfItsFileItsOwn(t *testing.T) {
	tr, at := newTrial(), time.Unix(1, 0)
	tr.roll(t, rollout.Order{Verb: rollout.Start, File: policyOf(t, "enforce: ban\nallow: [192.0.2.1]")}, at)
	// This worker only observes, and must go on doing so.
	edit := rollout.Order{Verb: rollout.Reload, Before: policyOf(t, ""), File: policyOf(t, "ladder: {ban_for: 2h}")}
	tr.roll(t, edit, at)
	bulletin := tr.PolicyBook().Bulletin()
	if want := policyOf(t, "enforce: ban\nallow: [192.0.2.1]\nladder: {ban_for: 2h}"); !bulletin.Policy.Equal(want) || !bulletin.File.Equal(want) {
		t.Errorf("got %+v, and the file %+v", bulletin.Policy, bulletin.File)
	}
	if got := bulletin.Fit(bulletin.Policy, new(config.Default())).Enforce; got != "off" {
		t.Errorf("its gate has enforce: %s", got)
	}

	tr.roll(t, rollout.Order{Verb: rollout.Apply, Text: "ladder: {ban_for: 3h}"}, at)
	edit.Before, edit.File = policyOf(t, "enforce: ban"), policyOf(t, "enforce: ban\nladder: {ban_for: 2h}")
	if receipt := tr.roll(t, edit, at); receipt.Changed {
		t.Errorf("the same edit from another worker gave %+v", receipt)
	}
}

func TestACourtWithoutItsBookGoesOnFromAWorkersPolicy(t *testing.T) {
	lost, next, at, file := newTrial(), newTrial(), time.Unix(1, 0), policyOf(t, "enforce: ban")
	lost.roll(t, rollout.Order{Verb: rollout.Start, File: file}, at)
	lost.roll(t, rollout.Order{Verb: rollout.Apply, Text: "enforce: off"}, at)
	kept := lost.PolicyBook().Bulletin()
	next.roll(t, rollout.Order{Verb: rollout.Start, File: file, Before: file, Binding: true, Kept: kept}, at)
	if got := next.PolicyBook().Bulletin(); got.Version.Number != 2 || got.Stamp <= kept.Stamp || next.Settings().Enforce != "off" {
		t.Errorf("got %+v", got)
	}
}
