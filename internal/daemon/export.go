package daemon

import (
	"context"
	"net/http"
	"slices"

	"github.com/gaissmai/bart"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/feeds"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/schemas"
)

// automaticScore is below a person's, so that a peer can choose to take only those.
const automaticScore = 90

// Bans implements [admin.Backend]. A feed's entries are no decisions, so none can be among them.
func (d *Daemon) Bans(ctx context.Context, site string) (bans []feeds.Entry, err error) {
	if d.options.Edge != nil {
		return nil, errNoJudge
	}
	settings, sites := d.settings.Load(), []string{config.DefaultSite}
	for i := range settings.Sites {
		sites = append(sites, settings.Sites[i].Name)
	}
	if site != "" && !slices.Contains(sites, site) {
		return nil, admin.Errorf(http.StatusBadRequest, "no site is named %.80q", site)
	}
	decisions, err := d.Decisions(ctx)
	if err != nil || d.pauser.inForce() != nil {
		return nil, err
	}
	now := d.now()
	sites = slices.DeleteFunc(sites, func(name string) bool { return site != "" && name != site || settings.Ceiling(name) < schemas.Ban })
	decisions = slices.DeleteFunc(slices.Clone(decisions), func(held *schemas.Decision) bool {
		return held.Observed || !held.InForce(now) || !held.Subject.Prefix.IsValid() || held.Traits != schemas.Traits{} ||
			!slices.ContainsFunc(sites, func(name string) bool { return match.HoldsOn(held, name) })
	})
	exempt := d.exemptFromBans(settings, decisions)
	for _, held := range decisions {
		if held.Action != schemas.Ban {
			continue
		}
		score := automaticScore
		if held.Author != "" {
			score = feeds.MaxScore
		}
		for _, part := range feeds.Without(held.Subject.Prefix, exempt[banKindOf(held)]) {
			bans = append(bans, feeds.Entry{Prefix: part, Score: score, Expires: held.Expires})
		}
	}
	return bans, nil
}

// banKind is what decides whom a ban leaves alone.
type banKind struct{ network, automatic bool }

func banKindOf(ban *schemas.Decision) banKind {
	return banKind{network: ban.Subject.Kind == schemas.KindNetwork, automatic: ban.Author == ""}
}

// exemptFromBans gives the addresses that a gate lets through in spite of each kind of ban. A WAF would not know of them.
func (d *Daemon) exemptFromBans(settings *config.Config, decisions []*schemas.Decision) map[banKind]*bart.Lite {
	exempt := map[banKind]*bart.Lite{}
	for _, kind := range [...]banKind{{false, false}, {false, true}, {true, false}, {true, true}} {
		holes := new(bart.Lite)
		for _, subject := range settings.Allow {
			holes.Insert(subject.Prefix)
		}
		for _, prefix := range settings.TrustedProxies {
			holes.Insert(schemas.PrefixSubject(prefix).Prefix)
		}
		for _, addr := range d.own() {
			holes.Insert(schemas.AddressSubject(addr).Prefix)
		}
		for _, held := range decisions {
			if held.Action == schemas.Allow && (kind.network || !held.Spares) {
				holes.Insert(held.Subject.Prefix)
			}
		}
		if kind.automatic {
			for _, prefix := range d.versions.ranges.Load().Networks() {
				holes.Insert(schemas.PrefixSubject(prefix).Prefix)
			}
		}
		exempt[kind] = holes
	}
	return exempt
}
