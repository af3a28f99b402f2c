package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/levee/levee/actions"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/schemas"
)

// Order implements [admin.Backend]. It answers once the order is on disk.
func (d *Daemon) Order(ctx context.Context, verb admin.Verb, given admin.CheckedOrder) (admin.Receipt, error) {
	found, err := d.resolve(ctx, given.Target)
	if err != nil {
		return admin.Receipt{}, err
	}
	if found.subject == (schemas.Subject{}) {
		return admin.Receipt{}, admin.Errorf(http.StatusNotFound, "%s, so name the subject itself", erased(given.Target.ID))
	}
	order := actions.Order{Site: given.Site, Subject: found.subject, For: given.For, Author: given.Author, Reason: given.Reason}
	var receipt admin.Receipt
	var refusal error
	var durable <-chan error
	if err := d.onCore(ctx, func(core *pipeline.Core) {
		order.At = d.now()
		var lifted []*schemas.Decision
		if receipt, lifted, refusal = d.carryOut(core, verb, order, &found); refusal == nil {
			durable = d.journal.commit(d.spellOutPardon(d.take(), lifted))
		}
	}); err != nil {
		return admin.Receipt{}, err
	}
	if errors.Is(refusal, actions.ErrRefused) {
		return admin.Receipt{}, admin.Errorf(http.StatusConflict, "%s %v", verb, refusal)
	}
	if refusal != nil {
		return admin.Receipt{}, refusal
	}
	if err := await(ctx, durable); err != nil {
		return admin.Receipt{}, admin.Errorf(http.StatusServiceUnavailable,
			"the %s holds for now, but it is not on disk and a restart may undo it; repeat it once storage works: %v", verb, err)
	}
	return receipt, nil
}

func await(ctx context.Context, durable <-chan error) error {
	select {
	case err := <-durable:
		return err
	case <-ctx.Done():
		return errors.New("the disk has not answered in time")
	}
}

func (d *Daemon) carryOut(core *pipeline.Core, verb admin.Verb, order actions.Order, found *resolved) (admin.Receipt, []*schemas.Decision, error) {
	receipt := admin.Receipt{Subject: order.Subject, Remaining: []schemas.Decision{}}
	var before []*schemas.Decision
	for decision := range core.Held() {
		if decision.Expires.After(order.At) && concerns(decision, order.Subject) {
			before = append(before, decision)
		}
	}
	var made schemas.Decision
	var err error
	switch {
	case verb == admin.Ban:
		order.For = cmp.Or(order.For, d.settings.Load().Ladder.BanFor)
		made, err = core.Ban(order)
		receipt.Decision, receipt.Notes = &made, banNotes(&made, before)
	case verb == admin.Allow:
		made, err = core.Allow(order)
		receipt.Decision = &made
	case core.Revoke(found.id, order), found.isAllow:
		// Taking an order back pardons nobody.
	default:
		_, err = core.Pardon(order)
		receipt.Notes = []string{"Its strikes and evidence are cleared."}
	}
	if err != nil {
		return admin.Receipt{}, nil, err
	}
	if kind := made.Subject.Kind; (kind == schemas.KindUser || kind == schemas.KindDevice) && !d.trustsIdentity() {
		receipt.Notes = append(receipt.Notes, fmt.Sprintf(
			"No input has trust_identity, so a logged %s is only a claim and this %s meets no request.", kind, verb))
	}
	lifted := slices.DeleteFunc(slices.Clone(before), func(decision *schemas.Decision) bool {
		_, held := core.Decision(decision.ID)
		return held
	})
	receipt.Lifted = listing(lifted)
	covering := core.Inspect(order.Subject, order.At).Decisions
	if verb == admin.Unban {
		// A campaign's decision goes by traits, so it still meets a member that was pardoned.
		for _, campaign := range campaignsOf(receipt.Lifted.First, order.Subject) {
			covering = append(covering, core.Inspect(campaign, order.At).Decisions...)
		}
	}
	for _, decision := range covering {
		if decision.ID != made.ID {
			receipt.Remaining = append(receipt.Remaining, decision)
		}
	}
	return receipt, lifted, nil
}

func banNotes(ban *schemas.Decision, before []*schemas.Decision) (notes []string) {
	if ban.Observed {
		notes = append(notes, "levee is only observing bans here, so this one is recorded and never takes effect. Run levee with --enforce, then ban again.")
	}
	if i := slices.IndexFunc(before, func(d *schemas.Decision) bool {
		return match.HoldsOn(ban, d.Site) && strings.HasSuffix(d.Guard, "_address")
	}); i >= 0 {
		notes = append(notes, fmt.Sprintf("Other people seem to use %s too (guard %s), and this ban covers them all.", before[i].Subject, before[i].Guard))
	}
	return notes
}
