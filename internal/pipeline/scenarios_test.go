package pipeline

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/sim"
	"github.com/levee/levee/schemas"
)

type part = func(*sim.World)

func TestAttacksAreStoppedAndBystandersAreNot(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		site, attack part
		stopped      float64
		hardest      schemas.Action
	}{
		"flood":        {sim.Readers, sim.Flood, 0.99, schemas.Ban},
		"scanner":      {sim.Readers, sim.Scanner, 0.98, schemas.Ban},
		"guesser":      {sim.Readers, sim.Guesser, 0.98, schemas.Ban},
		"slowloris":    {sim.Readers, sim.Slowloris, 0.97, schemas.Ban},
		"scraper":      {sim.Readers, sim.Scraper, 0.9, schemas.Challenge},
		"headless":     {sim.Readers, sim.Headless, 0.7, schemas.Challenge},
		"botnet":       {sim.Readers, sim.Botnet, 0.97, schemas.Challenge},
		"residential":  {sim.Readers, sim.Residential, 0.97, schemas.Challenge},
		"stuffing":     {sim.Readers, sim.Stuffing, 0.95, schemas.Challenge},
		"subnet scan":  {sim.Readers, sim.SubnetScan, 0.85, schemas.Challenge},
		"subnet crawl": {sim.Readers, sim.SubnetCrawl, 0.95, schemas.Challenge},
		"sleepers":     {sim.Readers, sim.Sleepers, 0.9, schemas.Challenge},
		"API flood":    {sim.Apps, sim.APIFlood, 0.9, schemas.Challenge},
		"API stuffing": {sim.Apps, sim.APIStuffing, 0.85, schemas.Challenge},
		"enumerator":   {sim.Apps, sim.Enumerator, 0.95, schemas.Challenge},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for seed := range uint64(3) {
				tr := replay(world(seed, tc.site, tc.attack))
				if got := tr.stopped(); got < tc.stopped {
					t.Errorf("seed %d: stopped %.3f of the attack, want %.2f", seed, got, tc.stopped)
				}
				tr.expect(t, "the attack", abusive, tc.hardest, tc.hardest)
				tr.expect(t, "bystanders", honest, schemas.Allow, schemas.Allow)
			}
		})
	}
}

func TestHarmlessSurgesAreLeftAlone(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		site, surge part
		most        schemas.Action
	}{
		"flash crowd":    {sim.Readers, sim.FlashCrowd, schemas.Allow},
		"office":         {sim.Readers, sim.Office, schemas.Allow},
		"galleries":      {sim.Readers, sim.Galleries, schemas.Allow},
		"empty tiles":    {sim.Readers, sim.EmptyTiles, schemas.Allow},
		"dead link":      {sim.Readers, sim.DeadLink, schemas.Allow},
		"release":        {sim.Readers, sim.Release, schemas.Allow},
		"site outage":    {sim.Readers, sim.Outage, schemas.Allow},
		"webhooks":       {sim.Readers, sim.Webhooks, schemas.Limit},
		"carrier NAT":    {sim.Readers, sim.CarrierNAT, schemas.Allow},
		"faster polling": {sim.Apps, sim.FasterPolling, schemas.Allow},
		"stampede":       {sim.Apps, sim.Stampede, schemas.Allow},
		"expired tokens": {sim.Apps, sim.ExpiredTokens, schemas.Allow},
		"API outage":     {sim.Apps, sim.Outage, schemas.Allow},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for seed := range uint64(3) {
				replay(world(seed, tc.site, tc.surge)).expect(t, "everyone", honest, schemas.Allow, tc.most)
			}
		})
	}
}

