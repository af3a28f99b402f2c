package pipeline

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/collector"
	"github.com/levee/levee/internal/crawlers"
	"github.com/levee/levee/internal/sim"
	"github.com/levee/levee/schemas"
)

// Each test here restates a way in which products of this kind have hurt their users.

func everyone(*sim.Hit) bool { return true }

func TestReport03GatewayAddressIsNeverBanned(t *testing.T) {
	w := world(1, sim.Readers)
	bot := w.Bot()
	for i := range 100 {
		bot.Send(sim.Onset+float64(i)/2, failedLogin)
	}
	gateway, hits := netip.MustParseAddr("192.0.2.1"), w.Hits()
	for i := range hits {
		hits[i].Client = gateway
	}
	warns := func(tr *trial) bool {
		return slices.ContainsFunc(tr.Stats().Warnings, func(warning string) bool { return strings.Contains(warning, "look masked") })
	}

	known := (&trial{Core: NewCore(enforcing(), Options{Own: []netip.Addr{gateway}})}).feed(hits).finish()
	known.expect(t, "everyone behind the host's own gateway", everyone, schemas.Allow, schemas.Allow)
	if !warns(known) || known.Stats().Refusals["own_address"] == 0 {
		t.Errorf("known gateway: %+v", known.Stats())
	}
	if _, err := known.Ban(actions.Order{Subject: subject("192.0.2.1"), At: known.Now(), For: time.Hour, Author: "ops"}); err == nil || !strings.Contains(err.Error(), "own_address") {
		t.Errorf("banning the gateway by hand gave %v", err)
	}

	unknown := newTrial().feed(hits).finish()
	unknown.expect(t, "everyone behind an unknown proxy", everyone, schemas.Allow, schemas.Challenge)
	unknown.expect(t, "its honest visitors", func(h *sim.Hit) bool { return !h.Abusive && h.Agent != bot.Agent }, schemas.Allow, schemas.Allow)
	if !warns(unknown) {
		t.Error("no warning that addresses look masked")
	}
	if warns(replay(world(1, sim.Readers, sim.Office, sim.Botnet))) {
		t.Error("an ordinary site was called masked")
	}
}

func TestCDNEdgesAreNeverBanned(t *testing.T) {
	w := world(1, sim.Readers, sim.Flood, sim.Scanner)
	for i, hits := 0, w.Hits(); i < len(hits); i++ {
		hits[i].Client = netip.AddrFrom4([4]byte{162, 158, hits[i].Client.As4()[2] % 8, hits[i].Client.As4()[3] % 8})
	}
	tr := replay(w)
	tr.expect(t, "the attackers", abusive, schemas.Challenge, schemas.Challenge)
	if stats := tr.Stats(); !stats.Sites[0].Masked || stats.Refusals["masked_address"] == 0 {
		t.Errorf("%+v", stats)
	}
}

func TestReport04StalePasswordBehindNATLimitsOneIdentity(t *testing.T) {
	for name, tell := range map[string]func(c *sim.Client, number int){
		"by user":  func(c *sim.Client, number int) { c.User = fmt.Sprint("user", number) },
		"by agent": func(c *sim.Client, number int) { c.Agent += fmt.Sprint(".", number) },
	} {
		for _, method := range []string{"GET", "POST"} {
			for _, authenticated := range []bool{true, false} {
				t.Run(fmt.Sprint(name, method, authenticated), func(t *testing.T) {
					w := world(1, sim.Readers)
					for number := range 31 {
						c := w.Person().From("203.0.113.20").As("Mailer/3")
						tell(&c, number)
						period, r := 30.0, sim.Request{Method: method, Target: "/sync", Bytes: 500}
						if number == 30 {
							period, r.Status, c.Abusive = 5, 401, true
						}
						for at := range w.Beats(0, 3600, period, 0.05) {
							c.Send(at, r).Authenticated = authenticated
						}
					}
					tr := replay(w)
					tr.expect(t, "the stale device", abusive, schemas.Limit, schemas.Limit)
					tr.expect(t, "the other thirty", honest, schemas.Allow, schemas.Allow)
				})
			}
		}
	}
}

