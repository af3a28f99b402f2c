package config

import (
	"net"
	"net/netip"
	"time"
)

// Gate says how decisions and quotas take effect on requests.
type Gate struct {
	Listen         string          `yaml:"listen" format:"hostport" restart:"true" doc:"Address of the reverse proxy, or without upstream of the auth hooks."`
	Upstream       string          `yaml:"upstream" restart:"true" doc:"URL of the site behind the reverse proxy."`
	TLSCert        string          `yaml:"tls_cert" format:"path" restart:"true" doc:"Certificate file, read again every 10 seconds. With tls_key it turns on TLS 1.3."`
	TLSKey         string          `yaml:"tls_key" format:"path" restart:"true" doc:"Private key file."`
	Secret         Secret          `yaml:"secret" restart:"true" doc:"Keys challenges, passes and references on all gates, in at least 16 bytes. By default it derives from the audit's hash key."`
	RetiredSecrets []Secret        `yaml:"retired_secrets" restart:"true" doc:"Other secrets, whose challenges, passes and references are valid too."`
	Contact        string          `yaml:"contact" doc:"Mail address, URL or text that every refusal shows."`
	Loopback       string          `yaml:"loopback" enum:"auto,judge,spare" restart:"true" doc:"Whether 127.0.0.1 and ::1 are clients like any other, or spared as the host's own. auto judges them at a reverse proxy that listens on loopback alone."`
	Hooks          GateHooks       `yaml:"hooks" restart:"true" doc:"Who calls the auth hooks."`
	Connections    GateConnections `yaml:"connections" restart:"true" doc:"Caps and deadlines of the reverse proxy."`
	Identity       GateIdentity    `yaml:"identity" doc:"How the gate learns who sent a request."`
	Quotas         []Quota         `yaml:"quotas" doc:"Rate limits. A request must be within all that it fits."`
	Admission      GateAdmission   `yaml:"admission" doc:"A cap on the requests at the origin, with priorities and fallbacks. It needs the reverse proxy."`
	Feeds          []Feed          `yaml:"feeds" doc:"Published lists of addresses to refuse or to suspect."`
	WebSockets     GateWebSockets  `yaml:"websockets" doc:"Has the reverse proxy read what clients send on WebSockets."`
	Breakers       []Breaker       `yaml:"breakers" doc:"Circuit breakers. A request meets the first with filters that it fits, and the one without filters, which is the upstream's."`
	Adaptive       GateAdaptive    `yaml:"adaptive" doc:"How quotas that are marked adaptive follow the origin."`
	HotKeys        []HotKey        `yaml:"hot_keys" doc:"Limits on any user, device or resource that stands out from its peers."`
	Devices        GateDevices     `yaml:"devices" doc:"Devices' reputation."`
	Challenge      GateChallenge   `yaml:"challenge" doc:"Puzzles and passes."`
	MaxKeys        int             `yaml:"max_keys" min:"1024" max:"67108864" restart:"true" doc:"Counts that the quotas keep in memory."`
}

// JudgesLoopback reports whether loopback clients can be acted on. A proxy that only this host can reach has no others.
func (g *Gate) JudgesLoopback() bool {
	if g.Loopback != "auto" {
		return g.Loopback == "judge"
	}
	host, _, _ := net.SplitHostPort(g.Listen)
	addr, _ := netip.ParseAddr(host)
	return g.Upstream != "" && (addr.IsLoopback() || host == "localhost")
}

// GateHooks says who calls the auth hooks.
type GateHooks struct {
	Peers      []netip.Prefix `yaml:"peers" doc:"The gateways' addresses. By default loopback and trusted_proxies."`
	SPOEListen string         `yaml:"spoe_listen" format:"hostport" doc:"Address for HAProxy's offload engine."`
	Events     string         `yaml:"events" enum:"auto,notes,requests" doc:"With notes the hooks report only their outcomes, since the gateway's log reports the requests. auto means notes if there is a source or a topic."`
}

// GateConnections bounds what one client can hold open.
type GateConnections struct {
	PerAddress    int           `yaml:"per_address" min:"0" doc:"Connections, and requests in flight, from one address. 0 means no cap."`
	PerUser       int           `yaml:"per_user" min:"0" doc:"Requests in flight and WebSockets of one user. By default there is no cap."`
	HeaderTimeout time.Duration `yaml:"header_timeout" min:"1s" doc:"Time for a request's header."`
	BodyTimeout   time.Duration `yaml:"body_timeout" min:"1s" doc:"How far a request's body may fall behind min_body_rate."`
	MinBodyRate   int           `yaml:"min_body_rate" min:"1" doc:"Bytes a second that a body must keep up."`
	StreamRoutes  []string      `yaml:"stream_routes" format:"route" doc:"Routes whose request bodies may be silent for any time."`
	IdleTimeout   time.Duration `yaml:"idle_timeout" min:"1s" doc:"A connection without requests is closed after this."`
}

