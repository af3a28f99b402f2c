package clickhouseaudit

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/levee/levee/internal/lazyregexp"
)

const (
	defaultDatabase = "levee"
	// dialTimeout leaves time to try the next of several hosts.
	dialTimeout = 5 * time.Second
)

// Names go into statements as they are, so they hold nothing that could end a quotation.
var namePattern = lazyregexp.New(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}$`)

// The errors of a URL never quote it, because any part of a malformed one may be a password.
var (
	errScheme = errors.New("the URL must begin with clickhouse://, http:// or https://")
	errURL    = errors.New("the URL is not like clickhouse://USER@HOST:9000/DATABASE?secure=true, or has a parameter with a bad value; " +
		"in a user or password, write @ as %40, / as %2F, ? as %3F, # as %23 and % as %25")
)

// Options say where the audit is, and how it is kept.
type Options struct {
	// URL is a DSN of clickhouse-go, such as clickhouse://user@host:9000.
	URL string
	// Password serves if the URL has none.
	Password string
	// Database serves if the URL names none. By default it is "levee".
	Database string
	// Cluster, if set, makes the tables replicated over this cluster of one shard.
	Cluster string
	// Retention is how long a row is kept after it was stored and its decision has ended.
	Retention time.Duration
	// TrafficRetention is the same for the counts of traffic. By default it is Retention.
	TrafficRetention time.Duration
	// Archived keeps the server from deleting old records, which levee then does once they are in its archive.
	Archived bool
	// KeepSchema leaves the schema and the retention as they are, as a mere reader should.
	KeepSchema bool
	// Log, if set, hears of changes to the schema, and of troubles that do not stop the writing.
	Log *slog.Logger
}

// Validate reports what [Open] would refuse.
func (o Options) Validate() error {
	_, _, err := o.resolve()
	return err
}

func (o Options) resolve() (client *clickhouse.Options, tables layout, err error) {
	if client, err = parseURL(o.URL); err != nil {
		return nil, layout{}, err
	}
	o.Database = cmp.Or(client.Auth.Database, o.Database)
	// The database may not exist yet, so statements name it and the connection does not.
	client.Auth.Database, client.Auth.Password = "", cmp.Or(client.Auth.Password, o.Password)
	tables, err = o.layout()
	return client, tables, err
}

func (o Options) layout() (layout, error) {
	tables := layout{database: cmp.Or(o.Database, defaultDatabase), cluster: o.Cluster, retention: o.Retention, trafficRetention: cmp.Or(o.TrafficRetention, o.Retention)}
	tables.archived = o.Archived
	switch {
	case !namePattern.MatchString(tables.database):
		return layout{}, errors.New("the database's name must be up to 128 letters, digits, _, . and -")
	case o.Cluster != "" && !namePattern.MatchString(o.Cluster):
		return layout{}, errors.New("the cluster's name must be up to 128 letters, digits, _, . and -")
	case min(tables.retention, tables.trafficRetention) < time.Second:
		return layout{}, errors.New("the retention must be at least a second")
	}
	return tables, nil
}

func parseURL(text string) (*clickhouse.Options, error) {
	text = strings.TrimSpace(text)
	scheme, rest, _ := strings.Cut(text, "://")
	port, known := map[string]string{"clickhouse": "9000", "tcp": "9000", "http": "8123", "https": "8443"}[scheme]
	if !known {
		return nil, errScheme
	}
	// A password with a bare / or ? in it would pass for a host, and be dialled and logged.
	if end := strings.IndexAny(rest, "/?#"); end >= 0 && strings.Contains(rest[end:], "@") {
		return nil, errURL
	}
	if scheme == "https" && !strings.Contains(rest, "secure=") {
		base, query, _ := strings.Cut(text, "?")
		text = base + "?secure=true&" + query
	}
	client, err := clickhouse.ParseDSN(text)
	if err != nil {
		return nil, errURL
	}
	if client.TLS != nil && client.Protocol == clickhouse.Native {
		port = "9440"
	}
	for i, address := range client.Addr {
		if _, _, err := net.SplitHostPort(address); err != nil {
			client.Addr[i] = net.JoinHostPort(strings.Trim(address, "[]"), port)
		}
		if host, _, _ := net.SplitHostPort(client.Addr[i]); host == "" {
			return nil, errURL
		}
	}
	if scheme == "https" {
		// For a user without a password the driver would announce a client certificate, which a URL cannot give.
		client.HttpHeaders = map[string]string{"X-ClickHouse-SSL-Certificate-Auth": "off"}
	}
	client.DialTimeout = cmp.Or(client.DialTimeout, dialTimeout)
	return client, nil
}

// connect gives a client whose sockets close when the context ends. The driver alone would outwait
// the context on a server that accepts connections and then says nothing.
func connect(ctx context.Context, options clickhouse.Options) (clickhouse.Conn, error) {
	options.DialContext = func(_ context.Context, address string) (net.Conn, error) {
		plain := &net.Dialer{Timeout: options.DialTimeout}
		dial := plain.DialContext
		if options.TLS != nil && options.Protocol == clickhouse.Native {
			dial = (&tls.Dialer{NetDialer: plain, Config: options.TLS}).DialContext
		}
		socket, err := dial(ctx, "tcp", address)
		if err != nil {
			return nil, err
		}
		context.AfterFunc(ctx, func() { socket.Close() })
		return socket, nil
	}
	conn, err := clickhouse.Open(&options)
	if err != nil {
		return nil, fmt.Errorf("connect: %w", err)
	}
	return conn, nil
}
