package fleet

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/levee/levee/internal/broker"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/schemas"
)

// MaxAnswerBytes bounds an answer that comes from another worker, since every worker reads it.
const MaxAnswerBytes = 128 * partBytes

// ErrUnanswered says that a question is in Kafka, and that its answer has not come in time.
var ErrUnanswered = errors.New("no worker has answered in time")

var errNotAdmitted = errors.New("this worker has not joined its group yet")

// Ask passes a question to the [Clerk] of whichever worker is the judge. An order is carried out once Kafka has it,
// even if that is after the context has ended.
func (w *Worker) Ask(ctx context.Context, body []byte, order bool) ([]byte, error) {
	var reply func(context.Context) []byte
	if !order && w.withJudge(ctx, func(j *judge) { reply = w.options.Clerk.Answer(ctx, j.court, body, time.Now()) }) {
		return reply(ctx), nil
	}
	return w.ask(ctx, w.topics.findings, 0, question{Order: order, Body: body})
}

// Activity asks the share that holds a subject's windows.
func (w *Worker) Activity(ctx context.Context, subject schemas.Subject) (activity []pipeline.Activity, err error) {
	if subject.Kind == schemas.KindNetwork || subject.Kind == schemas.KindCampaign {
		return []pipeline.Activity{}, nil
	}
	body, err := w.ask(ctx, w.topics.events, w.router.ShareOf(subject), question{Body: encode(&subject)})
	if err == nil {
		err = json.Unmarshal(body, &activity)
	}
	return activity, err
}

// Audience asks every share whom some traits would meet, and adds the answers up.
func (w *Worker) Audience(ctx context.Context, query *pipeline.AudienceQuery) (all pipeline.Audience, err error) {
	parts := make([]pipeline.Audience, w.shares)
	asking, ctx := errgroup.WithContext(ctx)
	for share := range parts {
		asking.Go(func() error {
			body, err := w.ask(ctx, w.topics.events, share, question{Audience: query})
			if err != nil {
				return err
			}
			return json.Unmarshal(body, &parts[share])
		})
	}
	err = asking.Wait()
	for i := range parts {
		all.Add(&parts[i])
	}
	return all, err
}

// withJudge runs work between two of the judge's records. It reports false if this worker does not have that role.
func (w *Worker) withJudge(ctx context.Context, work func(*judge)) bool {
	t := w.taskAt(broker.Place{Topic: w.names.findings})
	if t == nil {
		return false
	}
	done := make(chan struct{})
	select {
	case t.calls <- func(m machine) { work(m.(*judge)); close(done) }:
		<-done
		return true
	case <-t.done:
	case <-ctx.Done():
	}
	return false
}

func (w *Worker) ask(ctx context.Context, topic *broker.Topic, partition int, q question) ([]byte, error) {
	// A worker that the group will refuse must write nothing: a record that is too new would stop all the others.
	select {
	case <-w.admitted:
	case <-ctx.Done():
		return nil, errNotAdmitted
	}
	q.ID, q.Sent = rand.Text(), time.Now()
	c, answers := w.control, make(chan answer, MaxAnswerBytes/partBytes)
	c.locked(func() { c.pending[q.ID] = answers })
	defer c.locked(func() { delete(c.pending, q.ID) })
	if err := send(ctx, topic, partition, [][]byte{w.framer.sealMessage(kindQuestion, &q)}); err != nil {
		return nil, err
	}
	var body []byte
	for next := 0; ; {
		select {
		case a := <-answers:
			if a.Part != next {
				continue
			}
			body, next = append(body, a.Body...), next+1
			if next == a.Parts {
				return body, nil
			}
		case <-ctx.Done():
			return nil, ErrUnanswered
		}
	}
}

// answerParts gives an empty answer in place of one that is too large.
func (w *Worker) answerParts(id string, body []byte) (values [][]byte) {
	parts := [][]byte{nil}
	if len(body) > 0 && len(body) <= MaxAnswerBytes {
		parts = slices.Collect(slices.Chunk(body, partBytes))
	}
	for i, part := range parts {
		values = append(values, w.framer.sealMessage(kindAnswer, &answer{id, i, len(parts), part}))
	}
	return values
}
