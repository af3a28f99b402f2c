package tune

import (
	"cmp"
	"math"
	"slices"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/labelset"
)

const (
	// maxTolerance is the most that the config allows.
	maxTolerance = 100
	maxListed    = 10
)

// raises are the factors on a tolerance that are tried, and cuts the lower tolerances.
var (
	raises = [...]float64{1.5, 2, 4}
	cuts   = [...]float64{0.5, 0.75, 1}
)

func raised(tolerance, factor float64) float64 {
	return min(math.Round(tolerance*factor*100)/100, maxTolerance)
}

// Verdict says how the detectors stand to the budget.
type Verdict string

// The verdicts.
const (
	// Within says that the present tolerances keep the budget, and Reachable that the recommended ones do.
	Within    Verdict = "within budget"
	Reachable Verdict = "over budget"
	// Unreachable says that none of the tolerances tried keeps it.
	Unreachable Verdict = "out of reach"
	// Unknown says that there are too few requests to tell.
	Unknown Verdict = "too little data"
)

// Budget sets the false challenges against what may be spent on them. Shares are of the ordinary requests.
type Budget struct {
	Budget float64 `json:"false_challenge_budget"`
	// Requests are the ordinary ones, of which Needed would let the budget be told from none.
	Requests int64   `json:"ordinary_requests"`
	Needed   int64   `json:"needed_requests"`
	Verdict  Verdict `json:"verdict"`
	// Now and Then are the shares that clients who seem honest met, under the present and the recommended tolerances.
	Now  float64 `json:"false_share_now"`
	Then float64 `json:"false_share_then"`
	// AtWorst is the present share if every client without a label was honest.
	AtWorst float64 `json:"false_share_at_worst"`
	// Replayed says that the recommended tolerances were run on the logs. Otherwise what they do is an estimate.
	Replayed  bool       `json:"replayed"`
	Detectors []Detector `json:"detectors"`
	// Clients are the honest ones with the most false challenges at present.
	Clients []Client `json:"honest_clients"`
}

// Client is one that was challenged or banned, and is labelled honest or only seems so.
type Client struct {
	Client   string `json:"client"`
	Labelled bool   `json:"labelled"`
	Detector string `json:"detector"`
	Requests int64  `json:"requests"`
}

// Detector is what one detector does at each tolerance tried, from the lowest.
type Detector struct {
	Name  string  `json:"name"`
	Now   Trial   `json:"now"`
	Then  Trial   `json:"recommended"`
	Tried []Trial `json:"tried"`

	// requests are the ordinary ones of the time that its evidence covers.
	requests int64
}

// Trial counts the requests that met a challenge or a ban at one tolerance.
type Trial struct {
	Tolerance float64 `json:"tolerance"`
	// Honest came from HonestClients, which are labelled honest, solved a challenge, or browsed like people.
	Honest        int64 `json:"honest_requests"`
	HonestClients int   `json:"honest_clients"`
	Abusive       int64 `json:"abusive_requests"`
	Unlabelled    int64 `json:"unlabelled_requests"`
}

func (t *Trial) stopped() int64 { return t.Abusive + t.Unlabelled }

func (d *Detector) share(requests int64) float64 {
	return float64(requests) / float64(max(d.requests, 1))
}

// settle chooses the tolerances for a budget.
func (b *Budget) settle(budget float64) {
	// By the rule of three, so many requests without a false challenge put the share below the budget at 95% confidence.
	b.Budget, b.Needed = budget, int64(math.Ceil(3/budget))
	var unlabelled float64
	for i := range b.Detectors {
		d := &b.Detectors[i]
		d.Tried = slices.CompactFunc(d.Tried, func(x, y Trial) bool { return x.Tolerance == y.Tolerance })
		d.Then = d.Now
		b.Now, unlabelled = b.Now+d.share(d.Now.Honest), unlabelled+d.share(d.Now.Unlabelled)
	}
	b.Then, b.AtWorst = b.Now, min((b.Now+unlabelled)/(1+unlabelled), 1)
	slices.SortFunc(b.Clients, func(x, y Client) int {
		return cmp.Or(cmp.Compare(y.Requests, x.Requests), cmp.Compare(x.Client, y.Client), cmp.Compare(x.Detector, y.Detector))
	})
	b.Clients = append([]Client{}, b.Clients[:min(len(b.Clients), maxListed)]...)
	switch {
	case b.Requests < b.Needed:
		b.Verdict = Unknown
	case b.Now <= b.Budget:
		b.Verdict = Within
		b.tighten()
	default:
		b.loosen()
	}
}

func (b *Budget) changes() bool {
	return slices.ContainsFunc(b.Detectors, func(d Detector) bool { return d.Then.Tolerance != d.Now.Tolerance })
}

// giveUp keeps the present tolerances.
func (b *Budget) giveUp() {
	for i := range b.Detectors {
		b.Detectors[i].Then = b.Detectors[i].Now
	}
	if b.Then = b.Now; b.Now > b.Budget {
		b.Verdict = Unreachable
	}
}

// adopt adds the tolerances' edits to the result. note gives the comment that goes with one.
func (r *Result) adopt(b Budget, note func(detector string) comment) {
	for _, d := range b.Detectors {
		if to := d.Then.Tolerance; to != d.Now.Tolerance {
			r.edits = append(r.edits, edit{
				path: []any{"detectors", d.Name, "tolerance"}, value: to, note: note(d.Name),
				apply: func(c *config.Config) { c.Detectors.Named(d.Name).Tolerance = to },
			})
		}
	}
	r.Detectors = b
}

func (b *Budget) choose(d *Detector, trial Trial) {
	b.Then, d.Then = b.Then+d.share(trial.Honest-d.Then.Honest), trial
}

// loosen takes the raise that spares the most honest requests for each other one let through, until the budget holds.
// If it never does, nothing changes, or daily runs would raise a tolerance without end.
func (b *Budget) loosen() {
	for b.Then > b.Budget+1e-12 {
		var best *Detector
		var bestTrial Trial
		var bestWorth float64
		for i := range b.Detectors {
			d := &b.Detectors[i]
			for _, trial := range d.Tried {
				spared := min(d.share(d.Then.Honest-trial.Honest), b.Then-b.Budget)
				worth := spared / float64(max(d.Then.stopped()-trial.stopped(), 0)+1)
				if trial.Tolerance > d.Then.Tolerance && d.requests >= b.Needed && worth > bestWorth {
					best, bestTrial, bestWorth = d, trial, worth
				}
			}
		}
		if best == nil {
			b.giveUp()
			return
		}
		b.choose(best, bestTrial)
	}
	b.Verdict = Reachable
}

// tighten takes lower tolerances that stop a tenth more, for as long as half the budget holds. The rest is its dead band.
func (b *Budget) tighten() {
	for i := range b.Detectors {
		d := &b.Detectors[i]
		for _, trial := range slices.Backward(d.Tried) {
			if trial.Tolerance < d.Then.Tolerance && 10*trial.stopped() > 11*d.Then.stopped() && b.Then+d.share(trial.Honest-d.Then.Honest) <= b.Budget/2 {
				b.choose(d, trial)
			}
		}
	}
}

// add counts one client's requests, and reports whether they count as honest. A label beats what the client seems to be.
func (t *Trial) add(label labelset.Label, seemsHonest bool, requests int64) bool {
	switch {
	case label == labelset.Abusive:
		t.Abusive += requests
	case label == labelset.Honest || seemsHonest:
		t.Honest += requests
		t.HonestClients++
		return true
	default:
		t.Unlabelled += requests
	}
	return false
}
