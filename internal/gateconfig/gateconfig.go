// Package gateconfig turns levee's config into the options of a gate.
package gateconfig

import (
	"fmt"
	"net/netip"
	"os"
	"slices"

	"github.com/levee/levee/enforcer"
	"github.com/levee/levee/internal/backstage"
	"github.com/levee/levee/internal/config"
)

// Host is what the config does not say about the process that runs the gate.
type Host struct {
	// Own are the host's addresses and gateways.
	Own []netip.Addr
	// IsCrawler must be safe for concurrent use. Nil means the built-in ranges.
	IsCrawler func(netip.Addr) bool
	// Trial is set while a policy is tried on a share of the clients. It takes effect with [Reload].
	Trial *backstage.Trial[enforcer.Policy]
	// FeedsFolder keeps the feeds' last good lists. Without it the gate has no feeds.
	FeedsFolder string
}

// New makes a gate. The caller gives Events, Redis, Logger and Now in base, and a Secret and its retired ones in case the config has none.
func New(settings *config.Config, host Host, base enforcer.Options) (gate *enforcer.Gate, err error) {
	if base.Policy, err = Policy(settings, host); err != nil {
		return nil, err
	}
	base.Secret, base.RetiredSecrets = Secrets(settings, base.Secret, base.RetiredSecrets...)
	// A subject may have several decisions, and a person's count beyond limits.max_decisions.
	base.MaxKeys, base.MaxDecisions = settings.Gate.MaxKeys, max(2*settings.Limits.MaxDecisions, 2_000_000)
	return enforcer.New(base)
}

// Secrets gives the gates' secrets, which also read a refusal's reference.
func Secrets(settings *config.Config, fallback []byte, retiredFallbacks ...[]byte) (secret []byte, retired [][]byte) {
	for _, old := range settings.Gate.RetiredSecrets {
		retired = append(retired, []byte(old.Reveal()))
	}
	if configured := settings.Gate.Secret.Reveal(); configured != "" {
		return []byte(configured), retired
	}
	return fallback, append(retired, retiredFallbacks...)
}

// Reload applies the settings that can change while running, and reads the public key again. With an error the gate is unchanged.
func Reload(gate *enforcer.Gate, settings *config.Config, host Host) error {
	policy, err := Policy(settings, host)
	if err != nil {
		return err
	}
	return backstage.Of(gate).ReloadWithTrial(policy, host.Trial)
}

// Policy gives the part of a gate's options that can be reloaded.
func Policy(settings *config.Config, host Host) (enforcer.Policy, error) {
	gate, challenge := &settings.Gate, &settings.Gate.Challenge
	policy := enforcer.Policy{
		Enforce: settings.Enforce.Action(), TrustedProxies: settings.TrustedProxies, Allow: settings.Allow,
		Own: host.Own, IsCrawler: host.IsCrawler, Contact: gate.Contact,
		PerAddress: gate.Connections.PerAddress, PerUser: gate.Connections.PerUser,
		Challenge: enforcer.Challenge{
			Work: challenge.Work, Allowance: challenge.Allowance,
			PassLifetime: challenge.PassLifetime, PassBudget: challenge.PassBudget, PassAddresses: challenge.PassAddresses,
			Captcha: enforcer.Captcha{
				Provider: challenge.Captcha.Provider, SiteKey: challenge.Captcha.SiteKey,
				Secret: challenge.Captcha.Secret.Reveal(), Wait: challenge.Captcha.Wait,
			},
		},
	}
	policy.Sites, policy.Quotas = sitesAndQuotas(settings)
	policy.HotKeys, policy.Devices = hotKeys(gate.HotKeys), devices(&gate.Devices)
	policy.Feeds = feeds(gate.Feeds, host.FeedsFolder)
	policy.WebSockets = webSockets(&gate.WebSockets)
	policy.Breakers = breakers(gate.Breakers)
	if err := addPayloadChecks(&policy.WebSockets, &gate.WebSockets.Checks, false); err != nil {
		return policy, err
	}
	var problems config.Problems
	if policy.Admission, problems = admission(&gate.Admission); problems != nil {
		return policy, problems
	}
	var err error
	policy.Identity, err = identity(&gate.Identity)
	return policy, err
}

