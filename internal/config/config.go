// Package config reads and checks levee's one YAML file.
package config

import (
	"net/netip"
	"time"

	"github.com/levee/levee/schemas"
)

// Config is every setting. Its tags drive the checks, the JSON Schema and the reference page.
type Config struct {
	Version        int               `yaml:"version" min:"1" max:"1" doc:"Version of this file's format."`
	DataDir        string            `yaml:"data_dir" format:"path" restart:"true" doc:"Folder for decisions, audit, models and keys."`
	Enforce        Enforcement       `yaml:"enforce" enum:"off,limit,challenge,ban" doc:"The hardest step that takes effect. With off, levee only observes."`
	TrustedProxies []netip.Prefix    `yaml:"trusted_proxies" restart:"true" doc:"Peers whose X-Forwarded-For counts. They are never acted on."`
	Allow          []schemas.Subject `yaml:"allow" doc:"Addresses, networks, host:NAME, user:ID or device:ID that are never acted on."`
	Sites          []Site            `yaml:"sites" restart:"true" doc:"Sites with evidence, models and budgets of their own. Other hosts share the site named default."`
	Input          Input             `yaml:"input" restart:"true" doc:"How to read log lines."`
	Sources        Sources           `yaml:"sources" restart:"true" doc:"Where levee run reads events."`
	Kafka          Kafka             `yaml:"kafka" restart:"true" doc:"The cluster that levee run and levee replay can read, and that levee ship writes to."`
	Fleet          Fleet             `yaml:"fleet" restart:"true" doc:"How workers that read Kafka share the work."`
	Detectors      Detectors         `yaml:"detectors" doc:"What counts as abuse."`
	Ladder         Ladder            `yaml:"ladder" doc:"How long each step lasts."`
	Gate           Gate              `yaml:"gate" doc:"How decisions and quotas take effect on requests."`
	Rollout        Rollout           `yaml:"rollout" doc:"How new policies and models are tried."`
	Crawlers       Crawlers          `yaml:"crawlers" doc:"How search crawlers are verified."`
	XDP            XDP               `yaml:"xdp" restart:"true" doc:"Drops banned clients' packets in the kernel."`
	Redis          Redis             `yaml:"redis" restart:"true" doc:"Keeps decisions and strikes in Redis."`
	Audit          Audit             `yaml:"audit" restart:"true" doc:"The redacted record of decisions."`
	ClickHouse     ClickHouse        `yaml:"clickhouse" restart:"true" doc:"Keeps the audit in ClickHouse."`
	Archive        Archive           `yaml:"archive" restart:"true" doc:"Keeps the audit's old rows, encrypted, in a folder or in S3."`
	Admin          Admin             `yaml:"admin" restart:"true" doc:"Health, metrics, the API and the console."`
	Notify         Notify            `yaml:"notify" restart:"true" doc:"Webhooks that tell of incidents."`
	Traces         Traces            `yaml:"traces" restart:"true" doc:"OpenTelemetry spans from the gate."`
	Limits         Limits            `yaml:"limits" restart:"true" doc:"Bounds on memory."`
	Overload       Overload          `yaml:"overload" doc:"What levee run does on one machine when its input outruns it."`
}

// Enforcement is the hardest step that takes effect, or "off".
type Enforcement string

// Input says how to read a source's lines.
type Input struct {
	Format        string            `yaml:"format" doc:"Name of the log format. By default it is detected."`
	LogFormat     string            `yaml:"log_format" doc:"An nginx log_format string."`
	JSONFields    map[string]string `yaml:"json_fields" doc:"Maps event fields to dotted paths in a JSON line."`
	W3CFields     []string          `yaml:"w3c_fields" doc:"The field list of a W3C log that has no #Fields line."`
	TimeZone      string            `yaml:"time_zone" format:"zone" doc:"IANA zone of stamps that carry none, such as HAProxy's. By default UTC."`
	TrustIdentity bool              `yaml:"trust_identity" doc:"The gateway authenticates the user, device, tenant and tier that it logs."`
	Site          string            `yaml:"site" doc:"The site of lines that name no host."`
}

