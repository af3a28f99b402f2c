package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/actions/audit/sqliteaudit"
	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/collector/live"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/internal/sim"
	"github.com/levee/levee/internal/sqlite"
	"github.com/levee/levee/schemas"
)

// faultyAudit is a real audit on a disk that can fill up.
type faultyAudit struct {
	audit.Log
	full     atomic.Bool
	pruneErr error
}

func (a *faultyAudit) Append(ctx context.Context, records []schemas.AuditRecord) error {
	if a.full.Load() {
		return syscall.ENOSPC
	}
	return a.Log.Append(ctx, records)
}

func (a *faultyAudit) Prune(context.Context, time.Time) error { return a.pruneErr }

func (r *rig) withFaultyAudit() *faultyAudit {
	faulty := &faultyAudit{}
	r.beforeRun = func(d *Daemon) {
		log, err := sqliteaudit.Open(d.folder.file(auditFile))
		check(r.t, err)
		faulty.Log, d.folder.audit = log, faulty
	}
	return faulty
}

func (r *rig) stored() (subjects []string) {
	state, err := r.daemon.folder.store.Load(r.t.Context(), r.now())
	check(r.t, err)
	for _, d := range state.Decisions {
		subjects = append(subjects, d.Subject.String())
	}
	slices.Sort(subjects)
	return subjects
}

func (r *rig) untilCheckpoint() {
	r.t.Helper()
	r.until("a checkpoint is written", func() bool {
		var settled bool
		check(r.t, r.daemon.onCore(r.t.Context(), func(*pipeline.Core) {
			c := &r.daemon.loop.checkpoints
			// Moving the clock at each poll would move it further on a slower disk.
			c.nextAt = time.Time{}
			r.daemon.tick()
			settled = !c.dirty && c.writing == nil
		}))
		return settled
	})
}

func TestFullDiskDelaysWritesAndCheckpoints(t *testing.T) {
	r := newRig(t, "enforce: ban")
	disk := r.withFaultyAudit()
	r.start().untilCheckpoint()
	saved := r.status().Storage.CheckpointAt

	disk.full.Store(true)
	r.feed(scan(scanner, r.now()))
	_, err := r.client.Order(t.Context(), admin.Ban, admin.Order{Subject: bystander, Author: "on-call"})
	wantStatus(t, err, http.StatusServiceUnavailable, "not on disk", "no space left")
	r.advance(time.Minute)
	r.tick()
	status, body := r.get("/readyz")
	if status != http.StatusServiceUnavailable || !strings.Contains(body, "no space left") || r.metric("levee_storage_errors_total") == 0 {
		t.Errorf("/readyz: %d %s", status, body)
	}
	if r.hardest(scanner) != schemas.Ban || len(r.stored()) > 0 || !r.status().Storage.CheckpointAt.Equal(saved) {
		t.Error("detection should go on, while neither the store nor the checkpoint gets ahead of the audit")
	}

	disk.full.Store(false)
	r.untilCheckpoint()
	if status := r.status(); !status.Ready || status.Storage.Lost > 0 || !slices.Equal(r.stored(), []string{bystander, scanner}) {
		t.Errorf("after the disk recovered: %+v, stored %v", status, r.stored())
	}
}

func TestLossesAreCountedAndTheStoreIsMended(t *testing.T) {
	r := newRig(t, "enforce: ban")
	disk := r.withFaultyAudit()
	r.start().daemon.journal.retryWait = func(int) time.Duration { return 0 }
	r.order(admin.Ban, bystander, "1h")

	disk.full.Store(true)
	r.feed(scan(scanner, r.now()))
	_, err := r.client.Order(t.Context(), admin.Unban, admin.Order{Subject: bystander, Author: "on-call"})
	wantStatus(t, err, http.StatusServiceUnavailable, "not on disk")
	r.until("the store has what is in force", func() bool { return slices.Equal(r.stored(), []string{scanner}) })
	if lost := r.metric("levee_storage_lost_records_total"); lost < 2 {
		t.Errorf("%v records counted as lost, want at least the ban and the pardon", lost)
	}
	wantText(t, r.warnings(), "were lost")
}

func TestJournalIsBounded(t *testing.T) {
	now := time.Now()
	j := newJournal(nil, slog.New(slog.DiscardHandler), func() time.Time { return now })
	j.add(job{Outcome: actions.Outcome{Entries: make([]actions.Entry, maxRows)}})
	err := <-j.commit(actions.Outcome{Entries: make([]actions.Entry, 3)})
	if state := j.look(); !errors.Is(err, errQueueFull) || state.rows != maxRows || state.lost != 3 || !state.behind {
		t.Errorf("got %v, %+v", err, state)
	}
	j.state.writingSince, now = now, now.Add(2*stallTime)
	if failure := j.look().failure; failure == nil || !strings.Contains(failure.Error(), "has not ended") {
		t.Errorf("a write that hangs gives %v", failure)
	}
}

func TestMergedChangesKeepTheirOrder(t *testing.T) {
	r := newRig(t, "").start()
	put := func(addr string) job {
		d := schemas.Decision{ID: addr, Site: "default", Subject: schemas.AddressSubject(netip.MustParseAddr(addr)), Start: r.now(), Expires: r.now().Add(time.Hour)}
		return job{Outcome: actions.Outcome{Change: store.Change{Put: []schemas.Decision{d}}}}
	}
	lift := func(id string) job { return job{Outcome: actions.Outcome{Change: store.Change{Lift: []string{id}}}} }
	check(t, r.daemon.journal.apply([]job{put(scanner), lift(scanner), put(scanner), put(bystander), lift(bystander)}))
	if got := r.stored(); !slices.Equal(got, []string{scanner}) {
		t.Errorf("stored %v", got)
	}
}

