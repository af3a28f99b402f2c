package admin

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"golang.org/x/net/netutil"

	"github.com/levee/levee/internal/bearer"
)

const (
	apiPrefix      = "/api/v1/"
	maxBodyBytes   = 16 << 10
	maxHeaderBytes = 16 << 10
	maxConnections = 128
	// answerTime bounds the wait for the core and the disk.
	answerTime = 20 * time.Second
	// stopTime is how long open requests may take to finish at shutdown.
	stopTime = 2 * time.Second
)

// Serve answers on the listener until the context ends, and closes it. The API takes any of the tokens.
func Serve(ctx context.Context, listener net.Listener, backend Backend, tokens []string, log *slog.Logger) error {
	server := &http.Server{
		Handler:           newHandler(backend, tokens),
		ReadHeaderTimeout: 5 * time.Second, ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: time.Minute,
		MaxHeaderBytes: maxHeaderBytes,
		ErrorLog:       slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(netutil.LimitListener(listener, maxConnections)) }()
	select {
	case err := <-failed:
		server.Close()
		return fmt.Errorf("admin listener: %w", err)
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTime)
	defer cancel()
	if server.Shutdown(grace) != nil {
		server.Close()
	}
	if err := <-failed; !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("admin listener: %w", err)
	}
	return nil
}

func newHandler(backend Backend, tokens []string) http.Handler {
	open := http.NewServeMux()
	open.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	open.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if reasons := backend.NotReady(); len(reasons) > 0 {
			http.Error(w, "not ready: "+strings.Join(reasons, "; "), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, strings.Join(append([]string{"ready"}, backend.Degraded()...), "; "))
	})
	open.Handle("GET /metrics", newMetricsHandler(backend))
	api := newAPI(backend)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		switch path := r.URL.Path; {
		case path == "/healthz" || path == "/readyz" || path == "/metrics":
			open.ServeHTTP(w, r)
		case bearer.Presents(r, tokens...):
			ctx, cancel := context.WithTimeout(r.Context(), answerTime)
			defer cancel()
			r.Body = http.MaxBytesReader(w, r.Body, maxBodyBytes)
			api.ServeHTTP(w, r.WithContext(ctx))
		default:
			w.Header().Set("WWW-Authenticate", `Bearer realm="levee"`)
			answer(w, nil, Errorf(http.StatusUnauthorized, "the bearer token is missing or wrong"))
		}
	})
}

func newAPI(backend Backend) http.Handler {
	mux := http.NewServeMux()
	route := func(method, name string, work func(*http.Request) (any, error)) {
		mux.HandleFunc(method+" "+apiPrefix+name, func(w http.ResponseWriter, r *http.Request) {
			result, err := work(r)
			answer(w, result, err)
		})
	}
	route(http.MethodGet, "status", func(r *http.Request) (any, error) { return backend.Status(r.Context()), nil })
	route(http.MethodPost, "reload", func(r *http.Request) (any, error) { return backend.Reload(r.Context()) })
	route(http.MethodGet, "explain", func(r *http.Request) (any, error) {
		target, err := ParseTarget(r.URL.Query().Get("subject"))
		if err != nil {
			return nil, err
		}
		return backend.Explain(r.Context(), target)
	})
	for _, verb := range []Verb{Ban, Allow, Unban} {
		route(http.MethodPost, string(verb), func(r *http.Request) (any, error) {
			order, err := readOrder(r.Body, verb)
			if err != nil {
				return nil, err
			}
			return backend.Order(r.Context(), verb, order)
		})
	}
	mux.HandleFunc("GET "+apiPrefix+"decisions", func(w http.ResponseWriter, r *http.Request) { listDecisions(w, r, backend) })
	return mux
}

func readOrder(body io.Reader, verb Verb) (CheckedOrder, error) {
	decoder := json.NewDecoder(body)
	decoder.DisallowUnknownFields()
	var order Order
	err := decoder.Decode(&order)
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		return CheckedOrder{}, Errorf(http.StatusRequestEntityTooLarge, "the body is larger than %d KiB", maxBodyBytes>>10)
	}
	if err == nil && decoder.More() {
		err = errors.New("more follows it")
	}
	if err != nil {
		return CheckedOrder{}, Errorf(http.StatusBadRequest, "the body is not one JSON order: %.200s", err)
	}
	return order.Check(verb)
}

// listDecisions encodes one decision at a time, since there can be hundreds of thousands.
func listDecisions(w http.ResponseWriter, r *http.Request, backend Backend) {
	decisions, err := backend.Decisions(r.Context())
	if err != nil {
		answer(w, nil, err)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	out := bufio.NewWriter(w)
	defer out.Flush()
	encoder := json.NewEncoder(out)
	fmt.Fprintln(out, "[")
	for i, decision := range decisions {
		if i > 0 {
			fmt.Fprint(out, ",")
		}
		if encoder.Encode(decision) != nil {
			return // The list stays open, so no client can take it for whole.
		}
	}
	fmt.Fprintln(out, "]")
}

func answer(w http.ResponseWriter, result any, err error) {
	var body []byte
	if err == nil {
		body, err = json.Marshal(result)
	}
	status := http.StatusOK
	if err != nil {
		if status = StatusOf(err); status == 0 {
			status = http.StatusInternalServerError
		}
		body, _ = json.Marshal(Error{Message: err.Error()}) // One string always encodes.
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprintf(w, "%s\n", body)
}
