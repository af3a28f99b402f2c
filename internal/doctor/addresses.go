package doctor

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/levee/levee/internal/cdn"
	"github.com/levee/levee/internal/forwarded"
	"github.com/levee/levee/schemas"
)

const (
	// minRequests is the least traffic by which a log is judged.
	minRequests = 20
	// fewProxies is the most addresses that pass for a set of proxies by their number alone.
	fewProxies = 8
	// A sender with several agents is more than a health check, and one with a crowd of browsers more than a household.
	several, crowd = 3, 10
	// minAnonymous addresses that all end in zeros are no chance.
	minAnonymous = 5
)

// senders are the clients that levee would see.
type senders struct {
	trusted   forwarded.Proxies
	byAddress map[netip.Addr]*sender

	requests, proxied, unverified, named, hashed int
}

type sender struct {
	// forwarding counts the requests that name a further client.
	requests, forwarding int
	// browsers are the agents that were served with a referer.
	agents, browsers map[string]bool
}

// note takes the client that the request would have if every proxy were trusted.
func (s *senders) note(e *schemas.Event, origin netip.Addr) {
	s.requests++
	if e.Proxy.IsValid() {
		s.proxied++
	}
	if e.ClientUnverified {
		s.unverified++
	}
	if !e.Client.IsValid() {
		if s.named++; !strings.Contains(e.ClientName, ".") && len(e.ClientName) >= 8 && e.ClientName != "localhost" {
			s.hashed++
		}
		return
	}
	from := s.byAddress[e.Client]
	if from == nil {
		from = &sender{agents: map[string]bool{}, browsers: map[string]bool{}}
		s.byAddress[e.Client] = from
	}
	if from.requests++; origin != e.Client {
		from.forwarding++
	}
	if from.agents[e.Agent] = true; e.Referer != "" && e.Status < 400 {
		from.browsers[e.Agent] = true
	}
}

// group sums some senders.
type group struct {
	addresses            []netip.Addr
	requests, forwarding int
}

func (g *group) add(addr netip.Addr, from *sender) {
	g.addresses, g.requests, g.forwarding = append(g.addresses, addr), g.requests+from.requests, g.forwarding+from.forwarding
}

func (g *group) forwards() bool { return g.forwarding*2 > g.requests }

func (g *group) String() string {
	if len(g.addresses) > several {
		return fmt.Sprintf("%s and %d more", g.addresses[0], len(g.addresses)-1)
	}
	var texts []string
	for _, addr := range g.addresses {
		texts = append(texts, addr.String())
	}
	return strings.Join(texts, ", ")
}

// census sorts the senders by what they seem to be.
type census struct {
	// proxies are private or a CDN's, and trusted are known as proxies, but named no client.
	proxies, trusted group
	// local are private and like single clients, such as health checks.
	local, public group
	// crowded are those public ones that forward requests, or have many browsers.
	crowded group
	zeroed  int
}

func (s *senders) census() (c census) {
	edges := forwarded.Proxies(cdn.Edges())
	for _, addr := range slices.SortedFunc(maps.Keys(s.byAddress), netip.Addr.Compare) {
		from := s.byAddress[addr]
		forwards, varied := from.forwarding*2 > from.requests, len(from.agents) >= several
		switch private := forwarded.IsPrivate(addr); {
		case s.trusted.Contain(addr) && (varied || !private):
			c.trusted.add(addr, from)
		case edges.Contain(addr), private && (forwards || varied):
			c.proxies.add(addr, from)
		case private:
			c.local.add(addr, from)
		default:
			if c.public.add(addr, from); forwards || len(from.browsers) >= crowd {
				c.crowded.add(addr, from)
			}
		}
		if endsInZeros(addr) {
			c.zeroed++
		}
	}
	return c
}

func endsInZeros(addr netip.Addr) bool {
	kept := 64
	if addr.Is4() {
		kept = 24
	}
	network, _ := addr.Prefix(kept)
	return network.Addr() == addr
}

