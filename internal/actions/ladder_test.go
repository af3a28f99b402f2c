package actions

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/schemas"
)

var start = time.Date(2026, 5, 4, 10, 0, 0, 0, time.UTC)

const (
	day    = 24 * time.Hour
	abuser = "203.0.113.7"
)

type rig struct {
	*Ladder
	t        *testing.T
	settings *config.Config
}

func newRig(t *testing.T) *rig {
	settings := config.Default()
	settings.Enforce = "ban"
	return &rig{NewLadder(&settings, match.NewSet(&match.Exemptions{}), []byte("secret")), t, &settings}
}

// InForce gives the decisions that have not ended, oldest first.
func (r *rig) InForce(now time.Time) (decisions []schemas.Decision) {
	for d := range r.set.All() {
		if d.Expires.After(now) {
			decisions = append(decisions, *d)
		}
	}
	slices.SortFunc(decisions, byStart)
	return decisions
}

func subject(text string) schemas.Subject {
	parsed, err := schemas.ParseSubject(text)
	if err != nil {
		panic(err)
	}
	return parsed
}

func finding(who string, after time.Duration, warrants schemas.Action) *schemas.Finding {
	at := start.Add(after)
	return &schemas.Finding{Time: at, Since: at, Site: "default", Subject: subject(who), Warrants: warrants}
}

func order(who string, after, length time.Duration) Order {
	return Order{Site: schemas.AllSites, Subject: subject(who), At: start.Add(after), For: length, Author: "ops", Reason: "because"}
}

// decide checks what a finding leads to, written as "ACTION LENGTH [observed] [GUARD]" for each audit entry.
func (r *rig) decide(f *schemas.Finding, facts Facts, want ...string) {
	r.t.Helper()
	r.Decide(f, facts)
	var got []string
	for _, entry := range r.Take().Entries {
		d := &entry.Decision
		text := fmt.Sprint(d.Action, " ", d.Expires.Sub(d.Start))
		if entry.Kind != schemas.AuditDecision {
			text = string(entry.Kind)
		}
		if d.Observed {
			text += " observed"
		}
		got = append(got, strings.TrimSpace(text+" "+d.Guard))
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		r.t.Errorf("%s on %s after %s gave %q, want %q", f.Warrants, f.Subject, f.Time.Sub(start), got, want)
	}
}

func (r *rig) climb(after time.Duration, warrants schemas.Action, want ...string) {
	r.t.Helper()
	r.decide(finding(abuser, after, warrants), Facts{}, want...)
}

func (r *rig) verdict(address string, after time.Duration, want schemas.Action) {
	r.t.Helper()
	request := match.Request{Event: &schemas.Event{Client: netip.MustParseAddr(address)}, Site: "default", At: start.Add(after)}
	if got := r.set.Match(&request, false).Action; got != want {
		r.t.Errorf("%s meets %s after %s, want %s", address, got, after, want)
	}
}

func TestTheLadderGoesUpAndEndsOnTime(t *testing.T) {
	r := newRig(t)
	r.climb(0, schemas.Limit, "limit 10m0s")
	r.climb(time.Minute, schemas.Limit, "finding")
	r.climb(2*time.Minute, schemas.Challenge, "challenge 1h0m0s")
	r.climb(3*time.Minute, schemas.Ban, "ban 4h0m0s")
	r.climb(4*time.Minute, schemas.Challenge, "finding")
	if held := r.InForce(start); len(held) != 1 || held[0].Strike != 1 {
		t.Errorf("in force: %+v, want the ban alone, as a first offence", held)
	}
	r.verdict(abuser, 4*time.Hour+3*time.Minute-1, schemas.Ban)
	r.verdict(abuser, 4*time.Hour+3*time.Minute, schemas.Allow)
	if r.Expire(start.Add(5 * time.Hour)); r.set.Len() != 0 {
		t.Errorf("%d decisions outlived their expiry", r.set.Len())
	}
}

