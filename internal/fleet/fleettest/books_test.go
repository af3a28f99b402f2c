//go:build linux

package fleettest

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/levee/levee/internal/actions/store/redisstore"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/internal/sim"
	"github.com/levee/levee/internal/testenv"
	"github.com/levee/levee/schemas"
)

// books compares what the fault test sent with what Redis, an enforcer and ClickHouse have.
type books struct {
	*fleet
	clickHouse     *testenv.ClickHouseServer
	enforcer       *memory
	sent           []sim.Hit
	scanners, bots []string
	// end is that of the load's last minute.
	end time.Time
}

// close has the last minute rolled up, which a line stamped 10 seconds after it does. A line may be a minute early.
func (b *books) close() {
	b.end = b.sent[len(b.sent)-1].Time.Truncate(time.Minute).Add(time.Minute)
	var produced int64
	for _, end := range b.kafka.Ends(b, b.logs.topic, logPartitions) {
		produced += end
	}
	if produced != int64(len(b.sent)) {
		b.Fatalf("the test's own producer has put %d records for %d requests into the topic", produced, len(b.sent))
	}
	b.awaitBan(b.scanners[len(b.scanners)-1])
	closing, closer := b.end.Add(15*time.Second), b.address()
	time.Sleep(time.Until(closing.Add(-58 * time.Second)))
	b.logs.send(slices.Repeat([]line{lineOf(request(closer, closing, "GET", "/", 200))}, logPartitions))
	b.until("the last minute is in ClickHouse", func() bool {
		return b.clickHouse.Query(fmt.Sprintf("SELECT count() FROM levee.traffic WHERE toUnixTimestamp(time) = %d", b.end.Unix()-60)) != "0"
	})
	b.until("the spools are empty", func() bool {
		return !slices.ContainsFunc(b.running(), func(w *worker) bool {
			status := w.status()
			return status.Storage.Queued+status.ClickHouse.SpoolRows+status.ClickHouse.RollupRows > 0
		})
	})
}

// eventually reports the faults that are still there when its patience ends, since the last writes may be on their way.
func (b *books) eventually(check func() (faults []string)) {
	b.Helper()
	faults := check()
	for deadline := time.Now().Add(patience / 4); len(faults) > 0 && time.Now().Before(deadline); faults = check() {
		time.Sleep(time.Second)
	}
	if len(faults) > 0 {
		b.Errorf("%d faults, among them:\n%s", len(faults), strings.Join(faults[:min(len(faults), 15)], "\n"))
	}
}

func (b *books) rows(query string) (rows [][]string) {
	for row := range strings.Lines(b.clickHouse.Query(query)) {
		rows = append(rows, strings.Split(strings.TrimSuffix(row, "\n"), "\t"))
	}
	return rows
}

// checkTraffic goes second by second, so that a loss in one cannot make up for a repeat in another.
func (b *books) checkTraffic() {
	b.eventually(func() (faults []string) {
		surplus := map[int64]int64{}
		for i := range b.sent {
			surplus[b.sent[i].Time.Unix()]--
		}
		for _, row := range b.rows(fmt.Sprintf(`SELECT toUnixTimestamp(time) + second - 1 AS at, sum(n) FROM levee.traffic
			ARRAY JOIN per_second AS n, arrayEnumerate(per_second) AS second WHERE at < %d GROUP BY at`, b.end.Unix())) {
			surplus[b.number(row[0])] += b.number(row[1])
		}
		for _, second := range slices.Sorted(maps.Keys(surplus)) {
			if surplus[second] != 0 {
				faults = append(faults, fmt.Sprintf("second %d of the load is rolled up with %+d requests", second-b.sent[0].Time.Unix(), surplus[second]))
			}
		}
		return faults
	})
	if got := b.number(b.clickHouse.Query(fmt.Sprintf("SELECT sum(requests) FROM levee.traffic WHERE toUnixTimestamp(time) < %d", b.end.Unix()))); got != int64(len(b.sent)) {
		b.Errorf("the roll-ups have %d requests of %d", got, len(b.sent))
	}
}

func (b *books) number(text string) int64 {
	n, err := strconv.ParseInt(text, 10, 64)
	b.check(err)
	return n
}

