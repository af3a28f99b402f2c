package collector

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/levee/levee/schemas"
)

// checkStream parses any text, and checks what every event promises.
func checkStream(t *testing.T, p *Parser, text string) {
	for line := range strings.SplitSeq(text, "\n") {
		events, err := p.Parse(line, nil)
		if err != nil && strings.ContainsFunc(err.Error()+Sample(line), func(r rune) bool { return r < ' ' || r > '~' }) {
			t.Fatalf("unsafe for a terminal: %q, %q", err, Sample(line))
		}
		for _, e := range events {
			if e.Client.IsValid() == (e.ClientName != "") || e.Client.Is4In6() || e.Client.Zone() != "" ||
				e.Time.Year() < 1970 || e.Time.Year() > 2261 || e.Status < 0 || e.Status > 999 ||
				e.Duration < 0 || e.ResponseBytes < 0 || e.Authenticated || !utf8.ValidString(e.Path+e.Agent+e.User+e.Site) {
				t.Fatalf("broken event %#v", e)
			}
			checkRoundTrip(t, e)
		}
	}
}

// TestDamagedLines cuts each fixture at every byte, drops the byte, and puts a delimiter there.
func TestDamagedLines(t *testing.T) {
	for _, name := range fixtureNames(t) {
		p, templated := newParser(t, trusting("192.0.2.0/24")), newParser(t, Options{LogFormat: combinedFormat})
		for _, line := range fixture(t, name+".log") {
			for i := range min(len(line), 400) {
				for _, damaged := range []string{line[:i], line[i:], line[:i] + line[i+1:], line[:i] + damage[i%len(damage):][:1] + line[i:]} {
					if !strings.HasPrefix(line, "#") {
						checkStream(t, p, damaged)
						checkStream(t, templated, damaged)
					}
				}
			}
			checkStream(t, p, line)
		}
	}
}

const damage = " \"\\[]{},:-\t"

func fuzzFixtures(f *testing.F, opts Options, names ...string) {
	for _, name := range names {
		lines := fixture(f, name+".log")
		f.Add(strings.Join(lines, "\n"))
		for _, line := range lines {
			f.Add(line)
		}
	}
	f.Fuzz(func(t *testing.T, text string) { checkStream(t, newParser(t, opts), text) })
}

func FuzzCommonLogFormat(f *testing.F) {
	fuzzFixtures(f, trusting("192.0.2.0/24", "2001:db8::/32"), "nginx-combined", "nginx-main", "ingress-nginx",
		"apache-common", "apache-combined", "apache-vhost-combined", "traefik-clf")
}

func FuzzEnvoy(f *testing.F)   { fuzzFixtures(f, Options{}, "envoy", "istio-text") }
func FuzzHAProxy(f *testing.F) { fuzzFixtures(f, Options{}, "haproxy") }
func FuzzALB(f *testing.F)     { fuzzFixtures(f, Options{}, "aws-alb") }
func FuzzW3C(f *testing.F)     { fuzzFixtures(f, Options{}, "iis-w3c", "cloudfront") }

func FuzzJSON(f *testing.F) {
	f.Add(`{"ClientAddr":"a.example.com","ClientHost":"192.0.2.10","StartUTC":1773480413,"DownstreamStatus":200}`)
	fuzzFixtures(f, Options{}, "nginx-json", "caddy", "traefik-json", "istio-json", "kong", "apisix", "cloudflare")
}

func FuzzEnvelopes(f *testing.F) {
	for _, wrap := range envelopes {
		f.Add(wrap(combinedLine))
	}
	fuzzFixtures(f, Options{}, "cri-partial", "docker-json-file", "filebeat", "fluent-bit", "logstash-plain", "rsyslog", "otlp-json")
}

func FuzzJSONFields(f *testing.F) {
	f.Add("duration", "latencies.kong:us", fixture(f, "kong.log")[1])
	f.Add("ip", "a.0", `{"a":["192.0.2.10"],"time":1773480413}`)
	f.Fuzz(func(t *testing.T, name, path, text string) {
		if p, err := NewParser(Options{JSONFields: map[string]string{name: path}}); err == nil {
			checkStream(t, p, text)
		}
	})
}

func FuzzLogFormat(f *testing.F) {
	f.Add(combinedFormat, combinedLine)
	f.Add(`log_format a escape=none '$msec $a $remote_addr' " $http_x_forwarded_for $host$uri $upstream_status";`,
		"1773480413 x 192.0.2.10 203.0.113.9 h/p 502, 200")
	f.Fuzz(func(t *testing.T, format, text string) {
		if p, err := NewParser(Options{LogFormat: format}); err == nil {
			checkStream(t, p, text)
		}
	})
}

// FuzzClientText logs any user, request and agent as nginx would, and wants the same client, time and status back.
func FuzzClientText(f *testing.F) {
	f.Add("203.0.113.9 - - "+stamp, `GET /" 200 1 "`, "\\\n"+combinedLine)
	f.Fuzz(func(t *testing.T, user, request, agent string) {
		line := "2001:db8::7 - " + nginxEscape(user) + " " + stamp + ` "` + nginxEscape(request) + `" 418 1 "-" "` + nginxEscape(agent) + `"`
		if len(line) > MaxLineBytes/2 {
			t.Skip()
		}
		for _, opts := range []Options{{}, {LogFormat: combinedFormat}} {
			for _, e := range parseAll(t, opts, line, envelopes["rfc3164"](line), envelopes["logstash"](line), envelopes["docker"](line)) {
				if e.Client.String() != "2001:db8::7" || e.Time != stampTime || e.Status != 418 {
					t.Fatalf("%q gave %s", line, toJSON(e))
				}
			}
		}
	})
}

func nginxEscape(s string) string {
	var b []byte
	for _, c := range []byte(s) {
		if c < ' ' || c > '~' || c == '"' || c == '\\' {
			b = fmt.Appendf(b, `\x%02X`, c)
		} else {
			b = append(b, c)
		}
	}
	return string(b)
}

// FuzzReadFiles wants the same events however the bytes arrive.
func FuzzReadFiles(f *testing.F) {
	f.Add(logAt(0, 1))
	f.Add(gzipped(logAt(0, 1)))
	f.Add([]byte("\xff\xfea\x00\n\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		read := func(r io.Reader) []schemas.Event {
			var all Batch
			_, _ = ReadFiles(t.Context(), []string{"-"}, r, Options{}, gather(&all))
			return all.Events
		}
		whole, piecemeal := read(bytes.NewReader(data)), read(iotest.OneByteReader(bytes.NewReader(data)))
		// Whether a lone CR ends a line is decided on the first read that shows an ending.
		if !slices.Equal(whole, piecemeal) && !bytes.Contains(data, []byte("\r")) {
			t.Fatalf("%d events at once, %d piecemeal", len(whole), len(piecemeal))
		}
	})
}
