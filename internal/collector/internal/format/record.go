package format

import (
	"cmp"
	"strings"
	"time"

	"github.com/levee/levee/internal/collector/internal/scan"
	"github.com/levee/levee/internal/forwarded"
	"github.com/levee/levee/schemas"
)

// field is a meaning that a JSON key, an nginx variable or a W3C column can have.
type field uint8

const (
	fieldNone field = iota
	fieldTime
	fieldIP
	fieldForwarded
	fieldSite
	fieldUser
	fieldDevice
	fieldTenant
	fieldTier
	fieldMessageType
	fieldRequest
	fieldMethod
	fieldPath
	fieldQuery
	fieldReferer
	fieldStatus
	fieldRefused
	fieldRequestBytes
	fieldBytes
	fieldDuration
	fieldUpstreamStatus
	fieldUpstreamDuration
	fieldAgent
	fieldFingerprint
	fieldTraceID

	// Users cannot map these.
	fieldDate       // when fieldTime is only the time of day
	fieldEndTime    // gives the duration
	fieldProxy      // the peer, where the gateway itself looked behind it
	fieldClaimed    // a forwarded list that the gateway reports as the client
	fieldUnverified // Event.ClientUnverified
	fieldGate       // This and the rest come only from levee's own event.
	fieldPass
	fieldDecision
	fieldDeliberate
	fieldNote
	fieldExcessSYNs
	fieldWholeNetwork
	fieldNotice
	fieldNoticeSummary
	fieldCount
)

// fieldNames are the names in Options.JSONFields and, after "levee_", in variables and keys.
var fieldNames = [fieldDate]string{
	fieldTime: "time", fieldIP: "ip", fieldForwarded: "forwarded_for", fieldSite: "site",
	fieldUser: "user", fieldDevice: "device", fieldTenant: "tenant", fieldTier: "tier",
	fieldMessageType: "message_type", fieldRequest: "request", fieldMethod: "method", fieldPath: "path",
	fieldQuery: "query", fieldReferer: "referer", fieldStatus: "status", fieldRefused: "refused",
	fieldRequestBytes: "request_bytes", fieldBytes: "bytes", fieldDuration: "duration",
	fieldUpstreamStatus: "upstream_status", fieldUpstreamDuration: "upstream_duration",
	fieldAgent: "user_agent", fieldFingerprint: "tls_fingerprint", fieldTraceID: "trace_id",
}

// binding gives a source value its meaning. Of several for one field, the highest rank wins.
type binding struct {
	field field
	rank  uint16 // never 0
	unit  time.Duration
}

// record collects the text of one line's fields.
type record struct {
	ranks  [fieldCount]uint16
	values [fieldCount]string
	units  [fieldCount]time.Duration
}

func (r *record) reset() { r.ranks = [fieldCount]uint16{} }

// offer stores a value unless a better one is there. A missing value yields to a worse one, except for
// addresses: leaving one header out must not make another count.
func (r *record) offer(b binding, value string) {
	if b.rank > r.ranks[b.field] && (value != "" || b.field == fieldIP || b.field == fieldForwarded) {
		r.ranks[b.field], r.values[b.field], r.units[b.field] = b.rank, value, b.unit
	}
}

func (r *record) has(f field) bool { return r.ranks[f] != 0 }

func (r *record) get(f field) string {
	if r.ranks[f] == 0 {
		return ""
	}
	return r.values[f]
}

