package fleet

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/broker"
	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/compat/fixture"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/internal/sim"
	"github.com/levee/levee/schemas"
)

// messages has one of each that travels in CBOR.
type messages struct {
	Head     batchHead
	Reports  reportHead
	Report   pipeline.Report
	Advice   adviceMessage[pipeline.Advice]
	Policy   policy
	Question question
	Answer   answer
	Pulse    pulse
	Join     joinNote
}

func TestMessagesFixture(t *testing.T) {
	w, sent := idleWorker(enforcing(), nil), fixture.Fill[messages]()
	read := func(record []byte) any {
		var got messages
		_, payload, err := w.framer.open(string(record))
		ok(t, errors.Join(err, decoding.Unmarshal(payload, &got)))
		return got
	}
	kinds := fmt.Sprintln(".kinds", kindBatch, kindAdvice, kindReports, kindPolicy, kindQuestion, kindAnswer, kindPulse, kindMemo)
	fixture.Check(t, fixture.Sample{
		Name: "fleet-messages", Formats: []compat.Format{compat.Fleet}, Read: read,
		Shape: kinds + ".protocol " + protocolOf(w.identity) + "\n" + fixture.Types(sent, sourceNote{}, snapshotNote{}, judgeLedger{}, shareLedger{}),
		Write: func() ([]byte, any) { return w.framer.sealMessage(kindPulse, &sent), sent },
	})
	var next map[string]map[string]cbor.RawMessage
	ok(t, decoding.Unmarshal(encode(&sent), &next))
	for _, message := range next {
		message["Added"] = encode("later")
	}
	fixture.Holds(t, "messages with other fields", read(w.framer.sealMessage(kindPulse, next)), sent)
}

func TestBatchFixture(t *testing.T) {
	payload, entries, events := sampleBatch(t)
	describe := func(at entry, e schemas.Event) any {
		// Unlike an event's own JSON, this has every field.
		type fields schemas.Event
		return []any{at.source, at.position, at.site, at.parts, at.weight, fields(e)}
	}
	fixture.Check(t, fixture.Sample{
		Name: "fleet-batch", Formats: []compat.Format{compat.Fleet},
		Write: func() ([]byte, any) {
			events[0].Query, events[0].Referer = string(sampleRouter().AppendQueryDigest(nil, events[0].Query)), "-"
			return payload, []any{describe(entries[0], events[0]), describe(entries[1], events[1]), describe(entries[2], events[0])}
		},
		Read: func(payload []byte) any {
			var r batchReader
			var all []any
			ok(t, r.begin(payload))
			for at := new(batchEvent); r.next(at); {
				all = append(all, describe(at.entry, at.event))
			}
			return all
		},
	})
}

func TestDeadLetterFixture(t *testing.T) {
	letter := addDeadLetter(nil, broker.Place{Topic: "logs", Partition: 2}, 7, errors.New("the cause"))[0]
	fixture.Check(t, fixture.Sample{
		Name: "dead-letters", Formats: []compat.Format{compat.DeadLetters},
		Write: func() ([]byte, any) { return fixture.JSON(t, letter), letter },
		Read:  func(data []byte) any { return fixture.Decode[deadLetter](t, data) },
	})
}

// Workers of two releases must file a subject under the same key, and send it to the same share.
func TestCheckpointsFixture(t *testing.T) {
	hits := world(sim.Scanner)
	describe := func(r *rig) any {
		requests := map[string][rigShares]uint64{}
		for i, s := range r.shares {
			for _, subject := range []schemas.Subject{hits[0].Sender(), hits[len(hits)-1].Sender()} {
				for _, activity := range s.core.Activity(subject) {
					counts := requests[subject.String()]
					counts[i] = uint64(activity.Requests)
					requests[subject.String()] = counts
				}
			}
		}
		state := r.judge.court.State()
		slices.SortFunc(state.Decisions, func(a, b schemas.Decision) int { return strings.Compare(a.ID, b.ID) })
		if len(requests) == 0 || len(state.Decisions) == 0 {
			t.Fatalf("got the requests %v and %d decisions", requests, len(state.Decisions))
		}
		return []any{requests, state.Decisions, len(state.Standings), r.judge.Life, r.shares[0].Counted}
	}
	machines := func(r *rig) map[string]machine {
		all := map[string]machine{"judge": r.judge}
		for i, s := range r.shares {
			all[fmt.Sprint("share", i)] = s
		}
		return all
	}
	var stops [pipeline.MaxStops]pipeline.Stop
	_, key, _ := sampleRouter().Route(&schemas.Event{Client: netip.MustParseAddr("203.0.113.7"), User: "u", Authenticated: true}, stops[:0])
	fixture.Check(t, fixture.Sample{
		Name: "fleet-checkpoints", Formats: []compat.Format{compat.Fleet, compat.Checkpoint}, Shape: fmt.Sprintln(".route", key, stops),
		Write: func() ([]byte, any) {
			r, files := newRig(t, 1, 1, hits, 20), map[string][]byte{}
			r.finish()
			// The scanner's own decisions have ended by the wall clock.
			lasting := r.clerk.entries[len(r.clerk.entries)-1].Decision
			lasting.Expires = time.Unix(4e9, 0).UTC()
			r.judge.court.Restore(store.State{Decisions: []schemas.Decision{lasting}})
			for name, m := range machines(r) {
				var saved bytes.Buffer
				ok(t, m.save(&saved))
				files[name] = saved.Bytes()
			}
			return fixture.Pack(t, files), describe(r)
		},
		Read: func(data []byte) any {
			r, files := newRig(t, 1, 1, nil, 1), fixture.Unpack(t, data)
			for name, m := range machines(r) {
				ok(t, m.load(bytes.NewReader(files[name]), false))
			}
			return describe(r)
		},
	})
}

func TestANewKindIsPassedOverAndANewerRecordIsNot(t *testing.T) {
	r := newRig(t, 1, 1, nil, 1)
	w := r.judge.w
	added := w.framer.seal(kindMemo+1, []byte("later"))
	feed(t, w, r.judge, 0, added)
	feed(t, w, r.shares[0], 0, added)

	newer := []byte{byte(compat.Fleet.Reads() + 1), 'x'}
	if _, _, err := w.framer.open(string(slices.Concat(newer, make([]byte, macBytes)))); !errors.Is(err, errForeign) {
		t.Errorf("a forged version: %v", err)
	}
	record := broker.Record{Offset: 5, Value: string(append(newer, w.framer.sign(newer)...))}
	f := &follower{w: w, task: &task{}, machine: r.shares[0], next: 5}
	if fixture.WantNewer(t, f.consume(t.Context(), &broker.Fetched{Records: []broker.Record{record}, Next: 6}), compat.Fleet); f.next != 5 {
		t.Errorf("reading went on to offset %d", f.next)
	}
	w.control.hear(record)
	fixture.WantNewer(t, w.control.mismatch(), compat.Fleet)
}

// The worker has no topics, so a write would panic.
func TestAWorkerWritesNothingUntilItsGroupHasIt(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := idleWorker(enforcing(), nil).Ask(ctx, []byte("{}"), true); !errors.Is(err, errNotAdmitted) {
		t.Errorf("got %v", err)
	}
}
