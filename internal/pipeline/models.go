package pipeline

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/rollout"
)

// tendModel begins or ends the trial of a site's candidate, and reports whether it did.
func (c *Court) tendModel(site *site, now time.Time) bool {
	terms := &c.settings.Rollout
	switch h := site.modelTrial; {
	case h != nil:
		outcome, manner := h.due(now)
		if outcome != "" {
			c.concludeModel(site, outcome, manner, nil, now)
		}
		return outcome != ""
	case terms.Models == config.AtOnce:
		site.judge.Settle(true)
		return false
	case c.policyTrial != nil:
		return false
	}
	trial := rollout.Trial{Version: site.judge.Candidate().Version(), Against: site.judge.Model().Version(), Began: now.UTC(), Ends: now.UTC().Add(terms.TrialFor)}
	if terms.Models == config.OnShare {
		trial.Share = terms.ModelSharePercent / 100
	}
	site.modelTrial = c.newHearing(trial)
	return true
}

func (c *Court) concludeModel(site *site, outcome rollout.State, manner string, order *rollout.Order, at time.Time) {
	site.lastModelTrial = c.closeHearing(site.modelTrial, "model", site, outcome, manner, order, at)
	site.modelTrial = nil
	site.judge.Settle(outcome == rollout.Promoted)
}

func (c *Court) rollModel(order *rollout.Order, at time.Time) (rollout.Receipt, error) {
	index := c.siteNamed(order.Site)
	if index < 0 {
		return rollout.Receipt{}, fmt.Errorf("there is no site %.80q; the sites are %q", order.Site, c.settings.SiteNames())
	}
	site := c.sites[index]
	models := site.judge.Models()
	receipt := rollout.Receipt{Version: models.Serving, Changed: true}
	switch {
	case models.Serving == 0:
		return rollout.Receipt{}, fmt.Errorf("site %s has no model yet", site.name)
	case order.Verb == rollout.Unpin:
		site.judge.Unpin()
		receipt.Changed, receipt.Summary = models.Pinned, fmt.Sprintf("Model %d of site %s is not pinned, and is retrained as its clients change.", models.Serving, site.name)
	default:
		version, err := modelToPin(&models, order)
		if err != nil {
			return rollout.Receipt{}, err
		}
		if h := site.modelTrial; h != nil {
			outcome := rollout.RolledBack
			if h.Trial.Version == version {
				outcome = rollout.Promoted
			}
			c.concludeModel(site, outcome, "by hand", order, at)
			receipt.Notes = append(receipt.Notes, site.lastModelTrial.Verdict)
		}
		site.judge.Pin(version)
		c.directShards()
		receipt.Version, receipt.Changed = version, version != models.Serving || !models.Pinned
		receipt.Summary = fmt.Sprintf("Model %d of site %s serves, and is pinned until levee model unpin.", version, site.name)
	}
	if receipt.Changed {
		c.announce("model", order.Verb, site, order, at, receipt.Summary)
	}
	return receipt, nil
}

func modelToPin(models *rollout.Models, order *rollout.Order) (int, error) {
	if order.Version == 0 && order.Verb == rollout.Rollback {
		i := slices.IndexFunc(models.Versions, func(m rollout.Model) bool { return m.Version < models.Serving })
		if i < 0 {
			return 0, fmt.Errorf("site %s keeps no model before model %d", models.Site, models.Serving)
		}
		return models.Versions[i].Version, nil
	}
	version := cmp.Or(order.Version, models.Serving)
	if !slices.ContainsFunc(models.Versions, func(m rollout.Model) bool { return m.Version == version }) {
		return 0, fmt.Errorf("site %s keeps no model %d; see levee model list", models.Site, version)
	}
	return version, nil
}
