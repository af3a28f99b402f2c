package config

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/schemas"
)

func TestCeiling(t *testing.T) {
	config := parse(t, "enforce: limit\nsites: [{name: a, enforce: off}, {name: b, enforce: ban}, {name: c}]")
	for site, want := range map[string]schemas.Action{"a": schemas.Allow, "b": schemas.Ban, "c": schemas.Limit, DefaultSite: schemas.Limit} {
		expectEqual(t, config.Ceiling(site), want)
	}
}

func TestZone(t *testing.T) {
	summer := time.Date(2030, 7, 1, 12, 0, 0, 0, time.UTC)
	expectEqual(t, summer.In(Input{}.Zone()).Hour(), 12)
	expectEqual(t, summer.In(Input{TimeZone: "Europe/Berlin"}.Zone()).Hour(), 14)
}

func TestReloaded(t *testing.T) {
	t.Setenv("TOKEN", "same")
	const rest = "admin: {token: {env: TOKEN}}\ndata_dir: a\n"
	const before = rest + "sites: {name: shop, enforce: ban}"
	old := parse(t, before)

	fresh := parse(t, rest+"sites: {name: shop, enforce: off}\nladder: {ban_for: 1h}")
	next, needRestart := old.Reloaded(fresh)
	expectEqual(t, next, fresh)
	expectEqual(t, needRestart, []string(nil))

	next, needRestart = old.Reloaded(parse(t, `data_dir: b
enforce: limit
sites: [{name: wiki}, {name: shop, hosts: shop.example}]
crawlers: {ranges_file: r.csv, verify_dns: true}`))
	expectEqual(t, next, parse(t, rest+"enforce: limit\nsites: {name: shop}\ncrawlers: {ranges_file: r.csv}"))
	expectEqual(t, needRestart, []string{"data_dir", "sites", "crawlers.verify_dns", "admin.token"})
	expectEqual(t, old, parse(t, before))
}

func TestDurations(t *testing.T) {
	for text, want := range map[string]string{
		"90s": "90s", "1h30m": "90m", "1d 12h": "36h", "1.5d": "36h", "14d": "2w", "1w1d": "8d", "250ms": "250ms", "0s": "0s",
		"600": "600 needs a unit, as in 600s, 600m, 600h or 600d", "15251w": "15251w is longer", "15000w15000w": "15000w15000w is longer",
		"": `"" is not`, "-1h": `"-1h" is not`, "1M": `"1M" is not`, "1month": `"1month" is not`, "1h30": `"1h30" is not`,
	} {
		duration, err := ParseDuration(text)
		if err == nil && FormatDuration(duration) != want || err != nil && !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, %v; want %s", text, duration, err, want)
		}
	}
}

func TestParsePrefix(t *testing.T) {
	for text, want := range map[string]string{
		"192.0.2.1": "192.0.2.1/32", "10.1.2.3/8": "10.0.0.0/8", "fe80::1%eth0": "fe80::1/128",
		"::ffff:192.0.2.1": "192.0.2.1/32", "::ffff:10.0.0.0/104": "10.0.0.0/8",
	} {
		got, err := ParsePrefix(text)
		must(t, err)
		expectEqual(t, got.String(), want)
	}
	if _, err := ParsePrefix("10.0.0.0/33"); !strings.Contains(fmt.Sprint(err), "is not an address or a network") {
		t.Errorf("got %v", err)
	}
}