func TestRepeatOffencesLastLongerUpToACapAndAreForgotten(t *testing.T) {
	r := newRig(t)
	r.climb(0, schemas.Ban, "ban 4h0m0s")
	r.climb(day, schemas.Ban, "ban 16h0m0s")
	r.climb(2*day, schemas.Ban, "ban 64h0m0s")
	r.climb(5*day, schemas.Ban, "ban 168h0m0s")
	// Four strikes, clean from day 12, and one is forgotten every 14 days.
	r.climb((12+3*14)*day, schemas.Ban, "ban 16h0m0s")
	r.climb(200*day, schemas.Ban, "ban 4h0m0s")
	r.climb(201*day, schemas.Limit, "limit 10m0s")
}

func TestAbuseThatGoesOnRenewsItsDecision(t *testing.T) {
	r := newRig(t)
	r.climb(0, schemas.Challenge, "challenge 1h0m0s")
	r.climb(29*time.Minute, schemas.Challenge, "finding")
	r.climb(31*time.Minute, schemas.Challenge, "challenge 4h0m0s")
}

func TestSlowAbuseIsChallengedForLongerAndOutlastsABan(t *testing.T) {
	r := newRig(t)
	slow := finding(abuser, 0, schemas.Challenge)
	slow.Since = start.Add(-6 * time.Hour)
	r.decide(slow, Facts{}, "challenge 12h0m0s")
	r.climb(time.Minute, schemas.Ban, "ban 4h0m0s")
	r.verdict(abuser, 5*time.Hour, schemas.Challenge)
}

func TestObservedDecisionsNeverTakeEffect(t *testing.T) {
	r := newRig(t)
	r.settings.Enforce = "off"
	r.climb(0, schemas.Ban, "ban 4h0m0s observed")
	r.climb(3*time.Hour, schemas.Ban, "ban 16h0m0s observed")
	if d, err := r.Ban(order("198.51.100.1", 0, day)); err != nil || !d.Observed {
		t.Errorf("a manual ban while observing: %+v, %v", d, err)
	}
	r.Take()

	r.settings.Enforce = "challenge"
	r.verdict(abuser, 3*time.Hour, schemas.Allow)
	r.climb(4*time.Hour, schemas.Ban, "challenge 1h0m0s")
	r.verdict(abuser, 4*time.Hour, schemas.Challenge)

	r.settings.Enforce = "ban"
	r.climb(4*time.Hour+time.Minute, schemas.Ban, "ban 4h0m0s")
	r.verdict("198.51.100.1", 5*time.Hour, schemas.Allow)
}

func TestGuardsSoftenOrRefuseAndAreCounted(t *testing.T) {
	r := newRig(t)
	r.set.Exemptions.Add(match.GuardAllowlist, subject("192.0.2.0/28"))
	r.set.Exemptions.Add(match.GuardProxy, subject("192.0.2.20"))
	r.set.Exemptions.Add(match.GuardOwn, subject("192.0.2.21"))
	r.set.Exemptions.IsCrawler = func(addr netip.Addr) bool { return addr.String() == "192.0.2.22" }
	ban := func(who string) *schemas.Finding { return finding(who, 0, schemas.Ban) }
	shared, forgeable := ban("192.0.2.30"), ban("192.0.2.31")
	shared.Shared, forgeable.Forgeable = true, true

	r.decide(ban("192.0.2.1"), Facts{}, "refusal allowlist")
	r.decide(ban("192.0.2.20"), Facts{}, "refusal proxy")
	r.decide(ban("192.0.2.21"), Facts{}, "refusal own_address")
	r.decide(ban("192.0.2.22"), Facts{}, "refusal crawler")
	r.decide(shared, Facts{}, "challenge 1h0m0s shared_address")
	r.decide(forgeable, Facts{}, "challenge 1h0m0s forgeable")
	r.decide(ban("192.0.2.32"), Facts{Masked: true}, "challenge 1h0m0s masked_address")
	r.decide(ban("192.0.2.33"), Facts{Unchecked: true}, "challenge 1h0m0s crawler_unchecked")
	beside := ban("192.0.2.36")
	beside.PassHolder = true
	r.decide(beside, Facts{}, "challenge 1h0m0s pass_holder")
	r.decide(finding("campaign:1", 0, schemas.Challenge), Facts{}, "refusal traits_too_broad")
	r.settings.Ladder.BanBudget = 0
	r.decide(ban("192.0.2.34"), Facts{}, "challenge 1h0m0s ban_budget")
	r.settings.Ladder.ConfirmBans = true
	r.decide(ban("192.0.2.37"), Facts{}, "challenge 4h0m0s awaiting_confirmation")
	r.settings.Limits.MaxDecisions = r.set.Len()
	r.decide(finding("192.0.2.35", 0, schemas.Limit), Facts{})
	for guard, count := range r.Refusals() {
		if count != 1 {
			t.Errorf("guard %s counted %d, want 1", guard, count)
		}
	}
}

