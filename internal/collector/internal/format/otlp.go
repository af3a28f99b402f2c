package format

import (
	"cmp"
	"sync"

	"github.com/levee/levee/internal/collector/internal/jsonscan"
)

// otlpTable holds the keys of every level of OpenTelemetry's JSON.
type otlpTable struct {
	keys                                        jsonscan.Keys
	scopeLogs, logRecords, attributes           int
	bodyText, bodyPairs, key, value, arrayValue int
}

var otlpKeys = sync.OnceValue(func() *otlpTable {
	t := &otlpTable{}
	t.scopeLogs, t.logRecords, t.attributes = t.keys.Add("scopeLogs"), t.keys.Add("logRecords"), t.keys.Add("attributes")
	t.bodyText, t.bodyPairs = t.keys.Add("body.stringValue"), t.keys.Add("body.kvlistValue.values")
	t.key = t.keys.Add("key")
	t.arrayValue = t.keys.Add("value.arrayValue.values.0.stringValue")
	for _, name := range []string{"stringValue", "intValue", "doubleValue", "boolValue"} {
		t.value = t.keys.Add("value." + name)
	}
	return t
})

// readOTLP reads every record of an export request.
func (p *Parser) readOTLP(resourceLogs string) error {
	t := otlpKeys()
	var first error
	for resource := range jsonscan.Elements(resourceLogs) {
		for scope := range jsonscan.Elements(p.otlpMember(resource, t.scopeLogs)) {
			for logRecord := range jsonscan.Elements(p.otlpMember(scope, t.logRecords)) {
				first = cmp.Or(first, p.readLogRecord(logRecord))
			}
		}
	}
	return first
}

func (p *Parser) otlpMember(object string, slot int) string {
	_ = p.scanner.Scan(object, &otlpKeys().keys) // The whole line has passed.
	return p.rawAt(slot)
}

func (p *Parser) rawAt(slot int) string {
	for _, hit := range p.scanner.Hits {
		if hit.Slot == slot {
			return hit.Raw
		}
	}
	return ""
}

// readLogRecord reads a request from a record's attributes, or else the line in its body.
func (p *Parser) readLogRecord(logRecord string) error {
	t := otlpKeys()
	attributes := p.otlpMember(logRecord, t.attributes)
	bodyText, bodyPairs := p.rawAt(t.bodyText), p.rawAt(t.bodyPairs)

	// The record's own keys give its time and trace id.
	_ = p.scanner.Scan(logRecord, &p.json.keys)
	p.attributes = append(p.attributes[:0], p.scanner.Hits...)
	for _, pairs := range [...]string{attributes, bodyPairs} {
		for pair := range jsonscan.Elements(pairs) {
			slot := p.json.keys.Slot(p.scanner.Text(p.otlpMember(pair, t.key)))
			for _, hit := range p.scanner.Hits {
				if slot != 0 && hit.Slot >= t.arrayValue && hit.Slot <= t.value {
					p.attributes = append(p.attributes, jsonscan.Hit{Slot: slot, Raw: hit.Raw})
				}
			}
		}
	}
	p.bindJSON(p.attributes, true)
	switch {
	case p.hasClient() && p.hasRequest():
		return p.emitRecord(otlp)
	case bodyText == "":
		return errJSONShape
	}
	return p.readWrapped(otlp, p.scanner.Text(bodyText))
}
