package enforcer

import (
	"cmp"
	"context"
	"net"

	"github.com/levee/levee/enforcer/internal/spoe"
	"github.com/levee/levee/internal/backstage"
	"github.com/levee/levee/internal/forwarded"
)

func (g controls) ServeSPOE(ctx context.Context, listener net.Listener, gateways backstage.Gateways) error {
	defer listener.Close()
	h, err := g.newHooks(gateways)
	if err != nil {
		return err
	}
	return spoe.Serve(ctx, listener, func(peer net.Addr) bool { return h.admits(peer.String()) }, h.checkSPOE)
}

func (h *hooks) checkSPOE(r *spoe.Request) (answer spoe.Answer) {
	// HAProxy gives no path for "GET http://example.com", which must not pass as an incomplete check.
	a := arrival{
		peer: forwarded.Unmap(r.Peer), forwarded: r.Header[forwardedFor], header: r.Header, vouched: true,
		method: r.Method, host: first(r.Header, "Host"), target: cmp.Or(r.Target, "/"), secure: r.Secure,
	}
	if !h.complete(&a) {
		return answer
	}
	var q request
	v := h.gate.decide(&q, h.gate.inEffect(), &a)
	if h.gate.traceCheck(&q, &v); v.refuses() {
		return spoe.Answer{Refusal: h.voucher(&q, &v)}
	}
	if h.report(&q, &v); v.suspect {
		answer.Class = highRisk
	}
	return answer
}