func TestForestAndCampaignsCatchWhatDirectEvidenceCannot(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		attack   part
		detector func(*config.Detectors) *config.Detector
	}{
		"forest":   {sim.Scraper, func(d *config.Detectors) *config.Detector { return &d.Forest }},
		"campaign": {sim.Residential, func(d *config.Detectors) *config.Detector { return &d.Campaign }},
	} {
		t.Run(name, func(t *testing.T) {
			in := func(mode config.Mode) *trial {
				return replay(world(1, sim.Readers, tc.attack), func(c *config.Config) { tc.detector(&c.Detectors).Mode = mode })
			}
			if on := in(config.On); on.stopped() < 0.9 || on.decisions()[0].Detector != name {
				t.Errorf("on: stopped %.2f, first by %s", on.stopped(), on.decisions()[0].Detector)
			}
			if off := in(config.Off); len(off.entries) != 0 {
				t.Errorf("off: %+v", off.entries[0])
			}
			shadow := in(config.Shadow)
			if found := shadow.ofKind(schemas.AuditShadow); len(found) == 0 || found[0].Detector != name || len(shadow.decisions()) != 0 {
				t.Errorf("shadow: %d findings and %d decisions, want only findings", len(found), len(shadow.decisions()))
			}
		})
	}
}

func TestEachDirectDetectorCanBeSwitchedOffOrMadeTolerant(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		attack   part
		detector func(*config.Detectors) *config.Detector
	}{
		"flood": {sim.Flood, func(d *config.Detectors) *config.Detector { return &d.Flood }},
		"scan":  {sim.Scanner, func(d *config.Detectors) *config.Detector { return &d.Scan }},
		"guess": {sim.Guesser, func(d *config.Detectors) *config.Detector { return &d.Guess }},
		"slow":  {sim.Slowloris, func(d *config.Detectors) *config.Detector { return &d.Slow }},
	} {
		with := func(settings config.Detector) *trial {
			return replay(world(1, sim.Readers, tc.attack), func(c *config.Config) {
				c.Detectors.Forest.Mode, c.Detectors.Campaign.Mode = config.Off, config.Off
				*tc.detector(&c.Detectors) = settings
			})
		}
		usual, tolerant := with(config.Detector{Mode: config.On, Tolerance: 1}), with(config.Detector{Mode: config.On, Tolerance: 3})
		if usual.decisions()[0].Detector != name || tolerant.stopped() >= usual.stopped() {
			t.Errorf("%s: first decision by %s; stopped %.3f, and %.3f when tolerant", name, usual.decisions()[0].Detector, usual.stopped(), tolerant.stopped())
		}
		if off := with(config.Detector{Mode: config.Off, Tolerance: 1}); len(off.entries) != 0 {
			t.Errorf("%s is off, yet: %+v", name, off.entries[0])
		}
		if shadow := with(config.Detector{Mode: config.Shadow, Tolerance: 1}); len(shadow.decisions()) != 0 || len(shadow.ofKind(schemas.AuditShadow)) == 0 {
			t.Errorf("%s in shadow made %d decisions and %d entries", name, len(shadow.decisions()), len(shadow.entries))
		}
	}
}

func TestAnomalyAloneOnlyLimits(t *testing.T) {
	tr := replay(world(1, sim.Readers, sim.Webhooks))
	if len(tr.decisions()) == 0 {
		t.Fatal("the forest did not notice senders a hundred times as busy as any other")
	}
	for _, d := range tr.decisions() {
		if d.Action != schemas.Limit || d.Rule != "forest.outlier" || len(d.Reasons) == 0 || d.Reasons[0].Weight == 0 {
			t.Errorf("got %s by %s for %+v, want a limit with weighted reasons", d.Action, d.Rule, d.Reasons)
		}
	}
}

