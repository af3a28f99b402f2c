package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/schemas"
)

func modeLabel(status *admin.Status) string {
	live := slices.ContainsFunc(status.Enforcers, func(e admin.Enforcer) bool { return e.State != admin.Silent })
	switch observing := status.Mode == admin.Observing; {
	case status.Pause != nil:
		return pauseLabel(status.Pause, status.Time)
	case status.Edge && status.Gate == nil && observing:
		return "an edge agent that only observes: every packet passes, until levee runs with --enforce"
	case status.Edge && status.Gate == nil:
		return "an edge agent that keeps the bans in Redis in the kernel, and makes no decisions"
	case status.Edge && observing:
		return "a gate that only observes: every request passes, until levee runs with --enforce"
	case status.Edge:
		return "a gate that enforces the decisions in Redis, and makes none"
	case observing:
		return "observing: decisions are recorded and never take effect, until levee runs with --enforce"
	case live:
		return "enforcing: decisions take effect at the enforcers below"
	case status.EnforcersUnknown || slices.Contains(status.NotReady, "starting"):
		return "enforcing; which gates carry the decisions out is not known now"
	case status.Redis != nil:
		return "enforcing, but no gate has reported to Redis, so only what reads its keys stops requests; add --listen ADDR, or run levee with --role gate"
	}
	return "enforcing, but " + admin.NoEnforcer
}

func showEnforcers(field statusField, status *admin.Status) {
	if g := status.Gate; g != nil {
		form := "auth hooks on " + g.Listen
		if g.Upstream != "" {
			form = fmt.Sprintf("reverse proxy on %s to %s", g.Listen, g.Upstream)
		}
		if g.Sharing {
			form += fmt.Sprintf("; gates that share quotas: %d", g.Gates)
		}
		field("Gate", "%s", form)
		field("", "requests: %s", outcomesLabel(g))
		field("", "decisions held: %s; reports %s: %s events sent, %s dropped", comma(uint64(g.Decisions)), g.Reports, comma(g.EventsSent), comma(g.EventsDropped))
		if f := g.Fingerprints; f != nil {
			field("", "TLS fingerprints: %s requests with one, %s without; the latest: %s", comma(f.With), comma(f.Without), cmp.Or(f.Latest, "none"))
		}
		showAdmission(field, g.Admission)
		showFeeds(field, g.Feeds, status.Time)
		showWebSockets(field, &g.WebSockets)
		showAdaptive(field, g)
	}
	for i := range status.Breakers {
		field("Breaker", "%s", breakerLabel(&status.Breakers[i], status.Time))
	}
	for _, enforcer := range status.Enforcers {
		field("Enforcer", "%s: %s; %s; runs %s", enforcer.Name, enforcer.About, enforcer.State, policyLabel(enforcer.Policy))
	}
}

func comma(count uint64) string { return humanize.Comma(int64(count)) }

func outcomesLabel(g *admin.Gate) string {
	var parts []string
	for _, outcome := range [...]schemas.GateOutcome{
		schemas.GateAllowed, schemas.GateOverQuota, schemas.GateCrowded, schemas.GateChallenged, schemas.GateThrottled,
		schemas.GateSolved, schemas.GatePassed, schemas.GateBanned, schemas.GateStalled,
		schemas.GateListed, schemas.GateShed, schemas.GateCircuitOpen, schemas.GateMalformed,
	} {
		if count := g.Outcomes[outcome]; count > 0 {
			parts = append(parts, comma(count)+" "+strings.ReplaceAll(string(outcome), "_", " "))
		}
	}
	return listOrNone(parts)
}
