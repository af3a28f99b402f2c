package collector

import (
	"bytes"
	"encoding/json"
	"math"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/schemas"
)

const (
	stamp        = "[14/Mar/2026:09:26:53 +0000]"
	combinedLine = `192.0.2.10 - - ` + stamp + ` "GET /shop/items?page=2 HTTP/1.1" 200 5120 "https://www.example.com/" "curl/8.9.1"`
)

var stampTime = time.Date(2026, 3, 14, 9, 26, 53, 0, time.UTC)

func fixtureNames(tb testing.TB) []string {
	tb.Helper()
	paths, _ := filepath.Glob("testdata/formats/*.log")
	if len(paths) == 0 {
		tb.Fatal("no fixtures")
	}
	for i, path := range paths {
		paths[i] = strings.TrimSuffix(filepath.Base(path), ".log")
	}
	return paths
}

func fixture(tb testing.TB, file string) []string {
	tb.Helper()
	data, err := os.ReadFile(filepath.Join("testdata/formats", file))
	if err != nil {
		tb.Fatal(err)
	}
	return strings.Split(strings.TrimSuffix(string(data), "\n"), "\n")
}

func newParser(tb testing.TB, opts Options) *Parser {
	tb.Helper()
	p, err := NewParser(opts)
	if err != nil {
		tb.Fatal(err)
	}
	return p
}

func parseAll(tb testing.TB, opts Options, lines ...string) []schemas.Event {
	tb.Helper()
	p := newParser(tb, opts)
	var events []schemas.Event
	for _, line := range lines {
		var err error
		if events, err = p.Parse(line, events); err != nil {
			tb.Fatalf("%.300q: %v", line, err)
		}
	}
	return events
}

func parseOne(tb testing.TB, opts Options, lines ...string) schemas.Event {
	tb.Helper()
	events := parseAll(tb, opts, lines...)
	if len(events) != 1 {
		tb.Fatalf("%.300q gave %d events", lines, len(events))
	}
	return events[0]
}

func toJSON(e schemas.Event) string { return string(e.AppendJSON(nil)) }

func quote(s string) string {
	quoted, _ := json.Marshal(s)
	return string(quoted)
}

func trusting(networks ...string) Options {
	var opts Options
	for _, network := range networks {
		opts.TrustedProxies = append(opts.TrustedProxies, netip.MustParsePrefix(network))
	}
	return opts
}

// checkKeys compares the keys that want has with the event's JSON. A null asks for the key to be absent.
func checkKeys(t *testing.T, e schemas.Event, want string, mustAgree ...string) {
	t.Helper()
	var got, wanted map[string]any
	if err := json.Unmarshal(e.AppendJSON(nil), &got); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal([]byte(want), &wanted); err != nil {
		t.Fatal(err)
	}
	for key := range wanted {
		mustAgree = append(mustAgree, key)
	}
	for _, key := range mustAgree {
		same := got[key] == wanted[key]
		if a, ok := got[key].(float64); ok && key == "duration_ms" {
			b, ok := wanted[key].(float64)
			same = ok && math.Abs(a-b) <= 0.001
		} else if key == "time" {
			at, _ := time.Parse(time.RFC3339Nano, wanted[key].(string))
			same = at.Equal(e.Time)
		}
		if !same {
			t.Errorf("%s is %v, want %v in %s", key, got[key], wanted[key], toJSON(e))
		}
	}
}

func TestFixtures(t *testing.T) {
	for _, name := range fixtureNames(t) {
		for _, format := range []string{"", name} {
			t.Run(name+"/format="+format, func(t *testing.T) {
				events := parseAll(t, Options{Format: format}, fixture(t, name+".log")...)
				want := fixture(t, name+".want.jsonl")
				if len(events) != len(want) {
					t.Fatalf("%d events, want %d", len(events), len(want))
				}
				for i, e := range events {
					checkKeys(t, e, want[i], "duration_ms", "user_agent")
					checkRoundTrip(t, e)
				}
			})
		}
	}
}

