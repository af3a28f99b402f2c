package actions

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/schemas"
)

const (
	// pardonMemory is how long a pardon is remembered, in case the log it covered is read again.
	pardonMemory = 24 * time.Hour
	// The widest networks that a person may ban or allow. Anything wider is taken for a slip.
	minIPv4Bits, minIPv6Bits = 8, 24
)

// ErrRefused is wrapped by the error for an order that levee will not carry out.
var ErrRefused = errors.New("refused")

// Order is a person's instruction about a subject.
type Order struct {
	// Site is a site's name, or [schemas.AllSites].
	Site    string
	Subject schemas.Subject
	At      time.Time
	// For is the length of a ban or an exemption.
	For            time.Duration
	Author, Reason string
	// Only, if set, keeps a pardon from lifting the decisions that are narrowed to other traits than these.
	Only *schemas.Traits `json:",omitempty"`
}

func (o *Order) decision(action schemas.Action, rule string) schemas.Decision {
	return schemas.Decision{
		Site: o.Site, Subject: o.Subject, Action: action, Start: o.At.UTC(), Author: o.Author,
		Evidence: schemas.Evidence{Detector: "manual", Rule: "manual." + rule, Summary: o.Reason},
	}
}

func (o *Order) check() error {
	prefix := o.Subject.Prefix
	switch {
	case o.Author == "":
		return fmt.Errorf("%w: it needs an author", ErrRefused)
	case o.For <= 0:
		return fmt.Errorf("%w: it needs a length, such as 10m", ErrRefused)
	case o.Subject.Kind == schemas.KindCampaign:
		return fmt.Errorf("%w: a campaign is known by traits that innocent people can share, so it can only be pardoned, or its known members confirmed", ErrRefused)
	case prefix.IsValid() && (prefix.Bits() < minIPv4Bits || prefix.Addr().Is6() && prefix.Bits() < minIPv6Bits):
		return fmt.Errorf("%w: %s is wider than /%d (IPv6: /%d)", ErrRefused, prefix, minIPv4Bits, minIPv6Bits)
	}
	return nil
}

// Ban bans a subject on a person's word, in place of any earlier order. It needs no evidence and no budget,
// but the allowlist, the proxies and the host's own addresses stay out of reach.
func (l *Ladder) Ban(order Order) (schemas.Decision, error) {
	if err := order.check(); err != nil {
		return schemas.Decision{}, err
	}
	if guard := l.Exempts(order.Site, order.Subject, order.At); guard != "" && guard != match.GuardCrawler {
		l.refusals[guard]++
		return schemas.Decision{}, fmt.Errorf("%w: %s is protected by the %s guard", ErrRefused, order.Subject, guard)
	}
	d := order.decision(schemas.Ban, "ban")
	d.Observed = l.hardestCeiling(order.Site) < schemas.Ban
	l.EndWait(order.Site, order.Subject)
	return l.carryOut(d, &order), nil
}

// Allow exempts a subject for a while, in place of any earlier order.
func (l *Ladder) Allow(order Order) (schemas.Decision, error) {
	if err := order.check(); err != nil {
		return schemas.Decision{}, err
	}
	return l.carryOut(order.decision(schemas.Allow, "allow"), &order), nil
}

// Spare keeps the decisions on networks and campaigns from meeting an address for a while, in place of any earlier order.
func (l *Ladder) Spare(order Order) (schemas.Decision, error) {
	if err := order.check(); err != nil {
		return schemas.Decision{}, err
	}
	if order.Subject.Kind != schemas.KindAddress {
		return schemas.Decision{}, fmt.Errorf("%w: only an address can be spared", ErrRefused)
	}
	d := order.decision(schemas.Allow, "spare")
	d.Spares = true
	return l.carryOut(d, &order), nil
}

func (l *Ladder) carryOut(d schemas.Decision, order *Order) schemas.Decision {
	d.Expires = d.Start.Add(order.For)
	for held := range l.set.On(d.Subject) {
		if held.Author != "" && held.Site == d.Site {
			l.lift(held.ID)
		}
	}
	l.put(&d)
	return d
}

