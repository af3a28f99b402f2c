package format

import (
	"cmp"
	"strings"

	"github.com/levee/levee/internal/collector/internal/jsonscan"
	"github.com/levee/levee/internal/collector/internal/scan"
	"github.com/levee/levee/schemas"
)

// readJSON reads an object, which is an access record or an envelope.
func (p *Parser) readJSON(line string) error {
	if p.json == nil {
		p.json = builtinTables()
	}
	if err := p.scanner.Scan(line, &p.json.keys); err != nil {
		return err
	}
	k := p.bindJSON(p.scanner.Hits, strings.IndexByte(line, '\\') >= 0)
	if k == leveeEvent {
		if version, _ := scan.Scaled(p.scanner.Text(p.roles()[roleVersion]), 10); version != 10*schemas.EventVersion {
			return schemas.ErrEventVersion
		}
		return p.emitRecord(k)
	}
	// A record's own fields come first, so that a client's text under "message" cannot pose as a line.
	if p.hasClient() && (p.hasRequest() || p.json.maps(fieldIP)) {
		return p.emitRecord(k)
	}
	roles := p.roles()
	if roles[roleResourceLogs] != "" {
		return p.readOTLP(roles[roleResourceLogs])
	}
	if wrapped, err := p.unwrapJSON(line, &roles); wrapped {
		return err
	}
	switch {
	case p.json.maps(fieldIP):
		return errMappedClient
	case !p.hasClient():
		return errJSONShape
	case p.record.has(fieldPath):
		return p.emitRecord(k)
	}
	return errNoRequest
}

// roles gives what the latest scan found of an envelope.
func (p *Parser) roles() (roles [roleCount]string) {
	for _, hit := range p.scanner.Hits {
		if r := p.json.roles[hit.Slot]; r != roleNone {
			roles[r] = hit.Raw
		}
	}
	return roles
}

// bindJSON puts hits into p.record, and returns their format.
func (p *Parser) bindJSON(hits []jsonscan.Hit, escaped bool) kind {
	t, r := p.json, &p.record
	shape := uint8(len(jsonShapes) - 1)
	for _, hit := range hits {
		shape = min(shape, t.markers[hit.Slot])
	}
	k, bindings := jsonShapes[shape].kind, t.bindings[shape]

	r.reset()
	for _, hit := range hits {
		switch b, raw := bindings[hit.Slot], hit.Raw; {
		case b.rank <= r.ranks[b.field]:
		case !escaped && len(raw) > len(`"-"`) && raw[0] == '"':
			r.offer(b, raw[1:len(raw)-1])
		case raw != "" && scan.IsDigit(raw[0]):
			r.offer(b, raw)
		default:
			p.offerJSON(b, raw, k)
		}
	}
	if k == leveeEvent {
		return k
	}
	if k == caddy {
		p.bindCaddyPeer(hits)
	}
	// Some call the target "request".
	if request := r.get(fieldRequest); strings.HasPrefix(request, "/") {
		r.offer(binding{field: fieldPath, rank: 1}, request)
	}
	if t.user == nil {
		return k
	}
	p.bindUserFields(hits, k)
	if k == nginxJSON {
		return jsonFields
	}
	return k
}

func (p *Parser) bindUserFields(hits []jsonscan.Hit, k kind) {
	t, r := p.json, &p.record
	// What was only guessed must not spoil a line that the operator has described.
	if _, err := parseStatus(r.get(fieldStatus)); err != nil {
		r.ranks[fieldStatus] = 0
	}
	if t.maps(fieldPath) && !t.maps(fieldRequest) {
		r.ranks[fieldRequest] = 0
	}
	for _, u := range t.user {
		for _, hit := range hits {
			if hit.Slot == u.slot {
				p.offerJSON(u.binding, hit.Raw, k)
			}
		}
	}
}

func (p *Parser) offerJSON(b binding, raw string, k kind) {
	switch r := &p.record; {
	case raw != "" && raw[0] == '{':
	case b.field == fieldForwarded || b.field == fieldIP:
		r.offer(b, p.scanner.List(raw))
	case k == leveeEvent:
		r.offer(b, p.scanner.Text(raw))
	default:
		r.offer(b, present(p.scanner.Text(raw)))
	}
}

// bindCaddyPeer notes remote_ip, which is a proxy when Caddy's own trusted_proxies led it to another client_ip.
func (p *Parser) bindCaddyPeer(hits []jsonscan.Hit) {
	for _, hit := range hits {
		if hit.Slot == p.json.caddyPeer {
			if peer := p.scanner.Text(hit.Raw); peer != p.record.get(fieldIP) {
				p.record.offer(binding{field: fieldProxy, rank: rankGateway}, peer)
			}
		}
	}
}

func (p *Parser) hasClient() bool {
	r := &p.record
	return r.has(fieldIP) || !p.json.maps(fieldIP) && (r.has(fieldForwarded) || r.has(fieldClaimed))
}

func (p *Parser) hasRequest() bool {
	r := &p.record
	return r.has(fieldStatus) || r.has(fieldMethod) || r.has(fieldRequest) || r.has(fieldMessageType)
}

func (p *Parser) emitRecord(k kind) error {
	e := p.newEvent()
	err := p.fill(e)
	if err == nil && k == istioJSON && e.Method == "" && e.Status == 0 {
		err = errNotHTTP
	}
	if k == leveeEvent {
		p.fillGate(e)
	}
	if k == caddy && e.Status == 0 && p.record.has(fieldStatus) {
		e.Status = 200 // No handler wrote anything, so Go's server answered by itself.
	}
	if p.template != nil && k != leveeEvent {
		err = errNoMatch
	}
	return p.finish(e, k, err)
}

// readArray reads a batch of records, as APISIX and HTTP shippers send them.
func (p *Parser) readArray(line string) error {
	if err := p.scanner.Scan(line, nil); err != nil {
		return err
	}
	var first error
	for element := range jsonscan.Elements(line) {
		if element[0] == '"' {
			element = p.scanner.Text(element)
		}
		first = cmp.Or(first, p.readWrapped(none, element))
	}
	return first
}
