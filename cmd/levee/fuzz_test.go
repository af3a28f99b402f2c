package main

import (
	"math"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/levee/levee/internal/collector/kafka"
)

func FuzzFlagValue(f *testing.F) {
	for _, seed := range []string{"kafkas://ann:hunter2%40@a:1, b:2/?sasl=PLAIN", "kafka://:hunter2@a", "24h", "2026-03-14 09:30:00 +0100", "0.05 %"} {
		f.Add(seed)
	}
	now := time.Unix(1_800_000_000, 0)
	f.Fuzz(func(t *testing.T, text string) {
		var options kafka.Options
		if err := layBrokersOver(&options, text); err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the error quotes the URL: %v", err)
		} else if err == nil && (strings.Contains(strings.Join(options.Brokers, ""), "@") || strings.HasPrefix(text, "kafkas://") != (options.TLS != nil)) {
			t.Errorf("got %+v", options)
		}
		if want, err := time.Parse(time.RFC3339, text); err == nil {
			if got, err := parseMoment("since", text, now); err != nil || !got.Equal(want) {
				t.Errorf("got %v, %v", got, err)
			}
		} else if _, err := parseMoment("since", text, now); err != nil && strings.ContainsFunc(err.Error(), unicode.IsControl) {
			t.Errorf("unsafe for a terminal: %q", err)
		}
		if share, err := parseShare("budget", text, 1); err == nil && (share < 0.01 || share > 1 || math.IsNaN(share)) {
			t.Errorf("got the share %v", share)
		}
	})
}
