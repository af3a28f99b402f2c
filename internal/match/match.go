// Package match turns the decisions in force into a verdict on one request. Replay and every enforcer share it.
package match

import (
	"cmp"
	"iter"
	"net/netip"
	"slices"
	"time"

	"github.com/gaissmai/bart"

	"github.com/levee/levee/internal/classify"
	"github.com/levee/levee/schemas"
)

// Request is what is known of a request when it arrives. The event's response is never read.
type Request struct {
	Event *schemas.Event
	Site  string
	Claim classify.Claim
	At    time.Time

	// literal and resolved are the readings of the path in read.
	read, literal, resolved string
}

// Verdict is what the decisions in force say about one request.
type Verdict struct {
	Action schemas.Action
	// Decision is the one that gave the action, or nil.
	Decision *schemas.Decision
}

// Set holds whole decisions, for the ladder and for matching. It is not safe for concurrent use; [Table] is.
type Set struct {
	Exemptions *Exemptions
	Visitors   Visitors

	// addresses has IPv4, then IPv6, by their keys.
	addresses [2]map[uint64][]*schemas.Decision
	networks  bart.Table[[]*schemas.Decision]
	named     map[schemas.Subject][]*schemas.Decision
	campaigns []*schemas.Decision
	byID      map[string]*schemas.Decision
	// allows counts the decisions that allow, of which most sets have none.
	allows int
}

// NewSet makes an empty set.
func NewSet(exemptions *Exemptions) *Set {
	return &Set{
		Exemptions: exemptions,
		addresses:  [2]map[uint64][]*schemas.Decision{{}, {}},
		named:      map[schemas.Subject][]*schemas.Decision{},
		byID:       map[string]*schemas.Decision{},
	}
}

// Put adds a decision, or replaces the one with its id.
func (s *Set) Put(d *schemas.Decision) {
	s.Remove(d.ID)
	if s.byID[d.ID] = d; d.Action == schemas.Allow {
		s.allows++
	}
	s.store(d.Subject, append(s.list(d.Subject), d))
}

// Remove drops a decision, if it is held.
func (s *Set) Remove(id string) {
	if d := s.byID[id]; d != nil {
		if delete(s.byID, id); d.Action == schemas.Allow {
			s.allows--
		}
		s.store(d.Subject, slices.DeleteFunc(slices.Clone(s.list(d.Subject)), func(held *schemas.Decision) bool { return held == d }))
	}
}

// Get finds a decision by its id.
func (s *Set) Get(id string) *schemas.Decision { return s.byID[id] }

// Len counts the decisions held, expired ones included.
func (s *Set) Len() int { return len(s.byID) }

// All yields the decisions held, in no fixed order. They may be removed meanwhile.
func (s *Set) All() iter.Seq[*schemas.Decision] {
	return func(yield func(*schemas.Decision) bool) {
		for _, d := range s.byID {
			if !yield(d) {
				return
			}
		}
	}
}

// On yields the decisions on exactly this subject. They may be removed meanwhile.
func (s *Set) On(subject schemas.Subject) iter.Seq[*schemas.Decision] {
	return func(yield func(*schemas.Decision) bool) {
		for _, d := range s.list(subject) {
			if d.Subject == subject && !yield(d) {
				return
			}
		}
	}
}

// Covering yields the decisions on a subject and on the networks that hold it.
func (s *Set) Covering(subject schemas.Subject) iter.Seq[*schemas.Decision] {
	return func(yield func(*schemas.Decision) bool) {
		if subject.Kind != schemas.KindNetwork {
			for d := range s.On(subject) {
				if !yield(d) {
					return
				}
			}
		}
		if !subject.Prefix.IsValid() {
			return
		}
		for _, list := range s.networks.Supernets(subject.Prefix) {
			for _, d := range list {
				if !yield(d) {
					return
				}
			}
		}
	}
}

func (s *Set) list(subject schemas.Subject) []*schemas.Decision {
	switch subject.Kind {
	case schemas.KindAddress:
		return s.onAddress(subject.Prefix.Addr())
	case schemas.KindNetwork:
		list, _ := s.networks.Get(subject.Prefix)
		return list
	case schemas.KindCampaign:
		return s.campaigns
	}
	return s.named[subject]
}

func (s *Set) onAddress(addr netip.Addr) []*schemas.Decision {
	key, family := addressKey(addr)
	return s.addresses[family][key]
}

