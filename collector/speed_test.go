package collector

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/levee/levee/schemas"
)

// speedCases are the formats whose usual line needs no escapes undone.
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
}

func TestParseDoesNotAllocate(t *testing.T) {
	for _, c := range speedCases {
		p, line := newParser(t, c.opts), fixture(t, c.fixture+".log")[c.line]
		events := make([]schemas.Event, 0, 1)
		if n := testing.AllocsPerRun(20, func() { events, _ = p.Parse(line, events[:0]) }); n != 0 || len(events) != 1 {
			t.Errorf("%s: %v allocations for %d events", c.name, n, len(events))
		}
	}
}

func BenchmarkParse(b *testing.B) {
	run := func(name string, opts Options, line string) {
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
	}
	for _, c := range speedCases {
		run(c.name, c.opts, fixture(b, c.fixture+".log")[c.line])
	}
	run("docker", Options{}, fixture(b, "docker-json-file.log")[0])
	run("levee", Options{}, toJSON(parseOne(b, Options{}, fixture(b, "nginx-combined.log")[0])))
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