func sitesAndQuotas(settings *config.Config) (sites []enforcer.Site, quotas []enforcer.Quota) {
	for _, site := range settings.Sites {
		sites = append(sites, enforcer.Site{Name: site.Name, Hosts: site.Hosts, Enforce: new(settings.Ceiling(site.Name))})
	}
	for i := range settings.Gate.Quotas {
		quotas = append(quotas, quota(&settings.Gate.Quotas[i], &settings.Gate.Adaptive))
	}
	return sites, quotas
}

func quota(from *config.Quota, adapting *config.GateAdaptive) enforcer.Quota {
	q := enforcer.Quota{
		Name: from.Name, Sites: from.Sites, Routes: from.Routes, Methods: from.Methods, MessageTypes: from.MessageTypes,
		Limit: from.Limit, Per: from.Per, SignedIn: from.SignedIn, Enterprise: from.Enterprise, Burst: from.Burst,
		Tenants: from.Tenants, SkipAssets: from.SkipAssets, ExtraBurst: from.ExtraBurst, Alert: from.Alert, Hourly: enforcer.Hours(from.Hourly),
		SlidingWindow: from.Algorithm == "sliding_window", AlertOnly: from.AlertOnly, Adaptive: adaptive(from, adapting),
	}
	for _, key := range from.By {
		q.By = append(q.By, enforcer.Key(key))
	}
	for _, cost := range from.Costs {
		q.Costs = append(q.Costs, enforcer.Cost(cost))
	}
	return q
}

func identity(from *config.GateIdentity) (id enforcer.Identity, err error) {
	headers, jwt := &from.Headers, &from.JWT
	id = enforcer.Identity{
		Headers: enforcer.Fields{
			User: headers.User, Device: headers.Device, Tenant: headers.Tenant, Tier: headers.Tier, ClientVersion: headers.ClientVersion,
		},
		MessageTypeHeader: headers.MessageType, EnterpriseTiers: from.EnterpriseTiers, TrustedTiers: from.TrustedTiers,
		Fingerprint: enforcer.Fingerprint(from.Fingerprint),
		JWT: enforcer.JWT{
			JWKSFile: jwt.JWKSFile, JWKSURL: jwt.JWKSURL, Issuer: jwt.Issuer, Audience: jwt.Audience,
			Cookie: jwt.Cookie, Claims: enforcer.Fields(jwt.Claims),
		},
	}
	if secret := jwt.Secret.Reveal(); secret != "" {
		id.JWT.Secret = []byte(secret)
	}
	if jwt.PublicKey != "" {
		if id.JWT.PublicKey, err = os.ReadFile(jwt.PublicKey); err != nil {
			return id, fmt.Errorf("gate.identity.jwt.public_key: %w", err)
		}
	}
	return id, nil
}

// Server gives the options of [enforcer.Gate.Serve].
func Server(settings *config.Config) enforcer.Server {
	gate, c := &settings.Gate, &settings.Gate.Connections
	return enforcer.Server{
		CertFile: gate.TLSCert, KeyFile: gate.TLSKey, HeaderTimeout: c.HeaderTimeout, IdleTimeout: c.IdleTimeout,
		BodyTimeout: c.BodyTimeout, MinBodyRate: c.MinBodyRate, StreamRoutes: c.StreamRoutes,
	}
}

// Gateways gives the options of the auth hooks. With hasSources the process reads logs, from its config or its flags.
func Gateways(settings *config.Config, hasSources bool) backstage.Gateways {
	hooks := &settings.Gate.Hooks
	gateways := backstage.Gateways{Peers: hooks.Peers, Logged: hooks.Events == "notes" || hooks.Events == "auto" && hasSources}
	if len(hooks.Peers) == 0 {
		gateways.Peers = slices.Concat(backstage.Loopback(), settings.TrustedProxies)
	}
	return gateways
}
