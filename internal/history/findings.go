package history

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/detector"
	"github.com/levee/levee/internal/labelset"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

// maxCases bounds the memory of findings, at about 500 bytes each.
const maxCases = 300_000

// Case is what one detector recorded about one subject.
type Case struct {
	Hash schemas.Digest
	// Name is the hash with the masked network, or a campaign's id.
	Name     string
	Label    labelset.Label
	Detector string
	// Shadow says that the detector only recorded it.
	Shadow bool
	// Action is the hardest step, and Site, Rule and Summary are that step's.
	Action              schemas.Action
	Site, Rule, Summary string
	// Requests met its decisions, and Stopped are those of them that met a challenge or ban.
	Requests, Stopped int64

	// strength is how far the evidence went beyond its threshold. Where records do not say, the evidence grew from first to most.
	strength, first, most float64
}

// Reach estimates the factor on the detector's tolerance up to which the subject would still have been found.
// It errs low, because a subject that carries on is recorded only once a minute.
func (c *Case) Reach() float64 {
	if c.first > 0 {
		return max(c.most/c.first, 1)
	}
	return max(c.strength, 1)
}

// Findings are a window's cases.
type Findings struct {
	Cases []*Case
	// Solved are the subjects that solved a challenge and then behaved.
	Solved map[schemas.Digest]bool
	// Since is when the evidence of a detector begins, if its tolerance changed within the window.
	Since map[string]time.Time
	// Reached is set if there was too much to read, and is the time of the oldest record that counts.
	Reached time.Time
	// Oldest is the first minute that has counts of enforcement.
	Oldest time.Time

	cases map[caseKey]*Case
}

type caseKey struct {
	hash     schemas.Digest
	detector string
	shadow   bool
}

// Findings reads the window's records. It leaves out a detector's records from before its time in since, and from
// before the latest recorded change of its tolerance, because these say nothing of the present one.
func (s *Store) Findings(ctx context.Context, since map[string]time.Time) (*Findings, error) {
	f := &Findings{Solved: map[schemas.Digest]bool{}, Since: map[string]time.Time{}, cases: map[caseKey]*Case{}}
	maps.Copy(f.Since, since)
	if err := s.noteTolerances(ctx, f.Since); err != nil {
		return nil, err
	}
	s.labelled = map[siteMinute]labelledRequests{}
	query := audit.Query{Since: s.Window.Since, Until: s.Window.Until, Kinds: []schemas.AuditKind{
		schemas.AuditDecision, schemas.AuditFinding, schemas.AuditShadow, schemas.AuditEnforcement,
	}}
	reached, err := eachRecord(ctx, s.Log, query, func(r *schemas.AuditRecord) {
		label := s.Labels.OfRecord(r)
		if r.Kind == schemas.AuditEnforcement {
			f.Oldest = r.Time
			s.countLabelled(r, label)
		}
		switch {
		case r.Rule == detector.SolvedRule:
			f.Solved[r.SubjectHash] = true
		case r.Action != schemas.Allow && r.Detector != "manual" && r.SubjectKind != "" && !r.Time.Before(f.Since[r.Detector]) && f.Reached.IsZero():
			f.add(r, label)
		}
	})
	if f.Reached.IsZero() {
		f.Reached = reached
	}
	return f, err
}

func (s *Store) countLabelled(r *schemas.AuditRecord, label labelset.Label) {
	if label == labelset.None {
		return
	}
	key := siteMinute{r.Site, r.Time.Unix() / 60}
	counts := s.labelled[key]
	if suspect := r.Action >= schemas.Challenge; suspect && label == labelset.Honest {
		counts.honest += r.Requests
	} else if !suspect && label == labelset.Abusive {
		counts.abusive += r.Requests
	}
	s.labelled[key] = counts
}

// NameOf is how reports name a subject that the audit knows only by its hash.
func NameOf(kind schemas.SubjectKind, hash schemas.Digest, network schemas.MaskedNetwork) string {
	name := string(kind) + " " + hash.String()[:min(len(hash.String()), 12)]
	if network.Family != 0 {
		name += " in " + network.String()
	}
	return name
}

func (f *Findings) add(r *schemas.AuditRecord, label labelset.Label) {
	key := caseKey{r.SubjectHash, r.Detector, r.Kind == schemas.AuditShadow}
	c := f.cases[key]
	if c == nil {
		if len(f.Cases) >= maxCases {
			f.Reached = r.Time
			return
		}
		c = &Case{Hash: r.SubjectHash, Name: NameOf(r.SubjectKind, r.SubjectHash, r.Network), Label: label, Detector: r.Detector, Shadow: key.shadow}
		if r.SubjectKind == schemas.KindCampaign {
			c.Name = "campaign:" + r.Campaign
		}
		f.cases[key], f.Cases = c, append(f.Cases, c)
	}
	if r.Kind != schemas.AuditEnforcement {
		c.weigh(r)
		return
	}
	if c.Requests += r.Requests; r.Action >= schemas.Challenge {
		c.Stopped += r.Requests
	}
	if r.Action > c.Action {
		// The decision itself may be older than the window.
		c.Action, c.Site, c.Rule = r.Action, r.Site, r.Rule
	}
}

// weigh takes a case's records from the newest to the oldest.
func (c *Case) weigh(r *schemas.AuditRecord) {
	if r.Action >= c.Action {
		c.Action, c.Site, c.Rule, c.Summary = r.Action, r.Site, r.Rule, r.Summary
	}
	var evidence float64
	switch r.Detector {
	case "campaign":
		evidence = float64(r.Members)
	case "forest":
		feature := detector.FeatureOf(r.Rule)
		if i := slices.IndexFunc(r.Reasons, func(reason schemas.Reason) bool { return reason.Feature == feature }); i >= 0 {
			evidence = r.Reasons[i].Seen
		}
	default:
		// The score is count / (count + threshold), and a ban's threshold is about twice a challenge's or more.
		strength := r.Score / max(1-r.Score, 0.01)
		if r.Action == schemas.Ban {
			strength *= 2
		}
		if r.Action >= min(c.Action, schemas.Challenge) {
			c.strength = max(c.strength, strength)
		}
	}
	if evidence > 0 {
		c.first, c.most = evidence, max(c.most, evidence)
	}
}

// Browses reports whether a subject with these shares of requests acts like a person's browser, which loads its pages' assets.
func Browses(assetShare, refererShare float32) bool {
	const least = 0.3
	return assetShare >= least && refererShare >= least
}

// Browsers gives the subjects with a finding that were acting like a person's browser at the time.
func (s *Store) Browsers(ctx context.Context) (map[schemas.Digest]bool, error) {
	browsers := map[schemas.Digest]bool{}
	return browsers, s.Vectors(ctx, func(v *audit.VectorRow) {
		if v.Rule != "" && len(browsers) < maxCases && Browses(v.Features[measure.AssetShare.String()], v.Features[measure.RefererShare.String()]) {
			browsers[v.SubjectHash] = true
		}
	})
}
