package lastgood

import (
	"crypto/sha256"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Request is what a client asked for.
type Request struct {
	// Target is the path and query as they were sent.
	Host, Target string
	Secure       bool
	Header       http.Header
	// Known says that the origin may know the sender by something other than Authorization and cookies.
	Known bool
}

type digest [sha256.Size]byte

func (r *Request) url() digest {
	return sha256.Sum256(fmt.Appendf(nil, "%t %q %q", r.Secure, r.Host, r.Target))
}

func (r *Request) personal() bool {
	return r.Known || len(r.Header["Authorization"])+len(r.Header["Cookie"]) > 0
}

// alwaysKeyed are headers that frameworks act on without saying so in Vary.
var alwaysKeyed = []string{"Origin", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Forwarded-Port", "X-Requested-With"}

// variant tells apart the requests that an answer with this Vary may differ for.
func (r *Request) variant(vary []string) digest {
	text := fmt.Appendf(nil, "%t", strings.HasPrefix(r.Header.Get("Accept"), "text/html"))
	for _, name := range slices.Concat(alwaysKeyed, vary) {
		text = fmt.Appendf(text, "%q%q", name, r.Header[name])
	}
	return sha256.Sum256(text)
}

// ordinary are the headers of browsers, gateways and tracers.
var ordinary = strings.Fields(`Accept Accept-Charset Accept-Encoding Accept-Language Authorization Cache-Control Connection Cookie Dnt
	If-Modified-Since If-None-Match Keep-Alive Pragma Priority Referer Retry-Attempt Save-Data Te Upgrade-Insecure-Requests User-Agent
	Baggage Cdn-Loop Cf-Connecting-Ip Cf-Ipcountry Cf-Ray Cf-Visitor Traceparent Tracestate Via X-Amzn-Trace-Id X-Cloud-Trace-Context
	X-Envoy-Attempt-Count X-Envoy-Expected-Rq-Timeout-Ms X-Envoy-External-Address X-Forwarded-For X-Forwarded-Server X-Real-Ip X-Request-Id`)

// plain reports whether a request has no header that could have shaped the answer unseen, as an API key or X-Original-URL would.
func (r *Request) plain(vary, ignored []string) bool {
	// A proxy drops the headers that Connection names, so the answer would be kept for a request that the origin never saw.
	for _, name := range elements(r.Header, "Connection") {
		if !strings.EqualFold(name, "keep-alive") && !strings.EqualFold(name, "close") {
			return false
		}
	}
	for name := range r.Header {
		fromBrowser := strings.HasPrefix(name, "Sec-Fetch-") || strings.HasPrefix(name, "Sec-Ch-") || name == "Sec-Gpc"
		if !fromBrowser && !slices.Contains(ordinary, name) && !slices.Contains(alwaysKeyed, name) &&
			!slices.Contains(vary, name) && !slices.Contains(ignored, name) {
			return false
		}
	}
	return true
}

// elements splits headers that are lists.
func elements(header http.Header, names ...string) (all []string) {
	for _, name := range names {
		for element := range strings.SplitSeq(strings.Join(header[name], ","), ",") {
			if element = strings.TrimSpace(element); element != "" {
				all = append(all, element)
			}
		}
	}
	return all
}

func varyOf(header http.Header) []string {
	names := elements(header, "Vary")
	for i := range names {
		names[i] = http.CanonicalHeaderKey(names[i])
	}
	if len(header["Content-Encoding"]) > 0 {
		names = append(names, "Accept-Encoding")
	}
	return names
}

// variesUnseen reports whether an answer depends on what a request does not show: the proxy adds the client's address later.
func variesUnseen(vary []string) bool {
	return slices.ContainsFunc(vary, func(name string) bool { return name == "*" || name == "X-Forwarded-For" || name == "X-Real-Ip" })
}

// directives are those of Cache-Control. Of two with one name, the first counts.
type directives map[string]string

func directivesOf(header http.Header, names ...string) directives {
	d := directives{}
	for _, element := range slices.Backward(elements(header, names...)) {
		name, value, _ := strings.Cut(element, "=")
		d[strings.ToLower(strings.TrimSpace(name))] = strings.Trim(value, `" `)
	}
	return d
}

func (d directives) has(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { _, found := d[name]; return found })
}

// seconds takes what is no number for zero.
func seconds(text string) time.Duration {
	n, _ := strconv.ParseUint(text, 10, 31)
	return time.Duration(n) * time.Second
}

// forbidsKeeping also heeds what an origin tells CDNs alone.
func forbidsKeeping(header http.Header) bool {
	return directivesOf(header, "Cache-Control", "Cdn-Cache-Control", "Surrogate-Control", "Pragma").has("no-store", "private", "no-cache")
}

// oldestAllowed is the age beyond which the origin forbids an answer's use (RFC 9111, 4.2.4, and RFC 5861).
func (d directives) oldestAllowed() time.Duration {
	fresh := seconds(d["max-age"])
	if d.has("s-maxage") {
		fresh = seconds(d["s-maxage"])
	}
	switch {
	case d.has("must-revalidate", "proxy-revalidate"):
		return fresh
	case d.has("s-maxage", "stale-if-error"):
		return fresh + seconds(d["stale-if-error"])
	}
	return math.MaxInt64
}

// passing are headers that belong to one connection or one request.
var passing = strings.Fields(`Connection Keep-Alive Proxy-Connection Proxy-Authenticate Proxy-Authentication-Info Authentication-Info
	Transfer-Encoding Upgrade Ratelimit Retry-After Server-Timing X-Ratelimit-Limit X-Ratelimit-Remaining X-Ratelimit-Reset X-Request-Id`)

// lasting copies the headers that can go to another client.
func lasting(header http.Header) http.Header {
	kept := header.Clone()
	for _, name := range slices.Concat(passing, elements(header, "Connection")) {
		kept.Del(name)
	}
	return kept
}

// canonical mends the names that a handler has written straight into the map, so that no "set-cookie" goes unseen.
func canonical(header http.Header) http.Header {
	mended := make(http.Header, len(header))
	for name, values := range header {
		name = http.CanonicalHeaderKey(name)
		mended[name] = append(mended[name], values...)
	}
	return mended
}
