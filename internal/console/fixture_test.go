package console

import (
	"math/rand/v2"
	"time"

	"github.com/levee/levee/internal/access"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/collector/live"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/control"
	"github.com/levee/levee/internal/incident"
	"github.com/levee/levee/internal/oplog"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/internal/rollout"
	"github.com/levee/levee/schemas"
)

var night = time.Date(2030, 3, 14, 3, 24, 10, 0, time.UTC)

func minutesAgo(n int) time.Time { return night.Add(-time.Duration(n) * time.Minute) }

// answers are what an invented levee's API says.
type answers struct {
	Status     admin.Status
	Overview   admin.Overview
	Queue      admin.Queue
	Case       admin.Case
	Records    admin.Records
	Preview    admin.ChallengePreview
	Undo       admin.UndoReceipt
	Policies   admin.Policies
	Policy     admin.Policy
	Operations admin.Operations
	Check      oplog.Report
	Receipt    admin.Receipt
	Pause      admin.PauseReceipt
	Breaker    admin.BreakerReceipt
}

func (a *answers) of(route string) any {
	return map[string]any{
		"status": a.Status, "overview": a.Overview, "queue": a.Queue, "case": a.Case, "records": a.Records, "challenge/preview": a.Preview,
		"undo/preview": a.Undo, "undo": a.Undo, "policies": a.Policies, "policy": a.Policy, "operations": a.Operations, "operations/verify": a.Check,
		"unban": a.Receipt, "confirm": a.Receipt, "challenge": a.Receipt, "pause": a.Pause,
		"breakers/open": a.Breaker, "breakers/reset": a.Breaker,
	}[route]
}

// calmNight has traffic, and has never had a suspect.
func calmNight() *answers {
	a := &answers{Status: admin.Status{
		Time: night, Mode: admin.Enforcing, Ready: true, Sources: []admin.Source{{Status: live.Status{Lines: 90_000}}},
		Sites:     []admin.Site{{Name: "shop", Enforce: "ban", ModelClients: 1024, BansLeft: 200, BanBudget: 200}},
		Enforcers: []admin.Enforcer{{Name: "web-1", About: "reverse proxy on :8080, up to ban", State: admin.Current}},
	}}
	a.Overview = admin.Overview{Since: minutesAgo(59).Truncate(time.Minute), StepSeconds: 60, Protection: admin.Protection{Known: true, LatestEvent: night}}
	random := rand.New(rand.NewPCG(1, 2))
	for range 60 {
		bucket := admin.Bucket{Ordinary: 1200 + random.Int64N(400)}
		a.Overview.Buckets, a.Overview.Total.Ordinary = append(a.Overview.Buckets, bucket), a.Overview.Total.Ordinary+bucket.Ordinary
	}
	a.Case.Explanation.Subject, _ = schemas.ParseSubject("203.0.113.66")
	a.Status.Rollout.Current = rollout.Version{Number: 1, State: rollout.InForce, Cause: "start", Author: "web-1", Time: minutesAgo(900), Summary: "The first policy."}
	a.Policies.Versions, a.Policy = []rollout.Version{a.Status.Rollout.Current}, admin.Policy{Version: a.Status.Rollout.Current, YAML: "enforce: ban\n"}
	return a
}

// badNight has something for every part of every page.
func badNight() *answers {
	a := calmNight()
	a.addSuspects()
	a.addAttack()
	a.addCase()
	a.addChanges()
	a.Preview = admin.ChallengePreview{Seconds: 300, PerMinute: 84, Share: 0.06, Notes: []string{"A POST cannot be given a puzzle."},
		Audience: pipeline.Audience{Challenged: 420, Addresses: 97, Browsers: 380, Tools: 40, SparedVisitors: 160}}
	a.Undo = admin.UndoReceipt{Since: minutesAgo(20), Subjects: 3, Strikes: 2, ByRule: map[string]int{"gate.hammer": 1, "campaign.crawl": 2},
		Lifted: admin.Listing{Total: 3, First: a.Case.Explanation.Decisions}}
	a.Breaker = admin.BreakerReceipt{Shared: true, Order: control.BreakerOrder{Name: "checkout", Force: control.BreakerOpen, Author: "ann", Reason: "migration"}}
	a.Status.Breakers = []admin.Breaker{
		{Name: "upstream", State: control.BreakerClosed, Here: &admin.BreakerCounts{Refused: 1200}},
		{Name: "checkout", State: control.BreakerOpen, Since: minutesAgo(3), Forced: &a.Breaker.Order},
	}
	a.Receipt = admin.Receipt{Subject: a.Case.Explanation.Subject, Lifted: a.Undo.Lifted, Labels: 1, Enforcers: a.Status.Enforcers}
	return a
}

