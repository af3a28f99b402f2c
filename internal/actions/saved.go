package actions

import (
	"maps"
	"slices"
	"time"

	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/loosegob"
	"github.com/levee/levee/schemas"
)

type savedLadder struct {
	State                                 store.State
	Budgets                               map[string]savedBudget
	SweptAt, RestoredUntil, ObservedUntil time.Time
	Pause                                 pauseState
}

type savedBudget struct {
	Bans    []time.Time
	Alerted map[string]time.Time
}

// State gives the decisions held, ended ones too, and the standings, in no fixed order.
func (l *Ladder) State() store.State {
	state := store.State{Standings: slices.Collect(maps.Values(l.standings.bySubject))}
	for held := range l.set.All() {
		d := *held
		d.Request = schemas.Request{TraceID: d.Request.TraceID, MessageType: d.Request.MessageType, LatencyMS: d.Request.LatencyMS}
		state.Decisions = append(state.Decisions, d)
	}
	return state
}

// Save writes all that bears on the ladder's next decision. Unlike a store, it holds just one instant.
func (l *Ladder) Save(to *loosegob.Encoder) error {
	saved := savedLadder{l.State(), map[string]savedBudget{}, l.standings.sweptAt, l.restoredUntil, l.observedUntil, l.pause}
	for site, b := range l.budgets {
		saved.Budgets[site] = savedBudget{b.bans, b.alerted}
	}
	return to.Encode(&saved)
}

// Load reads what Save wrote into a new ladder.
func (l *Ladder) Load(from *loosegob.Decoder) error {
	var saved savedLadder
	if err := from.Decode(&saved); err != nil {
		return err
	}
	slices.SortFunc(saved.State.Decisions, byStart)
	l.Restore(saved.State)
	l.standings.sweptAt, l.restoredUntil, l.observedUntil = saved.SweptAt, saved.RestoredUntil, saved.ObservedUntil
	l.pause = saved.Pause
	clear(l.budgets)
	for site, b := range saved.Budgets {
		l.budgetOf(site).bans = b.Bans
		maps.Copy(l.budgetOf(site).alerted, b.Alerted)
	}
	return nil
}
