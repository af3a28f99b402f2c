package detector

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/levee/levee/detector/iforest"
	"github.com/levee/levee/internal/loosegob"
	"github.com/levee/levee/internal/measure"
)

type savedJudge struct {
	State  judgeState
	Habits measure.Habits
	// Next is the result of a training that has not yet taken over.
	Model, Next savedFit
	// Kept holds the candidate, which may be none, and then the earlier forests.
	Kept []savedFit
}

type savedFit struct {
	Forest                []byte
	Threshold, UsualScore float64
	Typical, Common, High measure.Vector
	Clients, Version      int
	TrainedAt             int64
	Spreads               []spread
	// Centre has a value for each of the forest's features, whichever release trained it.
	Centre []float32
}

func (m *fitted) saved() (saved savedFit, err error) {
	if m.forest == nil {
		return saved, nil
	}
	saved = savedFit{nil, m.threshold, m.usualScore, m.typical, m.common, m.high, m.clients, m.version, m.trainedAt, m.spreads, m.centre}
	saved.Forest, err = m.forest.MarshalBinary()
	return saved, err
}

var errModelMisfit = errors.New("its features or threshold do not fit this release")

func (s *savedFit) validated() (fitted, error) {
	if s.Forest == nil {
		return fitted{}, nil
	}
	m := fitted{new(iforest.Forest), s.Threshold, s.UsualScore, s.Typical, s.Common, s.High, s.Clients, s.Spreads, s.Version, s.TrainedAt, s.Centre}
	if err := m.forest.UnmarshalBinary(s.Forest); err != nil {
		return fitted{}, err
	}
	misshapen := slices.ContainsFunc(s.Spreads, func(of spread) bool { return len(of.Shares) != len(of.Edges)+1 })
	if inRange := s.Threshold >= minAnomaly && s.Threshold <= 1; !inRange || misshapen || m.forest.Features() != len(s.Centre) {
		return fitted{}, errModelMisfit
	}
	return m, nil
}

// Forest encodes the model's forest and what was calibrated with it, or gives nil while there is none.
func (m *Model) Forest() ([]byte, error) {
	saved, err := m.saved()
	if err != nil || saved.Forest == nil {
		return nil, err
	}
	var data bytes.Buffer
	err = loosegob.NewEncoder(&data).Encode(&saved)
	return data.Bytes(), err
}

// SetForest takes what Forest gave. On an error the model is unchanged.
func (m *Model) SetForest(data []byte) error {
	var saved savedFit
	if err := loosegob.NewDecoder(bytes.NewReader(data)).Decode(&saved); err != nil {
		return err
	}
	fit, err := saved.validated()
	if err == nil {
		m.fitted = fit
	}
	return err
}

// Save writes the judge's model and state.
func (j *Judge) Save(to *loosegob.Encoder) error {
	var next fitted
	if j.training != nil {
		// A training that failed has no forest, and is saved as none.
		next, _ = j.training.wait()
	}
	saved := savedJudge{State: j.judgeState, Habits: j.model.Habits}
	var modelErr, nextErr error
	saved.Model, modelErr = j.model.saved()
	saved.Next, nextErr = next.saved()
	if err := errors.Join(modelErr, nextErr); err != nil {
		return err
	}
	for _, fit := range append([]fitted{j.candidate}, j.earlier...) {
		kept, err := fit.saved()
		if err != nil {
			return err
		}
		saved.Kept = append(saved.Kept, kept)
	}
	return to.Encode(&saved)
}

// Load reads what Save wrote. On an error the judge is unchanged.
func (j *Judge) Load(from *loosegob.Decoder) error {
	var saved savedJudge
	if err := from.Decode(&saved); err != nil {
		return err
	}
	model, modelErr := saved.Model.validated()
	next, nextErr := saved.Next.validated()
	kept := make([]fitted, max(len(saved.Kept), 1))
	for i := 0; i < len(saved.Kept) && modelErr == nil; i++ {
		kept[i], modelErr = saved.Kept[i].validated()
	}
	if err := errors.Join(modelErr, nextErr); err != nil {
		return fmt.Errorf("model of site %s: %w", j.site, err)
	}
	j.model, j.judgeState, j.training = Model{saved.Habits, model}, saved.State, nil
	j.candidate, j.earlier = kept[0], kept[1:]
	if next.forest != nil {
		j.training = &training{done: make(chan struct{}), result: next}
		close(j.training.done)
	}
	j.reindex()
	return nil
}
