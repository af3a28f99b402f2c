package console

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/chart"
	"github.com/levee/levee/internal/incident"
)

const (
	// silence is how long no request may come before levee counts as blind.
	silence = 10 * time.Minute
	// leastUnrefused subjects that go on unrefused, with none refused, show that no gateway obeys.
	leastUnrefused = 3
)

// verdict is the answer to "is there an attack?".
type verdict struct {
	Tone           chart.Tone
	Icon, Headline string
	Lines          []string
	// Attack is the gravest open incident, if there is one.
	Attack *incident.Incident
}

// judge calls it calm only if levee can see, can tell, and can act.
func judge(f *frame, o *admin.Overview) verdict {
	v := troubleOf(f, o)
	open := slices.DeleteFunc(slices.Clone(o.Incidents), func(i incident.Incident) bool { return !i.Open })
	if len(open) == 0 {
		return v
	}
	attack := verdict{Tone: chart.Ban, Icon: "alert", Headline: "Under attack", Attack: &open[0]}
	for i := range open {
		if !attack.Attack.Severity.AtLeast(open[i].Severity) {
			attack.Attack = &open[i]
		}
	}
	if attack.Attack.Severity == incident.Info {
		attack.Tone, attack.Headline = chart.Challenge, "Under a small attack"
	}
	attack.Lines = []string{attack.Attack.Summary}
	if len(open) > 1 {
		attack.Lines = append(attack.Lines, "Also open: "+count(len(open)-1, "other incident")+", listed below.")
	}
	if v.Tone != chart.Good {
		attack.Headline += ". " + v.Headline
		attack.Lines = append(attack.Lines, v.Lines...)
	}
	return attack
}

// troubleOf gives the verdict as if there were no incident.
func troubleOf(f *frame, o *admin.Overview) verdict {
	s, p, site := &f.Status, &o.Protection, f.Get("site")
	alive := slices.ContainsFunc(s.Enforcers, func(e admin.Enforcer) bool { return e.State != admin.Silent })
	warn := func(icon, headline string, lines ...string) verdict {
		return verdict{Tone: chart.Challenge, Icon: icon, Headline: headline, Lines: lines}
	}
	switch tripped := trippedBreakers(s.Breakers); {
	case s.Pause != nil:
		return warn("pause", "Enforcement is paused", "Every request passes, whatever levee decides. "+f.PauseText())
	case !s.Ready:
		return warn("alert", "levee is not ready", sentence(strings.Join(s.NotReady, "; ")))
	case s.Edge:
		return verdict{Tone: chart.Accent, Icon: "eye", Headline: "This levee is an edge",
			Lines: []string{"It carries out the decisions in Redis, and makes none. Attacks and suspects are in a worker's console."}}
	case !p.Known:
		return warn("alert", "levee cannot tell just now", "Its detection did not answer, so there may be an attack that this page does not show.")
	case site != "" && !slices.ContainsFunc(s.Sites, func(known admin.Site) bool { return known.Name == site }):
		return warn("alert", "No such site", fmt.Sprintf("The config has no site named %.80q, so this page shows only what the audit may still have of it.", site))
	case p.LatestEvent.IsZero() && site != "":
		return warn("silent", "Not receiving logs", "No request for the site "+site+" has come since levee started, so it cannot see an attack there.")
	case p.LatestEvent.IsZero():
		return warn("silent", "Not receiving logs", "No request has come since levee started, so it cannot see an attack.")
	case s.Time.Sub(p.LatestEvent) >= silence:
		return warn("silent", "Not receiving logs", fmt.Sprintf("The latest request is from %s, so levee cannot see an attack. Check the gateway and its log.", f.Ago(p.LatestEvent)))
	case f.observing():
		remedy := "Run it with --enforce"
		if s.Mode != admin.Observing {
			remedy = "Set this site's enforce in the config"
		}
		return verdict{Tone: chart.Accent, Icon: "eye", Headline: "Only observing",
			Lines: []string{"levee records what it would do, and stops nobody. " + remedy + " once you agree with the queue."}}
	case !alive && !s.EnforcersUnknown && p.Refusing == 0:
		return warn("alert", "Nothing enforces the decisions", "No gate or packet filter is reporting, so levee only decides. Run levee with --listen ADDR, or check the gates.")
	case p.Met >= leastUnrefused && p.Refusing == 0:
		return warn("alert", "Decisions are not taking effect", count(p.Met, "subject")+" went on under a challenge or a ban, and the log shows no refusal. Check that the gateway asks levee.")
	case len(tripped) > 0:
		return warn("alert", "A circuit is open", strings.Join(tripped, " ")+" Visitors may get 503 meanwhile. The levers page has the breakers.")
	case s.Gate != nil && s.Gate.Admission != nil && s.Gate.Admission.Shedding:
		return warn("alert", "The origin is overloaded", "It is offered more than it can serve, so the gate sheds requests with 503.")
	case len(f.Missing) > 0:
		return warn("alert", "Part of the picture is missing", "Detection and enforcement go on, but there may be an attack that this page does not show.")
	}
	return verdict{Tone: chart.Good, Icon: "shield", Headline: "Calm", Lines: []string{"No attack is under way, and protection is live" + f.observedSites() + "."}}
}

// observedSites names the exceptions among the sites that the page shows, if there are any.
func (f *frame) observedSites() string {
	var names []string
	for _, site := range f.Status.Sites {
		if site.Enforce == "off" && f.Get("site") == "" {
			names = append(names, site.Name)
		}
	}
	if names == nil {
		return ""
	}
	return ", except that levee only observes " + english.WordSeries(names, "and")
}

// observing goes by the chosen site, if there is one.
func (f *frame) observing() bool {
	return f.Status.Mode == admin.Observing ||
		slices.ContainsFunc(f.Status.Sites, func(site admin.Site) bool { return site.Name == f.Get("site") && site.Enforce == "off" })
}

// PauseText says who paused, and for how long.
func (f *frame) PauseText() string {
	p, until := f.Status.Pause, "someone resumes"
	if !p.Until.IsZero() {
		until = f.Clock(p.Until) + " UTC"
	}
	text := fmt.Sprintf("Paused by %s %s, until %s", p.Author, f.Ago(p.At), until)
	if p.Reason != "" {
		text += ": “" + p.Reason + "”"
	}
	return text + "."
}
