package report

import (
	"fmt"
	"maps"
	"strings"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/schemas"
)

// maxAsides is how many subjects are named for a guard.
const maxAsides = 3

func (p *page) writeTotals() {
	stats := &p.result.Stats
	if p.decisions == [len(p.decisions)]uint64{} {
		return
	}
	p.heading("TOTALS")
	const row = "  %-9s %13s %11s %10s"
	fmt.Fprintf(&p.text, row+"\n", "verdict", "requests", "share", "decisions")
	for action := schemas.Allow; action <= schemas.Ban; action++ {
		decisions := number(p.decisions[action])
		if action == schemas.Allow {
			decisions = ""
		}
		line := fmt.Sprintf(row, action, number(stats.Verdicts[action]), percent(stats.Verdicts[action], stats.Events), decisions)
		p.text.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	p.line("  ", "A request counts as stopped when it meets a challenge or a ban.")
}

func (p *page) guardNotes() (notes []string) {
	refusals := maps.Clone(p.result.Stats.Refusals)
	maps.DeleteFunc(refusals, func(_ string, n uint64) bool { return n == 0 })
	spared := map[string][]string{}
	for _, c := range p.spared.ranked() {
		spared[c.guard] = append(spared[c.guard], quote(c.subject.String()))
	}
	for _, guard := range mostFirst(refusals) {
		text := fmt.Sprintf("%s, %s: %s.", guard, times(refusals[guard]), guardInWords(guard))
		if names := spared[guard]; len(names) > maxAsides {
			text += fmt.Sprintf(" Spared %s and %s.", strings.Join(names[:maxAsides], ", "), count(len(names)-maxAsides, "other"))
		} else if len(names) > 0 {
			text += " Spared " + list(names) + "."
		}
		notes = append(notes, text)
	}
	return notes
}

func guardInWords(guard string) string {
	switch guard {
	case match.GuardAllowlist:
		return "the config allows the sender"
	case match.GuardOwn:
		return "the address is this host's own"
	case match.GuardProxy:
		return "the address is a trusted proxy's"
	case match.GuardCrawler:
		return "the address is in a search crawler's published range"
	case actions.GuardShared:
		return "ordinary visitors share the address, so it is never banned"
	case actions.GuardMasked:
		return "the address looks like a proxy's or a CDN's, so it is never banned"
	case actions.GuardForgeable:
		return "someone else could have caused the requests, so a ban became a challenge"
	case actions.GuardUnchecked:
		return "the sender's claim to be a crawler had not been checked, so a ban became a challenge"
	case actions.GuardPass:
		return "someone at the address holds a pass, so a ban became a challenge"
	case actions.GuardBudget:
		return "the hour's budget of bans was used up, so a ban became a challenge"
	case actions.GuardTooBroad:
		return "a campaign's traits would have hit ordinary visitors, so only its members are acted on"
	case actions.GuardWaiting:
		return "ladder.confirm_bans makes a ban wait for a person, so it became a challenge"
	case actions.GuardCapacity:
		return "there was no room for another decision"
	}
	return strings.ReplaceAll(guard, "_", " ")
}

// shadowNotes gives the totals, then the worst subjects, and last how many more there are.
func (p *page) shadowNotes() []string {
	if len(p.shadowFindings) == 0 {
		return nil
	}
	var parts []string
	for _, detector := range mostFirst(p.shadowFindings) {
		parts = append(parts, count(p.shadowFindings[detector], "finding")+" of "+detector)
	}
	notes, ranked := []string{"Recorded and not acted on: " + list(parts) + "."}, p.shadowed.ranked()
	for _, c := range ranked[:min(len(ranked), p.Top)] {
		notes = append(notes, fmt.Sprintf("%s warrants a %s. %s", nameOf(c), c.hardest, p.evidenceOf(c)))
	}
	if len(ranked) > p.Top {
		notes = append(notes, "And "+count(len(ranked)-p.Top, "more subject")+".")
	}
	return notes
}

func (p *page) writeShadow() {
	for i, note := range p.shadowNotes() {
		if i == 0 {
			p.heading("SHADOW FINDINGS")
		}
		lead := "  - "
		if i == 0 || i > p.Top {
			lead = "  "
		}
		p.line(lead, note)
	}
}
