package daemon

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/schemas"
)

// pastWait is how long an order waits for the audit to say what was held against its subject.
const pastWait = 2 * time.Second

// Labels implements [admin.Levers].
func (d *Daemon) Labels(ctx context.Context, given admin.LabelQuery) (labels []schemas.AuditRecord, err error) {
	query := audit.Query{Kind: schemas.AuditLabel, Site: given.Site, Limit: given.Limit}
	if given.Since != "" {
		if query.Since, err = admin.ParseSince(given.Since, d.now().UTC()); err != nil {
			return nil, err
		}
	}
	if err := query.Validate(); err != nil {
		return nil, admin.Errorf(http.StatusBadRequest, "%v", err)
	}
	if d.snapshot.Load() == nil {
		return nil, errStarting
	}
	if labels, err = d.folder.audit.Query(ctx, query); err != nil {
		return nil, admin.Errorf(http.StatusServiceUnavailable, "the audit cannot be read: %v", err)
	}
	return append([]schemas.AuditRecord{}, labels...), nil
}

func verdictOf(verb admin.Verb) schemas.Action {
	if verb == admin.Ban || verb == admin.Confirm {
		return schemas.Ban
	}
	return schemas.Allow
}

// judged gives the decisions that an order's verdict is about, out of those that concern its subject.
func (c *command) judged(concerned []*schemas.Decision) []*schemas.Decision {
	if verdictOf(c.Verb) == schemas.Ban && c.Subject.Kind != schemas.KindCampaign {
		// Banning a network says nothing of any one address in it.
		concerned = slices.DeleteFunc(slices.Clone(concerned), func(d *schemas.Decision) bool { return d.Subject != c.Subject })
	}
	judged := pipeline.Judged(concerned, c.Site)
	if len(judged) == 0 && c.Past != nil {
		return []*schemas.Decision{c.Past}
	}
	return judged
}

// judgePast follows up an order that found no decision of levee's own in force, with the latest that the audit has.
// A confirmation is then given again, and any other order only gets its label.
func (d *Daemon) judgePast(ctx context.Context, given *command, first reply) (reply, error) {
	past, err := d.pastOf(ctx, given)
	switch {
	case past == nil && err != nil && given.Verb == admin.Confirm:
		return first, admin.Errorf(http.StatusServiceUnavailable, "no decision on %s is in force, and the audit cannot be searched: %v", given.Subject, err)
	case past == nil:
		return first, nil
	}
	again := *given
	again.Past, again.LabelOnly = past, given.Verb != admin.Confirm
	second, err := d.ask(ctx, &question{Order: &again})
	if !again.LabelOnly {
		return second, err
	}
	if first.Receipt.Labels = second.Receipt.Labels; err != nil {
		first.Receipt.Notes = append(first.Receipt.Notes, fmt.Sprintf("Its label for tuning may be missing: %v.", err))
	}
	return first, nil
}

// pastOf gives as much of the subject's latest finding as the audit has. It gives nil if there is none, or if
// that has the order's verdict already.
func (d *Daemon) pastOf(ctx context.Context, given *command) (*schemas.Decision, error) {
	ctx, cancel := context.WithTimeout(ctx, pastWait)
	defer cancel()
	digests := d.folder.keys.Digests(given.Subject)
	records, err := d.folder.audit.Query(ctx, audit.Query{
		Digests: digests, Kinds: []schemas.AuditKind{schemas.AuditDecision, schemas.AuditShadow, schemas.AuditLabel}, Limit: maxHistory,
	})
	records = slices.DeleteFunc(records, func(r schemas.AuditRecord) bool {
		return !slices.Contains(digests, r.SubjectHash) || given.Site != "" && given.Site != schemas.AllSites && given.Site != r.Site
	})
	found := slices.IndexFunc(records, func(r schemas.AuditRecord) bool { return r.Kind != schemas.AuditLabel && r.Author == "" })
	if found < 0 {
		return nil, err
	}
	r := &records[found]
	labelled := slices.IndexFunc(records, func(label schemas.AuditRecord) bool { return label.Kind == schemas.AuditLabel })
	if given.Verb != admin.Confirm && labelled >= 0 && !records[labelled].Time.Before(r.Time) && records[labelled].Action == verdictOf(given.Verb) {
		return nil, nil
	}
	return &schemas.Decision{
		ID: r.ID, Site: r.Site, Subject: given.Subject, Action: r.Action, Start: r.Time, Guard: r.Guard,
		// The audit keeps no traits, and without them a confirmation would ban all of a network.
		Traits: schemas.Traits{Strangers: given.Subject.Kind == schemas.KindNetwork},
		Evidence: schemas.Evidence{
			Detector: r.Detector, Rule: r.Rule, Score: r.Score, Reasons: r.Reasons, Campaign: r.Campaign, Members: r.Members,
			Routes: r.Routes, AgentFamily: r.AgentFamily, Statuses: r.Statuses,
		},
	}, nil
}

// confirmAll carries out a confirmation.
func confirmAll(court *pipeline.Court, given *command, concerned []*schemas.Decision, r *reply) error {
	roll, err := court.Confirm(given.Order, given.judged(concerned))
	r.Unjudged = errors.Is(err, pipeline.ErrNoSuspect)
	r.Receipt.Members, r.Receipt.Labels = describeRoll(&roll), roll.Labels
	switch note := func(text string) { r.Receipt.Notes = append(r.Receipt.Notes, text) }; {
	case len(roll.Made) > 0 && roll.Made[0].Observed:
		r.Receipt.Notes = banNotes(roll.Made[0], nil)
	case given.Subject.Kind == schemas.KindCampaign:
		note("Only members with a decision of their own are known well enough to ban. The others go on meeting the campaign's traits, if it has any.")
	case len(roll.LeftOut) > 0:
		note("A ban could stop others too, so the decisions in force stay as they are. " + admin.HintBan)
	case len(roll.Made) == 0:
		note("It is banned already. " + admin.HintFor)
	}
	return err
}

func describeRoll(roll *pipeline.Roll) *admin.Members {
	members := &admin.Members{Made: listing(roll.Made), LeftOut: map[string]int{}, FirstLeftOut: roll.LeftOut[:min(len(roll.LeftOut), admin.MaxListed)]}
	for _, left := range roll.LeftOut {
		members.LeftOut[left.Guard]++
	}
	return members
}

// subjectByHash looks among the subjects that have a decision, a strike or a pardon. The audit itself cannot name any.
func (d *Daemon) subjectByHash(ctx context.Context, hash schemas.Digest) (found resolved, err error) {
	if d.snapshot.Load() == nil {
		return found, errStarting
	}
	found.record = &schemas.AuditRecord{SubjectHash: hash}
	_ = d.flush(ctx) // What is in the store is worth searching while the disk fails.
	found.subject, err = d.findSubject(ctx, func(subject schemas.Subject) bool { return slices.Contains(d.folder.keys.Digests(subject), hash) })
	return found, err
}
