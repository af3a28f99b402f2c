// Package actions answers findings with the mildest step that works, and keeps the decisions in force.
package actions

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/instant"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/internal/rollup"
	"github.com/levee/levee/schemas"
)

const (
	// A decision on traits can hit strangers who are innocent, so it lasts as long as its campaign has, within these.
	minCampaignLength, maxCampaignLength = 2 * time.Minute, 6 * time.Hour
	// slowSpan is the span of evidence beyond which a challenge lasts twice as long as that.
	slowSpan = 15 * time.Minute
)

// Entry is one thing for the audit. Refusals, shadow findings and pardons take the form of a decision too.
type Entry struct {
	Kind     schemas.AuditKind
	Decision schemas.Decision
	// Judges is the id of the decision that a label is about.
	Judges string
}

// Outcome is what has happened since it was last taken.
type Outcome struct {
	Entries []Entry
	// Change brings a store up to date.
	Change store.Change
	// Erasures follow the change in the store.
	Erasures []store.Erasure
	// Alerts are sentences that someone should read now.
	Alerts []string
	// Pages are the roll-ups of minutes that have ended. The pipeline adds them.
	Pages []rollup.Page
}

// Ladder turns findings into decisions. It is not safe for concurrent use.
type Ladder struct {
	settings *config.Config
	ids      idMaker
	set      *match.Set

	standings standings
	expiries  expiryQueue
	budgets   map[string]*budget
	refusals  map[string]uint64
	outcome   Outcome
	// restoredUntil is the start of the latest automatic decision that came from the store.
	restoredUntil time.Time
	// observedUntil ends the history that is only learned from.
	observedUntil time.Time
	pause         pauseState
	// explain is that of the finding being decided.
	explain func(*schemas.Evidence)
}

// NewLadder makes a ladder that keeps its decisions in the set. The secret keys their ids,
// which would otherwise give a subject away to anyone who can guess addresses.
func NewLadder(settings *config.Config, set *match.Set, secret []byte) *Ladder {
	return &Ladder{
		settings: settings, ids: newIDMaker(secret), set: set,
		standings: standings{bySubject: map[standingKey]store.Standing{}},
		budgets:   map[string]*budget{}, refusals: map[string]uint64{},
	}
}

// Configure takes new settings. Decisions already made stay as they are.
func (l *Ladder) Configure(settings *config.Config) { l.settings = settings }

// ObserveUntil keeps the decisions on findings up to a time from ever taking effect.
func (l *Ladder) ObserveUntil(until time.Time) {
	l.observedUntil = instant.Later(l.observedUntil, until)
}

// ceiling is the hardest step that takes effect for a finding of a given time.
func (l *Ladder) ceiling(site string, at time.Time) schemas.Action {
	if at.Before(l.observedUntil) || l.Paused(at) {
		return schemas.Allow
	}
	return l.settings.Ceiling(site)
}

// Pending reports whether there is an outcome to take.
func (l *Ladder) Pending() bool {
	return len(l.outcome.Entries)+len(l.outcome.Change.Lift)+len(l.outcome.Erasures)+len(l.outcome.Alerts) > 0
}

// Take gives what has happened since the last call.
func (l *Ladder) Take() Outcome {
	outcome := l.outcome
	l.outcome = Outcome{}
	return outcome
}

// Decide answers a finding. It reports whether the subject is one that levee may act on.
func (l *Ladder) Decide(f *schemas.Finding, facts Facts) bool {
	l.explain = facts.Explain
	defer func() { l.explain = nil }()
	d := schemas.Decision{Site: f.Site, Subject: f.Subject, Action: f.Warrants, Start: f.Time, Proxied: f.Proxied, Evidence: f.Evidence}
	if l.standings.pardonedSince(f.Site, f.Subject, f.Time) {
		return false
	}
	if l.answeredBeforeRestart(f) {
		return true
	}
	if f.Eases {
		l.ease(f)
		return true
	}
	if guard := l.exemption(f, facts); guard != "" {
		l.refuse(d, guard)
		return false
	}
	if f.Shadow {
		l.record(schemas.AuditShadow, &d)
		return true
	}
	l.soften(&d, f, facts)
	ceiling, before := l.ceiling(f.Site, f.Time), len(l.outcome.Entries)
	if ceiling > schemas.Allow && ceiling < d.Action {
		// The step that is switched on takes effect, and the harder one is still shown as what would have been.
		milder := d
		milder.Action = ceiling
		l.step(milder, f)
	}
	d.Observed = d.Action > ceiling
	entries := len(l.outcome.Entries)
	if l.step(d, f); len(l.outcome.Entries) == entries && d.Action < f.Warrants && d.Guard != GuardWaiting {
		// The milder step was already in force, and a reviewer will wonder why the harder one never came.
		d.Action, d.Observed = f.Warrants, false
		l.record(schemas.AuditRefusal, &d)
	}
	if len(l.outcome.Entries) == before && facts.Explain == nil {
		l.noteAnswered(&d)
	}
	return true
}

