package tracing

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os/exec"
	"strings"
	"testing"
	"time"

	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/levee/levee/enforcer"
	"github.com/levee/levee/internal/backstage"
	"github.com/levee/levee/schemas"
)

const (
	banned, visitor = "203.0.113.7", "198.51.100.7"
	traceID         = "4bf92f3577b34da6a3ce929d0e0e4736"
	sampled         = "00-" + traceID + "-00f067aa0ba902b7-01"
	unsampled       = "00-" + traceID + "-00f067aa0ba902b7-00"
)

// rig has the SDK's default provider, which follows a parent's choice. Its site answers with the traceparent that it got.
type rig struct {
	*Tracer
	now            time.Time
	spans          *tracetest.SpanRecorder
	handler, hooks http.Handler
}

func newRig(t *testing.T, share float64, perSecond int) *rig {
	r := &rig{now: time.Date(2026, 5, 4, 10, 0, 0, 0, time.UTC), spans: tracetest.NewSpanRecorder()}
	r.Tracer = New(sdk.NewTracerProvider(sdk.WithSpanProcessor(r.spans)), share, perSecond)
	gate, err := enforcer.New(enforcer.Options{
		Secret: []byte("sixteen bytes or more"), Policy: enforcer.Policy{Enforce: schemas.Ban}, Tracer: r.Tracer, Now: func() time.Time { return r.now },
	})
	if err == nil {
		t.Cleanup(gate.Close)
		r.hooks, err = backstage.Of(gate).Hooks(backstage.Gateways{})
	}
	if err != nil {
		t.Fatal(err)
	}
	gate.Put(&schemas.Decision{
		ID: "c0ffee", Site: "default", Subject: schemas.AddressSubject(netip.MustParseAddr(banned)), Action: schemas.Ban,
		Start: r.now, Expires: r.now.Add(time.Hour), Evidence: schemas.Evidence{Rule: "flood.rate"},
	})
	r.handler = gate.Middleware(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) { fmt.Fprint(w, request.Header.Get(parentHeader)) }))
	return r
}

func (r *rig) send(times int, from, parent string) (body string) {
	for range times {
		w, request := httptest.NewRecorder(), httptest.NewRequest("canary", "http://canary.example/canary?canary", nil)
		request.RemoteAddr, request.Header = from+":1234", http.Header{parentHeader: {parent}, "Tracestate": {"canary=1"}, "User-Agent": {"canary"}}
		r.handler.ServeHTTP(w, request)
		body = w.Body.String()
	}
	return body
}

func attributesOf(span sdk.ReadOnlySpan) map[string]string {
	all := map[string]string{}
	for _, attribute := range span.Attributes() {
		all[string(attribute.Key)] = fmt.Sprint(attribute.Value.AsInterface())
	}
	return all
}

func TestEveryRefusalHasASpanThatQuotesNothing(t *testing.T) {
	r := newRig(t, 0, 100)
	r.send(1, banned, unsampled)
	check := httptest.NewRequest(http.MethodGet, "/nginx", nil)
	check.RemoteAddr = "127.0.0.1:1234"
	check.Header = http.Header{"X-Real-Ip": {banned}, "X-Original-Method": {"canary"}, "X-Original-Uri": {"/canary"}, parentHeader: {sampled}}
	r.hooks.ServeHTTP(httptest.NewRecorder(), check)
	want := map[string]string{
		"http.request.method": "_OTHER", "http.response.status_code": "403", "levee.site": "default",
		"levee.verdict": "banned", "levee.refused": "true", "levee.decision.id": "c0ffee", "levee.rule": "flood.rate",
	}
	if len(r.spans.Ended()) != 2 {
		t.Fatalf("got %d spans", len(r.spans.Ended()))
	}
	for _, span := range r.spans.Ended() {
		if context := span.SpanContext(); !maps.Equal(attributesOf(span), want) || context.TraceID().String() != traceID || context.TraceState().Len() > 0 {
			t.Errorf("got %v in %v", attributesOf(span), context)
		}
	}
}

func TestAnAllowedRequestPassesItsSpanOn(t *testing.T) {
	r := newRig(t, 1, 100)
	for i, parent := range []string{unsampled, "nonsense"} {
		got, span := r.send(1, visitor, parent), r.spans.Ended()[i]
		context := span.SpanContext()
		if !strings.HasPrefix(got, fmt.Sprintf("00-%s-%s-", context.TraceID(), context.SpanID())) || span.Parent().IsValid() != (parent == unsampled) ||
			attributesOf(span)["http.response.status_code"] != "200" {
			t.Errorf("%s: the site got %s, and the span is %v with %v", parent, got, context, attributesOf(span))
		}
	}
}

func TestAClientCannotForceSampling(t *testing.T) {
	r := newRig(t, 0.01, 100_000)
	// The bounds are seven standard deviations away.
	if r.send(20_000, visitor, sampled); len(r.spans.Ended()) < 100 || len(r.spans.Ended()) > 300 {
		t.Errorf("%d of 20,000 requests have a span", len(r.spans.Ended()))
	}
}

func TestAFloodIsBoundedAndCrowdsOutNoVisitor(t *testing.T) {
	r := newRig(t, 1, 10)
	r.send(500, banned, sampled)
	r.send(3, visitor, "")
	r.now = r.now.Add(time.Second)
	if r.send(15, banned, sampled); len(r.spans.Ended()) != 23 || r.Dropped() != 495 {
		t.Errorf("%d spans were made and %d dropped", len(r.spans.Ended()), r.Dropped())
	}
}

func TestItLinksNoSDKAndTheGateNoOpenTelemetry(t *testing.T) {
	for pkg, forbidden := range map[string][]string{".": {"otel/sdk", "otlp", "protobuf", "grpc"}, "..": {"opentelemetry"}} {
		listing, err := exec.Command("go", "list", "-deps", pkg).Output()
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range forbidden {
			if strings.Contains(string(listing), name) {
				t.Errorf("%s links %s", pkg, name)
			}
		}
	}
}
