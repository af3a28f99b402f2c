package daemon

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/schemas"
)

const (
	maxHistory = 50
	// flushWait is how long a look-up waits for the latest records to reach the audit.
	flushWait = 3 * time.Second
)

// Decisions implements [admin.Backend].
func (d *Daemon) Decisions(ctx context.Context) ([]*schemas.Decision, error) {
	answer, err := d.ask(ctx, &question{List: true})
	return answer.Decisions, err
}

func listing(decisions []*schemas.Decision) admin.Listing {
	slices.SortFunc(decisions, match.ByStart)
	list := admin.Listing{Total: len(decisions), First: []schemas.Decision{}}
	for _, decision := range decisions[:min(len(decisions), admin.MaxListed)] {
		list.First = append(list.First, *decision)
	}
	return list
}

// concerns reports whether a decision is on the subject, within it, or on one of its members.
func concerns(decision *schemas.Decision, subject schemas.Subject) bool {
	return actions.Within(decision.Subject, subject) || subject.Kind == schemas.KindCampaign && decision.Campaign == subject.ID
}

// campaignsOf gives the campaigns that the decisions name, but for the subject itself.
func campaignsOf(decisions []schemas.Decision, subject schemas.Subject) (campaigns []schemas.Subject) {
	for i := range decisions {
		campaign := schemas.Subject{Kind: schemas.KindCampaign, ID: decisions[i].Campaign}
		if campaign.ID != "" && campaign != subject && !slices.Contains(campaigns, campaign) {
			campaigns = append(campaigns, campaign)
		}
	}
	return campaigns
}

// Explain implements [admin.Backend].
func (d *Daemon) Explain(ctx context.Context, target admin.Target) (admin.Explanation, error) {
	found, err := d.resolve(ctx, target)
	if err != nil {
		return admin.Explanation{}, err
	}
	subject := found.subject
	result := admin.Explanation{Time: d.now().UTC(), Subject: subject, Refusal: found.refusal, Related: listing(nil), History: []schemas.AuditRecord{}}
	query := audit.Query{Digests: d.folder.keys.Digests(subject), Limit: maxHistory}
	if subject == (schemas.Subject{}) {
		result.Dossier = pipeline.Dossier{Decisions: []schemas.Decision{}, Activity: []pipeline.Activity{}}
		result.Notes = append(result.Notes, erased(target))
		query.Digests = []schemas.Digest{found.record.SubjectHash}
	} else if err := d.inspect(ctx, &result); err != nil {
		return admin.Explanation{}, err
	}
	d.noteScore(&result)
	// What is in memory is worth showing while the disk fails.
	if err := d.flush(ctx); err != nil {
		result.Notes = append(result.Notes, fmt.Sprintf("the history may lack the latest records: %v", err))
	}
	history, cut, err := d.history(ctx, query)
	if cut {
		result.Notes = append(result.Notes, fmt.Sprintf("the history shows only the latest %d records", maxHistory))
	}
	if result.History = append(result.History, history...); err == nil && target.ID != "" {
		result.Record, err = d.recordOf(ctx, target.ID)
	}
	if err != nil {
		result.HistoryUnavailable = true
		result.Notes = append(result.Notes, fmt.Sprintf("the history is unavailable: %v", err))
	}
	return result, nil
}

func (d *Daemon) inspect(ctx context.Context, result *admin.Explanation) error {
	answer, err := d.ask(ctx, &question{Inspect: &result.Subject})
	if err != nil {
		return err
	}
	result.Dossier, result.Related = answer.Dossier, answer.Related
	result.Layers, result.Feeds = d.layersOf(ctx, result.Decisions...), d.listings(result.Subject)
	if activity, err := d.activity(ctx, result.Subject); err != nil {
		result.Notes = append(result.Notes, fmt.Sprintf("its recent activity is unavailable: %v", err))
	} else {
		result.Activity = activity
	}
	if result.Refusal == nil && result.Subject.Kind == schemas.KindAddress {
		result.Refusal, err = d.latestRefusal(ctx, result.Subject, result.Activity)
	}
	return err
}

