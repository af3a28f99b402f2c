package detector

import (
	"bytes"
	"iter"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/loosegob"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

// Weigh gives the step that the screen would take after an event, whatever has been reported, and leaves no note in the subject.
// For a step beyond the given one it also gives a lead, in shadow.
func (sc *Screen) Weigh(step *measure.Step, model *Model, beyond schemas.Action) (schemas.Action, *Lead) {
	s := step.Subject
	record := s.Record
	s.Record.Level = schemas.Allow
	var found hardest
	sc.breaches(step, model, &found)
	b := found.acting
	if s.Record = record; b.rule != nil {
		b = sc.weighPasses(step, model, b)
	}
	if b.level <= beyond {
		return b.level, nil
	}
	return b.level, new(sc.newLead(new(*step), model, b, true))
}

// Flags reports whether the forest finds a client anomalous.
func (m *Model) Flags(vector *measure.Vector) bool {
	return m.forest != nil && m.score(vector) >= m.threshold
}

// Twin copies the judge, to find campaigns under other settings. The twin has no forest, and is never given examples.
func (j *Judge) Twin(settings config.Detectors) (*Judge, error) {
	bare := Judge{judgeState: j.judgeState, model: Model{Habits: j.model.Habits}}
	bare.Training = trainingSet{}
	var data bytes.Buffer
	if err := bare.Save(loosegob.NewEncoder(&data)); err != nil {
		return nil, err
	}
	twin := NewJudge(j.site, settings, j.seed)
	return twin, twin.Load(loosegob.NewDecoder(&data))
}

// Accused yields the members of campaigns, each with whether it is an established visitor. In shadow there are none.
func (j *Judge) Accused() iter.Seq2[schemas.Subject, bool] {
	return func(yield func(schemas.Subject, bool) bool) {
		for harm := 0; harm < len(j.Pools) && j.settings.Mode == config.On; harm++ {
			for i := range j.Pools[harm].Members {
				if m := &j.Pools[harm].Members[i]; m.Campaign != "" && !yield(m.Subject, m.Established) {
					return
				}
			}
		}
	}
}
