package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var licenceName = regexp.MustCompile(`(?i)^(.*licen[cs]e|copying|notice|patents)([-_][\w-]+)?(\.(md|txt|mit|bsd))?$`)

// listedPackage is the part of go list's output that is needed here.
type listedPackage struct {
	ImportPath, Dir string
	GoFiles         []string
	ImportMap       map[string]string
	Module          *struct {
		Path, Version, Dir string
		Main               bool
	}
}

// linkedPackages come after those that they import.
func linkedPackages(p platform, program string) (packages []listedPackage, err error) {
	listing, err := p.goTool("list", "-deps", "-json=ImportPath,Dir,GoFiles,ImportMap,Module", program)
	for decoder := json.NewDecoder(bytes.NewReader(listing)); err == nil && decoder.More(); {
		var next listedPackage
		err = decoder.Decode(&next)
		packages = append(packages, next)
	}
	return packages, err
}

// linkedLicences joins the licences and notices from each linked package's folder up to its module's. Every module must have one.
func linkedLicences(p platform) ([]byte, error) {
	packages, err := linkedPackages(p, program)
	if err != nil {
		return nil, err
	}
	paths := map[string]string{}
	for _, linked := range packages {
		module, found := linked.Module, false
		if module == nil || module.Main {
			continue
		}
		for dir := linked.Dir; strings.HasPrefix(dir, module.Dir) && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
			entries, err := os.ReadDir(dir)
			if err != nil {
				return nil, err
			}
			for _, entry := range entries {
				if path := filepath.Join(dir, entry.Name()); !entry.IsDir() && licenceName.MatchString(entry.Name()) {
					paths[module.Path+" "+module.Version+": "+filepath.ToSlash(path[len(module.Dir)+1:])], found = path, true
				}
			}
		}
		if !found {
			return nil, fmt.Errorf("%s has no licence file", module.Path)
		}
		// Some installations of Go leave out its licence, which this module shares.
		if module.Path == "golang.org/x/sys" {
			paths["Go's runtime and standard library"] = filepath.Join(module.Dir, "LICENSE")
		}
	}
	text := []byte("levee is linked with the following, each under its own licence.\n")
	for _, title := range slices.Sorted(maps.Keys(paths)) {
		licence, err := os.ReadFile(paths[title])
		if err != nil {
			return nil, err
		}
		text = fmt.Appendf(text, "\n==== %s ====\n\n%s\n", title, bytes.TrimRight(licence, "\r\n"))
	}
	return text, nil
}
