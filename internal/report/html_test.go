package report

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/html"

	"github.com/levee/levee/internal/collector"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/internal/replay"
	"github.com/levee/levee/schemas"
)

func TestLogTextStaysTextInHTML(t *testing.T) {
	const hostile = "\"></style><script>alert(1)</script><img src=x>\u202e"
	s := story{Tally: NewTally()}
	s.KeepHistory()
	user := decision(schemas.Subject{Kind: schemas.KindUser, ID: hostile}, schemas.Ban, 0, time.Hour)
	user.Request.Example, user.Reasons = hostile, []schemas.Reason{{Feature: "denials", Seen: 90, Normal: 1, Weight: 1}}
	campaign := decision(schemas.Subject{Kind: schemas.KindCampaign, ID: "0123abcd"}, schemas.Challenge, 30, time.Hour)
	campaign.Campaign, campaign.Traits = "0123abcd", schemas.Traits{Route: hostile, Agent: hostile}
	for _, d := range []*schemas.Decision{user, campaign} {
		s.enter(schemas.AuditDecision, d)
		s.meet(d, client(1), 1200)
	}
	result := replay.Result{
		Read:  collector.Summary{Files: []collector.FileSummary{{Name: hostile}}, Warnings: []string{hostile}},
		Stats: pipeline.Stats{Counts: s.counts, Refusals: map[string]uint64{"shared_address": 2, "capacity": 0}},
	}
	var out bytes.Buffer
	if err := s.WriteHTML(&out, &result, Options{Top: 3}); err != nil {
		t.Fatal(err)
	}
	root, err := html.Parse(&out)
	if err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	for node := range root.Descendants() {
		if node.Type == html.TextNode {
			text.WriteString(node.Data + " ")
		} else if node.Data == "script" || node.Data == "img" {
			t.Errorf("the page has a <%s>", node.Data)
		}
		for _, attribute := range node.Attr {
			if attribute.Key == "src" || attribute.Key == "href" {
				t.Errorf("<%s> asks for %s", node.Data, attribute.Val)
			}
		}
	}
	shown := strings.ReplaceAll(hostile, "\u202e", `\u202e`)
	wantInOrder(t, text.String(), "Found 1 campaign and 1 offender", "stopped 2,400 of 2,400", shown, "Challenged 1,200", "Banned 1,200",
		"campaign:0123abcd", shown, "user:"+shown, "Denials 90 1", "shared_address, twice", shown)
	for _, unwanted := range []string{"\u202e", "url(", "@import", "capacity"} {
		if strings.Contains(text.String(), unwanted) {
			t.Errorf("the page has %q", unwanted)
		}
	}
}

func TestHistoryIsBoundedAndLosesNothing(t *testing.T) {
	tally, seconds := NewTally(), 5*maxBins
	tally.KeepHistory()
	for second := range seconds {
		if tally.Request(&schemas.Event{Time: at(second)}, 0, schemas.Allow, nil); second == 100 {
			tally.Request(&schemas.Event{Time: at(0).AddDate(900, 0, 0)}, 0, schemas.Allow, nil)
		}
	}
	held := len(tally.history.bins)
	start, bins := tally.history.over(&tally.span)
	total := 0
	for _, b := range bins {
		total += int(b.verdicts[schemas.Allow])
	}
	if held > maxBins || len(bins) > maxBars || len(bins) < maxBars/5 || total != seconds || !start.Equal(at(0)) {
		t.Errorf("held %d bins, and shows %d requests in %d from %s", held, total, len(bins), start)
	}
}
