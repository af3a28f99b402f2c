package admin

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/schemas"
)

// The bounds of a review's queries.
const (
	MinSpan = time.Minute
	MaxSpan = 14 * 24 * time.Hour
	// MaxRecordSpan reaches the labels, which are kept for a year.
	MaxRecordSpan = 400 * 24 * time.Hour
	// MaxPage bounds a page of JSON, and MaxExport a CSV file.
	MaxPage   = 500
	MaxExport = 10_000

	defaultPage     = 50
	maxOffset       = 10_000_000
	maxFilterLength = 256
)

// The values of [QueueQuery.State].
const (
	InForce = "in_force"
	Ended   = "ended"
)

// Period is a stretch of time on one site or all. Its zero value asks for the route's default.
type Period struct {
	Site string
	Span time.Duration
	// Until is its end, by default the present.
	Until time.Time
}

// QueueQuery selects the rows of the queue that match every field that is set. Its period applies to those that have ended.
type QueueQuery struct {
	Period
	// Action is "limit", "challenge" or "ban".
	Action string
	Rule   string
	Kind   schemas.SubjectKind
	// State is "in_force" or "ended", and Reviewed "yes" or "no".
	State, Reviewed string
	// Search is a subject, a network that holds subjects, an id or a hash, or else words of a rule, summary or route.
	Search        string
	Offset, Limit int
}

// RecordQuery selects the audit's records that match every field that is set.
type RecordQuery struct {
	Period
	Kind schemas.AuditKind
	// Action is "allow", "limit", "challenge" or "ban".
	Action string
	Rule   string
	// Search is as for the queue, but a network must be a /16, a /48, or itself the subject.
	Search string
	// Cursor is a page's Next.
	Cursor string
	Limit  int
}

// field ties a parameter to its place in a query, so that the client, the server and the description agree.
type field struct {
	param
	// value is a *string, *int, *time.Duration or *time.Time.
	value   any
	choices []string
}

func textField(name, about string, value *string, choices ...string) field {
	if len(choices) > 0 {
		about += ": " + strings.Join(choices, ", ")
	}
	return field{param{name, about + "."}, value, choices}
}

func (p *Period) fields() []field {
	return []field{
		textField("site", "One site's name", &p.Site),
		{param: param{"span", "How far back to look, such as 15m or 14d."}, value: &p.Span},
		{param: param{"until", "The end of the span, as in RFC 3339. By default it is the present."}, value: &p.Until},
	}
}

func (q *QueueQuery) fields() []field {
	return append(q.Period.fields(),
		textField("action", "The step", &q.Action, "limit", "challenge", "ban"),
		textField("rule", "A rule, such as flood.repeat", &q.Rule),
		textField("kind", "The kind of subject", (*string)(&q.Kind), "address", "network", "host", "user", "device", "pass", "campaign"),
		textField("state", "Whether a decision holds now", &q.State, InForce, Ended),
		textField("reviewed", "Whether a person has confirmed or pardoned it", &q.Reviewed, "yes", "no"),
		textField("search", "A subject, a network, an id or a hash, or words of a rule, summary or route", &q.Search),
		field{param: param{"offset", "How many rows to skip."}, value: &q.Offset},
		field{param: param{"limit", "The most rows to give."}, value: &q.Limit},
	)
}

func (q *RecordQuery) fields() []field {
	return append(q.Period.fields(),
		textField("kind", "The kind of record", (*string)(&q.Kind),
			"decision", "refusal", "finding", "shadow", "pardon", "label", "enforcement", "sample", "policy", "operation", "gate"),
		textField("action", "The step", &q.Action, "allow", "limit", "challenge", "ban"),
		textField("rule", "A rule, such as flood.repeat", &q.Rule),
		textField("search", "A subject, a /16 or /48, an id or a hash, or words of a rule, summary, route or author", &q.Search),
		textField("cursor", "The next of the page before", &q.Cursor),
		field{param: param{"limit", "The most rows to give."}, value: &q.Limit},
	)
}

// Values gives the parameters that ask for it.
func (p Period) Values() url.Values { return encodeFields(p.fields()) }

// Values gives the parameters that ask for it.
func (q QueueQuery) Values() url.Values { return encodeFields(q.fields()) }

