// Package report tells an operator what a replay found.
package report

import (
	"github.com/zeebo/xxh3"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/schemas"
)

const (
	// MaxTop is the most campaigns or offenders that a report shows.
	MaxTop = 1000
	// maxCases bounds each list of cases, at about 1.5 KiB a case. A full list forgets its lesser half.
	maxCases = 20 * MaxTop
	// maxCauses keeps the table of recent decisions small enough for the processor's cache.
	maxCauses = 512
	// maxSenders bounds the count of distinct addresses, over all campaigns.
	maxSenders = 500_000
	// maxSamples is how many of a campaign's members are named.
	maxSamples = 3
)

// Tally gathers a replay's results in bounded memory. It is a replay.Sink.
type Tally struct {
	span span
	// history is nil unless it was asked for.
	history *history

	campaigns, offenders caseList
	// spared holds those that a guard protected, and shadowed the findings of detectors in shadow mode.
	spared, shadowed caseList
	decisions        [schemas.Ban + 1]uint64
	shadowFindings   map[string]uint64
	// senders holds a hash of each pair of a campaign and an address that it stopped.
	senders map[uint64]struct{}
}

// NewTally makes an empty Tally.
func NewTally() *Tally {
	return &Tally{shadowFindings: map[string]uint64{}, senders: map[uint64]struct{}{}}
}

// Request counts a request against the campaign or offender whose decision it met.
func (t *Tally) Request(e *schemas.Event, _ int64, verdict schemas.Action, cause *schemas.Decision) {
	if t.span.add(e.Time); t.history != nil {
		t.history.at(e.Time).verdicts[verdict]++
	}
	if cause == nil || verdict == schemas.Allow {
		return
	}
	c := t.listOf(cause).behind(cause)
	c.met[verdict]++
	if cause.Campaign != "" {
		t.countSender(c, e)
	}
}

func (t *Tally) listOf(d *schemas.Decision) *caseList {
	if d.Campaign != "" {
		return &t.campaigns
	}
	return &t.offenders
}

func (t *Tally) countSender(c *caseFile, e *schemas.Event) {
	sender := e.Sender()
	addr := sender.Prefix.Addr().As16()
	hash := xxh3.HashSeed(addr[:], xxh3.HashStringSeed(sender.ID, c.serial))
	if _, seen := t.senders[hash]; seen {
		return
	}
	if len(t.senders) >= maxSenders {
		c.moreSenders = true
		return
	}
	t.senders[hash] = struct{}{}
	c.senders++
}

// Outcome files decisions, refusals and shadow findings under their subjects.
func (t *Tally) Outcome(outcome actions.Outcome) {
	for i := range outcome.Entries {
		d := &outcome.Entries[i].Decision
		switch kind := outcome.Entries[i].Kind; {
		case kind == schemas.AuditDecision:
			if t.decisions[d.Action]++; t.history != nil {
				t.history.at(d.Start).decisions[d.Action]++
			}
			c, _ := t.listOf(d).find(d)
			c.note(d)
		case kind == schemas.AuditShadow:
			t.shadowFindings[d.Detector]++
			c, _ := t.shadowed.find(d)
			c.noteFinding(d)
		case kind == schemas.AuditRefusal && d.Guard == actions.GuardTooBroad:
			// The campaign is real. Only its members are stopped, one by one.
			c, _ := t.campaigns.find(d)
			c.noteFinding(d)
		case kind == schemas.AuditRefusal && d.Campaign == "":
			c, _ := t.spared.find(d)
			c.noteFinding(d)
		}
	}
}

// Flush has nothing to do: the report is written at the end.
func (*Tally) Flush(int64) error { return nil }
