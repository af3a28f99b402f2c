package enforcer

import (
	"log"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"
)

// trouble is a kind of warning. Traffic can cause most of them, so each is logged at most once in warnEvery.
type trouble uint8

const warnEvery = time.Minute

const (
	panicked trouble = iota
	lostEvents
	redisAway
	unsharedValues
	staleKeys
	staleCertificate
	challengeTrouble
	overAlertOnly
	overAlert
	upstreamAway
	strangePeer
	incompleteCheck
	serverTrouble
	unreadVisitors
	breakersAlone
	feedTrouble
)

var troubles = [...]string{
	panicked:         "the gate panicked, and let the request through",
	lostEvents:       "the gate lost a batch of events",
	redisAway:        "the gate cannot reach Redis, and counts quotas alone",
	breakersAlone:    "the gate cannot share its breakers through Redis, and works them alone",
	unsharedValues:   "the gate cannot share adaptive ratios or devices' scores through Redis, and goes by its own",
	staleKeys:        "the gate cannot refresh the JWT keys, and keeps those it has",
	staleCertificate: "the gate keeps its old TLS certificate",
	challengeTrouble: "the gate took a challenge's answer without a full check",
	overAlertOnly:    "requests are over a quota that only alerts",
	overAlert:        "traffic is over a quota's alert threshold",
	upstreamAway:     "the upstream is not answering",
	strangePeer:      "an auth hook was called from an address that is not among its peers, and judged nothing",
	incompleteCheck:  "a gateway left the client's address, method or URI out of its check, so the request passed unjudged",
	unreadVisitors:   "the gate cannot read levee's established visitors, so decisions on strangers meet them too; all need the same secret",
	feedTrouble:      "an address feed could not be refreshed or saved, and keeps the last good list",
	serverTrouble:    "the gate's server reports trouble",
}

type throttledLog struct {
	logger *slog.Logger
	// quietUntil is in Unix seconds.
	quietUntil [len(troubles)]atomic.Int64
}

// warn logs from a goroutine of its own, so that a full pipe holds up no request.
func (g *Gate) warn(kind trouble, attributes ...any) {
	now, quiet := time.Now(), &g.log.quietUntil[kind]
	// While one warning is being written, no second of its kind is begun.
	const writing = 1 << 62
	if until := quiet.Load(); now.Unix() >= until && quiet.CompareAndSwap(until, writing) {
		go func(attributes []any) {
			g.log.logger.Warn(troubles[kind], attributes...)
			quiet.Store(now.Add(warnEvery).Unix())
		}(attributes)
	}
}

// serverLog takes what net/http logs.
func (g *Gate) serverLog() *log.Logger { return log.New(serverWriter{g}, "", 0) }

type serverWriter struct{ gate *Gate }

func (w serverWriter) Write(line []byte) (int, error) {
	// Any scanner fails a handshake, and would crowd out what matters.
	if text := strings.TrimSpace(string(line)); !strings.HasPrefix(text, "http: TLS handshake error") {
		w.gate.warn(serverTrouble, "message", text)
	}
	return len(line), nil
}
