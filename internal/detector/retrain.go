package detector

const (
	// retrainSeconds is the least time between two trainings.
	retrainSeconds = 60
	// staleSeconds is when a training set that has changed only a little is trained on anyway.
	staleSeconds = 7 * 24 * 3600
	// A new forest takes over after this much traffic or time. That is long enough for its goroutine to have
	// finished, and unlike "when it is ready", it is the same on every run.
	swapTallies, swapSeconds = 2048, 6 * 3600
)

// training is a forest being fitted beside the stream.
type training struct {
	done   chan struct{}
	result fitted
	err    error
}

func (t *training) wait() (fitted, error) {
	<-t.done
	return t.result, t.err
}

// train starts a training once a third of the training set is new, and swaps its result in when that is due.
func (j *Judge) train(tick int64) error {
	const freshShare = 3
	set := &j.Training
	waited := max(tick-j.TrainedAt, j.TrainedAt-tick)
	if j.training != nil {
		if j.SinceTraining < swapTallies && waited < swapSeconds && set.Changes*freshShare < j.model.clients {
			return nil
		}
		return j.swap()
	}
	if waited < retrainSeconds || j.Pinned || j.HasCandidate() || len(set.slots) < minExamples || j.inIncident(tick) || j.model.Habits.Failing ||
		set.Changes*freshShare < j.model.clients && (waited < staleSeconds || set.Changes == 0) {
		return nil
	}
	j.TrainedAt, j.SinceTraining = tick, 0
	vectors := set.ripe(tick)
	if len(vectors) < minExamples {
		return nil
	}
	set.Changes = 0
	t := &training{done: make(chan struct{})}
	j.training = t
	go func(seed uint64) {
		defer close(t.done)
		t.err = t.result.fit(vectors, seed)
	}(j.seed + uint64(tick))
	if j.model.forest == nil {
		// The first forest is small, and there is nothing to serve meanwhile.
		return j.swap()
	}
	return nil
}

func (j *Judge) swap() error {
	result, err := j.training.wait()
	if j.training = nil; err == nil {
		j.offer(result)
	}
	return err
}

// Forests counts the forests that have taken over so far.
func (j *Judge) Forests() int { return j.Swaps }