// Values gives the parameters that ask for it.
func (q RecordQuery) Values() url.Values { return encodeFields(q.fields()) }

// ParsePeriod reads an overview's parameters, and ignores others.
func ParsePeriod(values url.Values) (p Period, err error) {
	err = decodeFields(p.fields(), values)
	return p, badRequest(cmp.Or(err, p.check(time.Hour, MaxSpan)))
}

// ParseQueueQuery reads the parameters of a page of the queue, and ignores others.
func ParseQueueQuery(values url.Values) (QueueQuery, error) {
	return parseQueueQuery(values, defaultPage, MaxPage)
}

func parseQueueQuery(values url.Values, usual, most int) (q QueueQuery, err error) {
	if err = decodeFields(q.fields(), values); err == nil && q.Offset > maxOffset {
		err = fmt.Errorf("offset: %d is more than %d", q.Offset, maxOffset)
	}
	err = cmp.Or(err, q.check(24*time.Hour, MaxSpan), checkLimit(&q.Limit, usual, most))
	return q, badRequest(err)
}

// ParseRecordQuery reads the parameters of a page of the audit, and ignores others.
func ParseRecordQuery(values url.Values) (RecordQuery, error) {
	return parseRecordQuery(values, defaultPage, MaxPage)
}

func parseRecordQuery(values url.Values, usual, most int) (q RecordQuery, err error) {
	err = decodeFields(q.fields(), values)
	err = cmp.Or(err, q.check(MaxSpan, MaxRecordSpan), checkLimit(&q.Limit, usual, most))
	return q, badRequest(err)
}

func (p *Period) check(usual, most time.Duration) error {
	if p.Span = cmp.Or(p.Span, usual); p.Span < MinSpan || p.Span > most {
		return fmt.Errorf("span: %s is not between %s and %s", Roughly(p.Span), Roughly(MinSpan), Roughly(most))
	}
	return nil
}

func checkLimit(limit *int, usual, most int) error {
	if *limit = cmp.Or(*limit, usual); *limit > most {
		return fmt.Errorf("limit: %d is more than %d", *limit, most)
	}
	return nil
}

func paramsOf(fields []field) (params []param) {
	for _, f := range fields {
		params = append(params, f.param)
	}
	return params
}

func encodeFields(fields []field) url.Values {
	values := url.Values{}
	for _, f := range fields {
		set := func(given bool, text string) {
			if given {
				values.Set(f.name, text)
			}
		}
		switch value := f.value.(type) {
		case *string:
			set(*value != "", *value)
		case *int:
			set(*value != 0, strconv.Itoa(*value))
		case *time.Duration:
			set(*value != 0, config.FormatDuration(*value))
		case *time.Time:
			set(!value.IsZero(), value.UTC().Format(time.RFC3339Nano))
		}
	}
	return values
}

func decodeFields(fields []field, values url.Values) error {
	for _, f := range fields {
		if given := strings.TrimSpace(values.Get(f.name)); given != "" {
			if err := f.decode(given); err != nil {
				return fmt.Errorf("%s: %w", f.name, err)
			}
		}
	}
	return nil
}

func (f field) decode(given string) (err error) {
	if len(given) > maxFilterLength {
		return fmt.Errorf("it is longer than %d bytes", maxFilterLength)
	}
	switch value := f.value.(type) {
	case *string:
		if *value = given; f.choices != nil && !slices.Contains(f.choices, given) {
			return fmt.Errorf("%.40q is not one of %s", given, strings.Join(f.choices, ", "))
		}
	case *int:
		if *value, err = strconv.Atoi(given); err != nil || *value < 0 {
			return fmt.Errorf("%.40q is not a whole number of 0 or more", given)
		}
	case *time.Duration:
		*value, err = config.ParseDuration(given)
	case *time.Time:
		// In a URL that was typed, a zone's plus sign arrives as a space.
		if *value, err = time.Parse(time.RFC3339, strings.ReplaceAll(given, " ", "+")); err != nil {
			return fmt.Errorf("%.40q is not a time such as 2030-01-31T12:00:00Z", given)
		}
		if year := value.Year(); year < 2000 || year > 2200 {
			return errors.New("it is not between the years 2000 and 2200")
		}
	}
	return err
}
