package pipeline

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/levee/levee/"

// stageOf names the folder that a package belongs to, whether that is public or in internal.
func stageOf(name string) string {
	stage, _, _ := strings.Cut(strings.TrimPrefix(name, "internal/"), "/")
	return stage
}

func TestStagesDoNotImportEachOther(t *testing.T) {
	stages := []string{"collector", "features", "detector", "actions", "enforcer", "xdp"}
	listing, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, module+"...").Output()
	if err != nil {
		t.Fatal(err)
	}
	checked := 0
	for line := range strings.Lines(string(listing)) {
		paths := strings.Fields(line)
		name := strings.TrimPrefix(paths[0], module)
		own := stageOf(name)
		if own != "schemas" && !slices.Contains(stages, own) {
			continue
		}
		checked++
		for _, dependency := range paths[1:] {
			rest, ours := strings.CutPrefix(dependency, module)
			other := stageOf(rest)
			switch {
			case ours && own == "schemas":
				t.Errorf("schemas depends on %s, though everything else builds on it", rest)
			case ours && other != own && slices.Contains(stages, other):
				t.Errorf("%s depends on %s; only internal/pipeline and follower may join stages", name, rest)
			case strings.HasPrefix(dependency, "modernc.org/sqlite") && !strings.Contains(name, "sqlite"):
				t.Errorf("%s links SQLite, which only its back ends may", name)
			}
		}
	}
	if checked < len(stages) {
		t.Errorf("only %d packages were checked", checked)
	}
}

// The follower joins two stages for other programs, so it may have the gate and the store's Redis side, and no more.
func TestAServiceLinksOnlyWhatItUses(t *testing.T) {
	const store = "/levee/internal/actions/store"
	forbidden := []string{
		"kafka", "sqlite", "clickhouse", "gonum", "yaml", "prometheus", "cilium", "cel-go", "pion",
		"/levee/internal/collector", "/levee/internal/features", "/levee/detector", "/levee/internal/detector", "/levee/internal/actions",
		"/levee/internal/pipeline", "/levee/internal/config",
	}
	for name, allowed := range map[string][]string{"enforcer": nil, "follower": {store, store + "/redisstore", store + "/internal/codec"}} {
		listing, err := exec.Command("go", "list", "-deps", module+name).Output()
		if err != nil || !strings.Contains(string(listing), module+"internal/match\n") {
			t.Fatalf("the listing of %s lacks the matcher: %v", name, err)
		}
		for dependency := range strings.FieldsSeq(strings.ToLower(string(listing))) {
			if slices.ContainsFunc(forbidden, func(part string) bool { return strings.Contains(dependency, part) }) &&
				!slices.ContainsFunc(allowed, func(end string) bool { return strings.HasSuffix(dependency, end) }) {
				t.Errorf("every service that imports %s would link %s", name, dependency)
			}
		}
	}
}
