package daemon

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/schemas"
)

// Order implements [admin.Backend]. It answers once the order is on disk, and the enforcers have it or have been waited for.
func (d *Daemon) Order(ctx context.Context, verb admin.Verb, given admin.CheckedOrder) (admin.Receipt, error) {
	found, err := d.resolve(ctx, given.Target)
	if err != nil {
		return admin.Receipt{}, err
	}
	if found.subject == (schemas.Subject{}) {
		return admin.Receipt{}, admin.Errorf(http.StatusNotFound, "%s, so name the subject itself", erased(given.Target))
	}
	order := actions.Order{Site: given.Site, Subject: found.subject, For: given.For, Author: given.Author, Reason: given.Reason}
	aimed, note := &command{Verb: verb, Order: order, ID: found.id, IsAllow: found.isAllow, Spare: given.Spare}, ""
	if verb == admin.Unban && found.refusal != nil {
		if note, err = aim(aimed, found.refusal); err != nil {
			return admin.Receipt{}, err
		}
	}
	if verb == admin.Unban {
		note = strings.TrimSpace(note + " " + d.spareListed(aimed, found.refusal))
	}
	answer, err := d.ask(ctx, &question{Order: aimed})
	if err == nil && answer.Unjudged && answer.Unsaved == "" {
		answer, err = d.judgePast(ctx, aimed, answer)
	}
	switch {
	case err != nil:
		return admin.Receipt{}, err
	case answer.Refusal != "" && found.subject.Prefix.Addr().IsLoopback() && d.gate != nil:
		return admin.Receipt{}, admin.Errorf(http.StatusConflict, "%s %s. %s", verb, answer.Refusal, loopbackHint)
	}
	if err := d.failureOf(string(verb), &answer); err != nil {
		return admin.Receipt{}, err
	}
	if verdictOf(verb) == schemas.Ban {
		d.notePause(&answer.Receipt)
	}
	if kind := found.subject.Kind; verb != admin.Unban && (kind == schemas.KindUser || kind == schemas.KindDevice) && !d.trustsIdentity() {
		answer.Receipt.Notes = append(answer.Receipt.Notes, fmt.Sprintf(
			"No input has trust_identity, so a logged %s is only a claim and this %s meets no request.", kind, verb))
	}
	if note != "" {
		answer.Receipt.Notes = append(answer.Receipt.Notes, note)
	}
	d.confirm(ctx, &answer.Receipt)
	d.addLayers(ctx, verb, &answer.Receipt)
	return answer.Receipt, nil
}

// carryOut reads nothing but the court and the command, since a fleet's next judge must be able to repeat it.
func carryOut(court *pipeline.Court, given *command, r *reply) (lifted []*schemas.Decision, err error) {
	verb, order, receipt := given.Verb, given.Order, &r.Receipt
	*receipt = admin.Receipt{Subject: order.Subject, Remaining: []schemas.Decision{}}
	if given.LabelOnly {
		receipt.Labels = court.Label(given.judged(nil), verdictOf(verb), order)
		return nil, nil
	}
	before := inForce(court, order.At, func(decision *schemas.Decision) bool { return concerns(decision, order.Subject) })
	labels := true
	switch {
	case verb == admin.Confirm:
		labels, err = false, confirmAll(court, given, before, r)
	case verb == admin.Ban:
		order.For = cmp.Or(order.For, court.Settings().Ladder.BanFor)
		receipt.Decision = new(schemas.Decision)
		*receipt.Decision, err = court.Ban(order)
		receipt.Notes = banNotes(receipt.Decision, before)
	case verb == admin.Allow && order.Subject.Kind == schemas.KindCampaign:
		var roll pipeline.Roll
		roll, err = court.AllowCampaign(order, given.judged(before))
		receipt.Members = describeRoll(&roll)
	case verb == admin.Allow:
		receipt.Decision = new(schemas.Decision)
		*receipt.Decision, err = court.Allow(order)
	case court.Revoke(given.ID, order), given.IsAllow:
		// Taking an order back pardons nobody.
		labels = false
	default:
		receipt.Notes = []string{"Its strikes and evidence are cleared."}
		if _, err = court.Pardon(order); err == nil && given.Spare {
			receipt.Decision, err = court.Spare(order)
		}
	}
	if err != nil {
		return nil, err
	}
	lifted = slices.DeleteFunc(slices.Clone(before), func(decision *schemas.Decision) bool {
		_, held := court.Decision(decision.ID)
		return held
	})
	if labels {
		judged := given.judged(lifted)
		if verb == admin.Ban {
			judged = given.judged(before)
		}
		receipt.Labels = court.Label(judged, verdictOf(verb), order)
		r.Unjudged = receipt.Labels == 0
	}
	receipt.Lifted = listing(lifted)
	addRemaining(court, given, receipt)
	return lifted, nil
}

// addRemaining lists the decisions that still cover an order's subject, beside those that it made.
func addRemaining(court *pipeline.Court, given *command, receipt *admin.Receipt) {
	verb, order := given.Verb, given.Order
	covering := court.Inspect(order.Subject, order.At).Decisions
	if verb == admin.Unban {
		// A campaign's decision goes by traits, so it still meets a member that was pardoned.
		for _, campaign := range campaignsOf(receipt.Lifted.First, order.Subject) {
			covering = append(covering, court.Inspect(campaign, order.At).Decisions...)
		}
	}
	spared := verb == admin.Unban && receipt.Decision != nil
	if spared {
		receipt.Notes = append(receipt.Notes, "Until then no decision on a network or a campaign meets it. Those hold for everyone else, and its own conduct is still judged.")
	}
	for _, decision := range covering {
		isMade := func(made schemas.Decision) bool { return made.ID == decision.ID }
		made := receipt.Decision != nil && isMade(*receipt.Decision) || receipt.Members != nil && slices.ContainsFunc(receipt.Members.Made.First, isMade)
		if !made && (!spared || !match.IsCollective(decision.Subject)) {
			receipt.Remaining = append(receipt.Remaining, decision)
		}
	}
}

func banNotes(ban *schemas.Decision, before []*schemas.Decision) (notes []string) {
	if ban.Observed {
		notes = append(notes, "levee is only observing bans here, so this one is recorded and never takes effect. Set enforce to ban, or run levee with --enforce, then ban again.")
	}
	if i := slices.IndexFunc(before, func(d *schemas.Decision) bool {
		return match.HoldsOn(ban, d.Site) && strings.HasSuffix(d.Guard, "_address")
	}); i >= 0 {
		notes = append(notes, fmt.Sprintf("Other people seem to use %s too (guard %s), and this ban covers them all.", before[i].Subject, before[i].Guard))
	}
	return notes
}
