package main

import (
	"cmp"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"testing"
)

type importer func(path string) *types.Package

func (find importer) Import(path string) (*types.Package, error) { return find(path), nil }

// Compiling for another platform takes minutes. This takes seconds, since of the dependencies it checks only the declarations.
// It covers the files for other systems than Linux, and those for other processors than amd64.
func TestLeveeTypeChecksForMacOS(t *testing.T) {
	t.Parallel()
	packages, err := linkedPackages(platform{"darwin", "arm64"}, module+"/cmd/levee")
	check(t, err)
	positions, checked := token.NewFileSet(), map[string]*types.Package{"unsafe": types.Unsafe}
	for _, listed := range packages {
		if checked[listed.ImportPath] != nil {
			continue
		}
		var files []*ast.File
		for _, name := range listed.GoFiles {
			parsed, err := parser.ParseFile(positions, filepath.Join(listed.Dir, name), nil, parser.SkipObjectResolution)
			check(t, err)
			files = append(files, parsed)
		}
		checker := types.Config{
			IgnoreFuncBodies: listed.Module == nil || !listed.Module.Main, Sizes: types.SizesFor("gc", "arm64"),
			Importer: importer(func(path string) *types.Package { return checked[cmp.Or(listed.ImportMap[path], path)] }),
		}
		checked[listed.ImportPath], err = checker.Check(listed.ImportPath, positions, files, nil)
		check(t, err)
	}
	if stub := checked[module+"/internal/xdp"]; stub == nil || stub.Scope().Lookup("errNotLinux") == nil {
		t.Error("the files for macOS were not the ones checked")
	}
}
