package detector

import (
	"fmt"

	"github.com/levee/levee/internal/classify"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

// The thresholds on a gate's outcomes. docs/detection.md lists them.
const (
	quotaRefusals = 10
	// hammerPuzzles a minute is more than a tab that refreshes twice a second.
	hammerPuzzles = 150
	// crawlPuzzles in 15 minutes are for different pages. honestCrawlSlack spares a robot that asks once a second.
	crawlPuzzles, honestCrawlSlack = 150, 6
	// floodThrottled a minute is well above a sync client that ignores 429.
	floodThrottled = 1800
	// persistRefusals a minute is more than a poller makes.
	persistRefusals = 90
	// hammerSeconds of a minute must have refusals, which a held key or a restored session does not reach.
	hammerSeconds = 20
	// passAddresses in 15 minutes is more than a phone that roams.
	passAddresses = 7
	// stormSeconds of a minute must have refused messages, which a burst of candidates does not reach.
	stormSeconds = 8
)

// The rules on a gate's outcomes. Their breaches carry their own count.
var (
	overQuota  = rule{detector: "gate", name: "quota", what: "Was refused by a quota about %s times", oneRoute: true}
	hammering  = rule{detector: "gate", name: "hammer", what: "Left about %s challenges unanswered"}
	crawling   = rule{detector: "gate", name: "crawl", what: "Left about %s challenges for different pages or agents unanswered"}
	flooding   = rule{detector: "gate", name: "flood", what: "Went on through about %s answers of 429"}
	persisting = rule{detector: "gate", name: "persist", what: "Kept the pace that had it challenged, with about %s refused requests"}
	storming   = rule{detector: "gate", name: "storm", what: "Went on through about %s refused messages", oneRoute: true}
	malformed  = rule{detector: "gate", name: "malformed", what: "Sent about %s malformed messages", oneRoute: true}
	sharedPass = rule{detector: "gate", name: "shared_pass", what: "Was shown from about %s addresses"}
)

// messageSteps are the refused messages in a minute, over so many of its seconds, and the malformed ones that warrant each step.
var messageSteps = [...]struct{ refused, seconds, malformed float32 }{
	schemas.Limit:     {quotaRefusals, stormSeconds, 20},
	schemas.Challenge: {120, hammerSeconds, 60},
	schemas.Ban:       {600, 30, 300},
}

// withGate adds the rules on a gate's outcomes to the breaches that a subject's requests make.
func (sc *Screen) withGate(step *measure.Step, model *Model, acting, shadow breach) (_, _ breach) {
	b := sc.testGate(step, model)
	switch s := step.Subject; {
	case sc.gate.Mode == config.Shadow && b.level > shadow.level:
		shadow = b
	case sc.gate.Mode != config.On:
	case b.level == schemas.Ban && !isForgeable(step, model, b):
		// The gate has settled the doubt that held an earlier ban back, which is news.
		if acting = b; s.Gate.Doubted {
			s.Record.Level = min(s.Record.Level, schemas.Challenge)
		}
	case b.level > acting.level:
		acting = b
	}
	return acting, shadow
}

// testGate gives the hardest breach that an outcome at a gate completes.
func (sc *Screen) testGate(step *measure.Step, model *Model) (b breach) {
	s, outcome := step.Subject, step.Event.Gate
	slack := float32(sc.gate.Tolerance)
	try := func(r *rule, level schemas.Action, span measure.Span, count, threshold float32) {
		if threshold *= slack; level > b.level && count+roundingSlack >= threshold {
			b = breach{rule: r, level: level, span: span, threshold: threshold, count: count}
		}
	}
	if step.Kind == schemas.KindPass {
		try(&sharedPass, schemas.Challenge, measure.Quarter, s.Count(measure.Senders, measure.Quarter), passAddresses)
		return b
	}
	// Many people are refused many times between them.
	if isShared(s) {
		if slack *= sharedSlack; step.Blame != measure.BlameThisVoice {
			return b
		}
	}
	if step.Event.MessageType != "" && step.Event.Refused {
		tryMessages(step, try)
	} else if outcome == schemas.GateOverQuota && step.Event.Decision == "" {
		try(&overQuota, schemas.Limit, measure.Minute, s.GateCount(measure.OverQuota), voicesSlack(s)*quotaRefusals)
	}
	if outcome != schemas.GateChallenged && outcome != schemas.GateThrottled {
		return b
	}
	puzzles, throttled := s.GateCount(measure.Puzzles), s.GateCount(measure.Throttled)
	if outcome == schemas.GateChallenged {
		threshold := float32(crawlPuzzles)
		if step.Claim != classify.Browser && !s.Churns(measure.Quarter, &model.Habits) {
			threshold *= honestCrawlSlack
		}
		try(&crawling, schemas.Ban, measure.Quarter, s.GateCount(measure.FreshPuzzles), threshold)
	}
	if s.GateCount(measure.StoppedSeconds) < hammerSeconds {
		return b
	}
	try(&hammering, schemas.Ban, measure.Minute, puzzles, hammerPuzzles)
	if s.Established || s.Record.WasEstablished {
		// A client in good standing that cannot be given a puzzle has no way to clear itself, so its challenge is left to end.
		try(&flooding, schemas.Ban, measure.Minute, throttled, establishedSlack*floodThrottled)
		throttled = 0
	} else {
		try(&flooding, schemas.Ban, measure.Minute, throttled, floodThrottled)
	}
	if s.Gate.Pace > 0 {
		try(&persisting, schemas.Challenge, measure.Minute, puzzles+throttled, max(persistRefusals, min(s.Gate.Pace/2, floodThrottled)))
	}
	return b
}

// tryMessages tries each step of the rules on a refused message.
func tryMessages(step *measure.Step, try func(r *rule, level schemas.Action, span measure.Span, count, threshold float32)) {
	s, outcome := step.Subject, step.Event.Gate
	for level, crowd := schemas.Limit, voicesSlack(s); level <= schemas.Ban; level++ {
		at := &messageSteps[level]
		// A limit's own refusals must not renew it.
		refused := outcome == schemas.GateThrottled || outcome == schemas.GateOverQuota && (level > schemas.Limit || step.Event.Decision == "")
		if outcome == schemas.GateMalformed {
			try(&malformed, level, measure.Minute, s.GateCount(measure.Malformed), crowd*at.malformed)
		} else if refused && s.GateCount(measure.StoppedSeconds) >= at.seconds {
			try(&storming, level, measure.Minute, s.GateCount(measure.Unheeded), crowd*at.refused)
		}
	}
}

// explainGate puts a breach of a gate rule into words and numbers.
func explainGate(step *measure.Step, b breach) schemas.Evidence {
	return schemas.Evidence{
		Detector: "gate", Rule: "gate." + b.rule.name, Score: round(float64(b.count/(b.count+b.threshold)), 2),
		Summary:     fmt.Sprintf(b.rule.what+" within %s; the threshold is %s.", number(b.count), b.span, number(b.threshold)),
		AgentFamily: classify.Family(step.Event.Agent), Statuses: statusMix(step.Subject, b.span), Request: requestOf(step.Event),
	}
}
