// Package sqlitestore keeps decisions and standings in one SQLite file.
package sqlitestore

import (
	"context"
	"database/sql"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/actions/store/internal/codec"
	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/sqlite"
	"github.com/levee/levee/schemas"
)

const applicationID = 0x6c766473 // "lvds"

const firstTables = `
CREATE TABLE decisions (
	id      TEXT NOT NULL PRIMARY KEY,
	start   TEXT NOT NULL,
	expires TEXT NOT NULL,
	body    BLOB NOT NULL
);
CREATE INDEX decisions_by_expiry ON decisions (expires);
CREATE TABLE standings (
	site      TEXT NOT NULL,
	subject   BLOB NOT NULL,
	forget_at TEXT NOT NULL,
	body      BLOB NOT NULL,
	PRIMARY KEY (site, subject)
);
CREATE INDEX standings_by_expiry ON standings (forget_at)`

type database struct {
	db    *sql.DB
	codec *codec.Codec
	// scrubbed says that no row has been deleted since the file was last rewritten.
	scrubbed atomic.Bool
}

// Open gives the store at path, creating it for its owner alone if there is none.
// A damaged file, or one from a newer levee, is refused and left as it was.
// Prune rewrites the whole file when rows have gone, so call it every hour or so, not on every tick.
func Open(path string) (store.Store, error) {
	values, err := codec.New()
	if err != nil {
		return nil, fmt.Errorf("decision store: %w", err)
	}
	db, err := sqlite.Open(path, sqlite.Schema{ApplicationID: applicationID, Format: compat.DecisionsDB, Migrations: []string{firstTables}})
	if err != nil {
		return nil, fmt.Errorf("decision store: %w", err)
	}
	return &database{db: db, codec: values}, nil
}

func (d *database) Apply(ctx context.Context, change store.Change) error {
	err := sqlite.Transact(ctx, d.db, func(tx *sql.Tx) error {
		if err := sqlite.ExecEach(ctx, tx, "REPLACE INTO decisions (id, start, expires, body) VALUES (?, ?, ?, ?)", change.Put, d.decisionRow); err != nil {
			return err
		}
		if len(change.Lift) > 0 {
			d.scrubbed.Store(false)
		}
		byID := func(id *string) ([]any, error) { return []any{*id}, nil }
		if err := sqlite.ExecEach(ctx, tx, "DELETE FROM decisions WHERE id = ?", change.Lift, byID); err != nil {
			return err
		}
		return sqlite.ExecEach(ctx, tx, "REPLACE INTO standings (site, subject, forget_at, body) VALUES (?, ?, ?, ?)", change.Standings, d.standingRow)
	})
	if err != nil {
		return fmt.Errorf("save decisions: %w", err)
	}
	return nil
}

func (d *database) decisionRow(decision *schemas.Decision) ([]any, error) {
	body, err := d.codec.Decision(*decision)
	return []any{decision.ID, sqlite.Time(decision.Start), sqlite.Time(decision.Expires), body}, err
}

func (d *database) standingRow(standing *store.Standing) ([]any, error) {
	body, err := d.codec.Standing(*standing)
	return []any{standing.Site, []byte(standing.Subject.String()), sqlite.Time(standing.ForgetAt), body}, err
}

func (d *database) Load(ctx context.Context, now time.Time) (store.State, error) {
	var state store.State
	err := sqlite.Transact(ctx, d.db, func(tx *sql.Tx) (err error) {
		state.Decisions, err = sqlite.Collect(ctx, tx, scanBody[schemas.Decision](d.codec),
			"SELECT body FROM decisions WHERE expires > ? ORDER BY start, id", sqlite.Time(now))
		if err != nil {
			return err
		}
		state.Standings, err = sqlite.Collect(ctx, tx, scanBody[store.Standing](d.codec),
			"SELECT body FROM standings WHERE forget_at > ? ORDER BY site, subject", sqlite.Time(now))
		return err
	})
	if err != nil {
		return store.State{}, fmt.Errorf("load decisions: %w", err)
	}
	return state, nil
}

func scanBody[T any](values *codec.Codec) func(*sql.Rows, *T) error {
	return func(rows *sql.Rows, into *T) error {
		var body []byte
		if err := rows.Scan(&body); err != nil {
			return err
		}
		if err := values.Decode(body, into); err != nil {
			return fmt.Errorf("%w: %w", sqlite.ErrCorrupt, err)
		}
		return nil
	}
}

func (d *database) Prune(ctx context.Context, now time.Time) error {
	err := sqlite.Transact(ctx, d.db, func(tx *sql.Tx) error {
		for _, query := range []string{"DELETE FROM decisions WHERE expires <= ?", "DELETE FROM standings WHERE forget_at <= ?"} {
			result, err := tx.ExecContext(ctx, query, sqlite.Time(now))
			if err != nil {
				return err
			}
			if deleted, err := result.RowsAffected(); err != nil || deleted > 0 {
				d.scrubbed.Store(false)
			}
		}
		return nil
	})
	if err == nil {
		err = d.scrub(ctx)
	}
	if err != nil {
		return fmt.Errorf("prune decisions: %w", err)
	}
	return nil
}

func (d *database) Erase(ctx context.Context, erasure store.Erasure) error {
	state, err := d.Load(ctx, time.Time{})
	if err != nil {
		return err
	}
	var change store.Change
	for i := range state.Decisions {
		if erasure.Covers(&state.Decisions[i]) {
			change.Lift = append(change.Lift, state.Decisions[i].ID)
		}
	}
	if err := d.Apply(ctx, change); err != nil {
		return err
	}
	if _, err = d.db.ExecContext(ctx, "DELETE FROM standings WHERE subject = ?", []byte(erasure.Subject.String())); err == nil {
		d.scrubbed.Store(false)
		err = d.scrub(ctx)
	}
	if err != nil {
		return fmt.Errorf("erase decisions: %w", err)
	}
	return nil
}

// scrub rewrites the file if rows have gone.
func (d *database) scrub(ctx context.Context) error {
	if d.scrubbed.Swap(true) {
		return sqlite.TruncateLog(ctx, d.db)
	}
	err := sqlite.Rewrite(ctx, d.db)
	if err != nil {
		d.scrubbed.Store(false)
	}
	return err
}

func (d *database) Close() error { return d.db.Close() }
