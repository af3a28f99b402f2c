package clickhouseaudit

import (
	"cmp"
	"context"
	"crypto/tls"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/levee/levee/internal/compat"
)

// Facts are what a server says of itself and of the audit. An error among them is why that part could not be asked.
type Facts struct {
	// Addresses and TLS follow from the URL, and are set even if no server answers.
	Addresses []string
	TLS, HTTP bool

	Release, User, Database string
	// Clock is the server's time at some moment between Asked and Answered.
	Clock, Asked, Answered time.Time
	// ReadOnly says that the user's settings forbid every write.
	ReadOnly bool

	// Applied counts the schema's migrations, and Known those that this levee has.
	Applied, Known int
	SchemaErr      error
	// Shards counts those of the cluster in the options.
	Shards uint64

	// The rights that the user lacks, as GRANT spells them: to keep the audit, to create or upgrade the schema, and to
	// archive and forget.
	LacksToWrite, LacksToMigrate, LacksToErase []string
	GrantsErr                                  error

	// Free and Total are the bytes of the fullest disk.
	Free, Total uint64
	DiskErr     error
}

// Survey asks the first server that answers, and changes nothing. verify, if not nil, sees the TLS handshake.
func Survey(ctx context.Context, options Options, now func() time.Time, verify func(tls.ConnectionState) error) (Facts, error) {
	client, tables, err := options.resolve()
	if err != nil {
		return Facts{}, err
	}
	if client.TLS != nil {
		client.TLS.VerifyConnection = verify
	}
	d := &database{client: client, layout: tables, keepSchema: true}
	d.prepared.Store(true) // The schema is only reported on.
	f := Facts{Addresses: client.Addr, TLS: client.TLS != nil, HTTP: client.Protocol == clickhouse.HTTP, Database: d.database, Known: len(migrations())}
	err = d.session(ctx, func(ctx context.Context, conn clickhouse.Conn) error {
		const identify = "SELECT version(), currentUser(), toUInt8(getSetting('readonly')) > 0"
		if err := conn.QueryRow(ctx, identify).Scan(&f.Release, &f.User, &f.ReadOnly); err != nil {
			return err
		}
		f.Asked = now()
		if err := conn.QueryRow(ctx, "SELECT now64(6, 'UTC')").Scan(&f.Clock); err != nil {
			return err
		}
		f.Answered = now()
		schema, err := d.look(ctx, conn)
		f.Applied, f.SchemaErr = int(schema.migrations), cmp.Or(err, compat.ClickHouse.Check(int(schema.version)))
		if d.cluster != "" && conn.QueryRow(ctx, "SELECT uniqExact(shard_num) FROM system.clusters WHERE cluster = ?", d.cluster).Scan(&f.Shards) != nil {
			f.Shards = 1 // levee itself needs no right to this table.
		}
		d.surveyGrants(ctx, conn, &f, schema.databases > 0)
		f.DiskErr = conn.QueryRow(ctx, "SELECT free_space, total_space FROM system.disks WHERE total_space > 0 ORDER BY free_space / total_space LIMIT 1").Scan(&f.Free, &f.Total)
		return ctx.Err()
	})
	return f, err
}

func (d *database) surveyGrants(ctx context.Context, conn clickhouse.Conn, f *Facts, hasDatabase bool) {
	lacking := func(rights ...string) (lacks []string) {
		for _, right := range rights {
			var has bool
			if right = d.expand(right); f.GrantsErr == nil {
				f.GrantsErr = conn.QueryRow(ctx, "CHECK GRANT "+right).Scan(&has)
			}
			if f.GrantsErr == nil && !has {
				lacks = append(lacks, right)
			}
		}
		return lacks
	}
	f.LacksToWrite = lacking("SELECT ON $db.*", "INSERT, OPTIMIZE ON $db.audit", "INSERT, OPTIMIZE ON $db.traffic", "INSERT, OPTIMIZE ON $db.vectors")
	f.LacksToErase = lacking("ALTER DELETE ON $db.audit", "ALTER DELETE ON $db.vectors",
		"INSERT ON $db.forgotten", "INSERT ON $db.archive_claims", "INSERT ON $db.archive_batches")
	if f.Applied < f.Known {
		f.LacksToMigrate = lacking("CREATE TABLE, CREATE VIEW, ALTER TABLE ON $db.*", "INSERT ON $db.migrations")
	}
	if !hasDatabase {
		f.LacksToMigrate = append(f.LacksToMigrate, lacking("CREATE DATABASE ON $db.*")...)
	}
}

// Secret is the password that the server is sent, so that a caller can keep it out of what it prints.
func (o Options) Secret() string {
	client, _, err := o.resolve()
	if err != nil {
		return o.Password
	}
	return client.Auth.Password
}
