package config

import (
	"strings"
	"testing"
)

func TestMistakesInAdaptingAreNamed(t *testing.T) {
	for section, want := range map[string]string{
		"quotas: [{name: q, limit: 1, per: 1s, baseline: 1s}]":                "needs adaptive: true",
		"quotas: [{name: q, limit: 1, per: 1s, adaptive: on, max_ratio: .5}]": "below the minimum of 1",
		"adaptive: {error_rate: 15}":                                          "above the maximum of 1",
		"hot_keys: [{name: k}]":                                               "needs exactly one of by",
		"hot_keys: [{name: k, query: a, header: X-A}]":                        "needs exactly one of by",
		"hot_keys: [{name: k, route: '/rooms/{id}'}]":                         "needs a * in place of the id",
		"hot_keys: [{name: k, by: user}]":                                     "a claim for the user",
		"hot_keys: [{name: k, query: a, sites: shop}]":                        `no site is named "shop"`,
		"devices: {reputation: true}":                                         "a claim for the device",
		"devices: {threshold: 50}":                                            "does nothing without reputation: true",
	} {
		if _, err := Parse("levee.yaml", []byte("gate:\n  "+section)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", section, err, want)
		}
	}
}