func TestAWithheldBanIsOnRecord(t *testing.T) {
	r := newRig(t)
	r.climb(0, schemas.Challenge, "challenge 1h0m0s")
	forgeable := finding(abuser, time.Second, schemas.Ban)
	forgeable.Forgeable = true
	r.decide(forgeable, Facts{}, "refusal forgeable")
}

func TestBanBudgetStopsAlertsOnceAndRefills(t *testing.T) {
	r := newRig(t)
	r.settings.Ladder.BanBudget = 3
	for i := range 10 {
		r.Decide(finding(fmt.Sprint("198.51.100.", i), time.Duration(i)*time.Second, schemas.Ban), Facts{})
	}
	outcome := r.Take()
	if len(outcome.Alerts) != 1 || !strings.Contains(outcome.Alerts[0], "ban_budget") || r.BudgetLeft("default", start) != 0 {
		t.Errorf("alerts: %q", outcome.Alerts)
	}
	r.verdict("198.51.100.2", time.Minute, schemas.Ban)
	r.verdict("198.51.100.3", time.Minute, schemas.Challenge)

	r.decide(finding("198.51.100.50", -30*day, schemas.Ban), Facts{}, "ban 4h0m0s")
	r.decide(finding("198.51.100.51", time.Minute, schemas.Ban), Facts{}, "challenge 1h0m0s ban_budget")

	restarted := newRig(t)
	restarted.settings.Ladder.BanBudget = 3
	restarted.Restore(store.State{Decisions: outcome.Change.Put, Standings: outcome.Change.Standings})
	restarted.climb(time.Minute, schemas.Ban, "challenge 1h0m0s ban_budget")
	restarted.decide(finding("198.51.100.99", 61*time.Minute, schemas.Ban), Facts{}, "ban 4h0m0s")
	restarted.decide(finding("198.51.100.0", day, schemas.Ban), Facts{}, "ban 16h0m0s")
}

func TestDaysOfLogReadAgainAfterACrashAddNoStrike(t *testing.T) {
	r := newRig(t)
	for _, after := range []time.Duration{0, day, 2 * day} {
		r.Decide(finding(abuser, after, schemas.Ban), Facts{})
	}
	restarted := newRig(t)
	restarted.Restore(store.State{Decisions: r.InForce(start), Standings: r.Take().Change.Standings})
	for _, after := range []time.Duration{0, day, 2 * day} {
		restarted.climb(after, schemas.Ban)
	}
	restarted.climb(5*day, schemas.Ban, "ban 168h0m0s")
}

func TestRotatingAgentsAtASharedAddressWidensTheChallenge(t *testing.T) {
	r := newRig(t)
	for i := range 50 {
		f := finding(abuser, time.Duration(i)*time.Second, schemas.Ban)
		f.Shared, f.Traits = true, schemas.Traits{Route: "/login", Agent: fmt.Sprint("agent ", i)}
		r.Decide(f, Facts{})
	}
	held := r.InForce(start)
	if last := held[len(held)-1]; len(held) != maxNarrowed+1 || last.Traits != (schemas.Traits{Route: "/login"}) {
		t.Errorf("%d decisions, the last with %+v", len(held), last.Traits)
	}
}

func TestPardonLiftsDecisionsAndStrikes(t *testing.T) {
	r := newRig(t)
	r.climb(0, schemas.Ban, "ban 4h0m0s")
	r.decide(finding("203.0.114.7", 0, schemas.Ban), Facts{}, "ban 4h0m0s")
	if lifted := r.Pardon(order("203.0.113.0/24", time.Minute, 0)); len(lifted) != 1 || len(r.Take().Change.Lift) != 1 {
		t.Errorf("lifted %+v", lifted)
	}
	r.verdict(abuser, time.Minute, schemas.Allow)
	r.verdict("203.0.114.7", time.Minute, schemas.Ban)
	// The same lines, read again after a crash.
	r.climb(0, schemas.Ban)
	r.climb(2*time.Minute, schemas.Ban, "ban 4h0m0s")
}

