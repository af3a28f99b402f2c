package xdp

import (
	"fmt"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/schemas"
)

// clock runs with the real one, since the kernel's cannot be stopped, and can be put forward.
type clock struct{ ahead atomic.Int64 }

func (c *clock) now() time.Time          { return time.Now().Add(time.Duration(c.ahead.Load())).Round(0) }
func (c *clock) advance(d time.Duration) { c.ahead.Add(int64(d)) }

var lastID atomic.Int64

func (c *clock) decide(action schemas.Action, who string, length time.Duration, changes ...func(*schemas.Decision)) *schemas.Decision {
	now := c.now()
	d := &schemas.Decision{
		ID: fmt.Sprint(lastID.Add(1)), Site: config.DefaultSite, Subject: subject(who), Action: action, Start: now, Expires: now.Add(length),
	}
	for _, change := range changes {
		change(d)
	}
	return d
}

func (c *clock) ban(who string, length time.Duration, changes ...func(*schemas.Decision)) *schemas.Decision {
	return c.decide(schemas.Ban, who, length, changes...)
}

func onSite(site string) func(*schemas.Decision) { return func(d *schemas.Decision) { d.Site = site } }

func subject(text string) schemas.Subject {
	parsed, err := schemas.ParseSubject(text)
	if err != nil {
		panic(err)
	}
	return parsed
}

func nth(first string, n int) string {
	bytes := netip.MustParseAddr(first).As4()
	return netip.AddrFrom4([4]byte{bytes[0], bytes[1] + byte(n>>16), byte(n >> 8), byte(n)}).String()
}

func enforcing(changes ...func(*config.Config)) *config.Config {
	settings := config.Default()
	settings.Enforce = "ban"
	for _, change := range changes {
		change(&settings)
	}
	return &settings
}

func expectLayer(t *testing.T, e *Enforcer, d *schemas.Decision, want Layer, because string) {
	t.Helper()
	if layer, why := e.Layer(d); layer != want || !strings.Contains(why, because) {
		t.Errorf("the %s on %s is at layer %s (%s), want %s (%s)", d.Action, d.Subject, layer, why, want, because)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}
