package rollout

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/schemas"
)

var errIncomplete = errors.New("part of a policy is missing")

// Framed is a value with the version of its format, as it is stored in JSON.
type Framed[T any] struct {
	Version int `json:"version"`
	Value   T   `json:"value"`
}

// Frame adds this release's version.
func Frame[T any](value T) *Framed[T] { return &Framed[T]{compat.Policy.Version(), value} }

// Encode gives the JSON of a framed value.
func Encode(value any) ([]byte, error) { return json.Marshal(Frame(value)) }

// Decode reads what [Encode] wrote.
func Decode(data []byte, into any) error {
	var frame Framed[json.RawMessage]
	if err := cmp.Or(compat.Policy.CheckJSON(data), json.Unmarshal(data, &frame)); err != nil {
		return err
	}
	return json.Unmarshal(frame.Value, into)
}

// Bulletin is what every process needs to know of the book. The zero value says that there is no version yet.
type Bulletin struct {
	Stamp   int64
	Version Version
	// Policy is in force, and File is the config file's.
	Policy, File *config.Policy
	// Candidate is set while it governs a Share, which is from 0 to 1.
	Candidate *config.Policy
	Share     float64
	Dropped   []string
}

// Check refuses a bulletin without a policy. It takes nil.
func (b *Bulletin) Check() error {
	if b != nil && (b.Policy == nil || b.File == nil) {
		return errIncomplete
	}
	return nil
}

// Bulletin gives the book's.
func (b *Book) Bulletin() *Bulletin {
	current := b.Current()
	if current == nil {
		return &Bulletin{}
	}
	bulletin := &Bulletin{Stamp: b.Stamp, Version: current.Version, Policy: current.Policy, File: b.File, Dropped: slices.Clone(b.Dropped)}
	if candidate := b.Candidate(); candidate != nil && candidate.Trial.Share > 0 {
		bulletin.Candidate, bulletin.Share = candidate.Policy, candidate.Trial.Share
	}
	return bulletin
}

// Resume begins an empty book with the version that a bulletin has in force.
func (b *Book) Resume(kept *Bulletin, at time.Time) {
	*b = Book{kept.Stamp, []Page{{kept.Version, kept.Policy}}, kept.File, slices.Clone(kept.Dropped)}
	b.Touch(at)
}

// Capped gives the policy with its enforce at most at a step. Sites keep their own.
func Capped(policy *config.Policy, step config.Enforcement) *config.Policy {
	capped := *policy
	if policy.Enforce.Action() > step.Action() {
		capped.Enforce = step
	}
	return &capped
}

// Fit adapts one of the bulletin's policies to the enforcers of a process whose file is unlike the judge's. They keep the
// entries of allow and the quotas that no version has named. Where that file enforces less than the judge's, they go no further.
func (b *Bulletin) Fit(policy *config.Policy, file *config.Config) *config.Policy {
	fitted, named := *policy, setOf(slices.Concat(b.Dropped, entryNames(b.Policy), entryNames(policy)))
	fitted.Allow, fitted.Gate.Quotas = slices.Clone(policy.Allow), slices.Clone(policy.Gate.Quotas)
	for _, subject := range file.Allow {
		if !named[allowName(subject)] {
			fitted.Allow = append(fitted.Allow, subject)
		}
	}
	for i := range file.Gate.Quotas {
		if quota := &file.Gate.Quotas[i]; !named[quotaName(quota)] {
			fitted.Gate.Quotas = append(fitted.Gate.Quotas, *quota)
		}
	}
	capped := false
	enforce := func(site string) config.Enforcement {
		ceiling := policy.Ceiling(site)
		if own := file.Ceiling(site); own < min(ceiling, b.File.Ceiling(site)) {
			ceiling, capped = own, true
		}
		if ceiling == schemas.Allow {
			return "off"
		}
		return config.Enforcement(ceiling.String())
	}
	fitted.Enforce, fitted.Sites = enforce(config.DefaultSite), nil
	for _, site := range file.Sites {
		if own := enforce(site.Name); own != fitted.Enforce {
			fitted.Sites = append(fitted.Sites, config.Site{Name: site.Name, Enforce: own})
		}
	}
	if !capped {
		fitted.Enforce, fitted.Sites = policy.Enforce, policy.Sites
	}
	return &fitted
}

func allowName(subject schemas.Subject) string { return "allow " + subject.String() }
func quotaName(quota *config.Quota) string     { return "quota " + quota.Name }

func entryNames(p *config.Policy) (names []string) {
	for _, subject := range p.Allow {
		names = append(names, allowName(subject))
	}
	for i := range p.Gate.Quotas {
		names = append(names, quotaName(&p.Gate.Quotas[i]))
	}
	return names
}

func setOf(names []string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}

// Keys names the keys that have changes.
func Keys(changes []config.PolicyChange) (keys []string) {
	for _, change := range changes {
		keys = append(keys, change.Key)
	}
	return slices.Compact(keys)
}

// Summary puts changes into a sentence that is fit for the audit, which holds no addresses or names.
func Summary(changes []config.PolicyChange) string {
	var parts []string
	for _, c := range changes {
		if c.Key == "allow" || c.Key == "sites" || c.Key == "gate.quotas" {
			parts = append(parts, c.Key)
		} else {
			parts = append(parts, fmt.Sprintf("%s from %s to %s", c.Key, c.From, c.To))
		}
	}
	if len(parts) == 0 {
		return "Nothing changed."
	}
	return "Changed: " + strings.Join(slices.Compact(parts), ", ") + "."
}