// GateIdentity names the sources that vouch for a request's sender.
type GateIdentity struct {
	Headers         IdentityHeaders `yaml:"headers" doc:"Headers that a trusted proxy or the hook's gateway sets or removes on every request."`
	Fingerprint     Fingerprint     `yaml:"fingerprint" doc:"Where the gate learns a client's TLS fingerprint."`
	JWT             JWT             `yaml:"jwt" doc:"Verifies bearer tokens, with one of secret, public_key, jwks_file and jwks_url."`
	EnterpriseTiers []string        `yaml:"enterprise_tiers" doc:"Tiers that have a quota's enterprise limit. By default enterprise."`
	TrustedTiers    []string        `yaml:"trusted_tiers" doc:"Tiers for which quotas only alert. By default trusted."`
}

// IdentityHeaders name the header of each part of an identity.
type IdentityHeaders struct {
	User          string `yaml:"user" format:"header" doc:"Names the user."`
	Device        string `yaml:"device" format:"header" doc:"Names the device."`
	Tenant        string `yaml:"tenant" format:"header" doc:"Names the tenant."`
	Tier          string `yaml:"tier" format:"header" doc:"Names the tier."`
	ClientVersion string `yaml:"client_version" format:"header" doc:"Names the client's version."`
	MessageType   string `yaml:"message_type" format:"header" doc:"Names the kind of a message that is sent over HTTP."`
}

// Fingerprint names the sources of TLS fingerprints.
type Fingerprint struct {
	Header    string `yaml:"header" format:"header" doc:"Header in which a trusted proxy or the hook's gateway gives a JA3 or JA4 fingerprint."`
	Handshake string `yaml:"handshake" enum:"ja4,ja3" doc:"Computes this from the handshake of a client that connects to the reverse proxy itself. It needs tls_cert."`
}

// JWT says which tokens are believed.
type JWT struct {
	Secret    Secret    `yaml:"secret" doc:"HMAC secret of at least 32 bytes."`
	PublicKey string    `yaml:"public_key" format:"path" doc:"PEM file of up to four public keys or certificates."`
	JWKSFile  string    `yaml:"jwks_file" format:"path" doc:"File of a key set, read again every 5 minutes."`
	JWKSURL   string    `yaml:"jwks_url" doc:"https URL of a key set, fetched every 5 minutes. It needs issuer and audience."`
	Issuer    string    `yaml:"issuer" doc:"What a token's iss must be."`
	Audience  string    `yaml:"audience" doc:"What a token's aud must hold."`
	Cookie    string    `yaml:"cookie" doc:"Cookie that holds the token, where Authorization does not."`
	Claims    JWTClaims `yaml:"claims" doc:"Names of claims, or dotted paths into them."`
}

// JWTClaims name the claim of each part of an identity.
type JWTClaims struct {
	User          string `yaml:"user" doc:"Names the user. By default sub."`
	Device        string `yaml:"device" doc:"Names the device."`
	Tenant        string `yaml:"tenant" doc:"Names the tenant."`
	Tier          string `yaml:"tier" doc:"Names the tier."`
	ClientVersion string `yaml:"client_version" doc:"Names the client's version."`
}