// fill makes an event of p.record.
func (p *Parser) fill(e *schemas.Event) error {
	r := &p.record
	if err := p.fillClient(e); err != nil {
		return err
	}
	if err := p.fillTimes(e); err != nil {
		return err
	}
	if r.has(fieldStatus) {
		var err error
		if e.Status, err = parseStatus(r.get(fieldStatus)); err != nil {
			return err
		}
	}
	if r.has(fieldUpstreamStatus) {
		e.UpstreamStatus = lastStatus(r.get(fieldUpstreamStatus))
	}
	e.ResponseBytes, _ = scan.Count(r.get(fieldBytes))
	e.RequestBytes, _ = scan.Count(r.get(fieldRequestBytes))

	host := setRequest(e, r.get(fieldRequest))
	e.Method = cmp.Or(e.Method, r.get(fieldMethod))
	if e.Path == "" {
		host = setTarget(e, r.get(fieldPath))
	}
	e.Query = cmp.Or(e.Query, r.get(fieldQuery))
	if r.has(fieldSite) {
		e.Site = forwarded.Site(r.get(fieldSite))
	}
	p.setTargetSite(e, host)

	e.User, e.Device, e.Tenant, e.Tier = r.get(fieldUser), r.get(fieldDevice), r.get(fieldTenant), r.get(fieldTier)
	e.MessageType, e.Referer, e.Agent = r.get(fieldMessageType), r.get(fieldReferer), r.get(fieldAgent)
	e.TLSFingerprint, e.TraceID = r.get(fieldFingerprint), r.get(fieldTraceID)
	e.Refused = isSet(r.get(fieldRefused))
	return nil
}

// fillGate takes a gate's word from levee's own event, unless a client could have written the line.
func (p *Parser) fillGate(e *schemas.Event) {
	r := &p.record
	if e.Note = isSet(r.get(fieldNote)); p.spill.forgeable {
		return
	}
	if outcome := schemas.GateOutcome(r.get(fieldGate)); outcome.Known() {
		e.Gate = outcome
	}
	e.Pass, e.Decision, e.Deliberate = r.get(fieldPass), r.get(fieldDecision), isSet(r.get(fieldDeliberate))
	e.ExcessSYNs, _ = scan.Count(r.get(fieldExcessSYNs))
	e.WholeNetwork = isSet(r.get(fieldWholeNetwork))
	e.Notice = schemas.Notice{Rule: r.get(fieldNotice), Summary: r.get(fieldNoticeSummary)}
}

func (p *Parser) fillClient(e *schemas.Event) error {
	r := &p.record
	list := r.get(fieldForwarded)
	if !r.has(fieldIP) {
		return p.setFromList(e, cmp.Or(r.get(fieldClaimed), list))
	}
	if err := p.setPeer(e, r.get(fieldIP)); err != nil {
		return err
	}
	if r.has(fieldProxy) {
		if proxy, ok := forwarded.Address(r.get(fieldProxy)); ok && proxy != e.Client {
			e.Proxy = proxy
		}
	}
	e.ClientUnverified = e.ClientUnverified || isSet(r.get(fieldUnverified))

	if claimed := r.get(fieldClaimed); claimed != "" {
		last, _ := forwarded.LastHop(claimed)
		if addr, ok := forwarded.Address(last); ok && addr != e.Client {
			if !p.proxies.Contain(e.Client) {
				// The gateway believed this peer, perhaps because it believes everyone.
				return p.setFromList(e, claimed)
			}
			list = claimed
		}
	}
	p.follow(e, list)
	return nil
}

func (p *Parser) fillTimes(e *schemas.Event) error {
	r := &p.record
	var ok bool
	if r.has(fieldDate) {
		e.Time, ok = p.utcClock.DateAndTime(r.get(fieldDate), r.get(fieldTime))
	} else {
		e.Time, ok = p.clock.Time(r.get(fieldTime), r.units[fieldTime])
	}
	if !ok {
		return errTime
	}
	if r.has(fieldDuration) {
		e.Duration, e.HasDuration = scan.Duration(r.get(fieldDuration), r.units[fieldDuration])
	} else if r.has(fieldEndTime) {
		if end, ok := p.clock.Time(r.get(fieldEndTime), 0); ok && !end.Before(e.Time) {
			e.Duration, e.HasDuration = end.Sub(e.Time), true
		}
	}
	if r.has(fieldUpstreamDuration) {
		e.UpstreamDuration, _ = scan.Duration(r.get(fieldUpstreamDuration), r.units[fieldUpstreamDuration])
	}
	return nil
}

// isSet reads a flag, which may also be a verdict such as "ban".
func isSet(s string) bool {
	if s == "" {
		return false
	}
	for _, no := range [...]string{"0", "-", "false", "no", "off", "allow"} {
		if strings.EqualFold(s, no) {
			return false
		}
	}
	return true
}
