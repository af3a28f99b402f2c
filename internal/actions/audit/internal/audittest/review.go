package audittest

import (
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"strings"
	"time"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/schemas"
)

// reviewed are five records, of which the first two have the same time.
func reviewed() []schemas.AuditRecord {
	ban, twin, count, order, old := Record("ban", 10), Record("twin", 10), Record("count", 5), Record("order", 4), Record("old", -5000)
	twin.SubjectHash, twin.Campaign, twin.Members, twin.Summary, twin.Routes = schemas.Digest{9}, "", 0, "100% of it's ÄRGER", nil
	count.Kind, count.DecisionID, count.Expires, count.Requests, count.SubjectHash = schemas.AuditEnforcement, "ban", time.Time{}, 30, ban.SubjectHash
	order.Site, order.Detector, order.Rule, order.Author, order.Campaign = schemas.AllSites, "manual", "manual.ban", "Ann", ""
	order.SubjectKind, order.Network, order.Observed = schemas.KindUser, schemas.MaskedNetwork{}, false
	old.Site, old.Action, old.Guard, old.Routes, old.Members = "wiki", schemas.Limit, "", []string{"/Q&A/*"}, 40
	return []schemas.AuditRecord{ban, twin, count, order, old}
}

func (f *fixture) search(filter audit.Filter, page audit.Page) (records []schemas.AuditRecord, ids string) {
	f.Helper()
	records, err := f.log.Search(f.Context(), filter, page)
	f.must(err)
	for i := range records {
		ids += " " + records[i].ID
	}
	return records, strings.TrimSpace(ids)
}

