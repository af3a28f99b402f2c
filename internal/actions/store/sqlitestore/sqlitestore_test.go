package sqlitestore_test

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"testing"
	"time"

	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/actions/store/internal/storetest"
	"github.com/levee/levee/internal/actions/store/sqlitestore"
	"github.com/levee/levee/schemas"
)

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func open(tb testing.TB, path string) store.Store {
	tb.Helper()
	opened, err := sqlitestore.Open(path)
	must(tb, err)
	tb.Cleanup(func() { must(tb, opened.Close()) })
	return opened
}

func samples(first, count int) []schemas.Decision {
	decisions := make([]schemas.Decision, count)
	for i := range decisions {
		decisions[i] = storetest.Decision(first + i)
	}
	return decisions
}

func TestContract(t *testing.T) {
	storetest.Run(t, func(t *testing.T) storetest.Opener {
		path := filepath.Join(t.TempDir(), "decisions.db")
		return func() (store.Store, error) { return sqlitestore.Open(path) }
	})
}

func TestSurvivesKill(t *testing.T) {
	const pathVariable, batch = "LEVEE_TEST_STORE", 50
	if path := os.Getenv(pathVariable); path != "" {
		child := open(t, path)
		for n := range 1000 {
			must(t, child.Apply(t.Context(), storetest.Change(samples(n*batch, batch)...)))
			fmt.Println("applied")
		}
		return
	}
	for _, acknowledged := range []int{1, 7, 30} {
		path := filepath.Join(t.TempDir(), "decisions.db")
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestSurvivesKill$")
		child.Env = append(os.Environ(), pathVariable+"="+path)
		output, err := child.StdoutPipe()
		must(t, err)
		must(t, child.Start())
		lines := bufio.NewScanner(output)
		for range acknowledged {
			if !lines.Scan() || lines.Text() != "applied" {
				t.Fatalf("the child said %q", lines.Text())
			}
		}
		must(t, child.Process.Kill())
		if err := child.Wait(); child.ProcessState.Exited() {
			t.Fatalf("the child ended before it was killed: %v", err)
		}

		state, err := open(t, path).Load(t.Context(), storetest.Start())
		must(t, err)
		found := len(state.Decisions)
		if found < acknowledged*batch || found%batch != 0 || len(state.Standings) != found {
			t.Errorf("after %d changes of %d: %d decisions and %d standings", acknowledged, batch, found, len(state.Standings))
		}
		if !reflect.DeepEqual(state.Decisions, samples(0, found)) {
			t.Error("the decisions changed")
		}
	}
}

// Rows arrive and leave in random order, so that SQLite moves them between pages before they are deleted.
func TestPrunedSubjectsLeaveTheFiles(t *testing.T) {
	const rounds, perRound = 8, 500
	dir := t.TempDir()
	opened := open(t, filepath.Join(dir, "decisions.db"))
	random := rand.New(rand.NewPCG(1, 2))
	for round := range rounds {
		now := storetest.Start().Add(time.Duration(round) * time.Hour)
		decisions := samples(round*perRound, perRound)
		for i := range decisions {
			decisions[i].Subject = schemas.Subject{Kind: schemas.KindUser, ID: fmt.Sprintf("canary%08x", random.Uint32())}
			decisions[i].Expires = now.Add(time.Duration(random.Int64N(int64(3 * time.Hour))))
		}
		change := storetest.Change(decisions...)
		change.Lift, change.Standings = []string{decisions[0].ID}, change.Standings[1:]
		must(t, opened.Apply(t.Context(), change))
		must(t, opened.Prune(t.Context(), now))

		state, err := opened.Load(t.Context(), now)
		must(t, err)
		live := map[string]bool{}
		for _, d := range state.Decisions {
			live[d.Subject.ID] = true
		}
		if found := canaries(t, dir); !reflect.DeepEqual(found, live) {
			t.Fatalf("round %d: the files name %d subjects, and %d are live", round, len(found), len(live))
		}
	}
}

func canaries(t *testing.T, dir string) map[string]bool {
	files, err := os.ReadDir(dir)
	must(t, err)
	found := map[string]bool{}
	for _, file := range files {
		data, err := os.ReadFile(filepath.Join(dir, file.Name()))
		must(t, err)
		for _, id := range regexp.MustCompile(`canary[0-9a-f]{8}`).FindAll(data, -1) {
			found[string(id)] = true
		}
	}
	return found
}

func BenchmarkApply10000(b *testing.B) {
	change := store.Change{Put: samples(0, 10_000)}
	for b.Loop() {
		b.StopTimer()
		opened := open(b, filepath.Join(b.TempDir(), "decisions.db"))
		b.StartTimer()
		must(b, opened.Apply(b.Context(), change))
	}
}

func BenchmarkPruneOneOf10000(b *testing.B) {
	opened := open(b, filepath.Join(b.TempDir(), "decisions.db"))
	must(b, opened.Apply(b.Context(), storetest.Change(samples(1, 10_000)...)))
	expired := storetest.Decision(0)
	expired.Expires = expired.Start
	for b.Loop() {
		must(b, opened.Apply(b.Context(), storetest.Change(expired)))
		must(b, opened.Prune(b.Context(), storetest.Start()))
	}
}
