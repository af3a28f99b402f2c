package enforcer

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net/netip"
	"time"

	"github.com/levee/levee/schemas"
)

// Options make a [Gate]. Only Secret is required.
type Options struct {
	// Secret, of at least 16 bytes, keys challenges, passes, references and counts. All gates of a deployment share it.
	Secret []byte
	// RetiredSecrets are earlier ones, whose challenges and passes stay valid.
	RetiredSecrets [][]byte
	// Policy is the part that [Gate.Reload] can replace.
	Policy Policy

	// Events, if set, is given batches of what the gate saw, from one goroutine. It must not keep the slice, and should
	// return when ctx ends. A batch that fails is counted as dropped. See [SendTo].
	Events func(ctx context.Context, batch []schemas.Event) error
	// Redis, if it has a URL, lets gates share quotas, adaptive ratios, devices' scores, the budgets of passes and answered challenges.
	Redis Redis
	// Tracer, if set, may make a span of each request.
	Tracer Tracer

	// MaxDecisions bounds the decisions in memory. The default is 2,000,000.
	MaxDecisions int
	// MaxKeys bounds the counts of quotas. The default is 262,144.
	MaxKeys int
	// Logger hears of trouble, at most once a minute for each kind. The default is [slog.Default].
	Logger *slog.Logger
	// Now is the clock of decisions, quotas, tokens and passes. The default is [time.Now].
	Now func() time.Time
}

// Redis says how to reach Redis. The gate never waits for it, and counts alone while it is away.
type Redis struct {
	// URL is redis[s]://[USER:PASSWORD@]HOST[:PORT][/DB]. Add ?master_name=NAME for Sentinel or
	// ?cluster=true for Cluster, and &addr=HOST:PORT for each further sentinel or node.
	URL string
	// Password is used if the URL has none.
	Password, SentinelPassword string
	// TLS replaces the default settings of a rediss URL.
	TLS *tls.Config
	// Prefix goes before every key.
	Prefix string
}

// Policy says whom the gate stops, and how. The zero Policy observes, and stops nobody.
type Policy struct {
	// Enforce is the hardest step that takes effect. A harder decision is carried out as this step.
	// With [schemas.Allow] every request passes, and quotas only count what they would have refused.
	Enforce schemas.Action
	// Sites are as in levee's config. Other hosts share the site named "default".
	Sites []Site

	// TrustedProxies are the peers whose X-Forwarded-For, X-Forwarded-Proto and identity headers count.
	TrustedProxies []netip.Prefix
	// Allow, Own (the host's addresses and gateways), trusted proxies and crawlers meet no decision, quota or cap.
	Allow []schemas.Subject
	Own   []netip.Addr
	// IsCrawler reports whether an address is a verified crawler's. It is asked for most requests, so it must be quick.
	// The default knows the ranges that are built into levee.
	IsCrawler func(netip.Addr) bool

	Identity Identity
	Quotas   []Quota
	HotKeys  []HotKey
	// Devices, if set, makes quotas depend on a device's reputation.
	Devices *Devices
	// PerAddress and PerUser, if set, cap the requests in flight in the middleware and the proxy. An open WebSocket is one.
	// [Gate.Serve] also holds each address's connections to the PerAddress that it starts with.
	PerAddress, PerUser int
	// Admission caps the requests of all clients together.
	Admission Admission
	// Breakers spare an origin that is failing.
	Breakers []Breaker

	// Feeds list addresses that are known to be bad.
	Feeds      []Feed
	WebSockets WebSockets

	Challenge Challenge
	// Contact is shown with every refusal: a mail address, a URL or any text.
	Contact string
}

// Site is a set of hosts with decisions and counts of its own.
type Site struct {
	Name string
	// Hosts are names, where a leading "*." matches any subdomain.
	Hosts []string
	// Enforce, if set, replaces the policy's.
	Enforce *schemas.Action
}

// Identity says how to learn who sent a request. Nothing else that a request claims is believed.
type Identity struct {
	// Headers name the headers that a trusted proxy sets or removes on every request.
	Headers Fields
	// MessageTypeHeader names another such header, which gives the kind of a message that is sent over HTTP.
	MessageTypeHeader string
	Fingerprint       Fingerprint
	// JWT, if it has a key, verifies tokens. What a token says replaces what headers say.
	JWT JWT
	// EnterpriseTiers and TrustedTiers are the values of Tier that stand for those tiers.
	// The defaults are "enterprise" and "trusted". Anyone else with a user or a tenant is signed in.
	EnterpriseTiers, TrustedTiers []string
}