// Sources are the live inputs.
type Sources struct {
	Tail   []TailSource   `yaml:"tail" doc:"Files to follow."`
	Syslog []SyslogSource `yaml:"syslog" doc:"Syslog listeners."`
	HTTP   []HTTPSource   `yaml:"http" doc:"Listeners for batches of lines sent by POST."`
	Kafka  []KafkaSource  `yaml:"kafka" doc:"Topics that a fleet reads, in place of kafka.topic."`
}

// TailSource is a file or glob to follow.
type TailSource struct {
	Path  string `yaml:"path" format:"glob" required:"true" doc:"File or glob."`
	Input *Input `yaml:"input" doc:"Replaces the top-level input for this source."`
}

// SyslogSource listens on UDP and TCP.
type SyslogSource struct {
	Listen  string         `yaml:"listen" required:"true" format:"hostport" doc:"Address for UDP and TCP."`
	Senders []netip.Prefix `yaml:"senders" doc:"Peers that may send. By default loopback only."`
	Input   *Input         `yaml:"input" doc:"Replaces the top-level input for this source."`
}

// HTTPSource takes authenticated batches.
type HTTPSource struct {
	Listen  string `yaml:"listen" required:"true" format:"hostport" doc:"Address to listen on."`
	Token   Secret `yaml:"token" required:"true" doc:"Bearer token that senders must present."`
	TLSCert string `yaml:"tls_cert" format:"path" doc:"Certificate file. With tls_key it turns on TLS."`
	TLSKey  string `yaml:"tls_key" format:"path" doc:"Private key file."`
	Input   *Input `yaml:"input" doc:"Replaces the top-level input for this source."`
}

// Mode says whether a detector acts, only records, or does not run.
type Mode string

// The modes of a detector.
const (
	On     Mode = "on"
	Shadow Mode = "shadow"
	Off    Mode = "off"
)

// Detectors holds each detector's settings.
type Detectors struct {
	Flood    Detector `yaml:"flood" doc:"One sender loading the site."`
	Scan     Detector `yaml:"scan" doc:"Probing for paths that do not exist."`
	Guess    Detector `yaml:"guess" doc:"Password guessing and form spam."`
	Slow     Detector `yaml:"slow" doc:"Requests that never finish."`
	Forest   Detector `yaml:"forest" doc:"Senders unlike the site's usual ones, by isolation forest."`
	Campaign Detector `yaml:"campaign" doc:"Many quiet senders acting alike and together, by DBSCAN."`
	Gate     Detector `yaml:"gate" doc:"Going on through a gate's quotas and challenges, and sharing its passes."`
}

// Detector is one detector's settings.
type Detector struct {
	Mode      Mode    `yaml:"mode" enum:"on,shadow,off" doc:"With shadow, findings are recorded and not acted on."`
	Tolerance float64 `yaml:"tolerance" min:"0.25" max:"100" doc:"Multiplies the detector's thresholds: 2 asks for twice the evidence."`
}

// Ladder sets the length of each step.
type Ladder struct {
	LimitFor     time.Duration `yaml:"limit_for" min:"1s" doc:"Length of a soft limit."`
	ChallengeFor time.Duration `yaml:"challenge_for" min:"1s" doc:"Length of a first challenge."`
	BanFor       time.Duration `yaml:"ban_for" min:"1s" doc:"Length of a first ban."`
	RepeatFactor float64       `yaml:"repeat_factor" min:"1" max:"100" doc:"Each earlier strike multiplies a challenge or ban by this."`
	MaxFor       time.Duration `yaml:"max_for" min:"1s" doc:"No automatic decision lasts longer."`
	ForgetAfter  time.Duration `yaml:"forget_after" min:"1s" doc:"One strike is forgotten for each such stretch of good behaviour."`
	BanBudget    int           `yaml:"ban_budget" min:"0" doc:"Automatic bans per site and hour. Beyond it levee challenges and alerts."`
	ConfirmBans  bool          `yaml:"confirm_bans" doc:"Makes each automatic ban wait for levee confirm. The subject is challenged meanwhile."`
}

