package config

import (
	"strings"
	"testing"
)

func TestMonitoringMistakes(t *testing.T) {
	for name, value := range map[string]string{
		"HOOK": "https://chat.example/hunter2", "BARE": "chat.example/hunter2", "SHORT": "hunter2", "BAD": "whsec_hunter2!", "LINES": "hunter2\nmore",
	} {
		t.Setenv(name, value)
	}
	hook := func(more string) string { return "notify: {webhooks: [{name: a, url: {env: HOOK}, " + more + "}]}" }
	for text, want := range map[string]string{
		`notify: {webhooks: [{name: a, url: "https://chat.example/hunter2"}]}`: "url: a secret cannot be written here",
		`notify: {webhooks: [{name: a, url: {env: BARE}}]}`:                    "url: must hold one URL",
		`traces: {endpoint: "http://me:hunter2@collector"}`:                    "traces.endpoint: must be a URL",
		`traces: {share: 5}`:                               "above the maximum of 1",
		hook("secret: {env: SHORT}"):                       "secret: needs at least 24 bytes",
		hook("secret: {env: BAD}"):                         "secret: begins with whsec_, but",
		hook("token: {env: LINES}"):                        "token: must be one line",
		hook("sites: [shop]"):                              `sites[0]: no site is named "shop"`,
		hook("format: slack}, {name: a, url: {env: HOOK}"): `"a" is already used`,
	} {
		if _, err := Parse(fullPath, []byte(text)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
