// Package reviewsql writes the statements of an [audit.Reviewer] for both back ends, so that they cannot drift apart.
// Every value from outside is a parameter.
package reviewsql

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/schemas"
)

// Dialect is what differs between the databases. In its formats, %s is a column.
type Dialect struct {
	// Tables goes before a table's name.
	Tables string
	// Instant is the placeholder of a time, and Time gives its argument.
	Instant string
	Time    func(time.Time) any
	// Seconds and Nanos are the formats of a time as a number. Nanos gives 0 for NULL.
	Seconds, Nanos string
	// Divide is the format of the whole quotient of two numbers, Integer that of a 64-bit one, and Text that of a column that may be NULL.
	Divide, Integer, Text string
	// Holds is the format of a test for a parameter in lower case, and RoutesHold is that test on the routes.
	Holds, RoutesHold string
	// NoRoutes and NoReasons are empty lists, and LastID is the id of a group's latest record.
	NoRoutes, NoReasons, LastID string
	// Routes gives a place to scan that column into.
	Routes func(*[]string) any
	// Unindexed goes before a column whose index would only lead the database astray.
	Unindexed string
	// KeepsSums says that the database keeps sums by the minute and by the hour, and Prewhere that it knows that clause.
	KeepsSums, Prewhere bool
}

// Statement is SQL with its arguments.
type Statement struct {
	SQL  string
	Args []any
	// Summed says that kept sums can answer some of it.
	Summed bool
}

type conditions struct {
	*Dialect
	parts []string
	args  []any
	// sieve has those that few rows meet. Where no row meets them, other columns need no reading.
	sieve *conditions
}

func (c *conditions) where(applies bool, condition string, values ...any) {
	if applies {
		c.parts, c.args = append(c.parts, condition), append(c.args, values...)
	}
}

// whereIn has any of the columns hold any of the items.
func whereIn[T any](c *conditions, items []T, columns ...string) {
	if len(items) == 0 {
		return
	}
	var tests []string
	for _, column := range columns {
		tests = append(tests, column+" IN (?"+strings.Repeat(",?", len(items)-1)+")")
		for _, item := range items {
			text := fmt.Sprint(item)
			// An empty digest would match every row without one.
			if text == "" && column != "detector" {
				text = "-"
			}
			c.args = append(c.args, text)
		}
	}
	c.parts = append(c.parts, "("+strings.Join(tests, " OR ")+")")
}

func (c *conditions) between(column string, since, until time.Time) {
	c.where(!since.IsZero(), column+" >= "+c.Instant, c.Time(since))
	c.where(!until.IsZero(), column+" < "+c.Instant, c.Time(until))
}

func (c *conditions) statement(what, table, rest string, more ...any) Statement {
	parts, args, before := c.parts, c.args, ""
	switch sieve := c.sieve; {
	case sieve == nil || sieve.parts == nil:
	case c.Prewhere:
		before, args = " PREWHERE "+strings.Join(sieve.parts, " AND "), slices.Concat(sieve.args, args)
	default:
		parts, args = slices.Concat(parts, sieve.parts), slices.Concat(args, sieve.args)
	}
	where := strings.Join(append(parts, "TRUE"), " AND ")
	return Statement{SQL: "SELECT " + what + " FROM " + c.Tables + table + before + " WHERE " + where + rest, Args: append(args, more...)}
}