func TestCampaignCoversNewAddressesAndSparesVisitors(t *testing.T) {
	w := world(1, sim.Readers, sim.Residential)
	compare := sim.Request{Target: "/compare/0123456789", Bytes: 60_000}
	before, during, stranger := w.Person(), w.Person(), w.Person()
	before.Open(sim.Onset-300, "/")
	during.Open(sim.Onset+100, "/")
	for _, c := range []sim.Client{before, during, stranger} {
		c.Send(sim.Onset+200, compare)
	}
	tr := replay(w)
	tr.expect(t, "an earlier visitor", from(before.Addr.String()), schemas.Allow, schemas.Allow)
	tr.expect(t, "a visitor who came during the attack", from(during.Addr.String()), schemas.Allow, schemas.Allow)
	tr.expect(t, "a stranger with the campaign's traits", from(stranger.Addr.String()), schemas.Challenge, schemas.Challenge)

	d := tr.decisions()[0]
	want := schemas.Traits{Route: "/compare/*", Method: "GET", Query: schemas.Absent, Referer: schemas.Absent, Browser: true, Strangers: true}
	if d.Subject.Kind != schemas.KindCampaign || d.Traits != want {
		t.Errorf("first decision is on %s with %+v, want a campaign with %+v", d.Subject, d.Traits, want)
	}
	if slices.ContainsFunc(tr.decisions(), func(other schemas.Decision) bool { return other.Campaign != d.Campaign }) {
		t.Error("one attack was taken for several campaigns")
	}
}

func TestCampaignIsRenewedWhileTheGateRefusesIt(t *testing.T) {
	tr := newTrial()
	for _, hit := range world(1, sim.Readers, sim.Residential).Hits() {
		if len(tr.InForce(hit.Time)) > 0 && hit.Abusive {
			hit.Status, hit.ResponseBytes, hit.Refused = 429, 900, true
		}
		tr.feed([]sim.Hit{hit})
	}
	if got := tr.stopped(); got < 0.97 {
		t.Errorf("stopped %.3f once refusals hid the campaign's pages, want 0.97", got)
	}
}

func TestSlowCampaignIsCaughtByItsSharedAgent(t *testing.T) {
	w := world(1, sim.Readers)
	agent := w.Browser()
	for at := range w.Arrivals(sim.End, 48*3600, 1.0/600) {
		bot := w.Bot().As(agent)
		bot.Send(at, sim.Request{Target: "/admin/", Bytes: 4200})
		bot.Send(at+1, sim.Request{Method: "POST", Target: "/admin/login", Referer: sim.Origin + "/admin/", Bytes: 4400})
	}
	w.Person().As("Mozilla/5.0 (X11; rv:9.0) Gecko/20100101 Firefox/9.0").Send(40*3600, sim.Request{Target: "/admin/", Bytes: 4200})
	tr := replay(w)
	if got := tr.stopped(); got < 0.9 {
		t.Errorf("stopped %.3f, want 0.9", got)
	}
	tr.expect(t, "bystanders", honest, schemas.Allow, schemas.Allow)
}

func TestAuthenticatedUserIsFollowedAcrossAddresses(t *testing.T) {
	for _, authenticated := range []bool{true, false} {
		w := world(1, sim.Apps)
		for at := range w.Arrivals(sim.Onset, sim.Onset+120, 2) {
			bot := w.Bot().As("okhttp/4.12.0")
			bot.User = "mallory"
			bot.Send(at, sim.Request{Target: "/v1/" + w.Word(), Status: 404}).Authenticated = authenticated
		}
		tr := replay(w, func(c *config.Config) { c.Detectors.Campaign.Mode = config.Off })
		onUser := slices.ContainsFunc(tr.decisions(), func(d schemas.Decision) bool { return d.Subject == subject("user:mallory") })
		if onUser != authenticated || (tr.stopped() > 0.5) != authenticated {
			t.Errorf("authenticated %t: decision on the user %t, stopped %.2f", authenticated, onUser, tr.stopped())
		}
	}
}

func TestFailedLoginsNeverCountAgainstTheAccount(t *testing.T) {
	w := world(1, sim.Apps)
	bot, owner := w.Bot(), w.Person()
	bot.User, owner.User = "alice", "alice"
	for at := range w.Arrivals(sim.Onset, sim.End, 3) {
		bot.Send(at, failedLogin).Authenticated = true
	}
	owner.Send(sim.End-1, sim.Request{Target: "/v1/inbox"}).Authenticated = true
	tr := replay(w)
	tr.expect(t, "the guesser", abusive, schemas.Ban, schemas.Ban)
	tr.expect(t, "the account's owner", honest, schemas.Allow, schemas.Allow)
}