func (a *answers) addSuspects() {
	add := func(name string, action schemas.Action, rule, route, summary string, requests int64) *admin.Suspect {
		subject, _ := schemas.ParseSubject(name)
		a.Queue.Suspects = append(a.Queue.Suspects, admin.Suspect{
			Target: name, Kind: subject.Kind, Subject: subject, Site: "shop", InForce: true, Record: schemas.AuditDecision, ID: "9f2c41d07be3a856",
			Action: action, Rule: rule, Routes: []string{route}, Summary: summary, Start: minutesAgo(12), Expires: minutesAgo(-228), Requests: requests, Refused: requests * 19 / 20,
		})
		return &a.Queue.Suspects[len(a.Queue.Suspects)-1]
	}
	shared := add("198.51.100.7", schemas.Challenge, "guess.denied", "/login", "Made about 61 submissions that were refused within a minute; the threshold is 50.", 940)
	shared.Needs, shared.Guard = admin.NeedsGuard, "shared_address"
	add("campaign:f5453c35", schemas.Challenge, "campaign.crawl", "/books/*",
		"1,468 addresses fetched pages as browsers that load none of their assets, at about 3,611 such requests a minute where 0 is usual.", 41_000).Members = 1468
	add("203.0.113.66", schemas.Ban, "gate.hammer", "/", "Left about 393 challenges unanswered within a minute; the threshold is 150.", 14_200)
	add("user:ann", schemas.Limit, "flood.rate", "/api/stock/*", "Made about 1,900 page or API requests within a minute; the threshold is 1,800.", 300).Observed = true
	ended := add("2001:db8:1:2::/64", schemas.Ban, "scan.paths", "/*", "Asked for about 31 routes that are missing within a minute.", 12)
	ended.Network, ended.Hash = schemas.MaskAddress(ended.Subject.Prefix.Addr()), schemas.Digest{0xab, 0x41, 0x9c, 7}
	ended.InForce, ended.Label, ended.Subject, ended.Target = false, admin.Pardoned, schemas.Subject{}, "hash:"+ended.Hash.String()
	a.Queue.Total, a.Queue.NeedPerson, a.Queue.Limit = 12, 1, 5
}

func (a *answers) addAttack() {
	o := &a.Overview
	for i := 47; i < 60; i++ {
		b := &o.Buckets[i]
		b.Suspect, b.Refused, b.Enforced = 900/int64(i-46), min(int64(i-46)*1300, 3*b.Ordinary), incident.Steps{Limits: i % 2, Challenges: 1 + i%4, Bans: i % 3 / 2}
		o.Total.Suspect, o.Total.Refused = o.Total.Suspect+b.Suspect, o.Total.Refused+b.Refused
	}
	o.Total.Enforced, o.Suspects = incident.Steps{Limits: 7, Challenges: 34, Bans: 5}, a.Queue.Suspects[:4]
	o.Protection = admin.Protection{Known: true, LatestEvent: night, LatestRefusal: night, Wanted: 9, Met: 7, Refusing: 7, InForce: 11, NeedPerson: 1}
	o.Incidents = []incident.Incident{{
		ID: "shop-20300314-0312", Site: "shop", Start: minutesAgo(12), End: night, Open: true, Severity: incident.Critical,
		Summary:   "A flood and a campaign of at least 1,468 addresses on shop, at up to 4,760 requests a minute: levee made 5 bans and 34 challenges.",
		Campaigns: []incident.Campaign{{ID: "f5453c35"}}, Routes: []incident.Count{{Name: "/books/*"}},
	}}
	o.Rules = []admin.RuleTotal{{Rule: "campaign.crawl", Decisions: 30, Refused: 38_950}, {Rule: "gate.hammer", Decisions: 5, Refused: 13_490}}
	o.Routes = []admin.RouteTotal{{Route: "/books/*", Suspect: 41_000, Refused: 38_950}, {Suspect: 12}}
	o.Networks = []admin.NetworkTotal{{Network: a.Queue.Suspects[4].Network, Decisions: 4}}
}

