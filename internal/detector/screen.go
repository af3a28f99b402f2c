// Package detector finds abuse. A [Screen] runs beside each shard and tests one subject at a time against direct
// evidence and the site's isolation forest. A [Judge] per site trains that forest and finds campaigns.
package detector

import (
	"math/bits"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

const (
	// repeatSeconds is how often a subject that carries on is reported again, which renews its decision.
	repeatSeconds = 60

	// roundingSlack lets the nth event of a quick run reach a threshold of n, though the first has faded a little.
	roundingSlack = 0.4
)

// Screen tests subjects. It keeps its notes in the subjects themselves.
type Screen struct {
	// Terse leaves most of the evidence to [Lead.Explain].
	Terse bool

	forest, gate, flood config.Detector
	// direct holds each rule's detector settings.
	direct [len(rules)]config.Detector
	// floors are the counts below which a rule cannot fire, for the least slack there is.
	floors [len(rules)]thresholds
	// anyStep watches for all breaches, and bans for those that warrant a ban.
	anyStep, bans watchList
	// shadows says that some detector is in shadow.
	shadows bool
}

// watchList has the watches by counter, and the counters that have one.
type watchList struct {
	watches [measure.NumCounters]watch
	watched measure.Marks
}

func (l *watchList) add(index int, floors *thresholds) {
	counter := rules[index].counter
	w := &l.watches[counter]
	for span, floor := range floors {
		if w.rules == 0 || floor < w.floors[span] {
			w.floors[span] = floor
		}
	}
	w.rules |= 1 << index
	l.watched.Set(counter, true)
}

// watch is the rules on one counter, with the lowest of their floors.
type watch struct {
	rules  ruleSet
	floors thresholds
}

// ruleSet has a bit for each of the rules.
type ruleSet uint64

// This stops the build when the rules outgrow it.
const _ ruleSet = 1 << (len(rules) - 1)

// NewScreen makes a screen with the given settings.
func NewScreen(settings config.Detectors) *Screen {
	sc := &Screen{forest: settings.Forest, gate: settings.Gate, flood: settings.Flood, shadows: settings.Forest.Mode == config.Shadow}
	byName := map[string]config.Detector{"flood": settings.Flood, "scan": settings.Scan, "guess": settings.Guess, "slow": settings.Slow}
	for i := range rules {
		r := &rules[i]
		sc.direct[i] = byName[r.detector]
		tolerance := float32(min(sc.direct[i].Tolerance, sc.forest.Tolerance))
		sc.floors[i] = floorsOf(tolerance*offenderSlack, r.limit, r.challenge, r.ban, r.unusual)
		sc.anyStep.add(i, &sc.floors[i])
		// No slack lowers the count for a ban.
		sc.bans.add(i, new(floorsOf(tolerance, r.ban)))
		sc.shadows = sc.shadows || sc.direct[i].Mode == config.Shadow
	}
	return sc
}

// floorsOf gives the least count in each window that reaches a share of any of the thresholds.
func floorsOf(share float32, all ...thresholds) (floors thresholds) {
	// The margin is for sums that round differently.
	const never, margin = 1e30, 0.01
	for span := range floors {
		floors[span] = never
		for _, counts := range all {
			if counts[span] > 0 {
				floors[span] = min(floors[span], counts[span]*share-roundingSlack-margin)
			}
		}
	}
	return floors
}

// breach is a rule's count reaching a threshold.
type breach struct {
	rule      *rule
	level     schemas.Action
	span      measure.Span
	threshold float32
	// anomaly is the forest's score, if the breach rests on it.
	anomaly float64
	// count is what a rule on a gate's outcomes counted, and 0 for the other rules.
	count float32
	// pursued says that it rests on the step's use of its route.
	pursued bool
	// onPass says that it was committed on a pass, and relapsed that this was one pass too many.
	onPass, relapsed bool
	// relapse is what it adds to [measure.Relapses], should the subject solve again.
	relapse float32
}

// hardest holds the hardest breach of the detectors that act, and of those in shadow.
type hardest struct{ acting, shadow breach }

func (h *hardest) keep(b *breach, mode config.Mode) {
	if mode == config.On && b.level > h.acting.level {
		h.acting = *b
	} else if mode == config.Shadow && b.level > h.shadow.level {
		h.shadow = *b
	}
}

// Check tests a subject after one event, and appends at most one lead to act on and one from detectors in shadow.
func (sc *Screen) Check(step *measure.Step, model *Model, leads []Lead) []Lead {
	var found hardest
	if sc.breaches(step, model, &found); found.acting.rule == nil && found.shadow.rule == nil && step.Event.Gate == "" {
		return leads
	}
	return sc.appendLeads(step, model, &found, leads)
}

func (sc *Screen) appendLeads(step *measure.Step, model *Model, found *hardest, leads []Lead) []Lead {
	acting, shadow := &found.acting, &found.shadow
	if acting.rule == nil && step.Event.Gate != "" && step.Kind != schemas.KindNetwork && step.Subject.Gate.Unproven {
		leads = sc.appendEasing(step, model, leads)
	}
	if acting.rule != nil {
		*acting = sc.weighPasses(step, model, *acting)
	}

	record := &step.Subject.Record
	if isNews(acting.level, &record.Level, &record.Second, step.Subject.Second) {
		leads = append(leads, sc.newLead(step, model, *acting, false))
		if step.Subject.Gate.Doubted = leads[len(leads)-1].Forgeable; acting.level >= schemas.Challenge {
			noteChallenge(step.Subject, *acting)
		}
		if acting.level >= schemas.Challenge && !leads[len(leads)-1].Shared {
			record.Offender, record.WasEstablished = true, record.WasEstablished || step.Subject.Established
			step.Subject.Established = false
		}
	}
	if isNews(shadow.level, &record.ShadowLevel, &record.ShadowSecond, step.Subject.Second) {
		leads = append(leads, sc.newLead(step, model, *shadow, true))
	}
	return leads
}

// breaches tries every detector. Most steps break nothing, so breaches are filled in where they lie and not passed around.
func (sc *Screen) breaches(step *measure.Step, model *Model, found *hardest) {
	var unusual breach
	list := &sc.anyStep
	if sc.awaitsBan(step) {
		list = &sc.bans
	}
	for near := list.near(step); near != 0; near &= near - 1 {
		i := bits.TrailingZeros64(uint64(near))
		var direct breach
		sc.test(i, step, model, &direct, &unusual)
		found.keep(&direct, sc.direct[i].Mode)
	}
	if list == &sc.anyStep && sc.forest.Mode != config.Off && found.acting.level < schemas.Challenge && step.Marks != 0 && sc.confirm(&unusual, step, model) {
		found.keep(&unusual, sc.forest.Mode)
	}
	if step.Event.Gate != "" && step.Kind != schemas.KindNetwork {
		found.acting, found.shadow = sc.withGate(step, model, found.acting, found.shadow)
	}
}

// awaitsBan reports whether only a direct ban would be news of a subject, as it is for most of an abuser's requests.
// At a gate a lesser breach can lead to one.
func (sc *Screen) awaitsBan(step *measure.Step) bool {
	return justReported(step.Subject, schemas.Challenge) && !sc.shadows && step.Event.Gate == "" && step.Subject.Gate.Used == 0
}

// near gives the rules that a step has counted towards and may have broken. For most steps there are none.
func (l *watchList) near(step *measure.Step) (near ruleSet) {
	if justReported(step.Subject, schemas.Ban) {
		return 0
	}
	for marks := step.Marks & l.watched; marks != 0; marks &= marks - 1 {
		if c := marks.First(); exceeds(&step.Subject.Counts[c], &l.watches[c].floors) {
			near |= l.watches[c].rules
		}
	}
	return near
}

func exceeds(counts *[measure.NumSpans]float32, floors *thresholds) bool {
	return counts[0] >= floors[0] || counts[1] >= floors[1] || counts[2] >= floors[2] || counts[3] >= floors[3]
}

// justReported reports whether the subject has a finding of at least this level that is not yet due again.
func justReported(s *measure.Subject, level schemas.Action) bool {
	return s.Record.Level >= level && s.Second-s.Record.Second < repeatSeconds
}

// isNews reports whether a level is harder than the last one reported, or due again, and notes it if so.
func isNews(level schemas.Action, last *schemas.Action, lastSecond *int64, now int64) bool {
	if level == schemas.Allow || level <= *last && now-*lastSecond < repeatSeconds {
		return false
	}
	*last, *lastSecond = level, now
	return true
}

// test fills in the hardest breach of a rule as direct evidence, and unless there is one already, its breach should the forest agree.
func (sc *Screen) test(index int, step *measure.Step, model *Model, direct, assisted *breach) {
	r, s := &rules[index], step.Subject
	slack, ok := slackFor(r, step, model)
	if !ok {
		return
	}
	shared, tolerance := isShared(s), float32(sc.direct[index].Tolerance)
	for span := range measure.NumSpans {
		count := s.Count(r.counter, span) + roundingSlack
		if count < sc.floors[index][span] || shared && span == measure.Hours || !r.holds(s, span) {
			continue
		}
		honest := honestSlack(r, step, model)
		slow, again := float32(1), float32(1)
		if span >= measure.Quarter {
			slow = honest
		}
		if s.Record.Offender && !s.RidesPass() {
			again = offenderSlack
		}
		limit := r.limit[span] * slack
		if shared && r.oneRoute && r.failures && step.Blame == measure.BlameThisVoice && !model.Habits.Failing && s.Crowd() == 0 {
			// A limit on the one failing identity costs its neighbours nothing.
			limit = r.limit[span]
		}
		steps := [...]float32{
			schemas.Limit: limit * slow, schemas.Challenge: r.challenge[span] * slack * slow * again, schemas.Ban: r.ban[span] * slack * slow * benefitOfDoubt(r, step, span),
		}
		for level := schemas.Ban; level > direct.level; level-- {
			if threshold := steps[level] * tolerance; threshold > 0 && count >= threshold {
				*direct = breach{rule: r, level: level, span: span, threshold: threshold}
			}
		}
		threshold := r.unusual[span] * slack * honest * again * float32(sc.forest.Tolerance)
		if assisted.rule == nil && threshold > 0 && count >= threshold && !shared && step.Kind != schemas.KindNetwork &&
			!mayBeSeveral(r, s, &model.Habits, count/threshold) && !meetsBalking(r, step, &model.Habits) {
			*assisted = breach{rule: r, level: schemas.Challenge, span: span, threshold: threshold}
		}
	}
	if step.Kind == schemas.KindNetwork {
		direct.level = min(direct.level, schemas.Challenge)
	}
}
