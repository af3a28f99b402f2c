package archive

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/levee/levee/internal/actions/audit/clickhouseaudit"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/testenv"
	"github.com/levee/levee/internal/tombstone"
	"github.com/levee/levee/schemas"
)

func TestOnBothStores(t *testing.T) {
	t.Parallel()
	// Two days take four files, and then comes the deletion.
	for name, run := range map[string]func(*rig){
		"round_trip": roundTrip, "late_rows": lateRows, "crashes": crashesAfter(0, 1, 2, 3, 4, 5), "bad_storage": badStorage, "forgotten": forgottenRows,
	} {
		t.Run("sqlite/"+name, func(t *testing.T) { run(newRig(t)) })
	}
	// To the store, a bad object or a crash within a day's files is the same as a crash between two days.
	server := testenv.PrivateClickHouse(t)
	for name, run := range map[string]func(*rig){
		"round_trip": roundTrip, "late_rows": lateRows, "crashes": crashesAfter(2, 5), "shared": func(r *rig) { severalLevees(r, server) },
	} {
		t.Run("clickhouse/"+name, func(t *testing.T) { run(newRig(t).onClickHouse(server, name)) })
	}
}

func roundTrip(r *rig) {
	label, operation := r.row("label", 30), r.row("operation", 9)
	label.Kind, label.Expires, operation.Kind = schemas.AuditLabel, r.now.Add(year), schemas.AuditOperation
	old, kept := r.add(r.row("a", 10), r.row("b", 10), r.row("c", 9), operation), r.add(r.row("new", 1), label)
	if report := r.run(); report.Moved != 4 || len(report.Written) != 2 {
		r.Errorf("got %+v", report)
	}
	r.wantHot(kept...)
	r.wantArchived(old...)

	span := Span{From: old[2].Time.Format(time.DateOnly)}
	for range 2 {
		result, err := r.open().Restore(r.Context(), span, r.keys(span), r.forgotten, r.hot)
		if r.must(err); result.Rows != 1 || len(result.Problems) > 0 {
			r.Errorf("got %+v", result)
		}
		r.must(r.hot.PruneUnarchived(r.Context(), r.now.Add(-week)))
		r.run()
		r.wantHot(append(kept, old[2])...)
	}
	r.settle()
	if report := r.run(); report.Moved != 0 {
		r.Errorf("a restored row was archived again: %+v", report)
	}
	r.must(r.hot.PruneUnarchived(r.Context(), r.now.Add(time.Second)))
	r.wantHot(kept...)
	r.wantArchived(old...)
}

// meddled is a hot store with something to do before each deletion.
type meddled struct {
	Hot
	beforeEnd func() error
}

func (m meddled) EndBatch(ctx context.Context, batch string) error {
	if err := m.beforeEnd(); err != nil {
		return err
	}
	return m.Hot.EndBatch(ctx, batch)
}

func lateRows(r *rig) {
	first, late := r.add(r.row("a", 10)), r.row("late", 10)
	arrive := sync.OnceValue(func() error { return r.hot.Append(r.Context(), []schemas.AuditRecord{late}) })
	_, err := r.runWith(r.open(), meddled{r.hot, arrive})
	r.must(err)
	r.settle()
	r.run()
	r.wantHot()
	r.wantArchived(first[0], late)
}

var errCrash = errors.New("crash")

// dying is a bucket in a process that has only so many steps to live. The step that it dies in has its effect.
type dying struct {
	bucket
	steps *int
}

func (d dying) step(work func() error) error {
	if *d.steps <= 0 {
		return errCrash
	}
	err := work()
	if *d.steps--; *d.steps == 0 {
		return errCrash
	}
	return err
}

func (d dying) put(ctx context.Context, name string, body io.Reader) error {
	return d.step(func() error { return d.bucket.put(ctx, name, body) })
}

func (d dying) remove(ctx context.Context, name string) error {
	return d.step(func() error { return d.bucket.remove(ctx, name) })
}

func crashesAfter(steps ...int) func(*rig) { return func(r *rig) { crashes(r, steps) } }

func crashes(r *rig, lives []int) {
	var all []schemas.AuditRecord
	for _, life := range lives {
		rows := r.add(r.row(fmt.Sprint("a", life), 10), r.row(fmt.Sprint("b", life), 9))
		a, steps := r.open(), life
		mortal := dying{a.bucket, &steps}
		a.bucket = mortal
		_, err := r.runWith(a, meddled{r.hot, func() error { return mortal.step(func() error { return nil }) }})
		if !errors.Is(err, errCrash) {
			r.Fatalf("after %d steps: got %v", life, err)
		}
		r.wantHot(rows...)
		r.run()
		all = append(all, rows...)
	}
	r.wantHot()
	r.wantArchived(all...)
}

