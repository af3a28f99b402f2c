package config

import (
	"strings"
	"testing"
)

func TestGateMistakesAreNamed(t *testing.T) {
	t.Setenv("SHORT", "short")
	quota := func(rest string) string { return "quotas: [{name: q, limit: 1, per: 1s, " + rest + "}]" }
	for section, want := range map[string]string{
		"upstream: localhost:8080":                         "gate.upstream: must be a URL",
		"tls_cert: a.pem":                                  "gate.tls_key: is required with tls_cert",
		"secret: {env: SHORT}":                             "gate.secret: needs at least 16 bytes",
		"hooks: {peers: 0.0.0.0/0}":                        "list only your gateways",
		"identity: {headers: {user: 'X-User:'}}":           "not the name of a header",
		"identity: {jwt: {issuer: us}}":                    "gate.identity.jwt: needs exactly one",
		"identity: {jwt: {secret: {env: SHORT}}}":          "needs at least 32 bytes",
		"identity: {jwt: {jwks_url: 'https://a.example'}}": "gate.identity.jwt.audience: is required with jwks_url",
		"identity: {jwt: {jwks_url: 'http://a.example'}}":  "must be an https URL",
		"challenge: {captcha: {provider: turnstile}}":      "site_key: is required with provider",
		"quotas: [{name: q, limit: 1}]":                    "gate.quotas[0].per: is required",
		quota("by: [user, country]"):                       `"country" is not one of address`,
		quota("routes: /api*"):                             "* must be a whole segment",
		"breakers: [{name: a}, {name: b}]":                 "gate.breakers[0] is the upstream's breaker already",
		"breakers: [{name: a, failure_rate: 50}]":          "above the maximum of 1",
		"breakers: [{name: a, ramp: [5, 1]}]":              "none lower than the one before",
		"breakers: [{name: a, ramp: [0, 1]}]":              "below the minimum of 1",
		"breakers: [{name: a, sites: shop}]":               `no site is named "shop"`,
		quota("routes: login"):                             "begin with /",
		quota("methods: 'GET, POST'"):                      "is not one method",
		quota("methods: POST, message_types: join"):        "gate.quotas[0].methods: with message_types fits nothing",
		quota("sites: shop"):                               `no site is named "shop"`,
		quota("algorithm: sliding_window, burst: 5"):       "means nothing to a sliding window",
		quota("burst: 1}, {name: q, limit: 1, per: 1s"):    `"q" is already used`,
	} {
		if _, err := Parse("levee.yaml", []byte("gate:\n  "+section)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", section, err, want)
		}
	}
}
