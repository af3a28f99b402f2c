package admin

import (
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"
)

func FuzzOperand(f *testing.F) {
	for _, seed := range []string{"203.0.113.0/24", "user: ann", "0123456789ABCDEF", "hash:00112233445566778899aabbccddeeff", "7K2M-Q9XD-41BV", "03:10+02:00", "2030-03-14 03:10", "20m", "v3"} {
		f.Add(seed)
	}
	now := time.Date(2030, 3, 14, 12, 0, 0, 0, time.FixedZone("", 3600))
	f.Fuzz(func(t *testing.T, text string) {
		if got, err := ParseTarget(text); err == nil {
			named := slices.DeleteFunc([]string{got.Subject.String(), got.ID, got.Reference, got.Hash.String()}, func(s string) bool { return s == "" })
			if len(named) != 1 {
				t.Fatalf("it names %q", named)
			}
			if again, err := ParseTarget(named[0]); got.Subject.Kind != "" && len(named[0]) <= maxSubjectBytes && (err != nil || again != got) {
				t.Errorf("%+v comes back as %+v, %v", got, again, err)
			}
		}
		if at, err := ParseSince(text, now); err == nil && at.After(now) {
			t.Errorf("%v is in the future", at)
		}
		if head, err := ParseHead(text); err == nil && strings.Trim(head, "0123456789abcdef") != "" {
			t.Errorf("%q is no hash", head)
		}
		if number, isFile, err := parseVersion(text); err == nil && (number < 0 || isFile && number > 0) {
			t.Errorf("got version %d", number)
		}
	})
}

// FuzzQuery wants the console's links to ask for what its page shows.
func FuzzQuery(f *testing.F) {
	f.Add("site=shop&span=1.5d&until=2030-01-31T12:00:00.5+01:00&action=ban&kind=user&state=ended&search=a+b&offset=50&limit=10")
	f.Add("kind=label&cursor=1.label.a&reviewed=no&rule=flood.repeat")
	f.Fuzz(func(t *testing.T, query string) {
		values, _ := url.ParseQuery(query)
		keepsItsValues(t, values, ParsePeriod)
		keepsItsValues(t, values, ParseQueueQuery)
		keepsItsValues(t, values, ParseRecordQuery)
	})
}

func keepsItsValues[Q interface{ Values() url.Values }](t *testing.T, values url.Values, parse func(url.Values) (Q, error)) {
	read, err := parse(values)
	if err != nil {
		return
	}
	if again, err := parse(read.Values()); err != nil || again.Values().Encode() != read.Values().Encode() {
		t.Errorf("%+v comes back as %+v, %v", read, again, err)
	}
}
