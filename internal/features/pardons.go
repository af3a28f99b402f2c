package features

import (
	"net/netip"

	"github.com/levee/levee/internal/measure"
)

// ForgetSender clears the evidence on an address or host name, and ignores its events up to a second.
// Evidence on its network goes too, since the sender may have supplied it.
func (sh *Shard) ForgetSender(key measure.Key, until int64) {
	if s := sh.senders.get(key, until); s.First <= until {
		s.forget(until)
	}
	if s := sh.networks.find(key.Network()); s != nil && s.First <= until {
		s.forget(0)
	}
}

// ForgetIdentity clears the evidence on a user or device, and ignores its events up to a second.
func (sh *Shard) ForgetIdentity(key measure.Key, until int64) {
	if s := sh.identities.get(key, until); s.First <= until {
		s.forget(until)
	}
}

// ForgetNetwork clears the evidence on every address and network of a site that overlaps a prefix.
func (sh *Shard) ForgetNetwork(site int, prefix netip.Prefix, until int64) {
	for _, t := range [...]*table{&sh.senders, &sh.networks} {
		for slot := range t.Size {
			if s := t.at(slot); s.Key.Site() == site && s.First <= until && prefix.Overlaps(s.Key.Prefix()) {
				s.forget(until)
			}
		}
	}
}

// forget clears a subject's evidence. The signs in its favour stay, or a pardoned office would look like one person.
func (s *state) forget(pardonedUntil int64) {
	kept := measure.Subject{Key: s.Key, Browsed: s.Browsed, Established: s.Established || s.Browsed, Visits: s.Visits, Voices: s.Voices}
	kept.Second = pardonedUntil
	*s = state{Subject: kept, VisitSlot: s.VisitSlot, PardonedUntil: pardonedUntil}
}
