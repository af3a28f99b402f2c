package clickhouseaudit

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/schemas"
)

const (
	// forever is a retention that puts every TTL at its bound, in the year 2106.
	forever = 4294967295 * time.Second
	// A claim lapses claimSeconds after its latest renewal.
	claimSeconds, renewEvery = 120, 30 * time.Second
	// settleSeconds outlasts any insert. The server stamps recorded_at, so no row can join a batch whose cutoff is that old.
	settleSeconds = 1800
	lastTime      = "greatest(recorded_at, time, ifNull(expires, time))"
	// dayOfRow is text, as the day of a time before 1970 is no Date.
	dayOfRow = "substring(toString(time, 'UTC'), 1, 10)"
)

var errStillExpiring = errors.New("the table audit still deletes old rows by its TTL, whether or not they are archived; " +
	"levee clickhouse schema prints the change for a DBA")

// ClaimArchiving gives nil while another levee is at it. Two at once would only archive some rows twice, since each deletes just what it has verified.
func (d *database) ClaimArchiving(ctx context.Context) (release func(), err error) {
	claim, first := rand.Text(), ""
	note := func(ctx context.Context, conn clickhouse.Conn, ended int) error {
		return conn.Exec(ctx, d.expand("INSERT INTO $db.archive_claims (claim, ended) SELECT ?, ?"), claim, ended)
	}
	renew := func(ended int) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), dialTimeout)
		defer cancel()
		// A claim that is neither renewed nor ended lapses by itself.
		_ = d.session(ctx, func(ctx context.Context, conn clickhouse.Conn) error { return note(ctx, conn, ended) })
	}
	err = d.session(ctx, func(ctx context.Context, conn clickhouse.Conn) error {
		if engine, err := d.engineOf(ctx, conn, auditTable); err != nil {
			return err
		} else if strings.Contains(engine, " TTL ") && !strings.Contains(engine, d.retentionTerm(auditTable)) {
			return errStillExpiring
		}
		if err := note(ctx, conn, 0); err != nil {
			return err
		}
		const earliest = "SELECT argMin(claim, (since, claim)) FROM (SELECT claim, min(noted) AS since FROM $db.archive_claims " +
			"GROUP BY claim HAVING max(ended) = 0 AND max(noted) > now64(9) - ?)"
		if err := conn.QueryRow(ctx, d.expand(earliest), claimSeconds).Scan(&first); err != nil || first == claim {
			return err
		}
		return note(ctx, conn, 1)
	})
	if err != nil || first != claim {
		return nil, err
	}
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			select {
			case <-time.After(renewEvery):
				renew(0)
			case <-stop:
				renew(1)
				return
			}
		}
	}()
	return func() { close(stop); <-stopped }, nil
}

// othersArchive reports whether some levee has been archiving this database within the last week.
func (d *database) othersArchive(ctx context.Context, conn clickhouse.Conn) (bool, error) {
	claims, err := d.count(ctx, conn, "archive_claims", "noted > now64(9) - INTERVAL 7 DAY")
	return claims > 0, err
}

func due(cutoff time.Time) string { return "NOT restored AND " + lastTime + " < " + literal(cutoff) }

// settled keeps a cutoff behind the server's clock, whatever this host's says.
func settled(ctx context.Context, conn clickhouse.Conn, before time.Time) (cutoff time.Time, err error) {
	err = conn.QueryRow(ctx, "SELECT least("+literal(before)+", now64(9, 'UTC') - ?)", settleSeconds).Scan(&cutoff)
	return cutoff, err
}

func (d *database) CountDue(ctx context.Context, before time.Time) (rows int64, err error) {
	err = d.session(ctx, func(ctx context.Context, conn clickhouse.Conn) error {
		cutoff, err := settled(ctx, conn, before)
		if err == nil {
			rows, err = d.count(ctx, conn, auditTable, due(cutoff))
		}
		return err
	})
	return rows, err
}

func (d *database) BeginBatch(ctx context.Context, name string, before time.Time) (batch string, err error) {
	err = d.session(ctx, func(ctx context.Context, conn clickhouse.Conn) error {
		const unfinished = "SELECT argMin(name, cutoff) FROM $db.archive_batches FINAL WHERE ended = 0"
		if err := conn.QueryRow(ctx, d.expand(unfinished)).Scan(&batch); err != nil || batch != "" {
			return err
		}
		cutoff, err := settled(ctx, conn, before)
		if err != nil {
			return err
		}
		if rows, err := d.count(ctx, conn, auditTable, due(cutoff)); err != nil || rows == 0 {
			return err
		}
		batch = name
		return d.noteBatch(ctx, conn, name, cutoff, 0)
	})
	return batch, err
}