func TestReport05ThumbnailBurst(t *testing.T) {
	for _, referer := range []string{"", sim.Origin + "/album"} {
		for _, named := range []bool{true, false} {
			w := world(1, sim.Readers)
			person := w.Person().From("203.0.113.21")
			for i := range 300 {
				target := fmt.Sprintf("/preview/%d", 1000+i)
				if named {
					target = "/preview/" + w.Word()
				}
				person.Send(sim.Onset+float64(i)/100, sim.Request{Target: target, Referer: referer, Bytes: 15_000})
			}
			person.Send(sim.Onset+60, sim.Request{Target: "/", Bytes: 24_000})
			replay(w).expect(t, "the viewer", from("203.0.113.21"), schemas.Allow, schemas.Allow)
		}
	}
}

func TestReport06FirstFileSync(t *testing.T) {
	for _, agent := range []string{"Mozilla/5.0 (Linux) mirall/3.14.1 (Nextcloud)", "rclone/v1.68.0"} {
		w := world(1, sim.Readers)
		client := w.Person().As(agent)
		client.User = "alice"
		for i := range 5000 {
			r := sim.Request{Target: "/dav/files/alice/" + w.Word() + "/" + w.Word() + ".odt", Bytes: w.Size(60_000)}
			if i%7 == 0 {
				r.Method, r.Status = "PROPFIND", 207
			}
			client.Send(sim.Onset+float64(i)/20, r).Authenticated = true
		}
		replay(w).expect(t, "the sync client", from(client.Addr.String()), schemas.Allow, schemas.Limit)
	}
}

func TestReport07MissingArtworkIsNotProbing(t *testing.T) {
	w := world(1, sim.Readers)
	player, prober := w.Person().As("Roku/DVP-12.5"), w.Bot().As("Roku/DVP-12.5")
	for i := range 90 {
		r := sim.Request{Target: fmt.Sprintf("/Items/%016x/Images/Primary", w.Uint64()), Bytes: 30_000}
		if i%3 == 0 {
			r.Status, r.Bytes = 404, 0
			prober.Send(sim.Onset+float64(i)/10, sim.Request{Target: "/" + w.Word() + "/config", Status: 404})
		}
		player.Send(sim.Onset+float64(i)/10, r)
	}
	tr := replay(w)
	tr.expect(t, "the player", honest, schemas.Allow, schemas.Allow)
	tr.expect(t, "the prober", abusive, schemas.Challenge, schemas.Ban)
}

func TestReport08OnlyVerifiedCrawlersAreSpared(t *testing.T) {
	answers := map[string]crawlers.Status{"192.0.2.66": crawlers.Verified, "203.0.113.66": crawlers.Fake, "198.51.100.66": crawlers.Unknown}
	w := world(1, sim.Readers)
	for _, address := range []string{"192.0.2.66", "203.0.113.66", "198.51.100.66", "66.249.66.1"} {
		scan(w, w.Bot().From(address).As("Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"), sim.Onset, 120)
	}
	verify := func(addr netip.Addr) crawlers.Status {
		status, ok := answers[addr.String()]
		if !ok {
			t.Errorf("asked DNS about %s", addr)
		}
		return status
	}
	tr := (&trial{Core: NewCore(enforcing(), Options{Verify: verify})}).feed(w.Hits())
	tr.expect(t, "a crawler in its published range", from("66.249.66.1"), schemas.Allow, schemas.Allow)
	tr.expect(t, "a crawler confirmed by DNS", from("192.0.2.66"), schemas.Allow, schemas.Allow)
	tr.expect(t, "an impostor", from("203.0.113.66"), schemas.Ban, schemas.Ban)
	tr.expect(t, "one whose look-up times out", from("198.51.100.66"), schemas.Challenge, schemas.Challenge)
	if tr.Stats().Refusals["crawler"] == 0 || tr.Stats().Refusals["crawler_unchecked"] == 0 {
		t.Errorf("refusals are %v", tr.Stats().Refusals)
	}
}