// noteAnswered records a finding that changed nothing because of a decision in force.
func (l *Ladder) noteAnswered(d *schemas.Decision) {
	// A line read again after a crash finds the very decision that it led to.
	if current := l.hardestLike(d); current != nil && (current.Start.Before(d.Start) || d.Start.After(l.restoredUntil)) {
		d.Observed = false
		l.record(schemas.AuditFinding, d)
	}
}

// answeredBeforeRestart reports whether a finding comes from lines read again after a crash. The store then
// holds a later decision on its subject, and strikes that already include this one.
func (l *Ladder) answeredBeforeRestart(f *schemas.Finding) bool {
	if !f.Time.Before(l.restoredUntil) {
		return false
	}
	for held := range l.set.On(f.Subject) {
		if held.Site == f.Site && held.Author == "" && held.Start.After(f.Time) && !held.Start.After(l.restoredUntil) {
			return true
		}
	}
	return false
}

// step makes the decision, unless one in force already does its work.
func (l *Ladder) step(d schemas.Decision, f *schemas.Finding) {
	current := l.hardestLike(&d)
	if d.Action == schemas.Ban && (current == nil || current.Action < schemas.Ban) && !l.hasBudget(&d) {
		l.overBudget(&d)
		current = l.hardestLike(&d)
	}
	setGateTerms(&d, f)
	renews := current != nil && current.Action == d.Action
	early := renews && d.Start.Before(renewalTime(current))
	urgent := revokes(&d, current) || l.beginsWait(&d)
	if current != nil && current.Action > d.Action || early && !urgent {
		return
	}
	if guard := l.capacityGuard(&d, current); guard != "" {
		l.refuse(d, guard)
		return
	}
	// A strike would fall on everyone who shares the address or the traits.
	if d.Action >= schemas.Challenge && d.Subject.Kind != schemas.KindCampaign && d.Subject.Kind != schemas.KindPass && !coversOthers(&d) {
		// Going from a challenge to a ban is one offence. Carrying on through half a sentence is another.
		d.Strike = l.standings.strikes(&d, l.settings.Ladder.ForgetAfter)
		if current == nil || current.Action < schemas.Challenge || renews && !early || d.Strike == 0 {
			d.Strike++
		}
	}
	d.Expires = d.Start.Add(l.length(&d, f.Time.Sub(f.Since)))
	if renews && !d.Expires.After(current.Expires) {
		if !urgent {
			return
		}
		d.Expires = current.Expires
	}
	if d.Action == schemas.Ban && !renews {
		l.budgetOf(keyOf(&d).site).spend(d.Start)
	}
	l.liftSuperseded(&d)
	l.put(&d)
	if d.Strike > 0 {
		l.noteStanding(l.standings.struck(&d, l.settings))
	}
}

// renewalTime is when abuse that goes on starts to extend a decision.
func renewalTime(d *schemas.Decision) time.Time { return d.Start.Add(d.Expires.Sub(d.Start) / 2) }

// length is how long a decision lasts. Slow abuse would outwait a fixed time, so the evidence's own span counts too.
func (l *Ladder) length(d *schemas.Decision, span time.Duration) time.Duration {
	ladder := &l.settings.Ladder
	base := ladder.ChallengeFor
	switch {
	case d.Subject.Kind == schemas.KindCampaign:
		return min(max(span, minCampaignLength), maxCampaignLength, ladder.MaxFor)
	case d.Subject.Kind == schemas.KindPass:
		return min(longestPass, ladder.MaxFor)
	case d.Action == schemas.Limit:
		return ladder.LimitFor
	case d.Action == schemas.Ban, d.Guard == GuardWaiting:
		base = ladder.BanFor
	case span > slowSpan:
		base = max(base, 2*span)
	}
	length := float64(base) * math.Pow(ladder.RepeatFactor, float64(max(d.Strike-1, 0)))
	return time.Duration(min(length, float64(ladder.MaxFor))).Round(time.Second)
}

