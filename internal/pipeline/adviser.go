package pipeline

import (
	"slices"

	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

// adviser stands in for the shards in a fleet's court, and turns what it is told into advice for each share.
type adviser struct {
	router *Router
	advice [][]Advice
}

func (a *adviser) tell(share int, advice Advice) { a.advice[share] = append(a.advice[share], advice) }

func (a *adviser) tellAll(advice Advice) {
	for share := range a.advice {
		a.tell(share, advice)
	}
}

// tellOf advises the shares that a subject's requests can reach: a sender's one, or else all.
func (a *adviser) tellOf(subject schemas.Subject, advice Advice) {
	if isSender(subject) {
		a.tell(a.router.ShareOf(subject), advice)
	} else {
		a.tellAll(advice)
	}
}

func isSender(subject schemas.Subject) bool {
	return subject.Kind == schemas.KindAddress || subject.Kind == schemas.KindHost
}

func (a *adviser) suspect(key measure.Key, level schemas.Action, tick int64) {
	a.tell(shareOf(key, len(a.advice)), Advice{Suspect: &suspicion{key, level, tick}})
}

func (a *adviser) distrust(site string, subject schemas.Subject) {
	if isSender(subject) {
		a.tellOf(subject, Advice{Distrust: &mention{Site: slices.Index(a.router.hosts.names, site), Subject: subject}})
	}
}

func (a *adviser) forget(site int, subject schemas.Subject, until int64) {
	a.tellOf(subject, Advice{Forget: &mention{site, subject, until}})
}

func (a *adviser) reopen() { a.tellAll(Advice{Reopen: true}) }

func (a *adviser) change(change *store.Change) {
	for i := range change.Put {
		a.tellOf(change.Put[i].Subject, putAdvice(change.Put[i]))
	}
	for _, id := range change.Lift {
		a.tellAll(Advice{Lift: id})
	}
}

// putAdvice keeps of the evidence only what roll-ups name.
func putAdvice(d schemas.Decision) Advice {
	d.Evidence = schemas.Evidence{Detector: d.Detector, Rule: d.Rule, Campaign: d.Campaign}
	return Advice{Put: &d}
}
