package fleet

import (
	"context"
	"encoding/json"

	"github.com/levee/levee/internal/broker"
	"github.com/levee/levee/internal/compat"
)

// deadLetter names records in a row that hold lines which could not be read for one cause. It has none of their content.
type deadLetter struct {
	Version    int    `json:"version"`
	Topic      string `json:"topic"`
	Partition  int    `json:"partition"`
	Offset     int64  `json:"offset"`
	LastOffset int64  `json:"last_offset"`
	Lines      int    `json:"lines"`
	Cause      string `json:"cause"`
}

// addDeadLetter notes a line. A topic in the wrong format thus costs a letter for each fetch, not for each record.
func addDeadLetter(letters []deadLetter, place broker.Place, offset int64, cause error) []deadLetter {
	text := cause.Error()
	for i := len(letters) - 1; i >= 0 && letters[i].LastOffset >= offset-1; i-- {
		if letter := &letters[i]; letter.Cause == text {
			letter.LastOffset = offset
			letter.Lines++
			return letters
		}
	}
	return append(letters, deadLetter{compat.DeadLetters.Version(), place.Topic, place.Partition, offset, offset, 1, text})
}

// bury returns once the dead-letter topic has the letters.
func (w *Worker) bury(ctx context.Context, letters []deadLetter) error {
	values := make([][]byte, len(letters))
	for i := range letters {
		values[i] = must(json.Marshal(&letters[i]))
	}
	return send(ctx, w.topics.deadLetters, 0, values)
}