func checkRoundTrip(t *testing.T, e schemas.Event) {
	t.Helper()
	if again := parseOne(t, Options{}, toJSON(e)); again != e {
		t.Errorf("round trip changed\n%#v\n%#v", e, again)
	}
}

func TestFixturesFillTheOtherFields(t *testing.T) {
	for name, want := range map[string]string{
		"nginx-combined":        `{"query":"page=2","referer":"https://www.example.com/","site":null,"user":null}`,
		"apache-vhost-combined": `{"site":"www.example.com"}`,
		"ingress-nginx":         `{"request_bytes":412,"upstream_status":200,"upstream_duration_ms":22,"trace_id":"5f0c1a7e9b2d4c6f8a1e3b5d7c9f0a21"}`,
		"aws-alb":               `{"site":"www.example.com","request_bytes":412,"upstream_status":200,"upstream_duration_ms":21,"query":"page=2"}`,
		"envoy":                 `{"site":"www.example.com","upstream_duration_ms":22,"ip_unverified":true,"trace_id":"0b6f3c1e-5a27-4d90-8e14-7c2a9f5d3b60"}`,
		"istio-text":            `{"site":"www.example.com","ip_unverified":true}`,
		"istio-json":            `{"site":"www.example.com","upstream_duration_ms":22,"ip_unverified":null}`,
		"haproxy":               `{"upstream_duration_ms":21,"query":"page=2"}`,
		"caddy":                 `{"site":"www.example.com","query":"page=2","proxy":null}`,
		"traefik-json":          `{"site":"www.example.com","query":"page=2&n=5","upstream_duration_ms":23.075,"user":null,"ip_unverified":null}`,
		"kong":                  `{"site":"api.example.com","request_bytes":180,"upstream_status":200,"upstream_duration_ms":21}`,
		"apisix":                `{"site":"api.example.com","upstream_duration_ms":22}`,
		"cloudflare":            `{"site":"www.example.com","trace_id":"9d00000000000200"}`,
		"cloudfront":            `{"site":"www.example.com","request_bytes":412,"query":"page=2"}`,
		"iis-w3c":               `{"query":"page=2","referer":"https://www.example.com/"}`,
	} {
		t.Run(name, func(t *testing.T) { checkKeys(t, parseAll(t, Options{}, fixture(t, name+".log")...)[0], want) })
	}
}

// envelopes wrap a line as shippers do.
var envelopes = map[string]func(string) string{
	"rfc3164":      func(s string) string { return "<190>Mar  4 09:26:53 gw1 nginx: " + s },
	"rfc3164 bare": func(s string) string { return "<134>Mar 14 09:26:55 haproxy[812]: " + s },
	"rfc5424":      func(s string) string { return "<134>1 2026-03-14T09:26:53Z gw1 haproxy 812 - - " + s },
	"rfc5424 data": func(s string) string {
		return `<134>1 - 198.51.100.2 app - ID [a b="c\] \" ]"][d e="f"] ` + "\uFEFF" + s
	},
	"rsyslog":  func(s string) string { return "2026-03-14T09:26:56+00:00 198.51.100.2 access " + s },
	"logstash": func(s string) string { return "2026-03-14T09:26:56.250Z {hostname=gw1} " + s },
	"cri":      func(s string) string { return "2026-03-14T09:26:56.25Z stdout F " + s },
	"compose":  func(s string) string { return "web-1  | " + s },
	"docker": func(s string) string {
		return `{"log":` + quote(s+"\n") + `,"stream":"stdout","time":"2026-03-14T09:26:56Z"}`
	},
	"vector":   func(s string) string { return `{"host":"gw1","path":"/var/log/a","message":` + quote(s) + `}` },
	"journald": func(s string) string { return `{"_PID":"7","MESSAGE":` + quote(s) + `}` },
	"otlp": func(s string) string {
		return `{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"body":{"stringValue":` + quote(s) + `}}]}]}]}`
	},
}