func (d *database) noteBatch(ctx context.Context, conn clickhouse.Conn, name string, cutoff time.Time, ended int) error {
	return conn.Exec(ctx, d.expand("INSERT INTO $db.archive_batches (name, cutoff, ended) SELECT ?, ")+literal(cutoff)+", ?", name, ended)
}

func (d *database) inBatch(ctx context.Context, batch string, work func(context.Context, clickhouse.Conn, time.Time) error) error {
	return d.session(ctx, func(ctx context.Context, conn clickhouse.Conn) error {
		if err := d.catchUp(ctx, conn, "archive_batches", auditTable); err != nil {
			return err
		}
		var cutoff time.Time
		if err := conn.QueryRow(ctx, d.expand("SELECT cutoff FROM $db.archive_batches WHERE name = ? LIMIT 1"), batch).Scan(&cutoff); err != nil {
			return fmt.Errorf("find the batch %s: %w", batch, err)
		}
		return work(ctx, conn, cutoff)
	})
}

// BatchDays, like ReadBatch, does without FINAL, so that it sees every copy that EndBatch will delete.
func (d *database) BatchDays(ctx context.Context, batch string) (map[string]int64, error) {
	var found []struct {
		Day  string `ch:"day"`
		Rows int64  `ch:"rows"`
	}
	err := d.inBatch(ctx, batch, func(ctx context.Context, conn clickhouse.Conn, cutoff time.Time) error {
		return conn.Select(ctx, &found, d.expand("SELECT "+dayOfRow+" AS day, toInt64(count()) AS rows FROM $db.audit WHERE ")+due(cutoff)+" GROUP BY day")
	})
	days := map[string]int64{}
	for _, f := range found {
		days[f.Day] = f.Rows
	}
	return days, err
}

func (d *database) ReadBatch(ctx context.Context, batch, day string, visit func(*schemas.AuditRecord) error) error {
	start, err := time.Parse(time.DateOnly, day)
	if err != nil {
		return err
	}
	return d.inBatch(ctx, batch, func(ctx context.Context, conn clickhouse.Conn, cutoff time.Time) error {
		rows, err := conn.Query(ctx, d.expand("SELECT "+columns+" FROM $db.audit WHERE ")+due(cutoff)+
			" AND time >= "+literal(start)+" AND time < "+literal(start.AddDate(0, 0, 1))+" SETTINGS max_block_size = 8192")
		if err != nil {
			return err
		}
		defer rows.Close()
		for rows.Next() {
			record, err := fromRow(rows.Scan)
			if err == nil {
				err = visit(&record)
			}
			if err != nil {
				return err
			}
		}
		return rows.Err()
	})
}

func (d *database) EndBatch(ctx context.Context, batch string) error {
	return d.inBatch(ctx, batch, func(ctx context.Context, conn clickhouse.Conn, cutoff time.Time) error {
		if err := d.deleteWhere(ctx, conn, auditTable, due(cutoff)); err != nil {
			return err
		}
		return d.noteBatch(ctx, conn, batch, cutoff, 1)
	})
}

// Restore leaves the time of the restoring to the server.
func (d *database) Restore(ctx context.Context, records []schemas.AuditRecord, _ time.Time) error {
	return d.session(ctx, func(ctx context.Context, conn clickhouse.Conn) error {
		return d.unlessForgotten(ctx, conn, &audit.Rollup{Records: records}, func(kept *audit.Rollup) error {
			rows, err := recordRows(kept.Records)
			if err != nil {
				return err
			}
			for i := range rows {
				rows[i].restored, rows[i].values = true, append(rows[i].values, true)
			}
			return d.store(ctx, conn, auditTable, rows)
		})
	})
}

// PruneUnarchived leaves the vectors to their TTL.
func (d *database) PruneUnarchived(ctx context.Context, before time.Time) error {
	return d.session(ctx, func(ctx context.Context, conn clickhouse.Conn) error {
		cutoff, err := settled(ctx, conn, before)
		if err != nil {
			return err
		}
		return d.deleteWhere(ctx, conn, auditTable, "restored AND recorded_at < "+literal(cutoff))
	})
}
