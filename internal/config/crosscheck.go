package config

import (
	"strings"
	"time"

	"github.com/levee/levee/schemas"
)

const minHashKeyBytes = 16

// crossCheck finds the mistakes that a tag cannot describe.
func (d *decoder) crossCheck(c *Config, checks []Check) {
	for i, proxy := range c.TrustedProxies {
		if proxy.Bits() == 0 {
			d.report(at("trusted_proxies", i), "%s would let every client choose its own address; list only your proxies", proxy)
		}
	}
	d.checkAllow(c.Allow)
	d.checkSites(c.Sites)
	d.checkInput("input", &c.Input, checks)
	d.checkSources(c.Sources, checks)
	d.checkKafka(c.Kafka)
	d.checkFleet(c, checks)
	d.checkLadder(c.Ladder)
	d.checkGate(&c.Gate, c.Sites)
	d.checkXDP(c)
	d.checkRedis(c.Redis)
	d.checkMonitoring(c)
	d.checkClickHouse(c.ClickHouse)
	d.checkArchive(&c.Archive)
	d.checkAdmin(c.Admin)
	if err := c.CheckMemory(); err != nil {
		d.report("limits.memory_mib", "%v", err)
	}
	d.checkHashKey("audit.hash_key", c.Audit.HashKey)
	for i, key := range c.Audit.RetiredHashKeys {
		d.checkHashKey(at("audit.retired_hash_keys", i), key)
	}
}

func (d *decoder) checkAllow(allow []schemas.Subject) {
	for i, subject := range allow {
		if subject.Kind == schemas.KindCampaign {
			d.report(at("allow", i), "a campaign cannot be allowed here; list addresses, networks, hosts, users or devices")
		}
		if subject.Prefix.IsValid() && subject.Prefix.Bits() == 0 {
			d.report(at("allow", i), "this allows every address; to act on nobody, set enforce: off")
		}
	}
}

// claim reports a value that another key already has.
func (d *decoder) claim(owners map[string]string, value, key string) {
	if owner, taken := owners[value]; taken {
		d.report(key, "%.80q is already used by %s on line %d", value, owner, d.lines[owner])
	} else if value != "" {
		owners[value] = key
	}
}

func (d *decoder) requireWith(key, value, otherName, other string) {
	if value == "" && other != "" {
		d.report(key, "is required with %s", otherName)
	}
}

// requireBoth is for two keys of a section that are of no use alone.
func (d *decoder) requireBoth(section, name, value, otherName, other string) {
	d.requireWith(join(section, otherName), other, name, value)
	d.requireWith(join(section, name), value, otherName, other)
}

func (d *decoder) checkSources(sources Sources, checks []Check) {
	for i, source := range sources.Tail {
		d.checkInput(at("sources.tail", i)+".input", source.Input, checks)
	}
	for i, source := range sources.Syslog {
		d.checkInput(at("sources.syslog", i)+".input", source.Input, checks)
	}
	for i, source := range sources.HTTP {
		key := at("sources.http", i)
		d.checkInput(key+".input", source.Input, checks)
		d.requireBoth(key, "tls_cert", source.TLSCert, "tls_key", source.TLSKey)
	}
}

func (d *decoder) checkInput(key string, input *Input, checks []Check) {
	if input == nil || d.exhausted() {
		return
	}
	var given []string
	if input.Format != "" {
		given = append(given, "format")
	}
	if input.LogFormat != "" {
		given = append(given, "log_format")
	}
	if len(input.JSONFields) > 0 {
		given = append(given, "json_fields")
	}
	if len(given) > 1 {
		d.report(key, "has %s; keep only one", strings.Join(given, " and "))
		return
	}
	for _, check := range checks {
		if err := check(*input); err != nil {
			d.report(key, "%v", err)
		}
	}
}

func (d *decoder) checkLadder(ladder Ladder) {
	const maxKey = "ladder.max_for"
	if d.failed[maxKey] {
		return
	}
	for _, step := range []struct {
		key    string
		length time.Duration
	}{{"ladder.limit_for", ladder.LimitFor}, {"ladder.challenge_for", ladder.ChallengeFor}, {"ladder.ban_for", ladder.BanFor}} {
		switch length, longest := FormatDuration(step.length), FormatDuration(ladder.MaxFor); {
		case step.length <= ladder.MaxFor:
		case d.lines[step.key] > 0:
			d.report(step.key, "%s is longer than max_for, which is %s", length, longest)
		default:
			d.reportAt(d.lines[maxKey], maxKey, "%s is shorter than %s, which is %s by default", longest, step.key, length)
		}
	}
}

func (d *decoder) checkHashKey(key string, secret Secret) {
	if size := len(secret.Reveal()); size > 0 && size < minHashKeyBytes {
		d.report(key, "needs at least %d bytes; make one with: openssl rand -hex 32", minHashKeyBytes)
	}
}