func TestEveryFormatInEveryEnvelope(t *testing.T) {
	for _, name := range fixtureNames(t) {
		lines := fixture(t, name+".log")
		want := parseAll(t, Options{}, lines...)
		for envelope, wrap := range envelopes {
			t.Run(name+" in "+envelope, func(t *testing.T) {
				var once, twice []string
				for _, line := range lines {
					once, twice = append(once, wrap(line)), append(twice, envelopes["vector"](wrap(line)))
				}
				if !slices.Equal(parseAll(t, Options{}, once...), want) || !slices.Equal(parseAll(t, Options{}, twice...), want) {
					t.Error("the envelope changed the events")
				}
			})
		}
	}
}

func TestMixedFormatsInOneStream(t *testing.T) {
	var lines []string
	var want []schemas.Event
	for _, name := range fixtureNames(t) {
		lines = append(lines, fixture(t, name+".log")...)
		want = append(want, parseAll(t, Options{}, fixture(t, name+".log")...)...)
	}
	if got := parseAll(t, Options{}, lines...); !slices.Equal(got, want) {
		t.Error("formats affect each other")
	}
}

func TestFormatNamesEnvelopes(t *testing.T) {
	p := newParser(t, Options{})
	if p.Format() != "" {
		t.Errorf("format before any line is %q", p.Format())
	}
	_, err := p.Parse(envelopes["vector"](envelopes["cri"](combinedLine)), nil)
	if want := "combined in cri in shipper-json"; err != nil || p.Format() != want {
		t.Errorf("got %q, %v; want %q", p.Format(), err, want)
	}
}