func (a *answers) addCase() {
	c := &a.Case
	c.Suspect, c.Members, c.StepSeconds = a.Queue.Suspects[2], a.Queue.Suspects[:1], 60
	s, x := &c.Suspect, &c.Explanation
	x.Decisions = []schemas.Decision{{
		ID: s.ID, Site: s.Site, Subject: s.Subject, Action: s.Action, Start: s.Start, Expires: s.Expires, Strike: 1,
		Traits: schemas.Traits{Route: "/", Agent: "curl/8"}, Evidence: schemas.Evidence{Rule: s.Rule, Summary: s.Summary, Routes: s.Routes, AgentFamily: "chrome"},
	}}
	x.Activity = []pipeline.Activity{{Site: s.Site, First: minutesAgo(14), Last: night, Requests: 14_300}}
	for i, kind := range []schemas.AuditKind{schemas.AuditEnforcement, schemas.AuditDecision, schemas.AuditDecision, schemas.AuditPardon} {
		x.History = append(x.History, schemas.AuditRecord{
			ID: s.ID, Kind: kind, Time: minutesAgo(11 + i), Expires: s.Expires, SubjectKind: s.Kind, SubjectHash: schemas.Digest{0x7e, 1, 0xc4, 0x52},
			Network: schemas.MaskAddress(s.Subject.Prefix.Addr()), Action: schemas.Ban - schemas.Action(i/2), Rule: s.Rule, Summary: s.Summary, Routes: s.Routes,
		})
	}
	a.Records = admin.Records{Records: x.History, Next: "older"}
	random := rand.New(rand.NewPCG(3, 4))
	for i := range 13 {
		c.Traffic = append(c.Traffic, admin.Met{Time: minutesAgo(13 - i).Truncate(time.Minute), Requests: 1200, Refused: min(1200, 900+200*int64(i))})
	}
	c.Profile = admin.Profile{Source: admin.FromWindow, Time: night, Clients: 1024, Anomaly: 0.78, Threshold: 0.58, Usual: 0.42}
	for i, name := range []string{"reloads_per_minute", "pages_per_minute", "requests_per_minute", "uses_of_one_route", "bytes_consumed", "denials", "missing_routes", "repeated_posts", "seconds_consumed"} {
		c.Profile.Features = append(c.Profile.Features, admin.Feature{Reason: schemas.Reason{Feature: name, Seen: 1200 / float64(1+i*i), Normal: float64(3 * i), Weight: 0.3 / float64(1+i)}})
	}
	c.Plot.X.Name, c.Plot.Y.Name = "more pages per minute", "less asset share"
	for i, kind := range []string{admin.ClusterOrdinary, admin.ClusterCampaign, admin.ClusterSubject} {
		cluster := admin.Cluster{Kind: kind, Name: kind}
		for range []int{200, 40, 1}[i] {
			cluster.Points = append(cluster.Points, [2]float64{float64(5*i) + random.NormFloat64()/float64(1+2*i), float64(5*(i%2)) + random.NormFloat64()/float64(1+2*i)})
		}
		c.Plot.Groups = append(c.Plot.Groups, cluster)
	}
}

func (a *answers) addChanges() {
	r := &a.Status.Rollout
	r.Trial = &rollout.Trial{Version: 3, Against: 2, Share: 0.1, Began: minutesAgo(8), Ends: minutesAgo(-22), Verdict: "So far it is within its bounds.",
		Criteria: []rollout.Criterion{{About: "subjects treated harder", Seen: 2, Allowed: 8}}}
	first := r.Current
	first.State = rollout.Replaced
	r.Current = rollout.Version{Number: 2, Parent: 1, State: rollout.InForce, Cause: "apply", Author: "ann", Reason: "from last week's tuning", Time: minutesAgo(300), Summary: "Changed gate.quotas."}
	r.Models = []rollout.Models{{Site: "shop", Serving: 4, Drift: &rollout.Drift{Score: 0.04}, Versions: []rollout.Model{{Version: 4, State: rollout.InForce, TrainedAt: minutesAgo(40), Clients: 1024}}}}
	a.Policies.Versions = []rollout.Version{r.Current, first}
	a.Policy.Version, a.Policy.Changes = first, []config.PolicyChange{{Key: "ladder.ban_for", From: "8h", To: "4h"}}
	a.Operations.Entries = []oplog.Entry{{Time: minutesAgo(8), Operator: "ann", Credential: access.Credential("password"), Action: "policy/try", Detail: "Policy 3 is on trial.", Hash: "5d1e0c77a2b94f03"}}
	a.Check = oplog.Report{Problems: []string{"entry 4 does not follow from entry 3"}}
}
