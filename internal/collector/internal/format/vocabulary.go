package format

import (
	"strings"
	"time"
)

// vocabulary lists the names under which a source logs each field, best first and separated by spaces.
// A name may end in its unit.
type vocabulary map[field]string

// Ranks order the vocabularies that apply to one line.
const (
	rankCommon uint16 = 100 * (iota + 1)
	rankNginx
	rankGateway
	rankLevee
	rankUser
)

var units = map[string]time.Duration{
	"s": time.Second, "ms": time.Millisecond, "us": time.Microsecond, "ns": time.Nanosecond,
}

// bindings returns the vocabulary by name, with ranks a little below top.
func (v vocabulary) bindings(top uint16) map[string]binding {
	byName := map[string]binding{}
	for f, names := range v {
		rank := top
		for entry := range strings.FieldsSeq(names) {
			name, unit, _ := strings.Cut(entry, ":")
			byName[name] = binding{field: f, rank: rank, unit: units[unit]}
			rank--
		}
	}
	return byName
}

// leveeVariables lets an operator log any field under the name "levee_FIELD".
func leveeVariables() vocabulary {
	v := vocabulary{}
	for f := fieldTime; int(f) < len(fieldNames); f++ {
		v[f] = "levee_" + fieldNames[f]
	}
	v[fieldDuration] += ":s"
	v[fieldUpstreamDuration] += ":s"
	return v
}

// nginxVariables serve for log_format, and as JSON keys.
var nginxVariables = vocabulary{
	fieldTime:             "msec time_iso8601 time_local",
	fieldIP:               "remote_addr proxy_protocol_addr",
	fieldProxy:            "realip_remote_addr",
	fieldForwarded:        "http_x_forwarded_for proxy_add_x_forwarded_for http_cf_connecting_ip http_true_client_ip http_x_real_ip",
	fieldSite:             "host http_host server_name ssl_server_name",
	fieldUser:             "remote_user",
	fieldRequest:          "request",
	fieldMethod:           "request_method",
	fieldPath:             "request_uri uri document_uri",
	fieldQuery:            "args query_string",
	fieldReferer:          "http_referer",
	fieldStatus:           "status",
	fieldRequestBytes:     "request_length content_length",
	fieldBytes:            "body_bytes_sent bytes_sent",
	fieldDuration:         "request_time:s",
	fieldUpstreamStatus:   "upstream_status",
	fieldUpstreamDuration: "upstream_response_time:s",
	fieldAgent:            "http_user_agent",
	fieldFingerprint:      "http_ssl_ja4 ssl_ja4 http_ssl_ja3_hash ssl_ja3_hash",
	fieldTraceID:          "otel_trace_id opentelemetry_trace_id request_id req_id http_x_request_id",
}

// commonKeys are the usual names in hand-made JSON, in OpenTelemetry, in the Elastic Common Schema and in
// what shippers' own parsers write. A bare "duration" is missing because its unit could be anything.
var commonKeys = vocabulary{
	fieldTime: "time timestamp ts start_time @timestamp datetime date timeUnixNano:ns observedTimeUnixNano:ns",
	fieldIP: "remote_ip remote_address remoteAddr remoteIp client_ip clientip ip client.address client.ip " +
		"source.ip source.address network.peer.address remote client",
	fieldForwarded:   "x_forwarded_for x-forwarded-for forwarded_for xff",
	fieldSite:        "site vhost authority url.domain server.address",
	fieldUser:        "user user_id username user.id user.name enduser.id",
	fieldDevice:      "device device_id device.id",
	fieldTenant:      "tenant tenant_id",
	fieldTier:        "tier",
	fieldMessageType: "message_type",
	fieldMethod:      "method http_method verb http.request.method http.method",
	fieldPath:        "url.original url.path http.target path url url.full http.url request_path",
	fieldQuery:       "query url.query request_query",
	fieldReferer:     "referer referrer http_referrer http.request.referrer http.request.header.referer",
	fieldStatus:      "status_code response_status http.response.status_code http.status_code response_code code",
	fieldRefused:     "refused",
	fieldRequestBytes: "request_bytes bytes_received http.request.size http.request.body.size http.request.bytes " +
		"http.request.body.bytes",
	fieldBytes:            "bytes size response_bytes http.response.body.size http.response.body.bytes http.response.size",
	fieldDuration:         "duration_ms:ms latency_ms:ms request_time_ms:ms event.duration:ns",
	fieldUpstreamDuration: "upstream_duration_ms:ms",
	fieldAgent:            "user_agent user-agent useragent user_agent.original http.user_agent agent",
	fieldFingerprint:      "tls_fingerprint ja4 ja3 ja3_hash tls.client.ja3",
	fieldTraceID:          "trace_id traceId trace.id",
}

// jsonShape is the JSON of one gateway. It is recognised by any of its markers, and the first shape wins.
type jsonShape struct {
	kind    kind
	markers string
	keys    vocabulary
}