func TestVariants(t *testing.T) {
	const head, request = `192.0.2.10 - - ` + stamp, ` "GET /a HTTP/1.1"`
	for name, c := range map[string]struct{ line, want string }{
		"request time":    {combinedLine + ` "-" 0.023 0.020`, `{"duration_ms":23}`},
		"named times":     {combinedLine + ` rt=0.023 uct="0.001" urt="0.020"`, `{"duration_ms":23,"upstream_duration_ms":20}`},
		"bare integer":    {combinedLine + ` 1234`, `{"duration_ms":null,"user_agent":"curl/8.9.1"}`},
		"remark for size": {head + request + ` 404 File does not exist: "r" "a" "-"`, `{"status":404,"bytes":0,"referer":"r","user_agent":"a"}`},
		"no size":         {head + request + ` 403 "-" "a" "-"`, `{"status":403,"referer":null,"user_agent":"a"}`},
		"quoted status":   {head + ` ` + request + ` "200" 7 "-" "a"`, `{"status":200,"bytes":7,"user_agent":"a"}`},
		"cut by syslog":   {head + request + ` 200 7 "-" "Mozil`, `{"user_agent":"Mozil"}`},
		"no protocol":     {head + ` "GET /x" 200 7`, `{"method":"GET","path":"/x"}`},
		"space in target": {head + ` "GET /a b?c d HTTP/1.1" 400 7`, `{"path":"/a b","query":"c d"}`},
		"bare quote":      {head + ` "GET /a"b HTTP/1.1" 400 7`, `{"path":"/a\"b","status":400}`},
		"connect":         {head + ` "CONNECT example.com:443 HTTP/1.1" 405 7`, `{"method":"CONNECT","path":""}`},
		"junk":            {head + ` "t3 12.1.2\n" 400 7`, `{"method":"","path":""}`},
		"ISO time":        {`192.0.2.10 - - [2026-03-14T10:26:53+01:00]` + request + ` 200 7`, `{"time":"2026-03-14T09:26:53Z"}`},
		"host name":       {`Crawl-1.Example.COM - - ` + stamp + request + ` 200 7`, `{"ip":"crawl-1.example.com"}`},
		"zone":            {`fe80::1%eth0 - - ` + stamp + request + ` 200 7`, `{"ip":"fe80::1"}`},
		"unix socket":     {`unix: - - ` + stamp + request + ` 200 7`, `{"ip":"127.0.0.1"}`},
		"ident":           {`192.0.2.10 joe jo ` + stamp + request + ` 200 7`, `{"ip":"192.0.2.10","user":"jo"}`},
		"host first":      {`Example.com ` + combinedLine, `{"ip":"192.0.2.10","site":"example.com"}`},
		"invalid UTF-8":   {head + request + " 200 7 \"-\" \"a\xff \\xFE\"", `{"user_agent":"a\ufffd \ufffd"}`},
		"colour":          {"\x1b[01;31m\x1b[K192.0.2.10\x1b[m" + combinedLine[10:], `{"ip":"192.0.2.10"}`},
		"only a time":     {"2026-03-14T09:26:56.25Z " + combinedLine, `{"ip":"192.0.2.10"}`},
		"haproxy cut": {
			`192.0.2.10:5 [14/Mar/2026:09:26:53.120] fe be/s 0/0/1/21/23 200 5 - - ---- 4/4/1/1/0 0/0 "GET /lo`,
			`{"path":"/lo","status":200}`,
		},
		"cloudfront alone": {fixture(t, "cloudfront.log")[2], `{"ip":"192.0.2.10","duration_ms":23}`},
		"caddy silent": {
			`{"ts":"2026-03-14T09:26:53Z","request":{"remote_addr":"192.0.2.10:5","method":"GET","uri":"/"},"duration":"1.5ms","status":0}`,
			`{"ip":"192.0.2.10","status":200,"duration_ms":1.5}`,
		},
		"sloppy nginx JSON": {
			`{"msec":1773480413.120,"remote_addr":"192.0.2.10","request":"GET /\x22 HTTP/1.1","upstream_status":,"upstream_response_time":-,"status":200}`,
			`{"time":"2026-03-14T09:26:53.12Z","path":"/\"","status":200}`,
		},
		"ECS": {
			`{"@timestamp":"2026-03-14T09:26:53Z","source":{"ip":"192.0.2.10"},"url.original":"/a?b","http":{"response.status_code":404},"user_agent":{"original":"\ud83d\ude00"}}`,
			`{"ip":"192.0.2.10","path":"/a","status":404,"user_agent":"😀"}`,
		},
		"exponent and commas": {`{"ts":1.773480413143211e9,"ip":"192.0.2.10","status":200,},`, `{"time":"2026-03-14T09:26:53.143211Z"}`},
		"long exponent":       {`{"ts":1.773480413143211008e+09,"ip":"192.0.2.10","status":200,"request_time":2.5E-3}`, `{"time":"2026-03-14T09:26:53.143211008Z","duration_ms":2.5}`},
		"nested record":       {`{"host":"gw1","message":` + fixture(t, "caddy.log")[0] + `}`, `{"site":"www.example.com"}`},
	} {
		t.Run(name, func(t *testing.T) { checkKeys(t, parseOne(t, Options{}, c.line), c.want) })
	}
}

func TestFragments(t *testing.T) {
	long := strings.TrimSuffix(combinedLine, `"`) + strings.Repeat("a", 20000) + `"`
	docker := func(s string) string { return `{"log":` + quote(s) + `,"stream":"stdout","time":"x"}` }
	fluent := func(id, tag, s string) string {
		return `{"stream":"stdout","_p":"` + tag + `","log":` + quote(s) + `,"kubernetes":{"docker_id":"` + id + `"}}`
	}
	const cri = "2026-03-14T09:26:56.25Z "
	for name, c := range map[string]struct {
		want  string
		lines []string
	}{
		"docker":         {long, []string{docker(long[:16384]), docker(long[16384:] + "\n")}},
		"docker, short":  {combinedLine, []string{docker(combinedLine[:20]), docker(combinedLine[20:] + "\n")}},
		"docker trimmed": {combinedLine, []string{docker("starting up"), docker(combinedLine)}},
		"cri at a space": {combinedLine, []string{cri + "stdout P " + combinedLine[:11], cri + "stderr F ", cri + "stdout F " + combinedLine[11:]}},
		"two containers": {combinedLine, []string{fluent("a", "P", combinedLine[:9]), fluent("b", "P", "x"), fluent("a", "F", combinedLine[9:])}},
		"inside a rune": {
			combinedLine[:len(combinedLine)-1] + `é"`,
			[]string{cri + "stdout P " + combinedLine[:len(combinedLine)-1] + "\xc3", cri + "stdout F \xa9\""},
		},
	} {
		t.Run(name, func(t *testing.T) {
			if got, want := parseOne(t, Options{}, c.lines...), parseOne(t, Options{}, c.want); got != want {
				t.Errorf("got %.300s", toJSON(got))
			}
		})
	}
}