// hardestLike finds the hardest unexpired decision that covers what d would. One that was only observed
// cannot stand in for one to be enforced.
func (l *Ladder) hardestLike(d *schemas.Decision) (hardest *schemas.Decision) {
	spared := l.set.Spares(d.Site, d.Subject, d.Start)
	for held := range l.set.Covering(d.Subject) {
		covers := (sameReach(held, d) || held.Traits == schemas.Traits{}) && !held.Spares && (!spared || held.Subject == d.Subject)
		current := d.Start.Before(held.Expires) && held.Start.Sub(d.Start) < lateSpan
		if covers && current && match.HoldsOn(held, d.Site) && (d.Observed || !held.Observed) &&
			(hardest == nil || cmp.Or(cmp.Compare(held.Action, hardest.Action), held.Expires.Compare(hardest.Expires)) > 0) {
			hardest = held
		}
	}
	return hardest
}

// lateSpan is the most by which a decision may postdate a finding from a lagging source and still answer it.
const lateSpan = time.Hour

// sameReach compares traits but for their time, which loses its zone when stored.
func sameReach(a, b *schemas.Decision) bool {
	x, y := a.Traits, b.Traits
	x.KnownBefore, y.KnownBefore = time.Time{}, time.Time{}
	return x == y
}

// liftSuperseded removes the automatic decisions that d makes pointless. A milder one that outlasts it stays,
// so the subject comes down the ladder as it went up.
func (l *Ladder) liftSuperseded(d *schemas.Decision) {
	if d.Subject.Kind == schemas.KindCampaign {
		// A campaign lives on the requests that its decisions stop, so a log read again after a crash needs them all.
		return
	}
	for held := range l.set.On(d.Subject) {
		covered := sameReach(held, d) || d.Traits == schemas.Traits{}
		// Lifting a decision that voids passes would bring them back to life.
		revives := held.VoidsPasses && !d.VoidsPasses && d.Action < schemas.Ban
		waits := held.Guard == GuardWaiting && d.Guard != GuardWaiting && d.Action < schemas.Ban
		if covered && !revives && !waits && held.Site == d.Site && held.Author == "" && held.Action <= d.Action && !held.Expires.After(d.Expires) &&
			(held.Observed || !d.Observed) {
			l.lift(held.ID)
		}
	}
}

func (l *Ladder) put(d *schemas.Decision) {
	l.record(schemas.AuditDecision, d)
	l.hold(d)
	l.outcome.Change.Put = append(l.outcome.Change.Put, *d)
	// A store lifts after it puts, so an earlier lift of the same id must not undo this.
	l.outcome.Change.Lift = slices.DeleteFunc(l.outcome.Change.Lift, func(id string) bool { return id == d.ID })
}

func (l *Ladder) hold(d *schemas.Decision) {
	l.set.Put(d)
	l.expiries.push(d)
}

func (l *Ladder) lift(id string) {
	l.set.Remove(id)
	l.outcome.Change.Lift = append(l.outcome.Change.Lift, id)
}

func (l *Ladder) noteStanding(standing store.Standing, kept bool) {
	if kept {
		l.outcome.Change.Standings = append(l.outcome.Change.Standings, standing)
	}
}

// record gives d its id and enters it in the audit.
func (l *Ladder) record(kind schemas.AuditKind, d *schemas.Decision) {
	if l.explain != nil {
		l.explain(&d.Evidence)
	}
	d.ID = l.ids.of(kind, d)
	l.outcome.Entries = append(l.outcome.Entries, Entry{Kind: kind, Decision: *d})
}

// Restore takes over what a store kept. Decisions keep their own expiry, and recent bans count against the budget.
func (l *Ladder) Restore(state store.State) {
	for i := range state.Decisions {
		d := &state.Decisions[i]
		l.hold(d)
		if d.Author == "" && d.Start.After(l.restoredUntil) {
			l.restoredUntil = d.Start
		}
		if d.Action == schemas.Ban && d.Author == "" {
			l.budgetOf(keyOf(d).site).spend(d.Start)
		}
	}
	for _, standing := range state.Standings {
		l.standings.bySubject[standingKey{standing.Site, standing.Subject}] = standing
	}
}

func byStart(a, b schemas.Decision) int { return match.ByStart(&a, &b) }

// pick copies the decisions that pass a test, in a fixed order, so that the set may change while they are worked through.
func pick(held iter.Seq[*schemas.Decision], test func(*schemas.Decision) bool) (picked []schemas.Decision) {
	for d := range held {
		if test(d) {
			picked = append(picked, *d)
		}
	}
	slices.SortFunc(picked, byStart)
	return picked
}