func (s *Set) store(subject schemas.Subject, list []*schemas.Decision) {
	switch subject.Kind {
	case schemas.KindAddress:
		key, family := addressKey(subject.Prefix.Addr())
		storeOrDelete(s.addresses[family], key, list)
	case schemas.KindNetwork:
		if len(list) == 0 {
			s.networks.Delete(subject.Prefix)
		} else {
			s.networks.Insert(subject.Prefix, list)
		}
	case schemas.KindCampaign:
		s.campaigns = list
	default:
		storeOrDelete(s.named, subject, list)
	}
}

func storeOrDelete[K comparable, V any](lists map[K][]V, key K, list []V) {
	if len(list) == 0 {
		delete(lists, key)
	} else {
		lists[key] = list
	}
}

// Match gives the hardest action that applies to a request. An exemption beats them all. Decisions marked as
// observed count only if withObserved is set.
func (s *Set) Match(r *Request, withObserved bool) Verdict {
	if len(s.byID) == 0 {
		return Verdict{}
	}
	e := r.Event
	m := matching{visitors: &s.Visitors, withObserved: withObserved}
	if e.Client.IsValid() {
		m.consider(r, s.onAddress(e.Client))
	} else {
		m.consider(r, s.named[e.Sender()])
	}
	if e.Client.IsValid() && s.networks.Size() > 0 && s.networks.Contains(e.Client) {
		for _, list := range s.networks.Supernets(e.Sender().Prefix) {
			m.consider(r, list)
		}
	}
	if e.Authenticated && len(s.named) > 0 {
		m.consider(r, s.named[schemas.Subject{Kind: schemas.KindUser, ID: e.User}])
		m.consider(r, s.named[schemas.Subject{Kind: schemas.KindDevice, ID: e.Device}])
	}
	m.consider(r, s.campaigns)
	if m.hardest == nil || m.allowed {
		return Verdict{}
	}
	if spares(s.Exemptions.OfEvent(e), namesByHand(m.hardest)) {
		return Verdict{}
	}
	return Verdict{m.hardest.Action, m.hardest}
}

// matching does not hold the request, which would then escape to the heap.
type matching struct {
	visitors     *Visitors
	withObserved bool

	hardest *schemas.Decision
	allowed bool
	// spared is set by the sender's own decisions, which come first.
	spared bool
}

func (m *matching) consider(r *Request, decisions []*schemas.Decision) {
	for _, d := range decisions {
		if d.Observed && !m.withObserved || !HoldsOn(d, r.Site) || !d.InForce(r.At) {
			continue
		}
		switch {
		case d.Action == schemas.Allow && d.Spares:
			m.spared = true
		case d.Action == schemas.Allow:
			m.allowed = true
		case m.spared && IsCollective(d.Subject):
		case (m.hardest == nil || d.Action > m.hardest.Action) && r.hasTraits(&d.Traits, m.visitors, nil):
			m.hardest = d
		}
	}
}

// IsCollective reports whether a subject is one from whose decisions a sender can be spared.
func IsCollective(subject schemas.Subject) bool {
	return subject.Kind == schemas.KindNetwork || subject.Kind == schemas.KindCampaign
}

// Spares reports whether a sender is spared from the decisions on networks and campaigns.
func (s *Set) Spares(site string, sender schemas.Subject, at time.Time) bool {
	for d := range s.On(sender) {
		if d.Action == schemas.Allow && d.Spares && HoldsOn(d, site) && d.InForce(at) {
			return true
		}
	}
	return false
}

// Allows reports whether a person's allow covers a subject.
func (s *Set) Allows(site string, subject schemas.Subject, at time.Time) bool {
	if s.allows == 0 {
		return false
	}
	for d := range s.Covering(subject) {
		if d.Action == schemas.Allow && !d.Spares && HoldsOn(d, site) && at.Before(d.Expires) {
			return true
		}
	}
	return false
}

// ByStart is the fixed order of decisions: the earliest first, and then by id.
func ByStart(a, b *schemas.Decision) int {
	return cmp.Or(a.Start.Compare(b.Start), cmp.Compare(a.ID, b.ID))
}

// HoldsOn reports whether a decision applies to a site.
func HoldsOn(d *schemas.Decision, site string) bool {
	return d.Site == site || d.Site == schemas.AllSites
}
