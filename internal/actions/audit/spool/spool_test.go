package spool

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/actions/audit/clickhouseaudit"
	"github.com/levee/levee/internal/actions/audit/internal/audittest"
	"github.com/levee/levee/internal/testenv"
	"github.com/levee/levee/internal/wake"
	"github.com/levee/levee/schemas"
)

const (
	roomy = 64 << 20
	// With these set, the test binary is a writer that goes on until it is killed.
	writerFolder, writerURL = "SPOOL_TEST_FOLDER", "SPOOL_TEST_URL"
)

func TestMain(m *testing.M) {
	if dir := os.Getenv(writerFolder); dir != "" {
		fmt.Fprintln(os.Stderr, writeUntilKilled(dir, os.Getenv(writerURL)))
		os.Exit(1)
	}
	goleak.VerifyTestMain(m)
}

func writeUntilKilled(dir, url string) error {
	s, err := open(dir, roomy, url, "")
	for n := 0; err == nil; n += 10 {
		if err = s.Append(context.Background(), numbered(n, n+10)); err == nil {
			_, err = fmt.Println(n + 10)
		}
	}
	return err
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(dir string, maxBytes int64, url, database string) (*Spool, error) {
	remote, err := clickhouseaudit.Open(clickhouseaudit.Options{URL: url, Database: database, Retention: time.Hour})
	if err != nil {
		return nil, err
	}
	return Open(dir, maxBytes, remote)
}

func mustOpen(t *testing.T, dir string, maxBytes int64, url string) *Spool {
	s, err := open(dir, maxBytes, url, "")
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

func numbered(from, to int) (records []schemas.AuditRecord) {
	for n := from; n < to; n++ {
		records = append(records, audittest.Record(fmt.Sprintf("r%05d", n), 0))
	}
	return records
}

func until(t *testing.T, s *Spool, holds func(State) bool) State {
	t.Helper()
	deadline := time.After(2 * time.Minute)
	for {
		if state := s.State(); holds(state) {
			return state
		}
		select {
		case <-time.After(10 * time.Millisecond):
		case <-deadline:
			t.Fatalf("gave up waiting at %+v", s.State())
		}
	}
}

func failing(state State) bool { return state.Failure != nil }
func drained(state State) bool { return state.Failure == nil && state.Bytes == 0 }

func stored(t *testing.T, s *Spool) []schemas.AuditRecord {
	t.Helper()
	until(t, s, drained)
	records, err := s.remote.Query(t.Context(), audit.Query{Limit: audit.MaxLimit})
	check(t, err)
	return records
}

// patient waits out a slow delivery, which a spool reports as a failure.
type patient struct{ *Spool }

func (p patient) Query(ctx context.Context, query audit.Query) ([]schemas.AuditRecord, error) {
	for {
		records, err := p.Spool.Query(ctx, query)
		if !errors.Is(err, errStalled) {
			return records, err
		}
		wake.By(ctx, 50*time.Millisecond, nil)
	}
}

func (p patient) Prune(ctx context.Context, before time.Time) error {
	if _, err := p.Query(ctx, audit.Query{}); err != nil {
		return err
	}
	return p.Spool.Prune(ctx, before)
}

func (p patient) awaitRollups(ctx context.Context) {
	for errors.Is(p.rollups.drain(ctx), errStalled) {
		wake.By(ctx, 50*time.Millisecond, nil)
	}
}

func (p patient) AppendRollup(ctx context.Context, rollup audit.Rollup) error {
	defer p.awaitRollups(ctx)
	return p.Spool.AppendRollup(ctx, rollup)
}

func TestContract(t *testing.T) {
	t.Parallel()
	url, databases := testenv.PrivateClickHouse(t).URL, 0
	audittest.Run(t, func(t *testing.T) audittest.Opener {
		databases++
		dir, database := t.TempDir(), fmt.Sprint("levee", databases)
		return func() (audit.Log, error) {
			s, err := open(dir, roomy, url, database)
			return patient{s}, err
		}
	})
}

func TestRecordsOutliveAKillAndAreDeliveredOnce(t *testing.T) {
	t.Parallel()
	server, dir := testenv.PrivateClickHouse(t), t.TempDir()
	resume := server.Hang()
	writer := exec.CommandContext(t.Context(), os.Args[0])
	writer.Env, writer.Stderr = append(os.Environ(), writerFolder+"="+dir, writerURL+"="+server.URL), os.Stderr
	acknowledgements, err := writer.StdoutPipe()
	check(t, err)
	check(t, writer.Start())
	acknowledged := 0
	for acknowledged < 2000 {
		_, err := fmt.Fscan(acknowledgements, &acknowledged)
		check(t, err)
	}
	check(t, writer.Process.Kill())
	_ = writer.Wait() // It was killed.

	// The copy is what a crash between a delivery and the deletion of its file leaves.
	again := t.TempDir()
	check(t, os.CopyFS(again, os.DirFS(dir)))
	resume()
	for _, folder := range []string{dir, again} {
		s := mustOpen(t, folder, roomy, server.URL)
		delivered := until(t, s, drained).Delivered
		records, err := s.remote.Query(t.Context(), audit.Query{Limit: acknowledged})
		if check(t, err); len(records) != acknowledged || records[acknowledged-1].ID != fmt.Sprintf("r%05d", acknowledged-1) {
			t.Errorf("got %d of the %d acknowledged records", len(records), acknowledged)
		}
		if rows := server.Query("SELECT count() FROM levee.audit"); rows != fmt.Sprint(delivered) {
			t.Errorf("the table has %s rows, but the spool had %d", rows, delivered)
		}
		if left, _ := os.ReadDir(folder); len(left) > 0 {
			t.Errorf("%v is left", left)
		}
	}
}

func TestOverflowAndDamageAreCounted(t *testing.T) {
	t.Parallel()
	server, dir := testenv.PrivateClickHouse(t), t.TempDir()
	server.Stop()
	lines, err := encode(numbered(0, 1))
	check(t, err)
	limit := int64(10*len(lines[0]) + 5)
	s := mustOpen(t, dir, limit, server.URL)
	check(t, s.Append(t.Context(), numbered(0, 13)))
	check(t, s.Append(t.Context(), numbered(13, 15)))
	if state := until(t, s, failing); state.Rows != 10 || state.Overflowed != 5 || !state.Full || state.Bytes > limit || state.Errors == 0 {
		t.Errorf("got %+v", state)
	}
	if _, err := s.Query(t.Context(), audit.Query{}); err == nil || !strings.Contains(err.Error(), "connection refused") {
		t.Errorf("got %v, want the delivery's failure", err)
	}
	check(t, s.Close())

	path := filepath.Join(dir, fmt.Sprintf(segmentName, 1))
	data, err := os.ReadFile(path)
	check(t, err)
	check(t, os.WriteFile(path, bytes.Replace(data[:len(data)-40], []byte("r00003"), []byte("r99999"), 1), 0o600))
	check(t, os.WriteFile(filepath.Join(dir, "notes.txt"), []byte("not a segment"), 0o600))
	draft := filepath.Join(dir, "draft.rows")
	check(t, os.WriteFile(draft, data, 0o600))
	s = mustOpen(t, dir, limit, server.URL)
	if state := s.State(); state.Rows != 8 || state.Damaged != 2 {
		t.Errorf("got %+v", state)
	}
	if _, err := os.Stat(draft); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("got %v, want no draft of an interrupted erasure", err)
	}
	server.Start()
	until(t, s, drained)
	wild := numbered(20, 21)
	wild[0].Time, wild[0].Expires = time.Date(-5, 1, 1, 0, 0, 0, 0, time.UTC), time.Date(12345, 1, 1, 0, 0, 0, 0, time.UTC)
	check(t, s.Append(t.Context(), wild))
	var ids []string
	for _, record := range stored(t, s) {
		ids = append(ids, record.ID[4:])
	}
	if state := s.State(); strings.Join(ids, " ") != "00 01 02 04 05 06 07 08 20" || state.Full || state.Damaged != 2 || state.Delivered != 9 {
		t.Errorf("got %q and %+v", ids, state)
	}
}

func TestAHungServerHoldsNothingUp(t *testing.T) {
	t.Parallel()
	server, dir := testenv.PrivateClickHouse(t), t.TempDir()
	// With this timeout, only closing the socket ends a wait for the server.
	s := mustOpen(t, dir, roomy, server.URL+"?dial_timeout=1h")
	check(t, s.Append(t.Context(), numbered(0, 5)))
	until(t, s, drained)
	resume := server.Hang()
	check(t, s.Append(t.Context(), numbered(5, 10)))
	if state := until(t, s, failing); !errors.Is(state.Failure, errStalled) || state.Rows != 5 {
		t.Errorf("got %+v", state)
	}
	check(t, s.Close())
	resume()
	if got := len(stored(t, mustOpen(t, dir, roomy, server.URL))); got != 10 {
		t.Errorf("got %d records, want 10", got)
	}
}

func TestRollupsTakeNoRoomFromRecords(t *testing.T) {
	t.Parallel()
	server, dir := testenv.PrivateClickHouse(t), t.TempDir()
	server.Stop()
	const limit = 16 << 10
	s := mustOpen(t, dir, limit, server.URL)
	for n := range 100 {
		check(t, s.AppendRollup(t.Context(), audittest.Rollup(fmt.Sprint("m", n), n)))
	}
	check(t, s.Append(t.Context(), numbered(0, 10)))
	rollups := s.RollupState()
	if state := s.State(); state.Rows != 10 || state.Overflowed != 0 || state.Full ||
		rollups.Rows == 0 || rollups.Overflowed != uint64(300-rollups.Rows) || rollups.Bytes > limit {
		t.Errorf("got %+v and %+v", state, rollups)
	}
	check(t, s.Close())

	again := t.TempDir()
	check(t, os.CopyFS(again, os.DirFS(dir)))
	server.Start()
	for _, folder := range []string{dir, again} {
		s := mustOpen(t, folder, limit, server.URL)
		until(t, s, func(state State) bool { return drained(state) && drained(s.RollupState()) })
		const count = "SELECT (SELECT count() FROM levee.audit) + (SELECT count() FROM levee.traffic) + (SELECT count() FROM levee.vectors)"
		if got, want := server.Query(count), fmt.Sprint(10+rollups.Rows); got != want {
			t.Errorf("got %s rows, want %s", got, want)
		}
	}
}
