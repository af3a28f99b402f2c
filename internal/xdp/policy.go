package xdp

import (
	"net/netip"
	"slices"
	"time"

	"github.com/gaissmai/bart"

	"github.com/levee/levee/internal/cdn"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/internal/xdp/internal/filter"
	"github.com/levee/levee/schemas"
)

const sshPort = 22

// noClients are the senders that a host needs to get on its link, and IPv6 multicast, which the kernel's keys use for IPv4.
var noClients = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/32"), netip.MustParsePrefix("::/64"), netip.MustParsePrefix("fe80::/10"), netip.MustParsePrefix("ff00::/8"),
}

// policy says which decisions belong in the kernel. It never changes.
type policy struct {
	settings *config.Config
	// sites are those that the interface serves, and ceiling is the lowest of theirs.
	sites   []string
	ceiling schemas.Action
	// exempt is never dropped. It is sorted, and lookup holds the same.
	exempt []netip.Prefix
	lookup bart.Lite
}

func newPolicy(settings *config.Config, own []netip.Addr) *policy {
	p := &policy{settings: settings, sites: settings.XDPSites(), ceiling: schemas.Ban}
	for _, site := range p.sites {
		p.ceiling = min(p.ceiling, settings.Ceiling(site))
	}
	for _, prefix := range slices.Concat(noClients, cdn.Edges(), settings.TrustedProxies) {
		p.exempt = append(p.exempt, schemas.PrefixSubject(prefix).Prefix)
	}
	for _, subject := range settings.Allow {
		if subject.Prefix.IsValid() {
			p.exempt = append(p.exempt, subject.Prefix)
		}
	}
	for _, addr := range own {
		p.exempt = append(p.exempt, schemas.AddressSubject(addr).Prefix)
	}
	slices.SortFunc(p.exempt, netip.Prefix.Compare)
	p.exempt = slices.Compact(p.exempt)
	for _, prefix := range p.exempt {
		p.lookup.Insert(prefix)
	}
	return p
}

func (p *policy) sameEffect(other *policy) bool {
	return p.ceiling == other.ceiling && slices.Equal(p.sites, other.sites) && slices.Equal(p.exempt, other.exempt)
}

func (p *policy) isExempt(prefix netip.Prefix) bool {
	_, found := slices.BinarySearchFunc(p.exempt, prefix, netip.Prefix.Compare)
	return found
}

// unfit says why no packet filter could enforce a decision, or gives "".
func unfit(d *schemas.Decision) string {
	switch {
	case d.Action != schemas.Ban:
		return "only bans enter the kernel"
	case !d.Subject.Prefix.IsValid():
		return "a packet does not say which " + string(d.Subject.Kind) + " sent it"
	case d.Traits != schemas.Traits{}:
		return "it applies to some requests only"
	case d.Proxied:
		return "the client was seen through a proxy, whose address its packets bear"
	}
	return ""
}

// placeOf gives the list and the key for a decision that can have a bearing on the kernel.
func placeOf(d *schemas.Decision) (list filter.List, prefix netip.Prefix, ok bool) {
	if d.Observed || !d.Subject.Prefix.IsValid() {
		return 0, prefix, false
	}
	prefix = schemas.PrefixSubject(d.Subject.Prefix).Prefix
	if d.Action == schemas.Allow {
		return filter.Allowed, prefix, true
	}
	return filter.BanList(prefix), prefix, unfit(d) == ""
}

// allowedUntil is the latest end of an allow on any of the sites, since a dropped packet would be lost to them all.
func (p *policy) allowedUntil(allows []*schemas.Decision) (until time.Time) {
	for _, d := range allows {
		if d.Expires.After(until) && (d.Site == schemas.AllSites || slices.Contains(p.sites, d.Site)) {
			until = d.Expires
		}
	}
	return until
}

// bannedUntil is the time up to which every site has one of the bans that have begun.
func (p *policy) bannedUntil(prefix netip.Prefix, bans []*schemas.Decision, begunBy time.Time) (until time.Time) {
	if p.ceiling < schemas.Ban || p.lookup.LookupPrefix(prefix) {
		return until
	}
	for i, site := range p.sites {
		var latest time.Time
		for _, d := range bans {
			if match.HoldsOn(d, site) && !d.Start.After(begunBy) && d.Expires.After(latest) {
				latest = d.Expires
			}
		}
		if i == 0 || latest.Before(until) {
			until = latest
		}
	}
	return until
}

// rules give nothing effect while an allow is missing from the kernel.
func (p *policy) rules(local [2]uint16, allowsWhole bool) filter.Rules {
	x := &p.settings.XDP
	limit := func(l config.SYNLimit) filter.Limit { return filter.Limit{PerSecond: l.Rate, Burst: l.Burst} }
	spared := portsOf(x.SparePorts)
	if !slices.Contains(x.Ports, sshPort) {
		spared = append(spared, sshPort)
	}
	return filter.Rules{
		Ports: portsOf(x.Ports), Spared: spared, Local: local,
		DropBans:  allowsWhole && p.ceiling >= schemas.Ban,
		CountSYNs: x.SYN.Mode != config.Off,
		DropSYNs:  x.SYN.Mode == config.On && allowsWhole && p.ceiling >= schemas.Limit,
		Limits:    [...]filter.Limit{limit(x.SYN.Address), limit(x.SYN.Network), limit(x.SYN.Overall)},
	}
}

func portsOf(numbers []int) (ports []uint16) {
	for _, number := range numbers {
		ports = append(ports, uint16(number))
	}
	return ports
}

// enforcesAny reports whether any step takes effect on a decision's site.
func (p *policy) enforcesAny(site string) bool {
	return p.settings.Ceiling(site) > schemas.Allow || site == schemas.AllSites &&
		slices.ContainsFunc(p.settings.Sites, func(s config.Site) bool { return p.settings.Ceiling(s.Name) > schemas.Allow })
}