func (b *books) checkDecisions() {
	store, err := redisstore.Open(b.Context(), redisstore.Options{URL: b.redis.URL()})
	b.check(err)
	defer store.Close()
	b.eventually(func() (faults []string) {
		state, err := store.Load(b.Context(), time.Now())
		b.check(err)
		held, _ := b.enforcer.copies()
		maps.DeleteFunc(held, func(_ string, d *schemas.Decision) bool { return d.Expires.Before(time.Now()) })
		inRedis, inMemory, inCourt := idsOf(state.Decisions), slices.Sorted(maps.Keys(held)), idsOf(b.running()[0].decisions())
		if !slices.Equal(inRedis, inCourt) || !slices.Equal(inMemory, inCourt) {
			faults = append(faults, fmt.Sprintf("the judge has the decisions %s,\nRedis %s,\nand the enforcer %s", inCourt, inRedis, inMemory))
		}
		for want, abusers := range map[schemas.Action][]string{schemas.Ban: b.scanners, schemas.Challenge: b.bots} {
			for _, abuser := range abusers {
				if got := b.suspect(abuser); got != want.String() || !slices.ContainsFunc(on(abuser, state.Decisions), func(d schemas.Decision) bool { return d.Action == want }) {
					faults = append(faults, fmt.Sprintf("%s has %q, want a %s", abuser, got, want))
				}
			}
		}
		return faults
	})
}

// checkInnocents also counts limits, and decisions that came after a client's last request.
func (b *books) checkInnocents() {
	_, seen := b.enforcer.copies()
	for _, d := range seen {
		set := match.NewSet(new(match.Exemptions))
		set.Put(d)
		met := slices.IndexFunc(b.sent, func(hit sim.Hit) bool {
			return !hit.Abusive && set.Match(&match.Request{Event: &hit.Event, Site: d.Site, At: d.Start}, false).Action != schemas.Allow
		})
		if met >= 0 {
			b.Errorf("the innocent %s meets the %s on %s: %s", b.sent[met].Client, d.Action, d.Subject, d.Summary)
		}
	}
}

func idsOf(decisions []schemas.Decision) (ids []string) {
	for i := range decisions {
		ids = append(ids, decisions[i].ID)
	}
	slices.Sort(ids)
	return ids
}

// checkAudit reads the table as it is, without the merge that would hide a row that came twice.
func (b *books) checkAudit() {
	b.eventually(func() (faults []string) {
		_, seen := b.enforcer.copies()
		rows := b.rows("SELECT id, subject_hash, action, subject_kind, strike FROM levee.audit WHERE kind = 'decision' ORDER BY time, id")
		copies, steps, hardest := map[string]int{}, map[string]int{}, map[string]int{}
		rank := func(action string) int { return slices.Index([]string{"allow", "limit", "challenge", "ban"}, action) }
		for _, row := range rows {
			if id, subject, action := row[0], row[1], row[2]; seen[id] != nil {
				hardest[subject] = max(hardest[subject], rank(action))
			}
		}
		for _, row := range rows {
			id, subject, action, kind, strike := row[0], row[1], row[2], row[3], row[4]
			copies[id]++
			// A step that a harder one replaces at once may never reach an enforcer.
			if seen[id] == nil && rank(action) >= hardest[subject] {
				faults = append(faults, fmt.Sprintf("no enforcer has had the decision of the row %s", row))
			}
			// A campaign's traits are renewed for as long as it lasts.
			if steps[subject+action]++; kind != "campaign" && (steps[subject+action] > 1 || b.number(strike) > 1) {
				faults = append(faults, fmt.Sprintf("the row %s is a second decision or strike for one offence", row))
			}
		}
		for id, d := range seen {
			if copies[id] != 1 {
				faults = append(faults, fmt.Sprintf("the %s %s on %s has %d rows", d.Action, id, d.Subject, copies[id]))
			}
		}
		for _, row := range b.rows("SELECT id, kind FROM levee.audit GROUP BY id, kind HAVING count() > 1") {
			faults = append(faults, fmt.Sprintf("the row %s is there twice", row))
		}
		return faults
	})
}