func TestMessagesAreJudgedLikeRequests(t *testing.T) {
	w := sim.New(1)
	send := func(c sim.Client, at float64, messageType string) {
		e := c.As("").Send(at, sim.Request{})
		e.Method, e.Status, e.MessageType = "", 0, messageType
	}
	for at := range w.Arrivals(0, sim.End, 0.5) {
		peer := w.Person()
		send(peer, at, "join")
		send(peer, at+1, "offer")
		for range 25 {
			send(peer, at+1+w.Float64(), "candidate")
		}
	}
	bot := w.Bot()
	for at := range w.Arrivals(sim.Onset, sim.Onset+120, 200) {
		send(bot, at, "join")
	}
	tr := replay(w)
	tr.expect(t, "a join storm", abusive, schemas.Ban, schemas.Ban)
	tr.expect(t, "peers", honest, schemas.Allow, schemas.Allow)
	if got := tr.decisions()[0].Request.MessageType; got != "join" {
		t.Errorf("the decision names message type %q, want join", got)
	}
}

func TestSitesAreJudgedApart(t *testing.T) {
	w := sim.New(1)
	bot := w.Bot()
	scan(w, bot, 0, 60)
	for _, host := range []string{"www.shop.example", "shop.example", "blog.example", "other.example"} {
		bot.Send(70, sim.Request{Target: "/"}).Site = host
	}
	hits := w.Hits()
	for i := range 60 {
		hits[i].Site = "eu.api.shop.example"
	}
	tr := newTrial(func(c *config.Config) {
		c.Sites = []config.Site{{Name: "shop", Hosts: []string{"*.shop.example", "shop.example"}}, {Name: "blog", Hosts: []string{"blog.example"}}}
	}).feed(hits)
	if got, want := tr.verdicts[60:], []schemas.Action{schemas.Ban, schemas.Ban, schemas.Allow, schemas.Allow}; !slices.Equal(got, want) {
		t.Errorf("verdicts by host are %v, want %v", got, want)
	}
}

func TestHostNamesAreSubjects(t *testing.T) {
	w := sim.New(1)
	scan(w, w.Bot(), 0, 60)
	for i, hits := 0, w.Hits(); i < len(hits); i++ {
		hits[i].Client, hits[i].ClientName = netip.Addr{}, "probe.example"
	}
	tr := replay(w)
	tr.expect(t, "the scanner", abusive, schemas.Ban, schemas.Ban)
	if got := tr.decisions()[0].Subject.String(); got != "host:probe.example" {
		t.Errorf("subject is %s", got)
	}
}

func TestHonestErrorsAreNotBanned(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		act  func(w *sim.World, c sim.Client, at float64)
		most schemas.Action
	}{
		"a partner whose key expires": {func(_ *sim.World, c sim.Client, at float64) {
			r := sim.Request{Method: "POST", Target: "/v1/metrics", Bytes: 2}
			if at > sim.Onset {
				r.Status = 401
			}
			c.As("agent/7").Send(at, r)
		}, schemas.Challenge},
		"a build tool that finds a fifth of its packages": {func(w *sim.World, c sim.Client, at float64) {
			if at > sim.Onset && at < sim.Onset+200 {
				c.As("Apache-Maven/3.9").Send(at, sim.Request{Target: "/repo/" + w.Word() + ".jar", Status: []int{200, 404, 404, 404, 404}[int(at)%5]})
			}
		}, schemas.Challenge},
		"broken pictures in a log without agents or referers": {func(w *sim.World, c sim.Client, at float64) {
			if int(at)%300 == 0 {
				c.As("").Send(at, sim.Request{Target: "/album", Bytes: 9000})
				for range 40 {
					c.As("").Send(at+1, sim.Request{Target: "/" + w.Word() + ".jpg", Status: 404})
				}
			}
		}, schemas.Allow},
	} {
		w := world(1, sim.Readers)
		client := w.Person()
		for at := range sim.End {
			tc.act(w, client, float64(at))
		}
		replay(w).expect(t, name, from(client.Addr.String()), schemas.Allow, tc.most)
	}
}

