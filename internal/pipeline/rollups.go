package pipeline

import (
	"github.com/levee/levee/internal/detector"
	"github.com/levee/levee/internal/features"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/internal/rollup"
	"github.com/levee/levee/schemas"
)

// noteRequest puts a request on the sheet. The sender is nil if the request came too late for its windows.
func (c *counter) noteRequest(o *features.Observation, sender *measure.Subject) {
	c.noteRequests(o, sender, 1)
}

// noteRequests has one request stand for several.
func (c *counter) noteRequests(o *features.Observation, sender *measure.Subject, weight int) {
	// A limit is no sign of an attack, and rates tuned without the busiest honest clients would hurt them.
	suspect := sender != nil && sender.Suspected(schemas.Challenge) || c.met != nil && c.met.Action >= schemas.Challenge
	if c.options.Labelled != nil {
		if abusive, known := c.options.Labelled(o.Event); known {
			suspect = abusive
		}
	}
	c.sheet.NoteMany(weight, o.Event, o.Site, o.Routes(), suspect, c.met, o.Refused())
	for range weight {
		c.glimpse(o)
	}
	if c.sheet.Crowded() {
		c.handSheet()
	}
}

// noteVector keeps the features of a subject that has a finding.
func (c *counter) noteVector(site int, subject schemas.Subject, s *measure.Subject, rule string) {
	if c.options.Rollups && s != nil {
		c.sheet.AddVector(&rollup.Vector{Second: s.Second, Site: site, Subject: subject, Rule: rule, Values: s.Vector()})
	}
}

func (c *counter) handSheet() {
	if !c.sheet.Empty() {
		c.court.tally(&c.sheet)
		c.sheet.Reset()
	}
}

func (o *outbox) tally(sheet *rollup.Sheet) {
	o.sendPacked(Report{Sheet: &rollup.Sheet{Cells: sheet.Cells, Hits: sheet.Hits, Allowed: sheet.Allowed, Vectors: sheet.Vectors, Lost: sheet.Lost}})
}

func (c *Court) tally(sheet *rollup.Sheet) {
	c.book.Merge(sheet, (*courtNames)(c))
	c.pulse.Note(sheet, (*courtNames)(c))
}

// sample offers an ordinary client's vector to the book. An example has no name, so only addresses qualify.
func (c *Court) sample(example *detector.Example) {
	if key := example.Key; c.rollups && key.Kind() == schemas.KindAddress {
		vector := rollup.Vector{Second: example.Second, Site: key.Site(), Subject: schemas.PrefixSubject(key.Prefix()), Values: example.Vector}
		c.book.AddVector(&vector, (*courtNames)(c))
	}
}

// closeMinutes readies the pages of the minutes that are over at a second.
func (c *Court) closeMinutes(second int64) {
	if c.rollups {
		c.pages = append(c.pages, c.book.Close(second)...)
	}
}

type courtNames Court

func (n *courtNames) Site(index int) string {
	if uint(index) >= uint(len(n.sites)) {
		return ""
	}
	return n.sites[index].name
}

func (n *courtNames) Route(site int, routes measure.RouteKeys) string {
	return n.sites[site].judge.RouteName(routes)
}