func TestFailingCheckpointIsNotReady(t *testing.T) {
	r := newRig(t, "")
	obstacle := r.path("data", checkpointFile+".tmp")
	check(t, os.MkdirAll(obstacle+"/taken", 0o700))
	r.start().until("levee is not ready", func() bool { return !r.status().Ready })
	wantText(t, strings.Join(r.status().NotReady, " "), "storage is failing", checkpointFile)
	check(t, os.RemoveAll(obstacle))
	if r.untilCheckpoint(); !r.status().Ready {
		t.Error("still not ready after a good checkpoint")
	}
}

func TestActiveReaderIsOnlyAWarning(t *testing.T) {
	r := newRig(t, "")
	r.withFaultyAudit().pruneErr = sqlite.ErrReaderActive
	r.start().advance(firstPrune)
	r.until("the prune has run", func() bool { return strings.Contains(r.warnings(), "another program is reading") })
	if status := r.status(); !status.Ready || status.Storage.Errors > 0 {
		t.Errorf("got %+v", status)
	}
}

func TestFirstModelIsSavedAtOnce(t *testing.T) {
	r := newRig(t, "").start()
	r.until("the first checkpoint", func() bool { return r.status().Storage.CheckpointBytes > 0 })
	empty := r.status().Storage.CheckpointBytes
	// The clock stands still, so no checkpoint is due by time.
	r.feed(world(r.now(), sim.Onset, sim.Readers))
	r.until("the model is saved", func() bool { return r.status().Storage.CheckpointBytes > 2*empty })
}

// Going back to an earlier checkpoint is what a crash does, at a point of the test's choosing.
func TestLinesReadAgainDoubleNothing(t *testing.T) {
	for name, age := range map[string]time.Duration{"current": 0, "expired": 30 * 24 * time.Hour} {
		for _, lost := range []string{"the newest checkpoint", "both checkpoints"} {
			t.Run(name+" without "+lost, func(t *testing.T) {
				r := newRig(t, "enforce: ban").start()
				lines := world(r.now().Add(-age), sim.End, sim.Readers, sim.Scanner, sim.Guesser, sim.Stuffing)
				half := len(lines) / 2
				r.feed(lines[:half])
				check(t, r.stop())
				earlier, err := os.ReadFile(r.path("data", checkpointFile))
				check(t, err)
				r.start().feed(lines[half:])
				rows, decisions, requests := r.auditRows(), r.decisions(), r.trafficRequests()
				check(t, r.stop())

				check(t, os.WriteFile(r.path("data", checkpointFile), earlier[:len(earlier)/2], 0o600))
				if lost == "both checkpoints" {
					earlier[len(earlier)/2]++
					half = 0
				}
				check(t, os.WriteFile(r.path("data", previousFile), earlier, 0o600))
				r.start().untilEvents(uint64(len(lines) - half))
				wantText(t, r.logs.String(), "set aside", "cut short or damaged")
				if _, err := os.Stat(r.path("data", damagedFile)); err != nil || r.status().Events != uint64(len(lines)-half) {
					t.Errorf("read %d of %d lines again; %v", r.status().Events, len(lines), err)
				}
				if again := r.auditRows(); len(rows) == 0 || !reflect.DeepEqual(again, rows) {
					t.Errorf("the audit had %d rows, and now has %d; new: %+v", len(rows), len(again), slices.DeleteFunc(slices.Clone(again), func(a schemas.AuditRecord) bool {
						return slices.ContainsFunc(rows, func(b schemas.AuditRecord) bool { return a.ID == b.ID })
					}))
				}
				if again := r.trafficRequests(); requests == 0 || again != requests {
					t.Errorf("the traffic had %d requests, and now has %d", requests, again)
				}
				if again := r.decisions(); !reflect.DeepEqual(again, decisions) {
					t.Errorf("%d decisions were in force, and now %d others", len(decisions), len(again))
				}
			})
		}
	}
}

func busyBatch(at time.Time) live.Batch {
	event := schemas.Event{Time: at, Client: netip.MustParseAddr(bystander), Method: "GET", Path: "/", Status: 200}
	return live.Batch{Events: slices.Repeat([]schemas.Event{event}, 1000), Lines: 1000}
}

// BenchmarkCheckpoint measures how long the core stands still for a checkpoint.
func BenchmarkCheckpoint(b *testing.B) {
	for _, addresses := range []int{3000, 300_000} {
		b.Run(fmt.Sprint(addresses), func(b *testing.B) {
			settings, w := config.Default(), sim.New(1)
			core := pipeline.NewCore(&settings, pipeline.Options{})
			for i := range addresses {
				core.Process(&schemas.Event{
					Time: w.Start.Add(time.Duration(i) * time.Millisecond), Client: w.Address(), Method: "GET", Path: w.Page(), Status: 200, Agent: w.Browser(),
				})
			}
			for b.Loop() {
				data, err := encodeCheckpoint(checkpointHead{}, core)
				check(b, err)
				b.ReportMetric(float64(len(data))/(1<<20), "MiB")
			}
		})
	}
}