// flush waits until the outcomes so far are on disk. Call it only after the core has answered a request.
func (d *Daemon) flush(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, flushWait)
	defer cancel()
	return await(ctx, d.journal.commit(actions.Outcome{}))
}

func (d *Daemon) queryAudit(ctx context.Context, query audit.Query) ([]schemas.AuditRecord, error) {
	ctx, cancel := context.WithTimeout(ctx, flushWait)
	defer cancel()
	return d.folder.audit.Query(ctx, query)
}

func (d *Daemon) recordOf(ctx context.Context, id string) (*schemas.AuditRecord, error) {
	records, err := d.queryAudit(ctx, audit.Query{ID: id, Limit: 1})
	if len(records) == 0 {
		return nil, err
	}
	return &records[0], nil
}

// resolved is a target's subject. For an id whose subject has been erased, there is only the record.
type resolved struct {
	subject schemas.Subject
	id      string
	// isAllow says that the id is an exemption's.
	isAllow bool
	record  *schemas.AuditRecord
	// refusal is set for a reference.
	refusal *admin.Refusal
}

func erased(target admin.Target) string {
	if target.ID == "" {
		return fmt.Sprintf("no subject with a decision, a strike or a pardon has the hash %s", target.Hash)
	}
	return fmt.Sprintf("%s is no longer in force, and the audit keeps only a hash of its subject", target.ID)
}

// resolve finds the subject behind a reference or an id: in memory, or else by the audit's hash among the subjects that the store still has.
func (d *Daemon) resolve(ctx context.Context, target admin.Target) (found resolved, err error) {
	if target.Reference != "" {
		found.subject, found.refusal, err = d.readReference(ctx, target.Reference)
		return found, err
	}
	if target.Hash != (schemas.Digest{}) {
		return d.subjectByHash(ctx, target.Hash)
	}
	if found.subject, found.id = target.Subject, target.ID; target.ID == "" {
		return found, nil
	}
	answer, err := d.ask(ctx, &question{Find: target.ID})
	if err != nil {
		return found, err
	}
	if held := answer.Decisions; len(held) > 0 {
		found.subject, found.isAllow = held[0].Subject, held[0].Action == schemas.Allow
		return found, nil
	}
	flushErr := d.flush(ctx)
	if found.record, err = d.recordOf(ctx, target.ID); found.record == nil {
		if err := cmp.Or(err, flushErr); err != nil {
			return found, admin.Errorf(http.StatusServiceUnavailable, "%s is not in force, and the audit cannot be searched: %v", target.ID, err)
		}
		return found, admin.Errorf(http.StatusNotFound, "no decision has the id %s; levee decisions lists those in force", target.ID)
	}
	found.isAllow = found.record.Kind == schemas.AuditDecision && found.record.Action == schemas.Allow
	found.subject, err = d.subjectOf(ctx, found.record)
	return found, err
}

func (d *Daemon) subjectOf(ctx context.Context, record *schemas.AuditRecord) (schemas.Subject, error) {
	if record.SubjectKind == schemas.KindCampaign {
		return schemas.Subject{Kind: schemas.KindCampaign, ID: record.Campaign}, nil
	}
	return d.findSubject(ctx, func(subject schemas.Subject) bool {
		return subject.Kind == record.SubjectKind && schemas.MaskAddress(subject.Prefix.Addr()) == record.Network &&
			slices.Contains(d.folder.keys.Digests(subject), record.SubjectHash)
	})
}

func (d *Daemon) findSubject(ctx context.Context, isIt func(schemas.Subject) bool) (schemas.Subject, error) {
	state, err := d.folder.everything(ctx)
	for i := range state.Decisions {
		if subject := state.Decisions[i].Subject; isIt(subject) {
			return subject, nil
		}
	}
	for i := range state.Standings {
		if subject := state.Standings[i].Subject; isIt(subject) {
			return subject, nil
		}
	}
	return schemas.Subject{}, err
}
