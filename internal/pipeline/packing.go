package pipeline

import (
	"errors"
	"net/netip"

	"github.com/levee/levee/internal/detector"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/internal/rollup"
	"github.com/levee/levee/schemas"
)

// maxSampleText keeps a part of a handover below a megabyte.
const maxSampleText = 1024

var errBadPacking = errors.New("a report's lists are cut short or malformed")

// pack moves the report's long lists to the end of some memory, and gives that.
func (r *Report) pack(memory []byte) []byte {
	p := packer{data: memory}
	p.report(r)
	r.Lists = p.data[len(memory):len(p.data):len(p.data)]
	return p.data
}

// unpack undoes [Report.pack]. After an error, discard the report.
func (r *Report) unpack() error {
	if len(r.Lists) == 0 {
		return nil
	}
	p := packer{data: r.Lists, reading: true}
	r.Lists = nil
	if p.report(r); p.failed {
		return errBadPacking
	}
	return nil
}

// report packs items as their fields in a fixed order, since the names would cost the one judge most of its time.
// Those orders are frozen. A new field or list goes after all that is here, where an earlier release passes over it.
func (p *packer) report(r *Report) {
	if r.Census != nil {
		packList(p, &r.Census.Sightings, (*packer).sighting)
	}
	if h := r.Handover; h != nil {
		packList(p, &h.Summary.Tallies, (*packer).tally)
		packList(p, &h.Summary.Profiles, (*packer).profile)
		packList(p, &h.Summary.Visitors, (*packer).visitor)
		packList(p, &h.Summary.Moves, (*packer).move)
		packList(p, &h.Examples, (*packer).example)
	}
	if s := r.Sheet; s != nil {
		packList(p, &s.Cells, (*packer).cell)
		packList(p, &s.Hits, (*packer).hit)
		packList(p, &s.Allowed, (*packer).allowed)
		packList(p, &s.Vectors, (*packer).subjectVector)
	}
}

func (p *packer) sighting(s *sighting) {
	p.key(&s.Key)
	p.addr(&s.Addr)
	p.flags(&s.Served, &s.Crowded, &s.Ordinary)
}

func (p *packer) tally(t *measure.Tally) {
	p.routes(&t.Routes)
	p.texts(&t.Path)
	packNumber(p, &t.Second)
	packNumber(p, &t.Agent)
	packNumber(p, &t.Fingerprint)
	packCounts(p, t.Counts[:])
	packCounts(p, t.Users[:])
	p.hash(&t.Networks)
}

func (p *packer) profile(f *measure.Profile) {
	p.key(&f.Key)
	p.subject(&f.Subject)
	p.hash(&f.Network)
	packNumber(p, &f.Harm)
	packNumber(p, &f.Claim)
	packNumbers(p, &f.First, &f.Last)
	p.point(f.Point[:])
	p.floats(&f.Acts, &f.Rate, &f.Reloads)
	packNumbers(p, &f.Run.Gaps, &f.Run.Seconds)
	p.floats(&f.Run.Squares)
	p.flags(&f.Amends, &f.Introduced, &f.LedIn, &f.Roams, &f.Repeats, &f.Writes, &f.SizesVary)
	oneRequest, used, travelled := f.Entry == f.Act, f.Use != measure.Use{}, f.Journey != measure.Journey{}
	p.flags(&oneRequest, &used, &travelled, &f.Write, &f.Browsed, &f.Churns, &f.Bare, &f.Established, &f.Shared, &f.OnPass)
	if p.sample(&f.Act); oneRequest {
		f.Entry = f.Act
	} else {
		p.sample(&f.Entry)
	}
	if used {
		p.use(&f.Use)
	}
	if travelled {
		p.journey(&f.Journey)
	}
}

func (p *packer) sample(s *measure.Sample) {
	for _, text := range [...]*string{&s.Method, &s.MessageType, &s.TLSFingerprint, &s.Agent, &s.Path} {
		*text = (*text)[:min(len(*text), maxSampleText)]
		p.texts(text)
	}
	p.routes(&s.Routes)
	packNumber(p, &s.Cell)
	packNumbers(p, &s.Target, &s.QueryNames, &s.AgentHash)
	packNumber(p, &s.Status)
	packNumber(p, &s.Bytes)
}

