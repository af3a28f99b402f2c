package detector

import (
	"fmt"
	"time"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

// evenExcess is the number of excess SYNs that scores one half. Fewer than minExcess may be a browser's.
const evenExcess, minExcess = 100, 30

// IsGraveBurst reports whether a packet filter's report on SYNs can be acted on. Any other is only recorded.
func IsGraveBurst(e *schemas.Event) bool { return e.Refused && e.ExcessSYNs >= minExcess }

// Burst makes a lead of a packet filter's report on SYNs. The sender's windows may be nil.
//
// Anyone can forge a SYN's source, so the lead warrants only a limit, and has no key that could take the sender out of training.
func (sc *Screen) Burst(e *schemas.Event, sender *measure.Subject, model *Model) (Lead, bool) {
	if sc.flood.Mode == config.Off || !e.Client.IsValid() {
		return Lead{}, false
	}
	f := schemas.Finding{
		Time: e.Time.UTC(), Since: e.Time.UTC().Add(-time.Second), Subject: e.Sender(), Warrants: schemas.Limit,
		Forgeable: true, Shadow: !IsGraveBurst(e) || sc.flood.Mode == config.Shadow, PerMinute: model.softRate(),
	}
	if e.WholeNetwork {
		f.Subject, f.Traits = measure.NetworkOf(e.Client), schemas.Traits{Strangers: true}
	} else if sender != nil {
		f.Shared = isShared(sender)
	}
	excess, fate := float64(e.ExcessSYNs), "let through"
	if e.Refused {
		fate = "dropped"
	}
	f.Evidence = schemas.Evidence{
		Detector: "flood", Rule: "flood.syn", Score: excess / (excess + evenExcess),
		Summary: fmt.Sprintf("In a second, %d attempts to connect from this %s were beyond the kernel's limit, and were %s. Their source may be forged.",
			e.ExcessSYNs, f.Subject.Kind, fate),
		Reasons: []schemas.Reason{{Feature: "excess_syns", Seen: excess}},
	}
	return Lead{Finding: f}, true
}