// Crawlers says how crawlers are verified.
type Crawlers struct {
	RangesFile string   `yaml:"ranges_file" format:"path" doc:"CSV of crawler,range that replaces the built-in ranges. By default crawlers.csv in the data folder, if present."`
	VerifyDNS  bool     `yaml:"verify_dns" restart:"true" doc:"Let levee run verify suspects that claim to be crawlers by forward-confirmed reverse DNS."`
	Domains    []string `yaml:"domains" format:"domain" restart:"true" doc:"Further domains whose confirmed hosts are crawlers."`
}

// Audit sets how records are hashed and kept.
type Audit struct {
	Retention        time.Duration `yaml:"retention" min:"1h" doc:"Rows are deleted, or archived, this long after their decision ends."`
	TrafficRetention time.Duration `yaml:"traffic_retention" min:"1h" doc:"How long the counts of traffic by minute are kept for tuning."`
	LabelRetention   time.Duration `yaml:"label_retention" min:"1h" doc:"How long people's pardons and confirmations are kept as labels for tuning."`
	HashKey          Secret        `yaml:"hash_key" doc:"Key of the hashes, at least 16 bytes. By default one is generated in the data folder."`
	RetiredHashKeys  []Secret      `yaml:"retired_hash_keys" doc:"Earlier keys, still tried in look-ups and on a fleet's checkpoint."`
}

// Limits bound memory.
type Limits struct {
	MemoryMiB    int `yaml:"memory_mib" min:"0" max:"16777216" doc:"Cap on the resident memory of levee run and levee replay. It lowers max_subjects to what fits. With 0 there is none."`
	MaxSubjects  int `yaml:"max_subjects" min:"4096" max:"100000000" doc:"Addresses with windows in memory, over all sites."`
	MaxDecisions int `yaml:"max_decisions" min:"100" max:"100000000" doc:"Subjects with an automatic decision or a strike, over all sites."`
}

// Overload says what to do when input outruns the CPU.
type Overload struct {
	Shed bool `yaml:"shed" doc:"Leaves out work in a fixed order, so that floods are still caught in time. With false, levee falls behind instead."`
}

// Default gives the settings that hold without a file.
func Default() Config {
	on := Detector{Mode: On, Tolerance: 1}
	const week = 7 * 24 * time.Hour
	return Config{
		Version:   1,
		DataDir:   "levee-data",
		Enforce:   "off",
		Detectors: Detectors{Flood: on, Scan: on, Guess: on, Slow: on, Forest: on, Campaign: on, Gate: on},
		Kafka:     Kafka{Topic: "gateway-logs", Compression: "zstd"},
		Fleet:     defaultFleet(),
		Ladder: Ladder{
			LimitFor: 10 * time.Minute, ChallengeFor: time.Hour, BanFor: 4 * time.Hour,
			RepeatFactor: 4, MaxFor: week, ForgetAfter: 2 * week, BanBudget: 200,
		},
		Gate:       defaultGate(),
		Rollout:    defaultRollout(),
		XDP:        defaultXDP(),
		Redis:      Redis{Timeout: 5 * time.Second},
		Audit:      Audit{Retention: week, TrafficRetention: 2 * week, LabelRetention: 365 * 24 * time.Hour},
		ClickHouse: ClickHouse{Database: "levee", SpoolMiB: 256},
		Archive:    defaultArchive(),
		Admin:      Admin{Listen: "127.0.0.1:9750"},
		Traces:     defaultTraces(),
		Limits:     Limits{MaxSubjects: 300_000, MaxDecisions: 200_000},
		Overload:   Overload{Shed: true},
	}
}
