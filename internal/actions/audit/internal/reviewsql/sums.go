package reviewsql

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/levee/levee/internal/actions/audit"
)

const (
	minuteSeconds, hourSeconds int64 = 60, 3600
	// leastSummed is the shortest span whose rows take longer to read than a second statement to plan.
	leastSummed = 5 * time.Hour

	// These are the fields of the sums that a database keeps by the minute, and by the hour.
	minuteFields = audit.ByKind | audit.BySite | audit.ByAction | audit.ByObserved | audit.ByRule | audit.ByGuard | audit.ByCampaign |
		audit.WithRequests | audit.WithMembers
	hourFields = minuteFields | audit.BySubjectKind | audit.WithLast | audit.WithLastID
)

// unitFor gives the seconds of the kept sums that have all that a tally asks for, or 0 if none have.
func unitFor(f audit.Filter, fields audit.Fields, step int64) int64 {
	f.Kinds, f.Site, f.Since, f.Until, f.Campaigns, f.Scope, f.Actions, f.Rule = nil, "", time.Time{}, time.Time{}, nil, 0, nil, ""
	hourly := f
	hourly.SubjectKind, f.Detectors, f.Automatic = "", nil, false
	switch {
	case reflect.ValueOf(hourly).IsZero() && fields&^hourFields == 0 && step%hourSeconds == 0:
		return hourSeconds
	case reflect.ValueOf(f).IsZero() && fields&^minuteFields == 0 && step%minuteSeconds == 0:
		return minuteSeconds
	}
	return 0
}

// summing is a statement with groups.
type summing struct {
	table string
	// step, unless it is 0, is the seconds of a further key, which goes first.
	step int64
	keys []string
	sums []sum
	// order names columns by their positions.
	order string
	limit int

	since, until time.Time
	// where gives the conditions, with these times in place of the span's.
	where func(since, until time.Time) *conditions
	// unit is the seconds of the kept sums that can answer it, or 0.
	unit int64
}

// sum is a column, and the format of what joins two of them. In that, %s is the column, which is named c and its position.
type sum struct{ of, joined string }

func (s *summing) columns(step string) (columns []string) {
	if s.step > 0 {
		columns = append(columns, step)
	}
	columns = append(columns, s.keys...)
	for _, sum := range s.sums {
		columns = append(columns, sum.of)
	}
	return columns
}

// groups gives the positions of the keys.
func (s *summing) groups() string {
	var positions []string
	for i := range len(s.columns("")) - len(s.sums) {
		positions = append(positions, strconv.Itoa(i+1))
	}
	return strings.Join(positions, ", ")
}

func (d *Dialect) quotient(number string, by int64) string {
	return fmt.Sprintf(d.Divide, number, strconv.FormatInt(by, 10))
}

// summed names time only by its unit where it can, which lets the database read its kept sums in place of rows.
// It adds the rows before the first whole unit and after the last. The totals are the same either way.
func (d *Dialect) summed(s *summing) Statement {
	seconds, groups := fmt.Sprintf(d.Seconds, "time"), " GROUP BY "+s.groups()
	rest, length := groups+" ORDER BY "+s.order+" LIMIT ?", time.Duration(s.unit)*time.Second
	from, to := s.since.Add(length-1).Truncate(length), s.until.Truncate(length)
	if !d.KeepsSums || s.unit == 0 || from.Unix() <= 0 || !to.IsZero() && to.Sub(from) < leastSummed {
		return s.where(s.since, s.until).statement(strings.Join(s.columns(d.quotient(seconds, s.step)), ", "), s.table, rest, s.limit)
	}
	unit := d.quotient(seconds, s.unit)
	columns, whole := s.columns(d.quotient(unit, s.step/s.unit)), s.where(time.Time{}, time.Time{})
	whole.where(true, unit+" >= ?", from.Unix()/s.unit)
	whole.where(!to.IsZero(), unit+" < ?", to.Unix()/s.unit)
	if from.Equal(s.since) && to.Equal(s.until) {
		statement := whole.statement(strings.Join(columns, ", "), s.table, rest, s.limit)
		statement.Summed = true
		return statement
	}
	joined := make([]string, len(columns))
	for i := range columns {
		joined[i] = "c" + strconv.Itoa(i+1)
		columns[i] += " AS " + joined[i]
		if at := i - len(columns) + len(s.sums); at >= 0 {
			joined[i] = fmt.Sprintf(s.sums[at].joined, joined[i])
		}
	}
	edges := s.where(s.since, from)
	if !to.IsZero() {
		edges = s.where(s.since, s.until)
		edges.where(true, "(time < "+d.Instant+" OR time >= "+d.Instant+")", d.Time(from), d.Time(to))
	}
	what := strings.Join(columns, ", ")
	a, b := whole.statement(what, s.table, groups), edges.statement(what, s.table, groups)
	return Statement{"SELECT " + strings.Join(joined, ", ") + " FROM (" + a.SQL + " UNION ALL " + b.SQL + ")" + rest, slices.Concat(a.Args, b.Args, []any{s.limit}), true}
}
