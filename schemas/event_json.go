package schemas

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// ErrEventVersion refuses an event whose "levee" key is not EventVersion.
var ErrEventVersion = errors.New(`event's "levee" version is not 1: a newer levee may have written it, so upgrade`)

// MarshalJSON writes levee's own event, which event.schema.json describes.
// Authenticated is left out, because only the reader's settings can grant it.
func (e Event) MarshalJSON() ([]byte, error) {
	return e.AppendJSON(make([]byte, 0, 512)), nil
}

// AppendJSON is MarshalJSON into a buffer. Control characters are escaped, so the result is safe for terminals.
func (e *Event) AppendJSON(b []byte) []byte {
	b = strconv.AppendInt(append(b, `{"levee":`...), EventVersion, 10)
	b = e.Time.UTC().AppendFormat(append(b, `,"time":"`...), time.RFC3339Nano)
	b = append(b, `","ip":`...)
	if e.Client.IsValid() {
		b = appendAddr(b, e.Client)
	} else {
		b = appendString(b, e.ClientName)
	}
	b = appendString(append(b, `,"method":`...), e.Method)
	b = appendString(append(b, `,"path":`...), e.Path)
	b = strconv.AppendInt(append(b, `,"status":`...), int64(e.Status), 10)
	b = strconv.AppendInt(append(b, `,"bytes":`...), e.ResponseBytes, 10)
	if e.HasDuration {
		b = appendMillis(append(b, `,"duration_ms":`...), e.Duration)
	}
	for _, text := range [...]struct{ key, value string }{
		{`,"user_agent":`, e.Agent}, {`,"site":`, e.Site}, {`,"query":`, e.Query}, {`,"referer":`, e.Referer},
		{`,"user":`, e.User}, {`,"device":`, e.Device}, {`,"tenant":`, e.Tenant}, {`,"tier":`, e.Tier},
		{`,"message_type":`, e.MessageType}, {`,"tls_fingerprint":`, e.TLSFingerprint}, {`,"trace_id":`, e.TraceID},
		{`,"gate":`, string(e.Gate)}, {`,"pass":`, e.Pass}, {`,"decision":`, e.Decision},
		{`,"notice":`, e.Notice.Rule}, {`,"notice_summary":`, e.Notice.Summary},
	} {
		if text.value != "" {
			b = appendString(append(b, text.key...), text.value)
		}
	}
	if e.RequestBytes != 0 {
		b = strconv.AppendInt(append(b, `,"request_bytes":`...), e.RequestBytes, 10)
	}
	if e.UpstreamStatus != 0 {
		b = strconv.AppendInt(append(b, `,"upstream_status":`...), int64(e.UpstreamStatus), 10)
	}
	if e.UpstreamDuration != 0 {
		b = appendMillis(append(b, `,"upstream_duration_ms":`...), e.UpstreamDuration)
	}
	if e.Proxy.IsValid() {
		b = appendAddr(append(b, `,"proxy":`...), e.Proxy)
	}
	if e.ClientUnverified {
		b = append(b, `,"ip_unverified":true`...)
	}
	if e.Refused {
		b = append(b, `,"refused":true`...)
	}
	if e.Deliberate {
		b = append(b, `,"deliberate":true`...)
	}
	if e.Note {
		b = append(b, `,"note":true`...)
	}
	if e.ExcessSYNs != 0 {
		b = strconv.AppendInt(append(b, `,"excess_syns":`...), e.ExcessSYNs, 10)
	}
	if e.WholeNetwork {
		b = append(b, `,"whole_network":true`...)
	}
	return append(b, '}')
}

func appendAddr(b []byte, addr netip.Addr) []byte {
	return append(addr.WithZone("").AppendTo(append(b, '"')), '"')
}

// appendMillis writes every nanosecond, which a float64 would not.
func appendMillis(b []byte, d time.Duration) []byte {
	d = max(d, 0)
	b = strconv.AppendInt(b, d.Milliseconds(), 10)
	rest := d % time.Millisecond
	if rest != 0 {
		b = append(b, '.')
	}
	for scale := time.Millisecond / 10; rest != 0; scale /= 10 {
		b, rest = append(b, byte('0'+rest/scale)), rest%scale
	}
	return b
}

