package detector

import (
	"encoding/gob"
	"errors"
	"fmt"

	"github.com/levee/levee/detector/iforest"
	"github.com/levee/levee/internal/measure"
)

type savedJudge struct {
	State judgeState
	Model savedModel
}

type savedModel struct {
	Habits                measure.Habits
	Forest                []byte
	Threshold, UsualScore float64
	Typical, Common, High measure.Vector
	Clients               int
}

// Save writes the judge's model and state.
func (j *Judge) Save(to *gob.Encoder) error {
	m := &j.model
	saved := savedJudge{j.judgeState, savedModel{m.Habits, nil, m.threshold, m.usualScore, m.typical, m.common, m.high, m.clients}}
	if m.forest != nil {
		var err error
		if saved.Model.Forest, err = m.forest.MarshalBinary(); err != nil {
			return err
		}
	}
	return to.Encode(&saved)
}

// Load reads what Save wrote. On an error the judge is unchanged.
func (j *Judge) Load(from *gob.Decoder) error {
	var saved savedJudge
	if err := from.Decode(&saved); err != nil {
		return err
	}
	m := &saved.Model
	model := Model{m.Habits, nil, m.Threshold, m.UsualScore, m.Typical, m.Common, m.High, m.Clients}
	if m.Forest != nil {
		model.forest = new(iforest.Forest)
		if err := model.forest.UnmarshalBinary(m.Forest); err != nil {
			return fmt.Errorf("model of site %s: %w", j.site, err)
		}
		if model.forest.Features() != int(measure.NumFeatures) || !(m.Threshold >= minAnomaly && m.Threshold <= 1) {
			return fmt.Errorf("model of site %s: %w", j.site, errModelMisfit)
		}
	}
	j.model, j.judgeState = model, saved.State
	j.reindex()
	return nil
}

var errModelMisfit = errors.New("its features or threshold do not fit this release")
