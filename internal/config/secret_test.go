package config

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestSecretSources(t *testing.T) {
	path := filepath.Join(t.TempDir(), "token")
	for _, saved := range []string{"hunter2", "hunter2\n", "\ufeffhunter2\r\n"} {
		t.Setenv("TOKEN", saved)
		must(t, os.WriteFile(path, []byte(saved), 0o600))
		for _, source := range []string{"{env: TOKEN}", "{file: " + path + "}"} {
			expectEqual(t, parse(t, "admin: {token: "+source+"}").Admin.Token.Reveal(), "hunter2")
		}
	}
}

func TestMistakesNeverEchoASecret(t *testing.T) {
	t.Setenv("SHORT", "hunter2")
	t.Setenv("EMPTY_KEY", "")
	t.Setenv("HUGE", strings.Repeat("hunter2", 10_000))
	for line, want := range map[string]string{
		"hash_key: hunter2":               "use {env: NAME} or {file: PATH}",
		"hash_key: {hunter2}":             "use {env: NAME} or {file: PATH}",
		"hash_key: {value: hunter2}":      "use {env: NAME} or {file: PATH}",
		"hash_key: {env: SHORT, file: a}": "use {env: NAME} or {file: PATH}",
		"retired_hash_keys: [hunter2]":    "use {env: NAME} or {file: PATH}",
		"hash_key: *hunter2":              "an alias has no anchor",
		"hash_key:hunter2":                "want keys",
		"{hash_key:hunter2}":              "put a colon and a space after hash_key",
		"hashkey: hunter2":                "did you mean hash_key?",
		"hash_key: {env: hunter2}":        "the environment variable is empty or not set",
		"hash_key: {env: EMPTY_KEY}":      "variable EMPTY_KEY is empty or not set",
		"hash_key: {env: HUGE}":           "more than 64 KiB",
		"hash_key: {file: missing}":       "missing: no such file",
		"hash_key: {env: SHORT}":          "audit.hash_key: needs at least 16 bytes",
		"retired_hash_keys: {env: SHORT}": "audit.retired_hash_keys[0]: needs at least 16 bytes",
	} {
		_, err := Parse("f", []byte("audit:\n  "+line))
		if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s: got %s, want %s", line, got, want)
		}
	}
}

func TestSecretsDoNotPrint(t *testing.T) {
	t.Setenv("TOKEN", "hunter2")
	config := parse(t, "admin: {token: {env: TOKEN}}")
	for _, value := range []any{config, &config, config.Admin.Token, struct{ hidden Config }{config}} {
		var out strings.Builder
		for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%x", "%d"} {
			fmt.Fprintf(&out, verb, value)
		}
		slog.New(slog.NewTextHandler(&out, nil)).Info("loaded", "value", value)
		slog.New(slog.NewJSONHandler(&out, nil)).Info("loaded", "value", value)
		must(t, json.NewEncoder(&out).Encode(value))
		if got := out.String(); strings.Contains(got, "hunter2") || strings.Contains(got, fmt.Sprintf("%x", "hunter2")) {
			t.Errorf("%T printed its secret: %s", value, got)
		}
	}
}