func appendString(b []byte, s string) []byte {
	b = append(b, '"')
	for _, r := range s {
		switch {
		case r == '"' || r == '\\':
			b = append(b, '\\', byte(r))
		case r >= ' ' && r <= '~':
			b = append(b, byte(r))
		case r <= 0xffff && !unicode.IsGraphic(r):
			b = fmt.Appendf(b, `\u%04x`, r)
		default:
			b = utf8.AppendRune(b, r)
		}
	}
	return append(b, '"')
}

// eventJSON is the event as it is read.
type eventJSON struct {
	Time               time.Time  `json:"time"`
	IP                 string     `json:"ip"`
	Method             string     `json:"method"`
	Path               string     `json:"path"`
	Status             int        `json:"status"`
	Bytes              int64      `json:"bytes"`
	DurationMS         *float64   `json:"duration_ms"`
	UserAgent          string     `json:"user_agent"`
	Site               string     `json:"site"`
	Query              string     `json:"query"`
	Referer            string     `json:"referer"`
	User               string     `json:"user"`
	Device             string     `json:"device"`
	Tenant             string     `json:"tenant"`
	Tier               string     `json:"tier"`
	MessageType        string     `json:"message_type"`
	TLSFingerprint     string     `json:"tls_fingerprint"`
	TraceID            string     `json:"trace_id"`
	RequestBytes       int64      `json:"request_bytes"`
	UpstreamStatus     int        `json:"upstream_status"`
	UpstreamDurationMS float64    `json:"upstream_duration_ms"`
	Proxy              netip.Addr `json:"proxy"`
	IPUnverified       bool       `json:"ip_unverified"`
	Refused            bool       `json:"refused"`

	Gate       GateOutcome `json:"gate"`
	Pass       string      `json:"pass"`
	Decision   string      `json:"decision"`
	Deliberate bool        `json:"deliberate"`
	Note       bool        `json:"note"`

	ExcessSYNs   int64 `json:"excess_syns"`
	WholeNetwork bool  `json:"whole_network"`

	Notice        string `json:"notice"`
	NoticeSummary string `json:"notice_summary"`
}

// UnmarshalJSON reads what MarshalJSON writes. It ignores unknown keys and never sets Authenticated.
func (e *Event) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	// The version comes first, since another version's keys may have other types.
	var marked struct {
		Version *float64 `json:"levee"`
	}
	if err := json.Unmarshal(data, &marked); err != nil {
		return fmt.Errorf("read event: %w", err)
	}
	if marked.Version != nil && *marked.Version != EventVersion {
		return ErrEventVersion
	}
	var j eventJSON
	if err := json.Unmarshal(data, &j); err != nil {
		return fmt.Errorf("read event: %w", err)
	}
	*e = Event{
		Time: j.Time.UTC(), Site: strings.ToLower(j.Site),
		Proxy: j.Proxy.Unmap().WithZone(""), ClientUnverified: j.IPUnverified,
		User: j.User, Device: j.Device, Tenant: j.Tenant, Tier: j.Tier,
		MessageType: j.MessageType, Method: j.Method, Path: j.Path, Query: j.Query, Referer: j.Referer,
		Status: j.Status, Refused: j.Refused, RequestBytes: j.RequestBytes, ResponseBytes: j.Bytes,
		UpstreamStatus: j.UpstreamStatus, UpstreamDuration: fromMillis(j.UpstreamDurationMS),
		Agent: j.UserAgent, TLSFingerprint: j.TLSFingerprint, TraceID: j.TraceID,
		Pass: j.Pass, Decision: j.Decision, Deliberate: j.Deliberate, Note: j.Note,
		ExcessSYNs: j.ExcessSYNs, WholeNetwork: j.WholeNetwork, Notice: Notice{Rule: j.Notice, Summary: j.NoticeSummary},
	}
	if j.Gate.Known() {
		e.Gate = j.Gate
	}
	if j.DurationMS != nil {
		e.Duration, e.HasDuration = fromMillis(*j.DurationMS), true
	}
	if addr, err := netip.ParseAddr(j.IP); err == nil {
		e.Client = addr.Unmap().WithZone("")
	} else {
		e.ClientName = strings.ToLower(j.IP)
	}
	return nil
}

func fromMillis(ms float64) time.Duration {
	const longest = math.MaxInt64 / 2
	return time.Duration(math.Round(min(max(ms*1e6, 0), longest)))
}