func (p *packer) use(u *measure.Use) {
	packNumbers(p, &u.Route, &u.Voice, &u.Gap, &u.Path, &u.Number, &u.Size, &u.InSecond)
	packNumber(p, &u.Target)
	packNumbers(p, &u.Began, &u.Second)
	packNumbers(p, &u.Reached, &u.Turn)
	packNumbers(p, &u.Varied, &u.Steady, &u.Ordered, &u.Requeried, &u.Echoed, &u.Refetched)
	p.floats(&u.Count, &u.Failed, &u.Same, &u.Timed, &u.PerMinute, &u.Extra, &u.Bytes)
}

func (p *packer) visitor(v *measure.Visitor) {
	p.key(&v.Key)
	p.subject(&v.Subject)
	packNumber(p, &v.Second)
}

func (p *packer) move(m *measure.Move) {
	p.hash(&m.Route)
	packNumber(p, &m.Second)
	packNumbers(p, (*uint8)(&m.Turn), (*uint8)(&m.Approach), &m.Tries)
	p.flags(&m.Blameless)
}

func (p *packer) journey(j *measure.Journey) {
	packNumber(p, &j.Began)
	packNumbers(p, &j.Untaken, &j.Idle, (*uint8)(&j.Approach), &j.Timed)
	p.flags(&j.Varied, &j.Lucky)
}

func (p *packer) example(e *detector.Example) {
	p.key(&e.Key)
	p.hash(&e.Network)
	packNumber(p, &e.Second)
	p.vector(e.Vector[:])
}

// cell and hit leave out the key, for which a book has no use.
func (p *packer) cell(c *rollup.Cell) {
	p.routes(&c.Routes)
	packNumber(p, &c.Site)
	packNumber(p, &c.Second)
	p.keptTexts(&c.Tenant.Name)
	p.flags(&c.Suspect, &c.Tenant.Other)
	p.counts(&c.Counts)
}

func (p *packer) hit(h *rollup.Hit) {
	s := &h.Step
	packNumber(p, &h.Site)
	packNumber(p, &h.Minute)
	p.keptTexts(&s.Detector, &s.Rule, &s.Campaign, &s.ID)
	p.subject(&s.Subject)
	packNumber(p, &s.Action)
	p.flags(&s.Observed)
	p.counts(&h.Counts)
}

func (p *packer) allowed(a *rollup.Allowed) {
	p.hash(&a.Rank)
	packNumber(p, &a.Second)
	packNumbers(p, &a.Nanos, &a.Site)
	p.routes(&a.Routes)
	p.addr(&a.Client)
	p.bytes(&a.ClientName, &a.User, &a.Device, &a.TraceID, &a.MessageType)
	p.counts(&a.Counts)
}

func (p *packer) subjectVector(v *rollup.Vector) {
	packNumber(p, &v.Site)
	packNumber(p, &v.Second)
	p.subject(&v.Subject)
	p.keptTexts(&v.Rule)
	p.vector(v.Values[:])
}

func (p *packer) counts(c *rollup.Counts) {
	packNumbers(p, &c.Refused, &c.RequestBytes, &c.Timed, &c.Micros, &c.Requests, &c.ResponseBytes)
	packCounts(p, c.Statuses[:])
}

func (p *packer) subject(s *schemas.Subject) {
	addr, bits := s.Prefix.Addr(), s.Prefix.Bits()
	p.keptTexts((*string)(&s.Kind), &s.ID)
	packNumber(p, &bits)
	if p.addr(&addr); p.reading {
		s.Prefix = netip.PrefixFrom(addr, bits)
	}
}

func (p *packer) key(k *measure.Key) {
	p.hash(&k.ID)
	packNumber(p, &k.Scope)
}

func (p *packer) routes(keys *measure.RouteKeys) {
	for i := range keys {
		p.hash(&keys[i])
	}
}
