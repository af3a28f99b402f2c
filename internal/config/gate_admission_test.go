package config

import (
	"strings"
	"testing"
)

func TestAdmissionMistakesAreNamed(t *testing.T) {
	for section, want := range map[string]string{
		"waiting: 10":                                         "gate.admission.in_flight: is required with waiting",
		"in_flight: 8, retry_share: 10":                       "above the maximum of 1",
		"last_good: {max_age: 1h}":                            "last_good.routes: is required",
		"fallbacks: {body: a, file: b}":                       "both body and file",
		"fallbacks: {status: 302}":                            "cannot be a redirect",
		"fallbacks: {content_type: json}":                     "not a content type",
		"fallbacks: {sites: shop}":                            `no site is named "shop"`,
		"in_flight: 8, priorities: {name: heavy, level: low}": "is a built-in line",
		"in_flight: 8, priorities: {name: a}":                 "level: is required",
	} {
		if _, err := Parse("levee.yaml", []byte("gate: {admission: {"+section+"}}")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", section, err, want)
		}
	}
}
