package detector

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/measure"
)

func client(id, network uint64, second int64, rate float32) *Example {
	e := &Example{Key: measure.Key{ID: id}, Network: network, Second: second}
	e.Vector[measure.RequestsPerMinute] = rate
	return e
}

// trained gives a judge that has met 300 calm clients by second 1000.
func trained(t *testing.T) *Judge {
	j := NewJudge("site", config.Default().Detectors, 1)
	for id := range uint64(300) {
		j.Learn(client(id, id, int64(id), float32(1+id%10)))
	}
	if _, err := j.EndTick(1000, nil); err != nil || j.Model().Clients() != 300 {
		t.Fatalf("trained on %d clients: %v", j.Model().Clients(), err)
	}
	return j
}

func TestLearningResistsPoisoning(t *testing.T) {
	for name, poison := range map[string]func(*Judge){
		"one client, many times": func(j *Judge) {
			for second := range int64(5000) {
				j.Learn(client(1000, 1000, 1000+second, 500))
			}
		},
		"one network": func(j *Judge) {
			for id := range uint64(5000) {
				j.Learn(client(1000+id, 1000, 1000+int64(id), 500))
			}
		},
		"clients found abusive": func(j *Judge) {
			for id := range uint64(200) {
				j.Learn(client(1000+id, 1000+id, 1000+int64(id), 500))
				j.Review(&Lead{Key: measure.Key{ID: 1000 + id}})
			}
		},
		"during an incident": func(j *Judge) {
			for id := range uint64(5000) {
				j.noteIncident(1000 + int64(id))
				j.Learn(client(1000+id, 1000+id, 1000+int64(id), 500))
			}
		},
	} {
		j := trained(t)
		poison(j)
		const fortnight = 14 * 24 * 3600
		j.Training.Changes++
		if _, err := j.EndTick(fortnight, nil); err != nil || j.TrainedAt != fortnight {
			t.Fatalf("%s: not trained again: %v", name, err)
		}
		if err := j.swap(); err != nil {
			t.Fatal(err)
		}
		if common := j.model.common[measure.RequestsPerMinute]; common > 10 {
			t.Errorf("%s: the site's 95th percentile became %g", name, common)
		}
	}
}

func TestTheModelFollowsASiteThatChanges(t *testing.T) {
	j := trained(t)
	for id := range uint64(2000) {
		j.Learn(client(1000+id, 1000+id, 1000+int64(id), 50))
		if _, err := j.EndTick(1000+int64(id), nil); err != nil {
			t.Fatal(err)
		}
	}
	if typical := j.model.typical[measure.RequestsPerMinute]; typical != 50 {
		t.Errorf("the median is still %g", typical)
	}
}

func TestARoutesDepthWaitsForItsUsersAndRisesSlowly(t *testing.T) {
	var record depthRecord
	var known measure.Depth
	var got []float32
	shallow, deep := depthCounts{measure.Used: 50}, depthCounts{50, 50, 50, 50, 50}
	for epoch, current := range []depthCounts{shallow, shallow, deep, deep, deep, deep} {
		record.Current = current
		known = record.endEpoch(known, int64(epoch)*epochSeconds, false)
		got = append(got, known.Uses)
	}
	if fmt.Sprint(got) != "[0 2 2 2 2 0]" {
		t.Errorf("depths by epoch are %v", got)
	}
}

func TestRoutesStayBoundedAndKeepWhatManyUse(t *testing.T) {
	j := NewJudge("site", config.Default().Detectors, 1)
	add := func(key, networks uint64, path string) {
		tally := measure.Tally{Routes: measure.RouteKeys{key, ^key, measure.SiteRoute}, Second: 100, Path: path, Networks: networks}
		j.Absorb(&measure.Summary{Tallies: []measure.Tally{tally}}, 100)
	}
	add(2, 0xff, "/items/7")
	for key := range uint64(3 * maxRoutes) {
		add(10+key, 1, "/junk")
	}
	if len(j.Routes.Routes) > maxRoutes || j.Routes.publicName(2) != "/items/*" {
		t.Errorf("%d routes, and the busy one is named %q", len(j.Routes.Routes), j.Routes.publicName(2))
	}
}

func TestTheManualListsEveryRuleWithItsThresholds(t *testing.T) {
	manual, err := os.ReadFile("../../docs/detection.md")
	if err != nil {
		t.Fatal(err)
	}
	cell := func(counts thresholds) string {
		var parts []string
		for span, unit := range [...]string{"3s", "1m", "15m", "6h"} {
			if counts[span] > 0 {
				parts = append(parts, fmt.Sprintf("%g/%s", counts[span], unit))
			}
		}
		return strings.Join(parts, ", ")
	}
	for i := range rules {
		r := &rules[i]
		row := fmt.Sprintf("| `%s.%s` | %s | %s | %s | %s | %s | %g |", r.detector, r.name, r.what,
			cell(r.limit), cell(r.challenge), cell(r.ban), cell(r.unusual), r.honestSlack)
		if !strings.Contains(string(manual), row) {
			t.Errorf("docs/detection.md lacks the row\n%s", row)
		}
	}
}

func TestAJudgePassesOverProfilesThatAreOutOfRange(t *testing.T) {
	const form, second = 7, 1000
	routes := measure.RouteKeys{form, form + 1, measure.SiteRoute}
	j, act := NewJudge("site", config.Default().Detectors, 1), measure.Sample{Routes: routes}
	j.Absorb(&measure.Summary{
		Tallies: []measure.Tally{{Routes: routes, Second: 1}},
		Moves:   []measure.Move{{Route: form, Second: second, Turn: measure.Refused, Tries: 2}},
		Profiles: []measure.Profile{
			{Harm: measure.NumHarms},
			{Harm: measure.NumHarms, Amends: true},
			{Act: measure.Sample{Routes: routes, Cell: 255}},
			{Harm: measure.Fruitless, Act: act},
			{Harm: measure.Fruitless, Act: act, Journey: measure.Journey{Untaken: 2, Approach: measure.NumApproaches}},
			{Harm: measure.Fruitless, Act: act, Journey: measure.Journey{Untaken: 2}, Key: measure.Key{ID: 1}},
		},
	}, second)
	damaged, _ := j.Holds(measure.Key{})
	if sound, _ := j.Holds(measure.Key{ID: 1}); damaged != 0 || sound != 1 {
		t.Errorf("holds %d damaged profiles and %d sound ones", damaged, sound)
	}
}
