package report

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/levee/levee/internal/detector"
	"github.com/levee/levee/internal/instant"
	"github.com/levee/levee/schemas"
)

// caseFile is all that the report keeps on one campaign or subject.
type caseFile struct {
	caseKey
	serial uint64

	// evidence, guard and traits are those of the first of its hardest decisions.
	evidence schemas.Evidence
	guard    string
	traits   schemas.Traits
	hardest  schemas.Action
	// found is when the evidence was gathered.
	found    time.Time
	findings int

	// steps are its own decisions by action. For a campaign they are those on its traits.
	steps [schemas.Ban + 1]step
	// met counts requests by the verdict that its decisions gave them.
	met [schemas.Ban + 1]uint64

	// members are a campaign's decisions on single addresses, and samples the first few of those.
	members step
	samples []string
	// senders counts the addresses whose requests a campaign's decisions met, unless there were moreSenders.
	senders     int
	moreSenders bool
}

// step sums up decisions of one kind.
type step struct {
	action schemas.Action
	// made counts all, and spells those that began when none was in force.
	made, spells int
	start, until time.Time
	// initial is the length of the first, and longest that of the longest.
	initial, longest time.Duration
}

func (s *step) add(d *schemas.Decision) {
	lasts := d.Expires.Sub(d.Start)
	if s.made == 0 {
		s.action, s.start, s.initial = d.Action, d.Start, lasts
	}
	if s.made == 0 || d.Start.After(s.until) {
		s.spells++
	}
	s.made++
	s.until, s.longest = instant.Later(s.until, d.Expires), max(s.longest, lasts)
}

func (c *caseFile) isCampaign() bool { return c.subject.Kind == schemas.KindCampaign }

func (c *caseFile) stopped() uint64 { return c.met[schemas.Challenge] + c.met[schemas.Ban] }

// note adds a decision.
func (c *caseFile) note(d *schemas.Decision) {
	c.noteFinding(d)
	if d.Subject == c.subject {
		c.steps[d.Action].add(d)
		return
	}
	c.members.add(d)
	if name := d.Subject.String(); len(c.samples) < maxSamples && !slices.Contains(c.samples, name) {
		c.samples = append(c.samples, name)
	}
}

// noteFinding keeps the evidence that best describes the case.
func (c *caseFile) noteFinding(d *schemas.Decision) {
	c.findings++
	isFirst := c.findings == 1
	own := d.Subject == c.subject
	switch {
	case own && (isFirst || d.Action > c.hardest || c.isCampaign() && c.traits == schemas.Traits{}):
		c.evidence, c.found, c.guard, c.traits = d.Evidence, d.Start, d.Guard, d.Traits
	case isFirst:
		c.evidence, c.found = d.Evidence, d.Start
	}
	// A campaign is best described at its largest, and only its members' findings follow its growth.
	if c.isCampaign() && d.Members > c.evidence.Members {
		c.evidence.Members = d.Members
		if summary := strings.TrimPrefix(d.Summary, detector.MemberLead); summary != c.evidence.Summary {
			c.evidence.Summary, c.evidence.Reasons, c.found = summary, d.Reasons, d.Start
		}
	}
	c.evidence.Summary = strings.TrimPrefix(c.evidence.Summary, detector.MemberLead)
	c.hardest = max(c.hardest, d.Action)
}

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
