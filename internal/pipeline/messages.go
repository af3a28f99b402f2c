package pipeline

import (
	"time"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/detector"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/internal/rollup"
	"github.com/levee/levee/schemas"
)

// Moment is a second on a fleet's clock. It only ever rises: when event time goes back, a new era begins.
// The zero Moment is before the clock's start.
type Moment int64

const eraShift = 40

// Second is the moment's event time.
func (m Moment) Second() int64 { return int64(m) & (1<<eraShift - 1) }

// Time is the moment's event time.
func (m Moment) Time() time.Time { return time.Unix(m.Second(), 0).UTC() }

// MovedTo gives the moment at which the clock shows a second, which must be after 1970.
func (m Moment) MovedTo(second int64) Moment {
	if second < m.Second() {
		m += 1 << eraShift
	}
	return m + Moment(second-m.Second())
}

// Report is one thing that a share tells the court. Only one field is set.
// Workers exchange it by its fields' names, which must therefore stay.
type Report struct {
	Census   *Census       `json:",omitempty"`
	Referral *Referral     `json:",omitempty"`
	Handover *Handover     `json:",omitempty"`
	Sheet    *rollup.Sheet `json:",omitempty"`
	Trial    *TrialReport  `json:",omitempty"`
	Notice   *GateNotice   `json:",omitempty"`
	// Erased says that no later report has anything from before this erasure.
	Erased *store.Erasure `json:",omitempty"`
	// Lists holds that field's long lists in a compact form, and travels beside the rest.
	Lists []byte `json:"-"`
}

// Census counts a site's events since the last one, and describes some of their senders.
type Census struct {
	Site, Events int
	Sightings    []sighting
}

// Referral is a screen's lead, with what the guards need to know of it.
type Referral struct {
	Site   int
	Lead   detector.Lead
	Sender schemas.Subject
	Facts  actions.Facts
	// User and Device are for the audit's hashes. A finding leaves them out of every encoding.
	User, Device string
}

// Handover is what shards have for one site's judge once the clock reaches a moment, or a part of that.
type Handover struct {
	Site     int
	Moment   Moment
	Summary  measure.Summary
	Examples []detector.Example `json:",omitempty"`
	// Hits counts, by campaign, the requests that its traits stopped.
	Hits map[string]int `json:",omitempty"`
}

// Advice is one thing that the court tells a share. Only one field is set.
// Workers exchange it by its fields' names, which must therefore stay.
type Advice struct {
	// Reset says that all decisions and models follow.
	Reset  bool              `json:",omitempty"`
	Put    *schemas.Decision `json:",omitempty"`
	Lift   string            `json:",omitempty"`
	Model  *ModelUpdate      `json:",omitempty"`
	Reopen bool              `json:",omitempty"`
	Direct *Directive        `json:",omitempty"`

	Suspect  *suspicion `json:",omitempty"`
	Distrust *mention   `json:",omitempty"`
	Forget   *mention   `json:",omitempty"`
	Clear    *mention   `json:",omitempty"`

	Erase *store.Erasure `json:",omitempty"`
}

// ModelUpdate holds the parts of a site's model that have changed.
type ModelUpdate struct {
	Site   int
	Habits *measure.Habits `json:",omitempty"`
	Forest []byte          `json:",omitempty"`
}

type suspicion struct {
	Key   measure.Key
	Level schemas.Action
	Tick  int64
}

type mention struct {
	Site    int
	Subject schemas.Subject
	Until   int64
}
