package format

import (
	"strings"
	"sync"
	"time"

	"github.com/levee/levee/internal/collector/internal/scan"
	"github.com/levee/levee/schemas"
)

const (
	maxColumns = 256
	// iisDefault is assumed only when asked for, since a wrong guess would swap server and client.
	iisDefault = "date time s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip cs(User-Agent) " +
		"cs(Referer) sc-status sc-substatus sc-win32-status time-taken"
)

// w3cLayout is a field list of the W3C extended log format.
type w3cLayout struct {
	columns    []binding
	cloudFront bool
}

// cloudFrontLayout is fixed, and only ever grows at its end, so its lines need no header.
var cloudFrontLayout = sync.OnceValue(func() *w3cLayout {
	return newW3CLayout("date time x-edge-location sc-bytes c-ip cs-method cs(Host) cs-uri-stem sc-status " +
		"cs(Referer) cs(User-Agent) cs-uri-query cs(Cookie) x-edge-result-type x-edge-request-id x-host-header " +
		"cs-protocol cs-bytes time-taken x-forwarded-for")
})

var w3cBindings = sync.OnceValue(func() map[string]binding { return w3cColumns.bindings(rankGateway) })

// newW3CLayout returns nil if the list lacks what an event needs.
func newW3CLayout(list string) *w3cLayout {
	layout := &w3cLayout{}
	var has [fieldCount]bool
	for name := range strings.FieldsSeq(strings.ToLower(list)) {
		if len(layout.columns) == maxColumns {
			return nil
		}
		b := w3cBindings()[name]
		layout.columns, has[b.field] = append(layout.columns, b), true
		layout.cloudFront = layout.cloudFront || strings.HasPrefix(name, "x-edge-")
	}
	if !has[fieldDate] || !has[fieldTime] || !has[fieldIP] {
		return nil
	}
	return layout
}

func (p *Parser) readComment(line string) error {
	const directive = "#Fields:"
	if p.spill.forgeable || len(line) < len(directive) || !strings.EqualFold(line[:len(directive)], directive) {
		return nil
	}
	if p.w3c = newW3CLayout(line[len(directive):]); p.w3c == nil {
		return errFieldList
	}
	return nil
}

func startsWithDate(line string) bool {
	return len(line) > 20 && line[4] == '-' && line[13] == ':' && (line[10] == ' ' || line[10] == '\t')
}

func (p *Parser) parseW3C(line string, e *schemas.Event) (kind, error) {
	layout := p.w3c
	if layout == nil {
		if strings.Count(line, "\t") < len(cloudFrontLayout().columns)-1 {
			return none, errNoFields
		}
		layout = cloudFrontLayout()
	}
	r := &p.record
	r.reset()
	tabs := strings.Count(line, "\t") >= len(layout.columns)-1
	for _, b := range layout.columns {
		if line == "" {
			return none, errFieldCount
		}
		var value string
		if tabs {
			value, line, _ = strings.Cut(line, "\t")
		} else {
			// Quotes mean nothing here. If they did, a client could shift the columns.
			value, line = scan.Word(line)
			line = scan.SkipSpace(line)
		}
		r.offer(b, present(value))
	}
	if line != "" && !layout.cloudFront {
		return none, errFieldCount
	}
	if layout.cloudFront || strings.Contains(r.get(fieldDuration), ".") {
		r.units[fieldDuration] = time.Second
	}
	if !layout.cloudFront {
		r.values[fieldAgent] = strings.ReplaceAll(r.get(fieldAgent), "+", " ")
		r.values[fieldForwarded] = strings.ReplaceAll(r.get(fieldForwarded), "+", " ")
		return w3c, p.fill(e)
	}
	agent := r.get(fieldAgent)
	if strings.Contains(agent, "%2520") { // Older logs encode twice.
		agent = p.unescaper.UnescapeHex(agent, "%")
	}
	r.values[fieldAgent] = p.unescaper.UnescapeHex(agent, "%")
	r.values[fieldForwarded] = p.unescaper.UnescapeHex(r.get(fieldForwarded), "%")
	return cloudFront, p.fill(e)
}