// lying is a bucket that takes data and keeps something else.
type lying struct {
	bucket
	suffix string
	spoil  func([]byte) []byte
}

func (l lying) put(ctx context.Context, name string, body io.Reader) error {
	data, err := io.ReadAll(body)
	if strings.HasSuffix(name, l.suffix) {
		data = l.spoil(data)
	}
	return errors.Join(err, l.bucket.put(ctx, name, bytes.NewReader(data)))
}

func halve(data []byte) []byte { return data[:len(data)/2] }

func flip(data []byte) []byte {
	data[len(data)-20] ^= 1
	return data
}

func badStorage(r *rig) {
	rows := r.add(r.row("a", 10))
	for _, fault := range []lying{{nil, objectSuffix, halve}, {nil, objectSuffix, flip}, {nil, manifestSuffix, flip}} {
		a := r.open()
		fault.bucket = a.bucket
		a.bucket = fault
		if _, err := r.runWith(a, r.hot); !errors.Is(err, ErrDamaged) {
			r.Fatalf("got %v", err)
		}
		r.wantHot(rows...)
	}
	// An object that was verified before a crash, and has been damaged since, is written again.
	report, err := r.runWith(r.open(), meddled{r.hot, func() error { return errCrash }})
	r.wantError(err, "crash")
	r.change(report.Written[0].Name+objectSuffix, flip)
	r.run()
	got, _ := r.read(r.keys(Span{}))
	r.same("the archive", got, rows)
}

func forgottenRows(r *rig) {
	rows := r.add(r.row("a", 10), r.row("b", 10), r.row("c", 10), r.row("b later", 8))
	r.run()
	stone := tombstone.Stone{At: r.now.Add(-9 * day), Until: r.now.Add(year)}
	_, err := r.open().Bury(r.Context(), tombstone.Stones{rows[0].SubjectHash: stone, rows[1].UserHash: stone})
	r.must(err)
	// This process knows of no tombstone, like one on a new data folder.
	result, err := r.open().Restore(r.Context(), Span{}, r.keys(Span{}), r.forgotten, r.hot)
	if r.must(err); result.Forgotten != 2 {
		r.Errorf("got %+v", result)
	}
	r.wantHot(rows[2:]...)
	if r.run(); !r.forgotten.Stones().CoverRecord(&rows[0]) {
		r.Error("a run did not take in the archive's tombstones")
	}
}

func severalLevees(r *rig, server *testenv.ClickHouseServer) {
	rows := r.add(r.row("a", 10), r.row("b", 9))
	plain, err := clickhouseaudit.Open(clickhouseaudit.Options{URL: server.URL, Database: "shared", Retention: week})
	r.must(err)
	other := r.open()
	_, err = r.runWith(r.open(), meddled{r.hot, func() error {
		if _, err := r.runWith(other, r.hot); !errors.Is(err, ErrBusy) {
			r.Errorf("a second levee got %v", err)
		}
		// One that has no archive must not bring the TTL back.
		r.must(plain.Append(r.Context(), nil))
		server.Query("OPTIMIZE TABLE shared.audit FINAL")
		r.wantHot(rows...)
		return nil
	}})
	r.must(err)
	_, err = r.runWith(other, r.hot)
	r.must(err)
	r.wantHot()
	r.wantArchived(rows...)

	// A host whose clock is far ahead takes no row that has only just arrived.
	fresh := r.row("fresh", 10)
	r.must(r.hot.Append(r.Context(), []schemas.AuditRecord{fresh}))
	r.now = r.now.Add(30 * day)
	r.run()
	r.wantHot(fresh)

	server.Query("ALTER TABLE shared.audit MODIFY TTL toDateTime(recorded_at) + INTERVAL 7 DAY")
	_, err = r.runWith(r.open(), r.hot)
	r.wantError(err, "still deletes old rows by its TTL")
}