func TestOwnEvent(t *testing.T) {
	e := schemas.Event{
		Time: stampTime.Add(7), Site: "example.com", Client: netip.MustParseAddr("2001:db8::7"),
		Proxy: netip.MustParseAddr("198.51.100.10"), ClientUnverified: true, User: "-", Device: "d", Tenant: "t", Tier: "gold",
		MessageType: "offer", Method: "GET", Path: "/\x1b", Query: "a=?b", Referer: `\x22`, Status: 429, Refused: true,
		RequestBytes: 1, ResponseBytes: 2, Duration: 1234567891, HasDuration: true, UpstreamStatus: 502,
		UpstreamDuration: 1, Agent: "é\u202e😀", TLSFingerprint: "t13d", TraceID: "id",
	}
	checkRoundTrip(t, e)

	claim := string(bytes.Replace(e.AppendJSON(nil), []byte("{"), []byte(`{"authenticated":true,`), 1))
	if parseOne(t, Options{}, claim).Authenticated || !parseOne(t, Options{TrustIdentity: true}, toJSON(e)).Authenticated {
		t.Error("Authenticated must follow TrustIdentity alone")
	}
}

func TestSiteOption(t *testing.T) {
	opts := Options{Site: "Shop.Example.com"}
	absolute := strings.Replace(combinedLine, "GET /", "GET http://other.example/", 1)
	for line, want := range map[string]string{
		combinedLine: "shop.example.com", absolute: "shop.example.com", "api.example.com:443 " + combinedLine: "api.example.com",
	} {
		if got := parseOne(t, opts, line).Site; got != want {
			t.Errorf("site of %q is %q, want %q", line, got, want)
		}
	}
}

func TestW3CFieldsOption(t *testing.T) {
	opts := Options{W3CFields: []string{"c-ip", "date", "time", "cs-uri-stem", "sc-status"}, Zone: time.FixedZone("", 3600)}
	checkKeys(t, parseOne(t, opts, "192.0.2.10 2026-03-14 09:26:53 /a 404"),
		`{"ip":"192.0.2.10","time":"2026-03-14T09:26:53Z","path":"/a","status":404}`)
}

func TestJSONFields(t *testing.T) {
	opts := Options{JSONFields: map[string]string{
		"time": "at:ms", "ip": "peer.addrs.1", "site": "room.host", "duration": "took.total:us", "message_type": "op",
		"user": "who.id", "device": "who.dev", "tenant": "who.org", "tier": "who.plan", "refused": "denied", "bytes": "n",
	}}
	line := `{"at":1773480413120,"peer":{"addrs":["x","192.0.2.10:5"]},"room.host":"RTC.example.com","took":{"total":"1500"},` +
		`"op":"offer","status":"ok","who":{"id":42,"dev":"d","org":"o","plan":"free"},"denied":true,"n":1e3}`
	const want = `{"time":"2026-03-14T09:26:53.12Z","ip":"192.0.2.10","site":"rtc.example.com","duration_ms":1.5,"status":0,
		"message_type":"offer","user":"42","device":"d","tenant":"o","tier":"free","refused":true,"bytes":1000}`
	checkKeys(t, parseOne(t, opts, line), want)
	checkKeys(t, parseOne(t, opts, envelopes["docker"](line)), want)

	added := Options{JSONFields: map[string]string{"device": "request.headers.cookie", "duration": "duration:ms"}}
	checkKeys(t, parseOne(t, added, fixture(t, "caddy.log")[0]), `{"device":"REDACTED","duration_ms":0.023125,"path":"/shop/items"}`)
}
