package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestRedisMistakes(t *testing.T) {
	path := filepath.Join(t.TempDir(), "levee.yaml")
	for section, want := range map[string]string{
		`{url: "redis://levee:hunter2@cache"}`:     "redis.url: a password cannot be written here",
		`{url: ":hunter2@cache"}`:                  "redis.url: is not a URL",
		`{url: "redis://cache", tls: {ca: a.pem}}`: "redis.url: must begin with rediss://",
		`{prefix: "{shop}"}`:                       "redis.prefix: may have",
		`{timeout: 10ms}`:                          "redis.timeout: 10ms is below the minimum",
		`{tls: {cert: a.pem}}`:                     "redis.tls.key: is required with cert",
		`{tls: {key: a.pem}}`:                      "redis.tls.cert: is required with key",
	} {
		must(t, os.WriteFile(path, []byte("redis: "+section), 0o600))
		if _, err := Load(path); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", section, err, want)
		}
	}
}