func TestObjectsAndThenTombstonesExpire(t *testing.T) {
	r := newRig(t)
	first := r.add(r.row("a", 10))
	r.run()
	r.forgotten.Forget(schemas.Subject{Kind: schemas.KindUser, ID: "ann"}, r.now)
	r.now = r.now.Add(100 * day)
	second := r.add(r.row("b", 10))
	r.run()
	tombstones := func() int {
		listing, err := r.open().Verify(t.Context(), Span{})
		if r.must(err); len(listing.Problems) > 0 {
			t.Errorf("problems: %v", listing.Problems)
		}
		return listing.Tombstones
	}
	// With a longer retention the object stays, and the tombstone outlives its own term.
	r.now, r.options.Settings.Retention = r.now.Add(300*day), 2*year
	r.run()
	if r.wantArchived(first[0], second[0]); tombstones() != 1 {
		t.Error("the tombstone went before the object")
	}
	r.options.Settings.Retention = year
	if report := r.run(); report.Expired != 1 || tombstones() != 0 {
		t.Errorf("got %+v", report)
	}
	r.wantArchived(second...)
}

func (r *rig) useS3(server *testenv.S3Server, secret string) {
	const layout = "archive:\n  s3: {url: %s/levee/shop, access_key: %s, secret_key: {file: secret}}\n" +
		"  holders: [{name: first, public_key: first.pub}, {name: second, public_key: second.pub}, {name: third, public_key: third.pub}]"
	path := filepath.Join(r.options.DataDir, "levee.yaml")
	r.must(os.WriteFile(filepath.Join(r.options.DataDir, "secret"), []byte(secret), 0o600))
	r.must(os.WriteFile(path, fmt.Appendf(nil, layout, server.URL, server.AccessKey), 0o600))
	settings, err := config.Load(path)
	r.must(err)
	r.options.Settings = settings.Archive
}

// putSeveralParts gives the bucket a stream of unknown length, as a run does.
func (r *rig) putSeveralParts(a *Archive) {
	sent, got := newTally(), newTally()
	r.must(a.bucket.put(r.Context(), "large", io.TeeReader(io.LimitReader(rand.Reader, partBytes+1000), sent)))
	file, err := a.bucket.get(r.Context(), "large")
	r.must(err)
	_, err = io.Copy(got, file)
	if r.must(errors.Join(err, file.Close(), a.bucket.remove(r.Context(), "large"))); got.bytes <= partBytes || got.sum() != sent.sum() {
		r.Errorf("got %d other bytes of %d", got.bytes, sent.bytes)
	}
}

func TestS3(t *testing.T) {
	t.Parallel()
	server, r := testenv.PrivateS3(t), newRig(t)
	r.useS3(server, "wrong")
	rows := r.add(r.row("a", 10), r.row("b", 9))
	_, err := r.runWith(r.open(), r.hot)
	r.wantError(err, "signature")

	r.useS3(server, server.SecretKey)
	r.forgotten.Forget(schemas.Subject{Kind: schemas.KindUser, ID: "ann"}, r.now)
	written := r.run().Written
	r.wantHot()
	r.wantArchived(rows...)
	a := r.open()
	r.putSeveralParts(a)
	r.must(a.bucket.remove(t.Context(), written[1].Name+objectSuffix))
	if err := a.readObject(t.Context(), &written[1], nil, nil); !errors.Is(err, ErrDamaged) {
		t.Errorf("got %v", err)
	}
	if listing, err := a.Verify(t.Context(), Span{}); err != nil || len(listing.Problems) != 1 || listing.Tombstones != 1 {
		t.Errorf("got %+v, %v", listing, err)
	}
	r.now = r.now.Add(year + 2*day)
	r.forgotten.Expire(r.now)
	r.run()
	if left, err := a.bucket.list(t.Context()); err != nil || len(left) > 0 {
		t.Errorf("got %v, %v", left, err)
	}

	waiting := r.add(r.row("waiting", 10))
	server.Stop()
	_, err = r.runWith(r.open(), r.hot)
	r.wantError(err, "connection refused")
	r.wantHot(waiting...)
}

func BenchmarkRun(b *testing.B) {
	const rows = 200_000
	r := newRig(b)
	var report Report
	for b.Loop() {
		b.StopTimer()
		batch := make([]schemas.AuditRecord, 1000)
		for range rows / len(batch) {
			for i := range batch {
				batch[i] = r.row(rand.Text()[:16], 10)
				rand.Read(batch[i].SubjectHash[:])
			}
			r.add(batch...)
		}
		b.StartTimer()
		report = r.run()
	}
	info, err := os.Stat(r.path(report.Written[0].Name + objectSuffix))
	r.must(err)
	b.ReportMetric(float64(b.N*rows)/b.Elapsed().Seconds(), "rows/s")
	b.ReportMetric(float64(info.Size())/float64(report.Written[0].Rows), "B/row")
}
