package live

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"strings"
	"time"

	"golang.org/x/net/netutil"

	"github.com/levee/levee/internal/bearer"
	"github.com/levee/levee/internal/collector"
)

const (
	maxRequests    = 8
	maxHeaderBytes = 16 << 10
	headerTimeout  = 10 * time.Second
	requestTimeout = 30 * time.Second
	httpIdleTime   = time.Minute
	// turnTimeout is how long a batch waits for earlier ones. It is below shippers' usual time-outs, so that
	// they hear a refusal rather than resend a batch that was counted.
	turnTimeout   = 10 * time.Second
	shutdownGrace = 5 * time.Second
)

// HTTPOptions configure an HTTP source.
type HTTPOptions struct {
	Listen string
	// Token is the bearer token that senders must present.
	Token string
	// TLSCert and TLSKey name PEM files, which turn on TLS.
	TLSCert, TLSKey string
	Input           collector.Options
}

// HTTP takes batches of lines by POST, on any path.
type HTTP struct {
	meter
	input    collector.Options
	listener net.Listener
	token    string
	slots    chan struct{}
	// turn is held during a delivery, and for good once Run has ended.
	turn        chan struct{}
	turnTimeout time.Duration
}

// answer is the JSON body of every response.
type answer struct {
	Accepted int       `json:"accepted"`
	Skipped  int       `json:"skipped"`
	Problems []Problem `json:"problems,omitempty"`
	Error    string    `json:"error,omitempty"`
}

// refusal is why a request delivered nothing.
type refusal struct {
	status int
	reason string
}

func refusalf(status int, format string, args ...any) *refusal {
	return &refusal{status, fmt.Sprintf(format, args...)}
}

// NewHTTP binds the port. Call Run or Close to release it.
func NewHTTP(options HTTPOptions) (*HTTP, error) {
	token := strings.TrimSpace(options.Token)
	h := &HTTP{
		meter: meter{name: "http " + options.Listen, now: time.Now}, input: options.Input, token: token,
		slots: make(chan struct{}, maxRequests), turn: make(chan struct{}, 1), turnTimeout: turnTimeout,
	}
	if token == "" {
		return nil, fmt.Errorf("%s: a token is required", h.name)
	}
	_, err := collector.NewParser(options.Input)
	if err == nil {
		h.listener, err = listenHTTP(options)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", h.name, err)
	}
	return h, nil
}

func listenHTTP(options HTTPOptions) (net.Listener, error) {
	if (options.TLSCert == "") != (options.TLSKey == "") {
		return nil, errors.New("TLS needs both a certificate and a key")
	}
	var config *tls.Config
	if options.TLSCert != "" {
		certificate, err := tls.LoadX509KeyPair(options.TLSCert, options.TLSKey)
		if err != nil {
			return nil, fmt.Errorf("load the TLS certificate: %w", err)
		}
		config = &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}
	}
	listener, err := net.Listen("tcp", options.Listen)
	if err != nil {
		return nil, err
	}
	listener = netutil.LimitListener(listener, maxConnections)
	if config != nil {
		listener = tls.NewListener(listener, config)
	}
	return listener, nil
}

// Addr is the bound address.
func (h *HTTP) Addr() net.Addr { return h.listener.Addr() }

// Close releases the port of a source that is not going to run.
func (h *HTTP) Close() error { return h.listener.Close() }

// Run implements Source.
func (h *HTTP) Run(ctx context.Context, deliver func(Batch) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var failure error // Guarded by turn.
	deliverOrStop := func(batch Batch) error {
		if failure == nil {
			failure = deliver(batch)
		}
		if failure != nil {
			cancel()
		}
		return failure
	}
	server := &http.Server{
		Handler:           http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { h.serve(w, r, deliverOrStop) }),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: headerTimeout, ReadTimeout: requestTimeout, IdleTimeout: httpIdleTime,
		MaxHeaderBytes: maxHeaderBytes, ErrorLog: log.New(errorWriter{&h.meter}, "", 0),
	}
	served := make(chan error, 1)
	go func() {
		served <- server.Serve(h.listener)
		cancel()
	}()
	<-ctx.Done()
	h.turn <- struct{}{}
	grace, cancelGrace := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancelGrace()
	if server.Shutdown(grace) != nil {
		server.Close()
	}
	if err := <-served; !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("%s: %w", h.name, err)
	}
	return failure
}

// errorWriter puts the server's complaints, such as failed handshakes, in the Status.
type errorWriter struct{ meter *meter }

func (w errorWriter) Write(line []byte) (int, error) {
	w.meter.fail(errors.New(strings.TrimSpace(string(line))))
	return len(line), nil
}

func (h *HTTP) serve(w http.ResponseWriter, r *http.Request, deliver func(Batch) error) {
	batch, refused := h.take(w, r, deliver)
	status, body := http.StatusOK, answer{Accepted: len(batch.Events), Skipped: batch.Skipped, Problems: batch.Problems}
	if refused != nil {
		status, body.Error = refused.status, refused.reason
		h.refuse(fmt.Errorf("answered %d: %s", status, refused.reason))
	}
	switch status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
		// Otherwise strangers could keep the connections that senders need.
		w.Header().Set("Connection", "close")
	case http.StatusMethodNotAllowed:
		w.Header().Set("Allow", http.MethodPost)
	case http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	}
	w.Header().Set("Content-Type", "application/json")
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(requestTimeout))
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // A sender that has gone needs no answer.
}

// take delivers a request's lines whole or not at all.
func (h *HTTP) take(w http.ResponseWriter, r *http.Request, deliver func(Batch) error) (Batch, *refusal) {
	if !bearer.Presents(r, h.token) {
		return Batch{}, refusalf(http.StatusUnauthorized, "send the source's token as Authorization: Bearer TOKEN")
	}
	if r.Method != http.MethodPost {
		return Batch{}, refusalf(http.StatusMethodNotAllowed, "send lines by POST")
	}
	select {
	case h.slots <- struct{}{}:
		defer func() { <-h.slots }()
	default:
		return Batch{}, refusalf(http.StatusServiceUnavailable, "%d requests are in progress; try again", maxRequests)
	}
	body, refused := readBody(w, r)
	if refused != nil {
		return Batch{}, refused
	}
	// Requests come from many senders and in any order, so each is a stream of its own.
	parser, err := collector.NewParser(h.input)
	if err != nil {
		return Batch{}, refusalf(http.StatusInternalServerError, "%v", err)
	}
	batch, refused := parseBody(parser, body)
	if refused != nil {
		h.count(&batch, "")
		return batch, refused
	}
	select {
	case h.turn <- struct{}{}:
		defer func() { <-h.turn }()
	case <-r.Context().Done():
		return Batch{}, refusalf(http.StatusServiceUnavailable, "levee is stopping, or the sender left; try again")
	case <-time.After(h.turnTimeout):
		return Batch{}, refusalf(http.StatusServiceUnavailable, "levee is behind; try again")
	}
	batch.Source = h.name
	if deliver(batch) != nil {
		return Batch{}, refusalf(http.StatusServiceUnavailable, "levee is stopping; try again")
	}
	h.count(&batch, parser.Format())
	return batch, nil
}
