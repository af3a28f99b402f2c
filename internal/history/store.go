package history

import (
	"context"
	"time"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/labelset"
	"github.com/levee/levee/schemas"
)

// maxRecords bounds one reading of the audit's records. The newest are read first.
const maxRecords = 2_000_000

// Store is a window of the audit.
type Store struct {
	Log audit.Log
	// Keys may be nil. Tenants and the allowlist then cannot be matched with hashes.
	Keys   *audit.Keys
	Window Window
	Labels *labelset.Set

	// labelled is filled by Findings.
	labelled map[siteMinute]labelledRequests
}

type siteMinute struct {
	site   string
	number int64
}

type labelledRequests struct{ honest, abusive int64 }

// LoadLabels adds the audit's labels to a set, whatever their age.
func LoadLabels(ctx context.Context, log audit.Log, into *labelset.Set) error {
	_, err := eachRecord(ctx, log, audit.Query{Kind: schemas.AuditLabel}, into.AddRecord)
	return err
}

// eachRecord pages through records, newest first. If it stops at maxRecords, it gives the time that it reached.
func eachRecord(ctx context.Context, log audit.Log, query audit.Query, each func(*schemas.AuditRecord)) (reached time.Time, err error) {
	type key struct {
		id   string
		kind schemas.AuditKind
	}
	query.Limit = audit.MaxLimit
	var given map[key]bool
	for read := 0; read < maxRecords; read += query.Limit {
		page, err := log.Query(ctx, query)
		if err != nil {
			return time.Time{}, err
		}
		for i := range page {
			if !given[key{page[i].ID, page[i].Kind}] {
				each(&page[i])
			}
		}
		if len(page) < query.Limit {
			return time.Time{}, nil
		}
		// The next page begins with the last instant again, unless that instant alone fills a page.
		reached, given = page[len(page)-1].Time, map[key]bool{}
		if query.Until = reached; !page[0].Time.Equal(reached) {
			query.Until = reached.Add(time.Nanosecond)
		}
		for i := len(page) - 1; i >= 0 && page[i].Time.Equal(reached); i-- {
			given[key{page[i].ID, page[i].Kind}] = true
		}
	}
	return reached, nil
}

// eachRow pages through traffic or vectors, oldest first.
func eachRow[T any](ctx context.Context, w Window, read func(context.Context, audit.Span) ([]T, error), each func(*T) (time.Time, string)) error {
	for span := (audit.Span{Since: w.Since, Until: w.Until}); ; {
		rows, err := read(ctx, span)
		for i := range rows {
			span.Since, span.AfterID = each(&rows[i])
		}
		if err != nil || len(rows) < audit.MaxLimit {
			return err
		}
	}
}

// Vectors gives the window's vectors, oldest first.
func (s *Store) Vectors(ctx context.Context, each func(*audit.VectorRow)) error {
	return eachRow(ctx, s.Window, s.Log.Vectors, func(row *audit.VectorRow) (time.Time, string) {
		each(row)
		return row.Time, row.ID
	})
}

// Traffic gives the window's traffic, in which the given tenants have their names. Labels count once Findings has been called.
func (s *Store) Traffic(tenants []string) Traffic {
	names := map[schemas.Digest]string{}
	for _, name := range tenants {
		if s.Keys == nil || name == "" {
			continue
		}
		for _, digest := range s.Keys.TenantDigests(name) {
			names[digest] = name
		}
	}
	return func(ctx context.Context, each func(*Minute)) error {
		g := gatherer{each: func(m *Minute) {
			labelled := s.labelled[siteMinute{m.Site, m.Number}]
			m.Honest, m.Abusive = labelled.honest, labelled.abusive
			each(m)
		}}
		err := eachRow(ctx, s.Window, s.Log.Traffic, func(row *audit.TrafficRow) (time.Time, string) {
			tenant := Tenant{Hash: row.TenantHash, Other: row.OtherTenants}
			if name, known := names[row.TenantHash]; known {
				tenant = Tenant{Name: name}
			}
			minute := g.minute(row.Site, row.Time.Unix()/60)
			minute.Rows = append(minute.Rows, Row{Route: row.Route, Tenant: tenant, Suspect: row.Suspect, Seconds: row.PerSecond})
			return row.Time, row.ID
		})
		g.flush()
		return err
	}
}
