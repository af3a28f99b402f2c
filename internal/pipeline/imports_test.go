package pipeline

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestStagesDoNotImportEachOther(t *testing.T) {
	const module = "github.com/levee/levee/"
	stages := []string{"collector", "features", "detector", "actions", "enforcer"}
	listing, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, module+"...").Output()
	if err != nil {
		t.Fatal(err)
	}
	checked := 0
	for line := range strings.Lines(string(listing)) {
		paths := strings.Fields(line)
		name := strings.TrimPrefix(paths[0], module)
		own, _, _ := strings.Cut(name, "/")
		if own != "schemas" && !slices.Contains(stages, own) {
			continue
		}
		checked++
		for _, dependency := range paths[1:] {
			rest, ours := strings.CutPrefix(dependency, module)
			other, _, _ := strings.Cut(rest, "/")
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
