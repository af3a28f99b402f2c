package main

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/testenv"
)

var (
	fencedBlock = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```")
	inlineCode  = regexp.MustCompile("`([^`\n]+)`")
)

// manualPages gives the text of every Markdown file, by its path in the checkout.
func manualPages(t *testing.T) map[string]string {
	t.Helper()
	pages, checkout := map[string]string{}, os.DirFS(testenv.Checkout())
	err := fs.WalkDir(checkout, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (slices.Contains([]string{".git", ".cache", "bin", "dist"}, path) || entry.Name() == "testdata"):
			return fs.SkipDir
		case strings.HasSuffix(path, ".md"):
			text, err := fs.ReadFile(checkout, path)
			pages[path] = string(text)
			return err
		}
		return nil
	})
	if err != nil || pages["README.md"] == "" {
		t.Fatalf("the manual cannot be read: %v", err)
	}
	return pages
}

// anchors gives the names that GitHub makes of a page's headings.
func anchors(page string) (names []string) {
	dropped := regexp.MustCompile(`[^\pL\pN _-]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(fencedBlock.ReplaceAllString(page, ""), -1) {
		names = append(names, strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return names
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	pages, inReadme := manualPages(t), map[string]bool{}
	link := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	for path, page := range pages {
		prose := inlineCode.ReplaceAllString(fencedBlock.ReplaceAllString(page, ""), "")
		for _, found := range link.FindAllStringSubmatch(prose, -1) {
			target, anchor := path, found[2]
			if found[1] != "" {
				target = filepath.Join(filepath.Dir(path), found[1])
			}
			inReadme[target] = inReadme[target] || path == "README.md"
			if _, err := os.Stat(filepath.Join(testenv.Checkout(), target)); err != nil {
				t.Errorf("%s links to %s, which is missing", path, target)
			} else if anchor != "" && !slices.Contains(anchors(pages[target]), anchor) {
				t.Errorf("%s links to #%s, which %s lacks", path, anchor, target)
			}
		}
	}
	for path := range pages {
		if strings.HasPrefix(path, "docs/") && !inReadme[path] {
			t.Errorf("the README does not list %s", path)
		}
	}
}

// commandLines gives the words after "levee" in each command that a page shows.
func commandLines(page string) (commands [][]string) {
	var code []string
	for _, block := range fencedBlock.FindAllStringSubmatch(page, -1) {
		if slices.Contains([]string{"sh", "console", ""}, block[1]) {
			code = append(code, strings.Split(strings.ReplaceAll(block[2], "\\\n", " "), "\n")...)
		}
	}
	for _, span := range inlineCode.FindAllStringSubmatch(fencedBlock.ReplaceAllString(page, ""), -1) {
		code = append(code, span[1])
	}
	command := regexp.MustCompile(`(?:^|^\$ |\| |&& )(?:sudo |bin/|go run \./cmd/)?levee ([^#|&>;]*)`)
	quoted := regexp.MustCompile(`"[^"]*"|'[^']*'`)
	for _, line := range code {
		for _, found := range command.FindAllStringSubmatch(quoted.ReplaceAllString(line, "TEXT"), -1) {
			commands = append(commands, strings.Fields(strings.NewReplacer("[", "", "]", "").Replace(found[1])))
		}
	}
	return commands
}

// unknownWord gives the first word that names a command or a flag which levee lacks.
func unknownWord(root *cobra.Command, words []string) string {
	cmd, rest, err := root.Find(words)
	if err != nil {
		return words[0]
	}
	cmd.InitDefaultHelpFlag()
	cmd.InitDefaultVersionFlag()
	if len(rest) > 0 && cmd.HasSubCommands() && !strings.HasPrefix(rest[0], "-") && cmd.ValidateArgs(rest[:1]) != nil {
		return rest[0]
	}
	for _, word := range rest {
		name, _, _ := strings.Cut(word, "=")
		if name, isFlag := strings.CutPrefix(name, "--"); isFlag && name != "" && cmd.Flag(name) == nil {
			return word
		}
	}
	return ""
}

func TestTheManualsCommandsAndFlagsExist(t *testing.T) {
	root, checked := newRootCommand(env{stdout: io.Discard, stderr: io.Discard}), 0
	root.InitDefaultCompletionCmd()
	for path, page := range manualPages(t) {
		for _, words := range commandLines(page) {
			checked++
			if word := unknownWord(root, words); word != "" {
				t.Errorf("%s: there is no %s in: levee %s", path, word, strings.Join(words, " "))
			}
		}
	}
	if checked < 200 {
		t.Errorf("only %d commands were found", checked)
	}
	for line, want := range map[string]string{"bann": "bann", "policy tyr": "tyr", "ban SUBJECT --four 1h": "--four", "run --enforce=ban": ""} {
		if got := unknownWord(root, strings.Fields(line)); got != want {
			t.Errorf("in %q the unknown word is %q, want %q", line, got, want)
		}
	}
}

func TestTheGuidesConfigsAreValid(t *testing.T) {
	pages := manualPages(t)
	for _, path := range []string{"docs/guides/tune-thresholds.md", "docs/guides/turn-on-bans.md"} {
		configs := slices.DeleteFunc(fencedBlock.FindAllStringSubmatch(pages[path], -1), func(block []string) bool { return block[1] != "yaml" })
		if len(configs) == 0 {
			t.Errorf("%s has no config", path)
		}
		for _, block := range configs {
			if _, err := config.Parse(path, []byte(block[2])); err != nil {
				t.Error(err)
			}
		}
	}
}