// Fields name the header or the claim that holds each part of an identity.
type Fields struct{ User, Device, Tenant, Tier, ClientVersion string }

// JWT verifies the bearer token in Authorization. A request without a good token is anonymous, and is not refused for that.
type JWT struct {
	// Exactly one of Secret (HMAC, at least 32 bytes), PublicKey (PEM), JWKSFile and JWKSURL gives the keys.
	Secret, PublicKey []byte
	JWKSFile, JWKSURL string
	// Issuer and Audience, if set, must be the token's. JWKSURL needs both. A token must always expire.
	Issuer, Audience string
	// Cookie names a cookie to try if there is no such token.
	Cookie string
	// Claims may be dotted paths. The default for User is "sub".
	Claims Fields
}

// Key is something by which a quota tells requests apart.
type Key string

// The keys of a quota. Where a request has no user, device, tenant or client version, its address stands in.
const (
	// ByAddress is an IPv4 address or an IPv6 /64, and ByNetwork a /24 or a /48.
	ByAddress       Key = "address"
	ByNetwork       Key = "network"
	ByUser          Key = "user"
	ByDevice        Key = "device"
	ByTenant        Key = "tenant"
	ByClientVersion Key = "client_version"
	// ByRoute is the first of the quota's Routes that fits, or without any the path with its ids starred.
	ByRoute       Key = "route"
	ByMessageType Key = "message_type"
	// BySite tells nothing apart, so alone it counts all of a site's clients together.
	BySite Key = "site"
)

// Quota limits the requests that fit all of its filters. A suspect gets half, and the trusted tier is never refused.
type Quota struct {
	// Name is unique. Counts outlive a reload under the same name.
	Name string
	// By gives each combination of these a count of its own, on each site. The default is [ByAddress].
	By []Key

	// Sites, Routes, Methods and MessageTypes are the filters, and an empty one fits everything.
	// In a route "*" is one segment and a final "**" any number, and case is ignored. GET covers HEAD,
	// and a script such as /login.php covers /login.php/x.
	// Only a quota with MessageTypes, in which "*" is any type, counts the messages of [WebSockets].
	Sites, Routes, Methods, MessageTypes []string
	// Tenants is a filter too, in which "*" is any tenant. SkipAssets leaves out what pages load.
	Tenants    []string
	SkipAssets bool

	// Limit is the cost that an anonymous client may spend in each Per.
	Limit float64
	Per   time.Duration
	// SignedIn and Enterprise replace Limit for those tiers. Each defaults to the one before it.
	SignedIn, Enterprise float64
	// Burst is the size of the token bucket for Limit, and grows with the tier. The default is Limit.
	Burst float64
	// ExtraBurst is added to the size of the bucket, and to that of the alert's.
	ExtraBurst float64
	// Alert, if set, is a second limit. The requests that pass beyond it are counted and logged.
	Alert float64
	// Hourly replaces numbers by the hour of the day.
	Hourly Hours
	// SlidingWindow replaces the bucket: no stretch as long as Per holds more than the limit.
	SlidingWindow bool
	// Costs weigh requests. The first that fits counts, and otherwise a request costs 1.
	Costs []Cost
	// Adaptive, if set, makes the limit follow the origin's latency and errors.
	Adaptive *Adaptive
	// AlertOnly counts what the quota would refuse, and refuses nothing.
	AlertOnly bool
}

// Hours holds lists that are empty, or have 24 numbers from midnight on, in UTC.
type Hours struct{ Limit, Alert, ExtraBurst []float64 }

// Cost is what the requests that fit all of its fields take from a quota.
type Cost struct {
	Route, Method, MessageType string
	Cost                       int
}

// Challenge sets the terms of puzzles and passes. Each zero value means the default.
type Challenge struct {
	// Work is the mean number of hashes for a first offence, by default 400,000.
	Work int
	// A pass lasts an hour and 3,000 requests, and may come from 8 addresses, unless these say otherwise.
	PassLifetime              time.Duration
	PassBudget, PassAddresses int
	// Allowance is the requests a minute that a challenged client may make where it cannot be given a puzzle, by default 12.
	Allowance float64
	// Captcha, if it names a provider, replaces the proof of work.
	Captcha Captcha
}

// Captcha names a provider, "turnstile" or "hcaptcha", and the site's keys with it.
type Captcha struct {
	Provider, SiteKey, Secret string
	// Wait offers a timed wait even while the provider is up, for visitors who cannot load its widget.
	Wait bool
}
