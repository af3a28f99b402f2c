package enforcer

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"reflect"
	"slices"

	"github.com/levee/levee/enforcer/internal/challenge"
	"github.com/levee/levee/enforcer/internal/token"
	"github.com/levee/levee/internal/backstage"
	"github.com/levee/levee/internal/crawlers"
	"github.com/levee/levee/internal/forwarded"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/schemas"
)

const (
	defaultSite      = "default"
	defaultAllowance = 12
)

// policy is a [Policy] made ready for requests. It never changes.
type policy struct {
	// sites begin with the default site.
	sites      []site
	hosts      match.Hosts
	proxies    forwarded.Proxies
	exemptions *match.Exemptions
	identity   Identity

	perAddress, perUser int
	allowance           float64
	contact             string
	// watchesOrigin says that some part needs each [answer].
	watchesOrigin bool
	admission     admissionTerms
	breakers      fuses
	feeds         []*feed
	feedbacks     []*feedback
	// These two are nil while they are off.
	hotKeys *hotKeys
	devices *devices

	// sockets is nil unless a route is guarded.
	sockets *socketRules

	// tokens is nil without a JWT key. It and challenger have a memory, so they outlive a reload that leaves their terms alone.
	tokens     *token.Verifier
	challenger *challenge.Challenger
	challenge  Challenge

	// paused takes this one's place during a pause.
	paused *policy
	trial  *trial
}

type site struct {
	name    string
	ceiling schemas.Action
	quotas  []quota
	// alerts says that one of the quotas has an alert threshold.
	alerts bool
}

func (p *policy) siteOf(host string) *site { return &p.sites[p.hosts.Site(host)] }

func (p *policy) observesOnly() bool {
	return !slices.ContainsFunc(p.sites, func(s site) bool { return s.ceiling > schemas.Allow })
}

func (g *Gate) compile(from *Policy, tried *backstage.Trial[Policy], old *policy) (*policy, error) {
	p := &policy{
		perAddress: from.PerAddress, perUser: from.PerUser, contact: from.Contact,
		challenge: from.Challenge, allowance: cmp.Or(from.Challenge.Allowance, defaultAllowance),
	}
	var err error
	if p.proxies, err = networks(from.TrustedProxies); err != nil {
		return nil, fmt.Errorf("trusted proxies: %w", err)
	}
	if p.perAddress < 0 || p.perUser < 0 || !(p.allowance > 0) || math.IsInf(p.allowance, 0) {
		return nil, errors.New("the caps and the challenge's allowance must be positive numbers")
	}
	isCrawler := from.IsCrawler
	if isCrawler == nil {
		ranges := crawlers.Builtin()
		isCrawler = func(addr netip.Addr) bool {
			_, listed := ranges.Lookup(addr)
			return listed
		}
	}
	p.exemptions = match.NewExemptions(from.Allow, p.proxies, from.Own, isCrawler)
	if err := errors.Join(p.useSites(from), p.useQuotas(from.Quotas, g.keys.quota), p.useIdentity(from.Identity), g.useChallenger(p, old)); err != nil {
		return nil, err
	}
	if err := p.useAdmission(&from.Admission); err != nil {
		return nil, err
	}
	if err := g.useBreakers(p, from.Breakers, old); err != nil {
		return nil, err
	}
	if err := g.useFeeds(p, old, from.Feeds); err != nil {
		return nil, err
	}
	if err := p.useWebSockets(from, tried, old); err != nil {
		return nil, err
	}
	if tried != nil {
		if p.trial, err = g.compileTrial(tried, from.Own, p); err != nil {
			return nil, err
		}
		defer p.trial.inherit(p)
	}
	if err := errors.Join(p.useFeedback(old), g.useHotKeys(p, from, old), g.useDevices(p, from, old)); err != nil {
		return nil, err
	}
	// This comes last, because it starts a goroutine.
	return p, g.useTokens(p, old)
}

// networks refuses a list under which every client could choose its own address.
func networks(list []netip.Prefix) (forwarded.Proxies, error) {
	var checked forwarded.Proxies
	for _, prefix := range list {
		if prefix.Addr().Is4In6() {
			prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
		}
		if prefix.Bits() <= 0 {
			return nil, errors.New("each must be a network such as 10.0.0.0/8, and not the whole internet")
		}
		checked = append(checked, prefix.Masked())
	}
	return checked, nil
}

func (p *policy) useSites(from *Policy) error {
	p.sites = []site{{name: defaultSite, ceiling: from.Enforce}}
	named := map[string]bool{}
	for _, s := range from.Sites {
		if s.Name == "" || s.Name == schemas.AllSites || named[s.Name] {
			return fmt.Errorf("each site needs a name of its own, which %.80q is not", s.Name)
		}
		named[s.Name] = true
		index := 0
		if s.Name != defaultSite {
			index, p.sites = len(p.sites), append(p.sites, site{name: s.Name, ceiling: from.Enforce})
		}
		if s.Enforce != nil {
			p.sites[index].ceiling = *s.Enforce
		}
		p.hosts.Add(index, s.Name, s.Hosts)
	}
	return nil
}

func (g *Gate) useChallenger(p, old *policy) (err error) {
	if old != nil && old.challenge == p.challenge && old.contact == p.contact {
		p.challenger = old.challenger
		return nil
	}
	c := &p.challenge
	p.challenger, err = challenge.New(challenge.Options{
		Secret: g.options.Secret, Retired: g.options.RetiredSecrets, Contact: p.contact, Claims: g.claims, Limiter: g.limiter,
		Work: c.Work, PassLifetime: c.PassLifetime, PassBudget: c.PassBudget, PassAddresses: c.PassAddresses,
		Captcha: challenge.Captcha{Provider: c.Captcha.Provider, SiteKey: c.Captcha.SiteKey, Secret: c.Captcha.Secret, Wait: c.Captcha.Wait},
	})
	return err
}

func (g *Gate) useTokens(p, old *policy) (err error) {
	jwt := p.identity.JWT
	if reflect.ValueOf(jwt).IsZero() {
		return nil
	}
	if old != nil && reflect.DeepEqual(old.identity.JWT, jwt) {
		p.tokens = old.tokens
		return nil
	}
	jwt.Claims.User = cmp.Or(jwt.Claims.User, "sub")
	p.tokens, err = token.New(token.Options{
		Secret: jwt.Secret, PEM: jwt.PublicKey, JWKSFile: jwt.JWKSFile, JWKSURL: jwt.JWKSURL,
		Issuer: jwt.Issuer, Audience: jwt.Audience, Claims: token.Identity(jwt.Claims),
		Failed: func(err error) {
			g.counters.keyFailures.Add(1)
			g.warn(staleKeys, "error", err)
		},
	})
	if err != nil {
		return fmt.Errorf("JWT: %w", err)
	}
	return nil
}

// isShare is false for NaN too.
func isShare(x float64) bool { return x > 0 && x <= 1 }

func orOnly[T any](list []T, fallback T) []T {
	if len(list) == 0 {
		return []T{fallback}
	}
	return slices.Clone(list)
}