func TestRequestsAPageCouldCauseNeverBan(t *testing.T) {
	w := world(1, sim.Readers)
	victim := w.Bot()
	for at := range w.Arrivals(sim.Onset, sim.Onset+120, 50) {
		victim.Send(at, sim.Request{Target: "/" + w.Word(), Referer: "https://trap.example/", Status: 404})
	}
	tr := replay(w)
	tr.expect(t, "the framed browser", abusive, schemas.Challenge, schemas.Challenge)
}

func TestAbuserBehindASharedAddressIsSingledOut(t *testing.T) {
	w := world(1, sim.Readers)
	for range 40 {
		person := w.Person().From("203.0.113.50")
		for at := range w.Arrivals(0, sim.End, 0.02) {
			person.Open(at, w.Page())
		}
	}
	bot := w.Bot().From("203.0.113.50").As("Mozilla/5.0 (X11; rv:9.0) Gecko/20100101 Firefox/9.0")
	for at := range w.Arrivals(sim.Onset, sim.Onset+300, 40) {
		bot.Send(at, sim.Request{Target: w.HotPage(), Bytes: 24_000})
	}
	tr := replay(w)
	tr.expect(t, "the flood", abusive, schemas.Challenge, schemas.Challenge)
	tr.expect(t, "its neighbours", honest, schemas.Allow, schemas.Allow)
	if tr.stopped() < 0.85 || tr.Stats().Refusals["shared_address"] == 0 {
		t.Errorf("stopped %.2f with refusals %v", tr.stopped(), tr.Stats().Refusals)
	}
}

func TestAFloodOfNewAddressesDoesNotHideAnAbuser(t *testing.T) {
	t.Parallel()
	w := sim.New(1)
	for at := range w.Arrivals(0, 600, 250) {
		w.Person().As("curl/8.9.1").Send(at, sim.Request{Target: "/", Bytes: 600})
	}
	bot := w.Bot()
	for at := range w.Beats(100, 600, 7, 0.2) {
		bot.Send(at, sim.Request{Target: "/" + w.Word(), Status: 404})
	}
	// The table turns over about every 16 seconds.
	const maxSubjects = 4096
	tr := replay(w, func(c *config.Config) { c.Limits.MaxSubjects = maxSubjects })
	tr.expect(t, "the scanner", abusive, schemas.Challenge, schemas.Ban)
	tr.expect(t, "the crowd", honest, schemas.Allow, schemas.Allow)
	if stats := tr.Stats(); stats.Subjects > maxSubjects*3/2 || stats.Evicted < 100_000 {
		t.Errorf("holds %d subjects after %d evictions", stats.Subjects, stats.Evicted)
	}
}

func TestEvidenceNamesOnlyRoutesThatManyNetworksUse(t *testing.T) {
	w := world(1, sim.Readers, sim.Guesser)
	bot := w.Bot()
	for at := range w.Arrivals(sim.Onset, sim.Onset+60, 50) {
		bot.Send(at, sim.Request{Target: "/articles/canary/canary?token=canary", Referer: "https://canary.example/", Bytes: 24_000})
	}
	routes := map[string]bool{}
	for _, d := range replay(w).decisions() {
		if text := d.Summary + strings.Join(d.Routes, " "); strings.Contains(text, "canary") {
			t.Errorf("log text in the evidence: %s", text)
		}
		for _, route := range d.Routes {
			routes[route] = true
		}
	}
	if !routes["/login"] || !routes["/articles/**"] {
		t.Errorf("routes are %v, want the public /login and /articles/**", routes)
	}
}