func TestReport09OwnRefusalsAreNoEvidence(t *testing.T) {
	for _, tc := range []struct {
		misses, status int
		earns          schemas.Action
	}{{7, 429, schemas.Limit}, {12, 429, schemas.Challenge}, {12, 403, schemas.Challenge}, {40, 403, schemas.Ban}} {
		w := sim.New(1)
		client := w.Person().From("203.0.113.22").As("curl/8.9.1")
		w.Person().Send(0, sim.Request{Target: "/"})
		scan(w, client, 0, tc.misses)
		for at := 60.0; at < 500; at += 2 {
			client.Send(at, sim.Request{Target: "/" + w.Word(), Status: tc.status})
		}
		// These were refused just before the pardon took effect.
		client.Send(500, sim.Request{Target: "/" + w.Word(), Status: tc.status})
		client.Send(501, sim.Request{Target: "/" + w.Word(), Status: tc.status})
		scan(w, client, 510, 4)
		for at := 520.0; at < 900; at += 2 {
			client.Send(at, sim.Request{Target: "/inbox", Bytes: 200})
		}
		before, after := splitAt(w.Hits(), second(w, 500))
		tr := newTrial().feed(before)
		tr.expect(t, "the client", from("203.0.113.22"), tc.earns, tc.earns)
		if last := tr.decisions()[len(tr.decisions())-1]; last.Start.After(second(w, 60)) {
			t.Errorf("%d answers led to %s", tc.status, last.Summary)
		}
		lifted, err := tr.Pardon(actions.Order{Subject: subject("203.0.113.22"), At: second(w, 500), Author: "ops"})
		if err != nil || len(lifted) == 0 {
			t.Fatalf("pardon lifted %d: %v", len(lifted), err)
		}
		pardoned := (&trial{Core: tr.Core}).feed(after)
		pardoned.expect(t, "the pardoned client", from("203.0.113.22"), schemas.Allow, schemas.Allow)
	}
}

func TestReport10OldEventsDeliveredTogetherAndTwice(t *testing.T) {
	w := world(1, sim.Readers)
	client := w.Person().From("203.0.113.23")
	for i := range 6 {
		client.Send(sim.End+float64(i)*3*3600, failedLogin)
	}
	client.Send(sim.End+16*3600, sim.Request{Target: "/"})
	tr := newTrial().feed(w.Hits()).feed(w.Hits()).finish()
	tr.expect(t, "everyone", everyone, schemas.Allow, schemas.Allow)
	if got := tr.Activity(subject("203.0.113.23"))[0].Requests; got != 7 {
		t.Errorf("counted %d requests of 7", got)
	}
}

func TestReport11BacklogIsNotAFlood(t *testing.T) {
	w := world(1, sim.Readers, sim.Apps)
	partner := w.Person().As("python-requests/2.32.3")
	for at := range w.Arrivals(0, sim.End, 3) {
		partner.Send(at, sim.Request{Target: "/v1/prices", Bytes: 700})
	}
	tr := newTrial()
	for _, hit := range w.Hits() {
		// Ten minutes of traffic all arrive when the pause ends.
		wall := hit.Time
		if resume := second(w, sim.Onset+600); wall.After(second(w, sim.Onset)) && wall.Before(resume) {
			wall = resume
		}
		tr.SetWall(wall)
		tr.feed([]sim.Hit{hit})
		tr.Idle(0)
	}
	tr.expect(t, "everyone", everyone, schemas.Allow, schemas.Allow)
}

func TestReport12ZonesAndAFutureDate(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	w := sim.New(1)
	// Clocks in Berlin go back a minute into the attack.
	w.Start = time.Date(2026, 10, 25, 1, 0, 0, 0, time.UTC).Add(-(sim.Onset + 60) * time.Second)
	sim.Readers(w)
	sim.Guesser(w)
	want := replay(w)
	want.expect(t, "the guesser", abusive, schemas.Ban, schemas.Ban)

	for _, zone := range []*time.Location{time.UTC, time.FixedZone("", 5*3600+1800), berlin} {
		hits := slices.Clone(w.Hits())
		for i := range hits {
			hits[i].Time = hits[i].Time.In(zone)
		}
		middle := slices.IndexFunc(hits, abusiveHit) + 10
		future := hits[0]
		future.Time = future.Time.AddDate(1, 0, 0)
		tr := newTrial().feed(throughText(t, slices.Insert(hits, middle, future))).finish()
		if !slices.Equal(slices.Delete(tr.verdicts, middle, middle+1), want.verdicts) {
			t.Errorf("in zone %q the verdicts differ", zone)
		}
		if stats := tr.Stats(); stats.Skewed != 1 || !tr.Now().Equal(want.Now()) {
			t.Errorf("in zone %q: %d skewed, and the clock is at %s", zone, stats.Skewed, tr.Now())
		}
	}
}

func abusiveHit(h sim.Hit) bool { return h.Abusive }

// throughText writes hits as log lines and reads them back.
func throughText(t *testing.T, hits []sim.Hit) []sim.Hit {
	t.Helper()
	for i := range hits {
		hits[i].Event = parseLine(t, sim.Line(&hits[i].Event))
	}
	return hits
}