var jsonShapes = []jsonShape{
	{leveeEvent, "levee", vocabulary{
		fieldTime: "time", fieldIP: "ip", fieldProxy: "proxy", fieldUnverified: "ip_unverified", fieldSite: "site",
		fieldUser: "user", fieldDevice: "device", fieldTenant: "tenant", fieldTier: "tier",
		fieldMessageType: "message_type", fieldMethod: "method", fieldPath: "path", fieldQuery: "query",
		fieldReferer: "referer", fieldStatus: "status", fieldRefused: "refused",
		fieldRequestBytes: "request_bytes", fieldBytes: "bytes", fieldDuration: "duration_ms:ms",
		fieldUpstreamStatus: "upstream_status", fieldUpstreamDuration: "upstream_duration_ms:ms",
		fieldAgent: "user_agent", fieldFingerprint: "tls_fingerprint", fieldTraceID: "trace_id",
		fieldGate: "gate", fieldPass: "pass", fieldDecision: "decision", fieldDeliberate: "deliberate", fieldNote: "note",
		fieldExcessSYNs: "excess_syns", fieldWholeNetwork: "whole_network", fieldNotice: "notice", fieldNoticeSummary: "notice_summary",
	}},
	{caddy, "request.remote_ip request.client_ip request.remote_addr", vocabulary{
		fieldTime: "ts", fieldIP: "request.client_ip request.remote_ip request.remote_addr",
		fieldForwarded: "request.headers.X-Forwarded-For", fieldSite: "request.host", fieldUser: "user_id",
		fieldMethod: "request.method", fieldPath: "request.uri", fieldReferer: "request.headers.Referer",
		fieldRequestBytes: "bytes_read", fieldBytes: "size", fieldDuration: "duration:s",
		fieldAgent: "request.headers.User-Agent", fieldTraceID: "traceID uuid",
	}},
	{traefikJSON, "ClientAddr ClientHost", vocabulary{
		fieldTime: "StartUTC StartLocal", fieldIP: "ClientAddr", fieldClaimed: "ClientHost",
		fieldForwarded: "request_X-Forwarded-For", fieldSite: "RequestHost RequestAddr", fieldUser: "ClientUsername",
		fieldMethod: "RequestMethod", fieldPath: "RequestPath", fieldReferer: "request_Referer",
		fieldStatus: "DownstreamStatus", fieldRequestBytes: "RequestContentSize", fieldBytes: "DownstreamContentSize",
		fieldDuration: "Duration:ns", fieldUpstreamStatus: "OriginStatus", fieldUpstreamDuration: "OriginDuration:ns",
		fieldAgent: "request_User-Agent", fieldTraceID: "TraceId",
	}},
	{cloudflare, "EdgeStartTimestamp EdgeResponseStatus", vocabulary{
		fieldTime: "EdgeStartTimestamp", fieldEndTime: "EdgeEndTimestamp", fieldIP: "ClientIP",
		fieldSite: "ClientRequestHost", fieldMethod: "ClientRequestMethod", fieldPath: "ClientRequestURI ClientRequestPath",
		fieldReferer: "ClientRequestReferer", fieldStatus: "EdgeResponseStatus", fieldRequestBytes: "ClientRequestBytes",
		fieldBytes: "EdgeResponseBodyBytes EdgeResponseBytes", fieldUpstreamStatus: "OriginResponseStatus",
		fieldUpstreamDuration: "OriginResponseDurationMs:ms OriginResponseTime:ns", fieldAgent: "ClientRequestUserAgent",
		fieldFingerprint: "JA4 JA3Hash", fieldTraceID: "RayID",
	}},
	{kong, "latencies.kong latencies.request", vocabulary{
		fieldTime: "started_at:ms", fieldIP: "client_ip", fieldForwarded: "request.headers.X-Forwarded-For",
		fieldSite: "request.headers.Host", fieldUser: "consumer.username consumer.id",
		fieldMethod: "request.method", fieldPath: "request.uri", fieldReferer: "request.headers.Referer",
		fieldStatus: "response.status", fieldRequestBytes: "request.size", fieldBytes: "response.size",
		fieldDuration: "latencies.request:ms", fieldUpstreamDuration: "latencies.proxy:ms",
		fieldAgent: "request.headers.User-Agent", fieldTraceID: "trace_id.w3c request.id",
	}},
	{apisix, "apisix_latency server.version", vocabulary{
		fieldTime: "start_time", fieldIP: "client_ip", fieldForwarded: "request.headers.X-Forwarded-For",
		fieldSite: "request.headers.Host", fieldUser: "consumer.username",
		fieldMethod: "request.method", fieldPath: "request.uri", fieldReferer: "request.headers.Referer",
		fieldStatus: "response.status", fieldRequestBytes: "request.size", fieldBytes: "response.size",
		fieldDuration: "latency:ms", fieldUpstreamDuration: "upstream_latency:ms",
		fieldAgent: "request.headers.User-Agent", fieldTraceID: "request.headers.X-Request-Id",
	}},
	{istioJSON, "downstream_remote_address downstream_remote_address_without_port response_flags", vocabulary{
		fieldTime: "start_time", fieldIP: "downstream_remote_address downstream_remote_address_without_port",
		fieldSite: "authority", fieldPath: "path x-envoy-origin-path", fieldStatus: "response_code",
		fieldDuration: "duration:ms", fieldUpstreamDuration: "upstream_service_time:ms x-envoy-upstream-service-time:ms",
		fieldFingerprint: "tls_ja4_fingerprint tls_ja3_fingerprint",
	}},
	{nginxJSON, "", nil},
}

// w3cColumns are in lower case. Each dialect's unit of time-taken is set where the line is read.
var w3cColumns = vocabulary{
	fieldDate:         "date",
	fieldTime:         "time",
	fieldIP:           "c-ip",
	fieldForwarded:    "x-forwarded-for cs(x-forwarded-for)",
	fieldSite:         "x-host-header cs-host cs(host)",
	fieldUser:         "cs-username",
	fieldMethod:       "cs-method",
	fieldPath:         "cs-uri-stem cs-uri",
	fieldQuery:        "cs-uri-query",
	fieldReferer:      "cs(referer) cs(referrer)",
	fieldStatus:       "sc-status",
	fieldRequestBytes: "cs-bytes",
	fieldBytes:        "sc-bytes bytes",
	fieldDuration:     "time-taken:ms",
	fieldAgent:        "cs(user-agent)",
	fieldTraceID:      "x-edge-request-id",
}
