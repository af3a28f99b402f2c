package match

import (
	"net/netip"

	"github.com/gaissmai/bart"

	"github.com/levee/levee/schemas"
)

// The guards that exempt a subject outright.
const (
	GuardAllowlist = "allowlist"
	GuardOwn       = "own_address"
	GuardProxy     = "proxy"
	GuardCrawler   = "crawler"
)

// Exemptions are the subjects that are never acted on. The zero value exempts nobody.
type Exemptions struct {
	// IsCrawler reports whether an address belongs to a verified crawler. It must not block.
	IsCrawler func(netip.Addr) bool

	prefixes bart.Table[string]
	named    map[schemas.Subject]string
}

// Add exempts a subject under the name of a guard.
func (x *Exemptions) Add(guard string, subject schemas.Subject) {
	if subject.Prefix.IsValid() {
		x.prefixes.Insert(subject.Prefix, guard)
		return
	}
	if x.named == nil {
		x.named = map[schemas.Subject]string{}
	}
	x.named[subject] = guard
}

// Of names the guard that exempts the whole of a subject, or gives "".
func (x *Exemptions) Of(subject schemas.Subject) string {
	if !subject.Prefix.IsValid() {
		return x.named[subject]
	}
	if guard, ok := x.prefixes.LookupPrefix(subject.Prefix); ok {
		return guard
	}
	if subject.Kind == schemas.KindAddress && x.IsCrawler != nil && x.IsCrawler(subject.Prefix.Addr()) {
		return GuardCrawler
	}
	return ""
}

// OfEvent names the guard that exempts an event's sender, or its authenticated user or device.
func (x *Exemptions) OfEvent(e *schemas.Event) string {
	if e.Authenticated && len(x.named) > 0 {
		for _, subject := range [...]schemas.Subject{{Kind: schemas.KindUser, ID: e.User}, {Kind: schemas.KindDevice, ID: e.Device}} {
			if guard := x.named[subject]; guard != "" {
				return guard
			}
		}
	}
	guard := x.Of(e.Sender())
	// An IPv6 crawler may be verified for one address and not for its whole /64.
	if guard == "" && e.Client.Is6() && x.IsCrawler != nil && x.IsCrawler(e.Client) {
		return GuardCrawler
	}
	return guard
}
