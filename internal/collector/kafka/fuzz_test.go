package kafka

import (
	"strings"
	"testing"

	"github.com/levee/levee/internal/collector"
)

// FuzzRecords packs any lines as a shipper does, and reads the records back.
func FuzzRecords(f *testing.F) {
	f.Add(logLines(0, 2))
	f.Add(criStamp + "stdout P " + lineAt(second(0), 0)[:20] + "\n" + criStamp + "stderr F x\n" + criStamp + "stdout F " + lineAt(second(0), 0)[20:])
	f.Add(`{"log":"a\n","stream":"stdout"}` + "\n#Fields: date time c-ip\n2024-03-14 09:00:00 192.0.2.1")
	f.Add("[\n" + `{"levee":1,"time":"2026-03-14T09:26:53Z","ip":"192.0.2.1","status":200}` + "\n]")
	f.Fuzz(func(t *testing.T, text string) {
		var p packer
		var counts Shipped
		size := 0
		for line := range strings.SplitSeq(text, "\n") {
			if p.add("log", "", line, &counts); strings.TrimSpace(line) != "" && line[0] != '#' {
				size += len(line) + 1
			}
		}
		for _, held := range p.Held {
			size -= len(held.Text)
		}
		parser, err := NewParser(collector.Options{})
		must(t, err)
		for _, record := range p.take() {
			size -= len(record) + 1
			parser.Parse(record, nil, func(string, error) {})
		}
		if size != 0 && len(text) <= collector.MaxLineBytes {
			t.Errorf("%d bytes were lost", size)
		}
		skipped := 0
		if _, lines := parser.Parse(text, nil, func(string, error) { skipped++ }); max(lines, skipped) > strings.Count(text, "\n")+1 && len(text) <= collector.MaxLineBytes {
			t.Errorf("as one record it has %d lines, and %d are skipped", lines, skipped)
		}
	})
}