func parseLine(t *testing.T, line string) schemas.Event {
	t.Helper()
	parser, err := collector.NewParser(collector.Options{})
	if err != nil {
		t.Fatal(err)
	}
	events, err := parser.Parse(line, nil)
	if err != nil || len(events) != 1 {
		t.Fatalf("%d events and %v from %.200s", len(events), err, line)
	}
	return events[0]
}

func TestARunOfWrongDatesDoesNotBlindTheClock(t *testing.T) {
	hits := world(1, sim.Readers, sim.Scanner, sim.Residential).Hits()
	middle := slices.IndexFunc(hits, abusiveHit) + 2000
	wrong := slices.Clone(hits[:3])
	for i := range wrong {
		wrong[i].Time = wrong[i].Time.AddDate(1, 0, 0)
	}
	tr := newTrial().feed(slices.Insert(hits, middle, wrong...)).finish()
	if tr.stopped() < 0.95 || tr.Stats().Rewinds != 1 {
		t.Errorf("stopped %.3f after %d rewinds", tr.stopped(), tr.Stats().Rewinds)
	}
}

func TestReport13LongRequestLoggedLate(t *testing.T) {
	hits := world(1, sim.Readers, sim.Scanner).Hits()
	want := newTrial().feed(hits).finish()
	middle := slices.IndexFunc(hits[len(hits)*2/3:], abusiveHit) + len(hits)*2/3
	for _, tc := range []struct {
		client netip.Addr
		late   uint64
	}{{netip.MustParseAddr("203.0.113.24"), 0}, {hits[middle].Client, 1}} {
		slow := hits[0]
		slow.Time, slow.Client = hits[middle].Time.Add(-5*time.Minute), tc.client
		tr := newTrial().feed(slices.Insert(slices.Clone(hits), middle, slow)).finish()
		if !slices.Equal(slices.Delete(tr.verdicts, middle, middle+1), want.verdicts) || tr.Stats().Late != tc.late {
			t.Errorf("a late line from %s changed verdicts, or %d counted as late, want %d", tc.client, tr.Stats().Late, tc.late)
		}
	}
}

func TestReport15OddLinesCountAgainstTheRightClient(t *testing.T) {
	for _, rest := range []string{
		`- [%s] "POST https://example.com/login HTTP/1.1" 401 61 "-" "curl/8"`,
		`"" [%s] "POST /login HTTP/1.1" 401 61 "-" "curl/8"`,
		`- [%s] "POST /login HTTP/1.1" 401 61 "-" "a \"quoted\" 198.51.100.1 agent"`,
		`- [%s] "POST /login HTTP/1.1" 401 61 "-" "` + strings.Repeat("a", 64<<10) + `"`,
	} {
		hits := make([]sim.Hit, 80)
		for i := range hits {
			hits[i].Event = parseLine(t, "203.0.113.25 - "+fmt.Sprintf(rest, fmt.Sprintf("04/May/2026:10:00:%02d +0000", i/4)))
		}
		newTrial().feed(hits).expect(t, "the guesser", from("203.0.113.25"), schemas.Ban, schemas.Ban)
	}
}

func TestReport16IPv6RotationAndMappedAddresses(t *testing.T) {
	w := world(1, sim.Readers)
	bot := w.Bot()
	for i := range 1000 {
		bot.From(fmt.Sprintf("2001:db8:1:2:%x::%x", w.IntN(1<<16), i+1)).Send(sim.Onset+float64(i)/5, failedLogin)
	}
	w.Person().From("2001:db8:1:3::1").Send(sim.End-1, failedLogin)
	tr := replay(w)
	tr.expect(t, "the rotating guesser", abusive, schemas.Ban, schemas.Ban)
	tr.expect(t, "everyone else", honest, schemas.Allow, schemas.Allow)
	for _, d := range tr.decisions() {
		if d.Subject.String() != "2001:db8:1:2::/64" {
			t.Errorf("decision on %s", d.Subject)
		}
	}

	// Neither spelling makes enough requests for a ban alone.
	hits := make([]sim.Hit, 60)
	for i := range hits {
		address := []string{"203.0.113.9", "::ffff:203.0.113.9"}[i%2]
		hits[i].Event = parseLine(t, address+` - - [04/May/2026:10:00:00 +0000] "POST /login HTTP/1.1" 401 61 "-" "curl/8"`)
	}
	newTrial().feed(hits).expect(t, "both spellings", from("203.0.113.9"), schemas.Ban, schemas.Ban)
}
