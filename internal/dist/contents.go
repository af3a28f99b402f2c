package main

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
)

const (
	plain    fs.FileMode = 0o644
	runnable fs.FileMode = 0o755
)

// file is a file's bytes, or a symbolic link's target.
type file struct {
	data []byte
	mode fs.FileMode
}

// tree has files by their paths, with slashes.
type tree map[string]file

func (t tree) graft(folder string, other tree) {
	for name, f := range other {
		t[path.Join(folder, name)] = f
	}
}

// contents is what an archive and a package both hold.
type contents struct {
	binary         file
	manual, shared tree
	// completions are by shell.
	completions map[string]file
}

func (r *release) gather(p platform, scratch string) (*contents, error) {
	binary := filepath.Join(scratch, "levee")
	ldflags := "-s -w -X " + versionVariable + "=v" + r.version
	if _, err := p.goTool("build", "-trimpath", "-buildvcs=false", "-gcflags="+r.gcflags, "-ldflags="+ldflags, "-o", binary, program); err != nil {
		return nil, err
	}
	data, binaryErr := os.ReadFile(binary)
	manual, manualErr := readTree("README.md", "docs", "notebooks/README.md")
	shared, sharedErr := readTree("examples", "deployments/gateways", "deployments/monitoring", "deployments/shippers", "deployments/systemd")
	schemas, schemasErr := readTree("schemas")
	maps.DeleteFunc(schemas, func(name string, _ file) bool { return path.Ext(name) != ".json" })
	manual.graft("", schemas)
	licences, licencesErr := linkedLicences(p)
	scripts, scriptsErr := completions()
	manual["THIRD_PARTY_LICENSES"] = file{licences, plain}
	return &contents{file{data, runnable}, manual, shared, scripts}, errors.Join(binaryErr, manualErr, sharedErr, schemasErr, licencesErr, scriptsErr)
}

// readTree reads files and folders of the checkout, without their tests and hidden files.
func readTree(roots ...string) (t tree, err error) {
	t = tree{}
	for _, root := range roots {
		err = errors.Join(err, filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
			if err != nil {
				return err
			}
			base := entry.Name()
			unwanted := base == "testdata" || strings.HasPrefix(base, ".") || strings.Contains(base, "_test.")
			if unwanted && entry.IsDir() {
				return fs.SkipDir
			}
			if unwanted || entry.IsDir() {
				return nil
			}
			data, err := os.ReadFile(name)
			t[filepath.ToSlash(name)] = file{data, plain}
			return err
		}))
	}
	return t, err
}

// completions need only the program's name, since the scripts ask the program itself. So no built levee has to run here.
func completions() (map[string]file, error) {
	root := &cobra.Command{Use: "levee"}
	var bash, zsh, fish bytes.Buffer
	err := errors.Join(root.GenBashCompletionV2(&bash, true), root.GenZshCompletion(&zsh), root.GenFishCompletion(&fish, true))
	return map[string]file{"bash": {bash.Bytes(), plain}, "zsh": {zsh.Bytes(), plain}, "fish": {fish.Bytes(), plain}}, err
}
