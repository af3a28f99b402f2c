package eval

import (
	"strings"
	"testing"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/sim/catalog"
)

func TestCampaignsStopBotnetsAndSpareTheirHonestTwins(t *testing.T) {
	t.Parallel()
	for name, leastStopped := range map[string]float64{
		"head-flood": 85, "error-flood": 85, "library-crawl": 90, "bare-residential": 80, "flood-among-pollers": 85, "staged-outage": 75,
		"parcel-links": 0, "ticket-links": 0, "prefetch-and-relay": 0, "newsletter-scanners": 0, "power-returns": 0, "reset-after-outage": 0,
		"lost-archive": 0, "embedded-chart": 0, "unlimited-votes": 0, "bargain-hunt": 0, "hover-prefetch": 0, "relay-flood": 25, "checkout-carding": 30, "pingback-reflection": 65,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cases, err := catalog.Choose([]string{name})
			if err != nil {
				t.Fatal(err)
			}
			s, err := Open(name, config.Default(), cases[0].Hits(1))
			if err != nil {
				t.Fatal(err)
			}
			if s.Stopped() < leastStopped || s.Abusers > 0 && s.Honest.Challenged > 0 {
				t.Errorf("stopped %.1f%%, want %.0f%%; %d honest clients challenged", s.Stopped(), leastStopped, s.Honest.Challenged)
			}
			for _, rule := range s.Rules {
				if s.Abusers == 0 && strings.HasPrefix(rule.Rule, "campaign.") {
					t.Errorf("honest traffic was taken for a campaign: %+v", rule)
				}
			}
		})
	}
}