func (l *Ladder) hardestCeiling(site string) schemas.Action {
	ceiling := l.settings.Ceiling(site)
	if site == schemas.AllSites {
		for _, configured := range l.settings.Sites {
			ceiling = max(ceiling, l.settings.Ceiling(configured.Name))
		}
	}
	return ceiling
}

// Pardon lifts the decisions on a subject, on all within a network, or on a campaign and its members,
// and clears their strikes. It gives the decisions that it lifted. Exemptions stay.
func (l *Ladder) Pardon(order Order) []schemas.Decision {
	var lifted []schemas.Decision
	for d := range l.set.All() {
		if order.Only != nil && d.Traits != (schemas.Traits{}) && !sameReach(d, &schemas.Decision{Traits: *order.Only}) {
			continue
		}
		ofCampaign := order.Subject.Kind == schemas.KindCampaign && d.Campaign == order.Subject.ID
		if (ofCampaign || Within(d.Subject, order.Subject)) && d.Action != schemas.Allow && (order.Site == schemas.AllSites || d.Site == order.Site) {
			lifted = append(lifted, *d)
		}
	}
	slices.SortFunc(lifted, byStart)
	cleared := map[schemas.Subject]bool{}
	for i := range lifted {
		l.lift(lifted[i].ID)
		cleared[lifted[i].Subject] = true
	}
	pardon := func(key standingKey) {
		standing := store.Standing{Site: key.site, Subject: key.subject, PardonedAt: order.At.UTC(), ForgetAt: order.At.UTC().Add(pardonMemory)}
		l.standings.bySubject[key] = standing
		l.noteStanding(standing, true)
	}
	noted := len(l.outcome.Change.Standings)
	for key := range l.standings.bySubject {
		if onSite := order.Site == schemas.AllSites || strings.TrimSuffix(key.site, observedSuffix) == order.Site; onSite && (cleared[key.subject] || Within(key.subject, order.Subject)) {
			pardon(key)
		}
	}
	slices.SortFunc(l.outcome.Change.Standings[noted:], func(a, b store.Standing) int {
		return cmp.Or(cmp.Compare(a.Site, b.Site), cmp.Compare(a.Subject.String(), b.Subject.String()))
	})
	pardon(standingKey{order.Site, order.Subject})
	record := order.decision(schemas.Allow, "pardon")
	if order.Subject.Kind == schemas.KindCampaign {
		record.Campaign = order.Subject.ID
	}
	l.record(schemas.AuditPardon, &record)
	return lifted
}

// LiftExempt lifts the decisions on subjects that have become exempt. The matcher already passes them by,
// but whoever reads the list of decisions would not.
func (l *Ladder) LiftExempt(now time.Time) {
	var lifted []schemas.Decision
	for d := range l.set.All() {
		if guard := l.set.Exemptions.Of(d.Subject); guard != "" && d.Action != schemas.Allow && d.Expires.After(now) && (guard != match.GuardCrawler || d.Author == "") {
			lifted = append(lifted, *d)
		}
	}
	slices.SortFunc(lifted, byStart)
	for i := range lifted {
		d := &lifted[i]
		l.lift(d.ID)
		order := Order{Site: d.Site, Subject: d.Subject, At: now, Author: "config", Reason: "Now exempt by the " + l.set.Exemptions.Of(d.Subject) + " guard."}
		record := order.decision(schemas.Allow, "exempt")
		l.record(schemas.AuditPardon, &record)
	}
}

// Revoke takes back an exemption, a person's ban on a network or a route's challenge, and touches nothing else.
// It reports false for the id of any other decision.
func (l *Ladder) Revoke(id string, order Order) bool {
	d := l.set.Get(id)
	if d == nil || d.Action != schemas.Allow && (d.Author == "" || !match.IsCollective(d.Subject)) {
		return false
	}
	l.lift(id)
	order.Site, order.Subject = d.Site, d.Subject
	record := order.decision(schemas.Allow, "revoke")
	l.record(schemas.AuditPardon, &record)
	return true
}

// Within reports whether a subject is the other one, or lies inside it.
func Within(subject, other schemas.Subject) bool {
	return subject == other || other.Kind == schemas.KindNetwork && subject.Prefix.IsValid() &&
		subject.Prefix.Bits() >= other.Prefix.Bits() && other.Prefix.Contains(subject.Prefix.Addr())
}
