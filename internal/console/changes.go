package console

import (
	"net/http"
	"strconv"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/chart"
	"github.com/levee/levee/internal/oplog"
	"github.com/levee/levee/internal/rollout"
)

const shownOperations = 100

type changesPage struct {
	*frame
	Policies   admin.Policies
	Operations admin.Operations
	// Check is set if the URL asks for the operators' log to be verified.
	Check *oplog.Report
}

func loadChanges(v *visit, f *frame) (any, error) {
	p, ctx := &changesPage{frame: f}, v.r.Context()
	var err error
	if !f.Status.Edge {
		p.Policies, err = v.api.Policies(ctx)
		f.lacks("The policy's versions", err)
	}
	p.Operations, err = v.api.Operations(ctx, shownOperations)
	f.lacks("The operators' log", err)
	if f.Live = f.Get("verify") == ""; !f.Live {
		if report, err := v.api.VerifyOperations(ctx, ""); !f.lacks("The check of the operators' log", err) {
			p.Check = &report
		}
	}
	return p, nil
}

// Trial is the policy's running one, or nil.
func (p *changesPage) Trial() *rollout.Trial {
	if !p.Status.Rollout.Trying() {
		return nil
	}
	return p.Status.Rollout.Trial
}

// Drift puts the population stability index of the anomaly score into a word.
func (p *changesPage) Drift(drift *rollout.Drift) badge {
	const some, much = 0.1, 0.25
	switch {
	case drift.Score > much:
		return badge{Text: "Much drift", Tone: chart.Challenge}
	case drift.Score >= some:
		return badge{Text: "Some drift", Tone: chart.Quiet}
	}
	return badge{Text: "Little drift", Tone: chart.Good}
}

type policyPage struct {
	*frame
	Policy admin.Policy
	// Version is as the API takes it.
	Version string
	InForce bool
}

// loadPolicy sets a version against the one in force, which is what going back to it would change.
func loadPolicy(v *visit, f *frame) (any, error) {
	current, against := strconv.Itoa(f.Status.Rollout.Current.Number), ""
	p := &policyPage{frame: f, Version: f.Get("version")}
	if p.InForce = p.Version == current || p.Version == ""; !p.InForce {
		against = current
	}
	var err error
	p.Policy, err = v.api.Policy(v.r.Context(), p.Version, against)
	if f.Title = "Policy " + strconv.Itoa(p.Policy.Version.Number); p.Version == admin.FileVersion {
		f.Title = "The config file's policy"
	}
	return p, err
}

func orderPolicy(v *visit) (receipt, error) {
	verb, version := rollout.Verb(v.r.PathValue("verb")), v.field("version")
	if verb != rollout.Promote && verb != rollout.Rollback {
		return receipt{}, admin.Errorf(http.StatusNotFound, "there is no order %.40q", verb)
	}
	status, err := v.api.Status(v.r.Context())
	if err != nil {
		return receipt{}, err
	}
	// A trial may end by itself while its page is open, and a rollback would then take the policy in force away.
	if version == "" && (!status.Rollout.Trying() || strconv.Itoa(status.Rollout.Trial.Version) != v.field("trial")) {
		return receipt{}, admin.Errorf(http.StatusConflict, "that trial has ended meanwhile")
	}
	return rolloutReceipt(v.api.OrderPolicy(v.r.Context(), verb, admin.PolicyOrder{Version: version, Reason: v.field("reason")}))
}

func orderModel(v *visit) (receipt, error) {
	verb := rollout.Verb(v.r.PathValue("verb"))
	if verb != rollout.Pin && verb != rollout.Unpin {
		return receipt{}, admin.Errorf(http.StatusNotFound, "there is no order %.40q", verb)
	}
	return rolloutReceipt(v.api.OrderModel(v.r.Context(), verb, admin.ModelOrder{Site: v.field("site")}))
}

func rolloutReceipt(done rollout.Receipt, err error) (receipt, error) {
	r := receipt{Tone: chart.Good, Title: "Done", Notes: append([]string{done.Summary}, done.Notes...), next: "/changes"}
	if !done.Changed {
		r.Tone, r.Title = chart.Quiet, "Nothing needed to change"
	}
	return r, err
}
