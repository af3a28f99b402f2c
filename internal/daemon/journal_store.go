package daemon

import (
	"context"
	"maps"
	"slices"

	"github.com/levee/levee/internal/actions/store"
)

// applyRest leaves out what went ahead, but still learns whether Redis has that by now.
func (j *journal) applyRest(group []job) error {
	if j.ahead >= len(group) {
		return j.apply(nil)
	}
	return j.applyInTurn(group[j.ahead:])
}

// applyAhead lets changes go to Redis ahead of their records. Other hosts enforce by them, and a full disk here
// must not keep a ban from those.
func (j *journal) applyAhead(group []job) {
	j.mu.Lock()
	waiting := slices.Concat(group[min(j.ahead, len(group)):], j.queue[max(j.ahead-len(group), 0):])
	j.mu.Unlock()
	if err := j.applyInTurn(waiting); err == nil || deferred(err) {
		j.ahead += len(waiting)
	}
}

// applyInTurn stops after each job that erases, so that nothing before it is written after the erasure, and nothing after it is erased.
func (j *journal) applyInTurn(group []job) (waiting error) {
	for len(group) > 0 {
		end := slices.IndexFunc(group, func(next job) bool { return len(next.Erasures) > 0 }) + 1
		if end == 0 {
			end = len(group)
		}
		results := []error{j.apply(group[:end])}
		for _, erasure := range group[end-1].Erasures {
			results = append(results, j.folder.store.Erase(context.Background(), erasure))
		}
		for _, err := range results {
			if deferred(err) {
				waiting = err
			} else if err != nil {
				return err
			}
		}
		group = group[end:]
	}
	return waiting
}

// apply merges the group's changes into one that has the effect of each in turn.
func (j *journal) apply(group []job) error {
	var merged store.Change
	lifted := map[string]bool{}
	for i := range group {
		if group[i].whole {
			stored, err := j.folder.store.Load(context.Background(), j.now())
			if err != nil {
				return err
			}
			for k := range stored.Decisions {
				lifted[stored.Decisions[k].ID] = true
			}
		}
		change := &group[i].Change
		for k := range change.Put {
			delete(lifted, change.Put[k].ID)
		}
		for _, id := range change.Lift {
			lifted[id] = true
		}
		merged.Put, merged.Standings = append(merged.Put, change.Put...), append(merged.Standings, change.Standings...)
		merged.Visitors = append(merged.Visitors, change.Visitors...)
	}
	merged.Lift = slices.Collect(maps.Keys(lifted))
	return j.folder.store.Apply(context.Background(), merged)
}
