package config

import (
	"strings"
	"testing"
)

func TestWebSocketMistakesAreNamed(t *testing.T) {
	for section, want := range map[string]string{
		"join: [join]":                                "gate.websockets.routes: is required",
		"routes: ws":                                  "begin with /",
		"routes: /ws, join_timeout: 5s":               "gate.websockets.join: is required with join_timeout",
		"routes: /ws, types: 'offer, answer'":         "is not one type",
		"routes: /ws, type_field: $.type":             "such as meta.type or 0",
		"routes: /ws, type_field: a, socket_io: true": "means nothing with socket_io",
		"routes: /ws, sites: shop":                    `no site is named "shop"`,
	} {
		if _, err := Parse("levee.yaml", []byte("gate: {websockets: {"+section+"}}")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", section, err, want)
		}
	}
	if c, err := Parse("levee.yaml", []byte("gate: {websockets: {routes: /ws, type_field: 3}}")); err != nil || c.Gate.WebSockets.TypeField != "3" {
		t.Errorf("an index for the type field: %v", err)
	}
}