// Quota is one rate limit.
type Quota struct {
	Name         string        `yaml:"name" format:"name" required:"true" doc:"Its counts outlive a reload under the same name."`
	By           []string      `yaml:"by" enum:"address,network,user,device,tenant,client_version,route,message_type,site" doc:"Each combination of these has a count of its own. site alone counts all clients together. By default address."`
	Sites        []string      `yaml:"sites" format:"name" doc:"Only these sites."`
	Routes       []string      `yaml:"routes" format:"route" doc:"Only these routes, in which * is one segment and a final ** any number."`
	Methods      []string      `yaml:"methods" doc:"Only these methods. GET covers HEAD."`
	MessageTypes []string      `yaml:"message_types" doc:"Only these kinds of message, where * is any. No other quota counts the messages on WebSockets."`
	Tenants      []string      `yaml:"tenants" doc:"Only these tenants. * is any tenant."`
	SkipAssets   bool          `yaml:"skip_assets" doc:"Leave out the styles, scripts, pictures and fonts that pages load."`
	Limit        float64       `yaml:"limit" min:"1" max:"1000000000" required:"true" doc:"Cost that an anonymous client may spend in each period."`
	Per          time.Duration `yaml:"per" min:"100ms" max:"366d" required:"true" doc:"The period."`
	SignedIn     float64       `yaml:"signed_in" min:"1" max:"1000000000" doc:"Replaces limit for a client with a user or a tenant."`
	Enterprise   float64       `yaml:"enterprise" min:"1" max:"1000000000" doc:"Replaces signed_in for the enterprise and trusted tiers."`
	Algorithm    string        `yaml:"algorithm" enum:"token_bucket,sliding_window" doc:"By default token_bucket."`
	Burst        float64       `yaml:"burst" min:"1" max:"1000000000" doc:"Size of the token bucket for limit, which grows with the tier. By default limit."`
	ExtraBurst   float64       `yaml:"extra_burst" min:"1" max:"1000000000" doc:"Added to the size of the token bucket, and to that of the alert's."`
	Alert        float64       `yaml:"alert" min:"1" max:"1000000000" doc:"Cost in each period beyond which requests that pass are counted and logged."`
	Hourly       QuotaHours    `yaml:"hourly" doc:"Replaces numbers by the hour of the day, in UTC."`
	Costs        []QuotaCost   `yaml:"costs" doc:"The first that fits counts. Other requests cost 1."`
	Adaptive     bool          `yaml:"adaptive" doc:"Multiply the limit by baseline over the present p95 of the quota's requests, and cut it when they fail."`
	Baseline     time.Duration `yaml:"baseline" min:"1ms" max:"1m" doc:"The p95 at which an adaptive limit is as written. By default it is learned."`
	MinRatio     float64       `yaml:"min_ratio" min:"0.01" max:"1" doc:"The least that an adaptive limit is multiplied by. By default 0.3."`
	MaxRatio     float64       `yaml:"max_ratio" min:"1" max:"100" doc:"The most. By default 3, and 1 for a sliding window. Set 1 for a quota against guessing."`
	AlertOnly    bool          `yaml:"alert_only" doc:"Count what the quota would refuse, and refuse nothing."`
}

// QuotaHours holds lists that are empty, or have a number for each hour of the day.
type QuotaHours struct {
	Limit      []float64 `yaml:"limit" min:"1" max:"1000000000" doc:"24 numbers, from midnight on."`
	Alert      []float64 `yaml:"alert" min:"1" max:"1000000000" doc:"24 numbers, from midnight on."`
	ExtraBurst []float64 `yaml:"extra_burst" min:"1" max:"1000000000" doc:"24 numbers, from midnight on."`
}

// QuotaCost weighs the requests that fit all its filters.
type QuotaCost struct {
	Route       string `yaml:"route" format:"route" doc:"Only this route."`
	Method      string `yaml:"method" doc:"Only this method."`
	MessageType string `yaml:"message_type" doc:"Only this kind of message."`
	Cost        int    `yaml:"cost" min:"1" max:"1000000000" required:"true" doc:"What such a request takes from the quota."`
}

// GateChallenge sets the terms of puzzles and passes.
type GateChallenge struct {
	Work          int           `yaml:"work" min:"1000" max:"100000000" doc:"Mean number of hashes for a first offence."`
	PassLifetime  time.Duration `yaml:"pass_lifetime" min:"1m" max:"24h" doc:"How long a pass lasts."`
	PassBudget    int           `yaml:"pass_budget" min:"1" max:"1000000000" doc:"Requests that a pass lets through."`
	PassAddresses int           `yaml:"pass_addresses" min:"2" max:"64" doc:"Addresses that a pass may come from."`
	Allowance     float64       `yaml:"allowance" min:"1" max:"1000000" doc:"Requests a minute for a challenged client that cannot be given a puzzle."`
	Captcha       Captcha       `yaml:"captcha" doc:"Replaces the proof of work."`
}

// Captcha is a provider and the site's keys with it.
type Captcha struct {
	Provider string `yaml:"provider" enum:"turnstile,hcaptcha" doc:"Whose widget is shown."`
	SiteKey  string `yaml:"site_key" doc:"The public key."`
	Secret   Secret `yaml:"secret" doc:"The secret key."`
	Wait     bool   `yaml:"wait" doc:"Offer a timed wait even while the provider is up."`
}

func defaultGate() Gate {
	return Gate{
		Loopback:   "auto",
		WebSockets: defaultWebSockets(),
		Hooks:      GateHooks{Events: "auto"},
		Connections: GateConnections{
			PerAddress: 1024, HeaderTimeout: 10 * time.Second, BodyTimeout: 30 * time.Second, MinBodyRate: 200, IdleTimeout: 2 * time.Minute,
		},
		Adaptive: defaultAdaptive(), Devices: defaultDevices(),
		Challenge: GateChallenge{Work: 400_000, PassLifetime: time.Hour, PassBudget: 3000, PassAddresses: 8, Allowance: 12},
		MaxKeys:   1 << 18,
		Admission: defaultAdmission(),
	}
}