func TestPardonOfACampaignTakesItsMembersAlong(t *testing.T) {
	r := newRig(t)
	traits, member := finding("campaign:c1", 0, schemas.Challenge), finding(abuser, 0, schemas.Challenge)
	traits.Traits.Route, traits.Campaign, member.Campaign = "/search", "c1", "c1"
	r.decide(traits, Facts{}, "challenge 2m0s")
	r.decide(member, Facts{}, "challenge 1h0m0s")
	if lifted := r.Pardon(order("campaign:c1", time.Second, 0)); len(lifted) != 2 || r.set.Len() != 0 {
		t.Errorf("lifted %+v", lifted)
	}
}

func TestAllowBeatsEveryDecisionUntilItEndsOrIsRevoked(t *testing.T) {
	r := newRig(t)
	if _, err := r.Ban(order("203.0.113.0/24", 0, day)); err != nil {
		t.Fatal(err)
	}
	allow, err := r.Allow(order(abuser, 0, time.Hour))
	if err != nil || allow.Author != "ops" || allow.Summary != "because" {
		t.Fatalf("%+v, %v", allow, err)
	}
	r.Take()
	r.climb(time.Minute, schemas.Ban, "refusal allowlist")
	r.verdict(abuser, time.Minute, schemas.Allow)
	r.verdict("203.0.113.8", time.Minute, schemas.Ban)
	r.verdict(abuser, time.Hour, schemas.Ban)
	if !r.Revoke(allow.ID, order(abuser, 2*time.Minute, 0)) {
		t.Error("the exemption was not revoked")
	}
	r.verdict(abuser, 2*time.Minute, schemas.Ban)
}

func TestTakingBackANetworkBanLeavesOtherDecisions(t *testing.T) {
	r := newRig(t)
	r.climb(0, schemas.Ban, "ban 4h0m0s")
	automatic := r.InForce(start)[0]
	slip, err := r.Ban(order("203.0.0.0/8", 0, day))
	if err != nil || !r.Revoke(slip.ID, order(abuser, 0, 0)) || r.Revoke(automatic.ID, order(abuser, 0, 0)) {
		t.Fatalf("only the manual ban should be revocable: %v", err)
	}
	r.verdict("203.1.1.1", time.Minute, schemas.Allow)
	r.verdict(abuser, time.Minute, schemas.Ban)
}

func TestOrdersThatAreRefused(t *testing.T) {
	r := newRig(t)
	r.set.Exemptions.Add(match.GuardProxy, subject("192.0.2.20"))
	anonymous := order(abuser, 0, day)
	anonymous.Author = ""
	for cause, refused := range map[string]Order{
		"author": anonymous, "length": order(abuser, 0, 0), "wider than": order("0.0.0.0/0", 0, day),
		"campaign": order("campaign:1", 0, day), "proxy guard": order("192.0.2.20", 0, day),
	} {
		if _, err := r.Ban(refused); !errors.Is(err, ErrRefused) || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want a refusal that names %q", err, cause)
		}
	}
}

func TestIDsRepeatOnlyUnderTheSameSecret(t *testing.T) {
	id := func(secret string) string {
		r := newRig(t)
		r.ids = newIDMaker([]byte(secret))
		r.Decide(finding(abuser, 0, schemas.Ban), Facts{})
		return r.InForce(start)[0].ID
	}
	if first, again, other := id("a"), id("a"), id("b"); first != again || first == other {
		t.Errorf("ids are %s, %s and %s", first, again, other)
	}
}

func TestAFindingReadAgainAfterACrashAddsNoRow(t *testing.T) {
	first := newRig(t)
	first.Decide(finding(abuser, 0, schemas.Ban), Facts{})
	r := newRig(t)
	r.Restore(store.State{Decisions: first.Take().Change.Put})
	r.climb(0, schemas.Ban)
	r.climb(time.Minute, schemas.Ban, "finding")
}
