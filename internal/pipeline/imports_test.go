package pipeline

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// stageOf names the folder that a package belongs to, whether that is public or in internal.
func stageOf(name string) string {
	stage, _, _ := strings.Cut(strings.TrimPrefix(name, "internal/"), "/")
	return stage
}

func TestStagesDoNotImportEachOther(t *testing.T) {
	const module = "github.com/levee/levee/"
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
				t.Errorf("%s depends on %s; only internal/pipeline may join stages", name, rest)
			case strings.HasPrefix(dependency, "modernc.org/sqlite") && !strings.Contains(name, "sqlite"):
				t.Errorf("%s links SQLite, which only its back ends may", name)
			}
		}
	}
	if checked < len(stages) {
		t.Errorf("only %d packages were checked", checked)
	}
}
