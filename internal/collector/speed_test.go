package collector

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/levee/levee/schemas"
)

var speedCases = []struct {
	name, fixture string
	line          int
	opts          Options
}{
	{name: "combined", fixture: "nginx-combined"},
	{name: "combined IPv6", fixture: "nginx-combined", line: 1},
	{name: "main behind a proxy", fixture: "nginx-main", line: 1, opts: trusting("2001:db8::/32")},
	{name: "log_format", fixture: "nginx-combined", opts: Options{LogFormat: combinedFormat}},
	{name: "ingress-nginx", fixture: "ingress-nginx"},
	{name: "cri", fixture: "cri"},
	{name: "haproxy", fixture: "haproxy"},
	{name: "envoy", fixture: "envoy"},
	{name: "aws-alb", fixture: "aws-alb"},
	{name: "json", fixture: "nginx-json"},
	{name: "caddy", fixture: "caddy"},
	{name: "istio-json", fixture: "istio-json"},
	{name: "cloudflare", fixture: "cloudflare"},
	{name: "traefik-json", fixture: "traefik-json"},
	{name: "kong", fixture: "kong"},
	{name: "rsyslog", fixture: "rsyslog"},
	{name: "docker", fixture: "docker-json-file"},
	{name: "filebeat", fixture: "filebeat"},
	{name: "fluent-bit", fixture: "fluent-bit"},
	{name: "vector", fixture: "vector"},
}

// eachSpeedCase also gives levee's own event, and a line with escapes.
func eachSpeedCase(tb testing.TB, each func(name string, opts Options, line string)) {
	for _, c := range speedCases {
		each(c.name, c.opts, fixture(tb, c.fixture+".log")[c.line])
	}
	each("levee", Options{}, toJSON(parseOne(tb, Options{}, combinedLine)))
	each("escapes", Options{}, strings.TrimSuffix(combinedLine, `"`)+`\x22"`)
}

// Unescaped text takes a chunk of memory for dozens of lines, which AllocsPerRun rounds down.
func TestParseDoesNotAllocate(t *testing.T) {
	eachSpeedCase(t, func(name string, opts Options, line string) {
		p, events := newParser(t, opts), make([]schemas.Event, 0, 1)
		if n := testing.AllocsPerRun(20, func() { events, _ = p.Parse(line, events[:0]) }); n != 0 || len(events) != 1 {
			t.Errorf("%s: %v allocations for %d events", name, n, len(events))
		}
	})
}

func TestUnescapedTextOutlivesLaterLines(t *testing.T) {
	var lines []string
	agent := func(i int) string { return fmt.Sprintf(`"%d"%s`, i, strings.Repeat("x", i*i)) }
	for i := range 200 {
		lines = append(lines, envelopes["docker"](`192.0.2.10 - - `+stamp+` "GET / HTTP/1.1" 200 1 "-" "`+nginxEscape(agent(i%100))+`"`))
	}
	events := parseAll(t, Options{}, lines...)
	for i := range lines {
		if events[i].Agent != agent(i%100) {
			t.Fatalf("line %d has the agent %.40q", i, events[i].Agent)
		}
	}
}

func BenchmarkParse(b *testing.B) {
	eachSpeedCase(b, func(name string, opts Options, line string) {
		b.Run(name, func(b *testing.B) {
			p, events := newParser(b, opts), make([]schemas.Event, 0, 1)
			b.SetBytes(int64(len(line)))
			b.ReportAllocs()
			for b.Loop() {
				if _, err := p.Parse(line, events); err != nil {
					b.Fatal(err)
				}
			}
		})
	})
}

func BenchmarkReadFiles(b *testing.B) {
	const lines = 100000
	text := bytes.ReplaceAll(logAt(series(0, 1, lines)...), []byte("curl"), bytes.Repeat([]byte("Mozilla/5.0 "), 9))
	var asJSON []byte
	for _, e := range parseAll(b, Options{}, strings.Split(string(text), "\n")...) {
		asJSON = append(e.AppendJSON(asJSON), '\n')
	}
	var parts []string
	for i := range 10 {
		parts = append(parts, writeFile(b, fmt.Sprint(i), logAt(series(i, 10, lines/10)...)))
	}
	for _, c := range []struct {
		name  string
		files []string
	}{
		{"text", []string{writeFile(b, "text", text)}}, {"gzip", []string{writeFile(b, "gzip", gzipped(text))}},
		{"json", []string{writeFile(b, "json", asJSON)}}, {"ten merged", parts},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				if _, err := ReadFiles(b.Context(), c.files, nil, Options{}, func(*Batch) error { return nil }); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/lines, "ns/line")
		})
	}
}
