package kafka

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/levee/levee/internal/collector"
	"github.com/levee/levee/internal/collector/internal/format"
	"github.com/levee/levee/schemas"
)

const gateEventPrefix = `{"levee":`

// Parser reads the records of one partition, in their order.
type Parser struct {
	lines *format.Parser
	// gates reads the events that levee's gates write, whatever format the logs beside them are fixed to.
	gates *format.Parser
	// fields is the #Fields line that it saw last.
	fields string
}

// NewParser checks the options.
func NewParser(input collector.Options) (*Parser, error) {
	lines, err := format.New(input)
	if err != nil {
		return nil, err
	}
	gates, err := format.New(format.Options{TrustedProxies: input.TrustedProxies, TrustIdentity: input.TrustIdentity, Site: input.Site})
	return &Parser{lines: lines, gates: gates}, err
}

// Parse appends a record's events and counts its lines. It calls skip for each line that cannot be read.
func (p *Parser) Parse(record string, events []schemas.Event, skip func(line string, cause error)) (_ []schemas.Event, lines int) {
	parser := p.lines
	if strings.HasPrefix(record, gateEventPrefix) && !strings.Contains(record, "\n") {
		parser = p.gates
	}
	for rest := asLines(record); rest != ""; {
		line := rest
		if end := strings.IndexByte(rest, '\n'); end >= 0 {
			line = rest[:end+1]
		}
		rest = rest[len(line):]
		// A shipped W3C line has its header in front, which is no line of the log.
		switch {
		case !strings.HasPrefix(line, fieldsPrefix):
			lines++
		case line == p.fields:
			continue
		default:
			p.fields = strings.Clone(line)
		}
		var err error
		if events, err = parser.Parse(line, events); err != nil {
			skip(line, err)
		}
	}
	return events, lines
}

// Format describes the format of the latest line of a gateway, or else of a gate.
func (p *Parser) Format() string { return cmp.Or(p.lines.Format(), p.gates.Format()) }

// Unfinished reports whether the records so far end within a container's fragmented line.
func (p *Parser) Unfinished() bool { return p.lines.Unfinished() }

// asLines gives a record as lines. JSON that is spread over lines becomes one, and an array that is too long for a line,
// as APISIX's can be, becomes a line for each element.
func asLines(value string) string {
	text := strings.TrimSpace(value)
	if text == "" || text[0] != '{' && text[0] != '[' || len(text) <= collector.MaxLineBytes && !strings.Contains(text, "\n") {
		return value
	}
	var compact bytes.Buffer
	if json.Compact(&compact, []byte(text)) != nil {
		return value
	}
	var elements []json.RawMessage
	if compact.Len() <= collector.MaxLineBytes || json.Unmarshal(compact.Bytes(), &elements) != nil {
		return compact.String()
	}
	var lines strings.Builder
	for _, element := range elements {
		lines.Write(element)
		lines.WriteByte('\n')
	}
	return lines.String()
}

// DueTime says when the first of a partition's events takes its turn: at its own time, unless most of those after it
// are earlier. Then its date is wrong, and must not hold up its partition until the others have ended.
func DueTime[Event any](events []Event, timeOf func(*Event) time.Time) time.Time {
	times := make([]time.Time, min(len(events), lookahead))
	for i := range times {
		times[i] = timeOf(&events[i])
	}
	own := times[0]
	if slices.SortFunc(times, time.Time.Compare); own.After(times[(len(times)-1)/2]) {
		return times[0]
	}
	return own
}