// check takes the remedy for a log that lacks the forwarded header.
func (s *senders) check(on subject, logHeader string) {
	const unaltered = "give levee a log with the addresses as they are, and alter the copy that you keep; levee's own audit holds no address"
	c, addresses := s.census(), len(s.byAddress)
	switch unspecified := s.byAddress[netip.IPv4Unspecified()]; {
	case s.requests < minRequests:
		on.skip("%s are too few to tell", count(s.requests, "request"))
	case s.hashed*2 > s.requests:
		on.fail(unaltered, "%d%% of the requests have a hash or another word in place of an address, which no gate or kernel can match", percent(s.hashed, s.requests))
	case s.named*2 > s.requests:
		on.warn("log addresses: HostnameLookups Off, or %a in place of %h, in Apache",
			"%d%% of the requests have a host name in place of an address, which no gate or kernel can match", percent(s.named, s.requests))
	case addresses >= minAnonymous && c.zeroed*10 >= addresses*9, unspecified != nil && unspecified.requests*2 > s.requests:
		on.fail(unaltered, "%d of %s end in zeros, so they are anonymised: neighbours count as one, and a ban meets nobody", c.zeroed, count(addresses, "address"))
	case s.checkProxies(on, &c, logHeader):
	case s.unverified*2 > s.requests:
		on.warn("have the gateway log its peer's address, in JSON if it is Envoy or Istio, and keep its error log apart",
			"%d%% of the requests have an address that the sender could have chosen, which cannot justify a ban", percent(s.unverified, s.requests))
	default:
		on.ok("%s come from %s, %d%% of them through trusted proxies", count(s.requests, "request"), count(addresses, "address"), percent(s.proxied, s.requests))
	}
}

// checkProxies reports whether it found the clients to be hidden behind some.
func (s *senders) checkProxies(on subject, c *census, logHeader string) bool {
	const harm = "so visitors count as one, and levee cannot act on them"
	// Health checks are no visitors, whether or not they outnumber them.
	visits := s.requests - c.local.requests
	from := func(g *group) string {
		return fmt.Sprintf("%d%% of %s come from %s", percent(g.requests, s.requests), count(s.requests, "request"), describe(g))
	}
	switch hidden := (c.proxies.requests+c.trusted.requests)*2 > visits; {
	case hidden && c.trusted.requests > c.proxies.requests:
		on.fail("have the proxy send X-Forwarded-For, and "+logHeader, "%s, trusted as a proxy, but the log has no forwarded address for them, %s", from(&c.trusted), harm)
	case hidden && c.proxies.forwards():
		on.fail("add "+trustFlag(c.proxies.addresses), "%s, whose forwarded header is logged but not trusted, %s", from(&c.proxies), harm)
	case hidden:
		on.fail(logHeader+"; then add "+trustFlag(c.proxies.addresses), "%s, and the log has no forwarded address for them, %s", from(&c.proxies), harm)
	case c.crowded.requests*10 >= visits*9 && visits >= minRequests && len(c.crowded.addresses) <= fewProxies:
		// An attacker can look the same, and must not be trusted on this advice alone.
		remedy, sign := "only if they are your proxies, ", "forward other clients' requests"
		if !c.crowded.forwards() {
			remedy, sign = remedy+logHeader+"; then ", "have many different browsers"
		}
		on.warn(remedy+"add "+trustFlag(c.crowded.addresses), "%s, which seem to be proxies, since they %s", from(&c.crowded), sign)
	case visits == 0 && len(c.local.addresses) <= fewProxies:
		remedy := "if that is a proxy, " + logHeader + "; then add " + trustFlag(c.local.addresses)
		if s.trusted.Contain(c.local.addresses[0]) {
			remedy = "if they are more than health checks, have the proxy send X-Forwarded-For, and " + logHeader
		}
		on.warn(remedy, "%s, and none from the internet", from(&c.local))
	default:
		return false
	}
	return true
}

func describe(g *group) string {
	for _, network := range cdn.Networks() {
		if !slices.ContainsFunc(g.addresses, func(addr netip.Addr) bool { return !forwarded.Proxies(network.Edges).Contain(addr) }) {
			return count(len(g.addresses), "edge") + " of " + network.Name
		}
	}
	return g.String()
}

// trustFlag covers a CDN's edge by all of that CDN's ranges, and many other addresses by their networks.
func trustFlag(addresses []netip.Addr) string {
	var ranges []string
	others := slices.Clone(addresses)
	for _, network := range cdn.Networks() {
		if edges := forwarded.Proxies(network.Edges); slices.ContainsFunc(others, edges.Contain) {
			others = slices.DeleteFunc(others, edges.Contain)
			for _, prefix := range edges {
				ranges = append(ranges, prefix.String())
			}
		}
	}
	var own []string
	for _, dropped := range [...]int{0, 8, 16} {
		own = nil
		for _, addr := range others {
			bits := addr.BitLen() - dropped
			if addr.Is6() && dropped > 0 {
				bits = 64
			}
			prefix, _ := addr.Prefix(bits)
			own = append(own, strings.TrimSuffix(prefix.String(), fmt.Sprint("/", addr.BitLen())))
		}
		if own = slices.Compact(own); len(own) <= fewProxies {
			break
		}
	}
	return "--trusted-proxy " + strings.Join(append(own, ranges...), ",")
}
