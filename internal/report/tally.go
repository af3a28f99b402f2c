// Package report tells an operator what a replay found.
package report

import (
	"cmp"
	"maps"
	"slices"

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
		case kind == schemas.AuditRefusal && d.Guard == guardTooBroad:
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

// caseKey is a campaign, or a subject outside any.
type caseKey struct {
	site    string
	subject schemas.Subject
}

// caseList holds at most maxCases. The zero value is empty.
type caseList struct {
	cases map[caseKey]*caseFile
	// causes holds the cases of the decisions that requests met lately, since a pointer is quicker to find than a key.
	causes map[*schemas.Decision]*caseFile
	opened uint64
	// capped says that cases were forgotten.
	capped bool
}

// behind gives the case of a decision that a request met.
func (l *caseList) behind(cause *schemas.Decision) *caseFile {
	if c := l.causes[cause]; c != nil {
		return c
	}
	c, isNew := l.find(cause)
	if isNew {
		// It was forgotten, and comes back by its requests.
		c.note(cause)
	}
	if len(l.causes) == maxCauses {
		clear(l.causes)
	}
	l.causes[cause] = c
	return c
}

// find gives the case that a decision belongs to, and opens it if need be.
func (l *caseList) find(d *schemas.Decision) (c *caseFile, isNew bool) {
	key := caseKey{d.Site, d.Subject}
	if d.Campaign != "" {
		key.subject = schemas.Subject{Kind: schemas.KindCampaign, ID: d.Campaign}
	}
	if c := l.cases[key]; c != nil {
		return c, false
	}
	if l.cases == nil {
		l.cases, l.causes = map[caseKey]*caseFile{}, map[*schemas.Decision]*caseFile{}
	}
	if len(l.cases) >= maxCases {
		l.capped = true
		clear(l.causes)
		for _, lesser := range l.ranked()[maxCases/2:] {
			delete(l.cases, lesser.caseKey)
		}
	}
	l.opened++
	c = &caseFile{caseKey: key, serial: l.opened}
	l.cases[key] = c
	return c, true
}

// ranked gives the worst first. The order is total, so that it never depends on the map's.
func (l *caseList) ranked() []*caseFile {
	return slices.SortedFunc(maps.Values(l.cases), func(a, b *caseFile) int {
		return cmp.Or(
			cmp.Compare(b.stopped(), a.stopped()),
			cmp.Compare(b.met[schemas.Limit], a.met[schemas.Limit]),
			cmp.Compare(b.evidence.Members, a.evidence.Members),
			cmp.Compare(b.hardest, a.hardest),
			cmp.Compare(b.findings, a.findings),
			cmp.Compare(a.serial, b.serial),
		)
	})
}