// records also gives what must go before the column time.
func (d *Dialect) records(f *audit.Filter) (c *conditions, broad string) {
	c = &conditions{Dialect: d, sieve: &conditions{}}
	whereIn(c.sieve, f.IDs, "id")
	c.sieve.where(f.Decision != "", "(id = ? OR decision_id = ?)", f.Decision, f.Decision)
	whereIn(c.sieve, f.Subjects, "subject_hash")
	whereIn(c.sieve, f.Identities, "subject_hash", "user_hash", "device_hash")
	whereIn(c, f.Campaigns, "campaign")
	// The conditions above select few rows.
	if len(c.sieve.parts)+len(c.parts) > 0 {
		broad = d.Unindexed
	}
	whereIn(c, f.Kinds, broad+"kind")
	c.between(broad+"time", f.Since, f.Until)
	c.where(f.Site != "", d.Unindexed+"site IN (?, ?)", f.Site, schemas.AllSites)
	c.where(f.Scope == audit.Lone, fmt.Sprintf(d.Text, "campaign")+" = ''")
	c.where(f.Scope == audit.InCampaign, d.Unindexed+"campaign != ''")
	c.where(f.SubjectKind != "", "subject_kind = ?", string(f.SubjectKind))
	c.sieve.where(f.Network.Family != 0, "network = ?", f.Network.String())
	whereIn(c, f.Actions, "action")
	c.where(f.Rule != "", "rule = ?", f.Rule)
	whereIn(c, f.Detectors, "detector")
	c.where(f.Automatic, "detector != 'manual'")
	c.where(!f.EndedBy.IsZero(), "(expires IS NULL OR expires <= "+d.Instant+")", d.Time(f.EndedBy))
	c.where(!f.RunningAt.IsZero(), "expires > "+d.Instant, d.Time(f.RunningAt))
	if f.Text != "" {
		text, tests := lowerASCII(f.Text), d.RoutesHold
		for _, column := range [...]string{"rule", "guard", "author", "summary"} {
			tests += " OR " + fmt.Sprintf(d.Holds, column)
		}
		c.sieve.where(true, "("+tests+")", text, text, text, text, text)
	}
	return c, broad
}

func lowerASCII(text string) string {
	lower := []byte(text)
	for i, b := range lower {
		if 'A' <= b && b <= 'Z' {
			lower[i] += 'a' - 'A'
		}
	}
	return string(lower)
}

// These columns are left out in brief.
var (
	spareText    = regexp.MustCompile(`\b(trace_id|key_id|user_hash|device_hash|detector|agent_family|message_type|decision_id)\b`)
	subjectText  = regexp.MustCompile(`\b(network|subject_hash|campaign)\b`)
	spareNumbers = regexp.MustCompile(`\b(strike|status_.xx|requests|refused)\b`)
)

// Search selects the given columns of a page of records.
func (d *Dialect) Search(columns string, filter *audit.Filter, page audit.Page) (Statement, error) {
	if err := cmp.Or(filter.Validate(), (&audit.Query{Limit: page.Limit}).Validate()); err != nil {
		return Statement{}, err
	}
	c, broad := d.records(filter)
	if last := page.After; last != nil {
		at := d.Time(last.Time)
		c.where(true, broad+"time <= "+d.Instant+" AND ("+d.Unindexed+"time < "+d.Instant+" OR (id, kind) > (?, ?))", at, at, last.ID, string(last.Kind))
	}
	if page.Brief {
		// Each needs a name of its own, or ClickHouse takes them for one column.
		columns = spareNumbers.ReplaceAllString(spareText.ReplaceAllString(columns, "'' AS no_$1"), "CAST(0 AS BIGINT) AS no_$1")
		columns = strings.NewReplacer("reasons", d.NoReasons, "latency_ms", "CAST(0 AS DOUBLE) AS no_latency").Replace(columns)
	}
	if page.Brief && page.Worded {
		columns = subjectText.ReplaceAllString(columns, "'' AS no_$1")
	} else if page.Brief {
		columns = strings.NewReplacer("summary", "'' AS no_summary", "routes", d.NoRoutes).Replace(columns)
	}
	return c.statement(columns, "audit", " ORDER BY "+broad+"time DESC, id, kind LIMIT ?", cmp.Or(page.Limit, audit.DefaultLimit)), nil
}

// Vectors selects the given columns of the latest vectors.
func (d *Dialect) Vectors(columns string, filter *audit.VectorFilter) (Statement, error) {
	if err := cmp.Or((&audit.Filter{Subjects: filter.Subjects}).Validate(), (&audit.Query{Limit: filter.Limit}).Validate()); err != nil {
		return Statement{}, err
	}
	c := d.span(&audit.Span{Site: filter.Site, Since: filter.Since, Until: filter.Until})
	whereIn(c, filter.Subjects, "subject_hash")
	c.where(filter.Ordinary, fmt.Sprintf(d.Text, "rule")+" = ''")
	c.where(filter.Found, "rule != ''")
	return c.statement(columns, "vectors", " ORDER BY time DESC, id DESC LIMIT ?", cmp.Or(filter.Limit, audit.DefaultLimit)), nil
}

func (d *Dialect) span(span *audit.Span) *conditions {
	c := &conditions{Dialect: d}
	c.between("time", span.Since, span.Until)
	c.where(span.Site != "", "site = ?", span.Site)
	return c
}