func searches(f *fixture) {
	all := reviewed()
	f.append(all...)
	network := schemas.MaskAddress(netip.MustParseAddr("203.0.9.9"))
	for _, test := range []struct {
		filter audit.Filter
		want   string
	}{
		{audit.Filter{Until: minute(11)}, "ban twin count order old"},
		{audit.Filter{Kinds: []schemas.AuditKind{schemas.AuditEnforcement, schemas.AuditLabel}}, "count"},
		{audit.Filter{Site: "wiki"}, "order old"},
		{audit.Filter{Since: minute(4), Until: minute(10)}, "count order"},
		{audit.Filter{IDs: []string{"old", "ba", "twin"}}, "twin old"},
		{audit.Filter{Decision: "ban"}, "ban count"},
		{audit.Filter{Subjects: []schemas.Digest{{1, 10}, {2, 4}, {}}}, "ban count"},
		{audit.Filter{Identities: []schemas.Digest{{9}, {2, 4}, {3, 5}}}, "twin count order"},
		{audit.Filter{Campaigns: []string{"c1", ""}, Actions: []schemas.Action{schemas.Ban}}, "ban count"},
		{audit.Filter{Scope: audit.Lone}, "twin order"},
		{audit.Filter{Scope: audit.InCampaign}, "ban count old"},
		{audit.Filter{SubjectKind: schemas.KindUser, Rule: "manual.ban"}, "order"},
		{audit.Filter{Network: network, Automatic: true}, "ban twin count old"},
		{audit.Filter{Detectors: []string{"manual", "scan"}}, "order"},
		{audit.Filter{EndedBy: minute(64)}, "count order old"},
		{audit.Filter{RunningAt: minute(64)}, "ban twin"},
		{audit.Filter{Text: "q&a"}, "old"},
		{audit.Filter{Text: "ANN"}, "order"},
		{audit.Filter{Text: "% OF IT'S Ä"}, "twin"},
		{audit.Filter{Text: "1_0"}, ""},
		{audit.Filter{Text: `') OR ('' = '' ? $1 {a:b} \`, Rule: "' OR ''='"}, ""},
	} {
		if _, got := f.search(test.filter, audit.Page{}); got != test.want {
			f.Errorf("%+v: got %q, want %q", test.filter, got, test.want)
		}
	}
	var paged []schemas.AuditRecord
	for page := (audit.Page{Limit: 1}); len(paged) <= len(all); page.After = &paged[len(paged)-1] {
		next, _ := f.search(audit.Filter{Until: minute(11)}, page)
		if paged = append(paged, next...); len(next) == 0 {
			break
		}
	}
	if !reflect.DeepEqual(paged, all) {
		f.Errorf("page by page:\n got %+v\nwant %+v", paged, all)
	}
	r := &all[0]
	want := schemas.AuditRecord{
		ID: r.ID, Kind: r.Kind, Time: r.Time, Site: r.Site, SubjectKind: r.SubjectKind, Network: r.Network, SubjectHash: r.SubjectHash, Campaign: r.Campaign,
		Members: r.Members, Action: r.Action, Expires: r.Expires, Observed: r.Observed, Guard: r.Guard, Author: r.Author, Rule: r.Rule, Score: r.Score,
	}
	if got, _ := f.search(audit.Filter{}, audit.Page{Limit: 1, Brief: true}); !reflect.DeepEqual(got, []schemas.AuditRecord{want}) {
		f.Errorf("in brief:\n got %+v\nwant %+v", got, want)
	}
	want.Network, want.SubjectHash, want.Campaign, want.Summary, want.Routes = schemas.MaskedNetwork{}, schemas.Digest{}, "", r.Summary, r.Routes
	if got, _ := f.search(audit.Filter{}, audit.Page{Limit: 1, Brief: true, Worded: true}); !reflect.DeepEqual(got, []schemas.AuditRecord{want}) {
		f.Errorf("in words:\n got %+v\nwant %+v", got, want)
	}
	f.search(audit.Filter{Subjects: make([]schemas.Digest, audit.MaxListed)}, audit.Page{})
	if _, err := f.log.Search(f.Context(), audit.Filter{Subjects: make([]schemas.Digest, audit.MaxListed+1)}, audit.Page{}); !errors.Is(err, audit.ErrBadQuery) {
		f.Errorf("got %v, want %v", err, audit.ErrBadQuery)
	}
}

func tallies(f *fixture) {
	all := reviewed()
	f.append(all...)
	ban, start := &all[0], func(n int) time.Time { return minute(n).Truncate(time.Minute) }
	for _, test := range []struct {
		filter   audit.Filter
		grouping audit.Grouping
		want     []audit.Total
	}{
		{audit.Filter{Since: minute(0)}, audit.Grouping{Step: 5 * time.Minute}, []audit.Total{{Time: start(10), Records: 2}, {Time: start(5), Records: 1}, {Time: start(0), Records: 1}}},
		{audit.Filter{}, audit.Grouping{Fields: audit.ByNetwork, Limit: 1}, []audit.Total{{Network: ban.Network, Records: 4}}},
		{audit.Filter{}, audit.Grouping{Fields: audit.ByRoutes}, []audit.Total{{Routes: ban.Routes, Records: 3}, {Records: 1}, {Routes: all[4].Routes, Records: 1}}},
		{audit.Filter{Scope: audit.InCampaign}, audit.Grouping{Fields: audit.ByKind | audit.WithRequests | audit.WithMembers | audit.WithLast | audit.WithLastID}, []audit.Total{
			{Kind: schemas.AuditDecision, Records: 2, Requests: 2 << 40, Refused: 14, Members: 40, Last: ban.Time, LastID: "ban"},
			{Kind: schemas.AuditEnforcement, Records: 1, Requests: 30, Refused: 7, Members: 9, Last: minute(5), LastID: "count"},
		}},
		{audit.Filter{IDs: []string{"ban"}}, audit.Grouping{Fields: audit.ByRoutes - 1}, []audit.Total{{
			Kind: ban.Kind, Site: ban.Site, Action: ban.Action, Observed: true, Rule: ban.Rule, Guard: ban.Guard, Network: ban.Network,
			Subject: ban.SubjectHash, SubjectKind: ban.SubjectKind, Campaign: ban.Campaign, Records: 1,
		}}},
		{audit.Filter{Rule: "none"}, audit.Grouping{Fields: audit.ByRule}, nil},
	} {
		got, err := f.log.Tally(f.Context(), test.filter, test.grouping)
		if f.must(err); !reflect.DeepEqual(got, test.want) {
			f.Errorf("%+v:\n got %+v\nwant %+v", test.grouping, got, test.want)
		}
	}
	for _, grouping := range []audit.Grouping{{}, {Fields: audit.ByRule, Limit: audit.MaxTotals + 1}} {
		if _, err := f.log.Tally(f.Context(), audit.Filter{}, grouping); !errors.Is(err, audit.ErrBadQuery) {
			f.Errorf("got %v, want %v", err, audit.ErrBadQuery)
		}
	}
}

// longSpans has rows on both sides of each end of a span, and of its first and last whole hour and minute.
func longSpans(f *fixture) {
	at := func(n int) time.Time { return minute(n).Truncate(time.Minute) }
	var rollup audit.Rollup
	for i, n := range []int{29, 30, 59, 60, 300, 599, 600, 630, 631} {
		r := Record(fmt.Sprint("r", n), n)
		r.Requests, r.Refused, r.Members = 1<<i, 0, 100-i
		rollup.Records = append(rollup.Records, r)
		rollup.Traffic = append(rollup.Traffic, audit.TrafficRow{ID: r.ID, Time: at(n), Site: r.Site, Route: "/a", Requests: 1 << i})
	}
	rollup.Records[3].Time, rollup.Records[6].Time = at(60), at(600)
	f.must(f.log.AppendRollup(f.Context(), rollup))
	const sums = audit.WithRequests | audit.WithMembers
	latest := audit.Grouping{Fields: audit.ByRule | sums | audit.WithLastID}
	for _, test := range []struct {
		filter   audit.Filter
		grouping audit.Grouping
		want     string
	}{
		{audit.Filter{Since: minute(30), Until: minute(631), Site: "shop"}, latest, "7 011111110 99 r630;"},
		{audit.Filter{Since: minute(30), Until: at(600)}, latest, "5 000111110 99 r599;"},
		{audit.Filter{Since: at(60), Until: at(600)}, latest, "3 000111000 97 r599;"},
		{audit.Filter{Since: minute(30)}, latest, "8 111111110 99 r631;"},
		{audit.Filter{Since: minute(30), Until: minute(631)}, audit.Grouping{Step: 6 * time.Hour, Fields: sums}, "3 011100000 95 ;4 000011110 99 ;"},
		{audit.Filter{Since: minute(30), Until: minute(630).Add(1), Automatic: true}, audit.Grouping{Step: 6 * time.Hour, Fields: sums}, "3 011100000 95 ;4 000011110 99 ;"},
	} {
		totals, err := f.log.Tally(f.Context(), test.filter, test.grouping)
		f.must(err)
		var got strings.Builder
		for i := range totals {
			fmt.Fprintf(&got, "%d %09b %d %s;", totals[i].Records, totals[i].Requests, totals[i].Members, totals[i].LastID)
		}
		if got.String() != test.want {
			f.Errorf("%+v from %s until %s: got %s, want %s", test.grouping, test.filter.Since, test.filter.Until, &got, test.want)
		}
	}
	steps, err := f.log.TrafficByTime(f.Context(), audit.Span{Since: at(30), Until: at(631)}, 6*time.Hour)
	if f.must(err); !reflect.DeepEqual(steps, []audit.TrafficTotal{{Time: at(0), Requests: 0b11110}, {Time: at(360), Requests: 0b11100000}}) {
		f.Errorf("got %+v", steps)
	}
}

func rollupReview(f *fixture) {
	start := minute(0).Truncate(time.Hour)
	at := func(n int) time.Time { return start.Add(time.Duration(n) * time.Minute) }
	var rollup audit.Rollup
	for n, route := range []string{"/a", "/b", "", "/b", "/a", "/a"} {
		site, rule := map[bool]string{true: "wiki", false: "shop"}[n == 5], map[bool]string{true: "flood.rate"}[n%2 == 1]
		rollup.Traffic = append(rollup.Traffic, audit.TrafficRow{
			ID: fmt.Sprint(n), Time: at(n), Site: site, Route: route, Suspect: rule != "", Requests: 100 - int64(n), Refused: int64(n), Statuses: schemas.StatusMix{ServerError: 1},
		})
		rollup.Vectors = append(rollup.Vectors, audit.VectorRow{
			ID: fmt.Sprint(n), Time: at(n), Site: site, SubjectHash: schemas.Digest{1, byte(n / 2)}, Rule: rule, Features: map[string]float32{"denials": 1},
		})
	}
	f.must(f.log.AppendRollup(f.Context(), rollup))
	expect := func(want ...audit.TrafficTotal) func([]audit.TrafficTotal, error) {
		return func(got []audit.TrafficTotal, err error) {
			if f.must(err); !reflect.DeepEqual(got, want) {
				f.Errorf("\n got %+v\nwant %+v", got, want)
			}
		}
	}
	expect(
		audit.TrafficTotal{Time: at(0), Requests: 197, Suspect: 99, Errors: 2, Refused: 3, SuspectRefused: 1},
		audit.TrafficTotal{Time: at(3), Requests: 193, Suspect: 97, Errors: 2, Refused: 7, SuspectRefused: 3},
	)(f.log.TrafficByTime(f.Context(), audit.Span{Site: "shop", Since: at(1)}, 3*time.Minute))
	expect(
		audit.TrafficTotal{Route: "/b", Requests: 196, Suspect: 196, Errors: 2, Refused: 4, SuspectRefused: 4},
		audit.TrafficTotal{Route: "/a", Requests: 196, Errors: 2, Refused: 4},
	)(f.log.TrafficByRoute(f.Context(), audit.Span{Until: at(5), Limit: 2}))
	for want, filter := range map[string]audit.VectorFilter{
		"54": {Limit: 2}, "420": {Ordinary: true}, "31": {Found: true, Site: "shop"}, "32": {Subjects: []schemas.Digest{{1, 1}}}, "21": {Since: at(1), Until: at(3)},
	} {
		vectors, err := f.log.LatestVectors(f.Context(), filter)
		f.must(err)
		var got strings.Builder
		for i := range vectors {
			got.WriteString(vectors[i].ID)
		}
		if got.String() != want || vectors[0].Features["denials"] != 1 {
			f.Errorf("%+v: got %+v, want the ids %s", filter, vectors, want)
		}
	}
}
