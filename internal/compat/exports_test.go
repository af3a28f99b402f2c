package compat_test

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/levee/levee/internal/compat/fixture"
	"github.com/levee/levee/internal/testenv"
)

func TestGoExportsFixture(t *testing.T) {
	var items []string
	checkout := os.DirFS(testenv.Checkout())
	fixture.Must(t, fs.WalkDir(checkout, ".", func(name string, entry fs.DirEntry, err error) error {
		switch base := path.Base(name); {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (base[0] == '.' || base == "internal" || base == "testdata" || base == "cmd"):
			return fs.SkipDir
		case path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path.Join(testenv.Checkout(), name), nil, parser.SkipObjectResolution)
		if err == nil && ast.FileExports(file) {
			for _, declaration := range file.Decls {
				for _, item := range exportsOf(declaration) {
					items = append(items, path.Dir(name)+": "+item)
				}
			}
		}
		return err
	}))
	fixture.Promised(t, "go", items)
}

func exportsOf(declaration ast.Decl) (items []string) {
	if function, ok := declaration.(*ast.FuncDecl); ok {
		name := function.Name.Name
		if function.Recv != nil {
			receiver := types.ExprString(function.Recv.List[0].Type)
			if !ast.IsExported(strings.TrimPrefix(receiver, "*")) {
				return nil
			}
			name = "(" + receiver + ")." + name
		}
		return []string{"func " + name + strings.TrimPrefix(spell(function.Type), "func")}
	}
	group := declaration.(*ast.GenDecl)
	for _, spec := range group.Specs {
		switch spec := spec.(type) {
		case *ast.ValueSpec:
			for i, name := range spec.Names {
				item := fmt.Sprint(group.Tok, " ", name)
				if group.Tok == token.CONST && i < len(spec.Values) {
					item += " = " + spell(spec.Values[i])
				}
				items = append(items, item)
			}
		case *ast.TypeSpec:
			items = append(items, partsOf(spec)...)
		}
	}
	return items
}

// partsOf lists a struct by its fields, to which more may come. An interface is one item, since it cannot grow.
func partsOf(spec *ast.TypeSpec) []string {
	record, ok := spec.Type.(*ast.StructType)
	if !ok {
		return []string{fmt.Sprint("type ", spec.Name, " ", spell(spec.Type))}
	}
	items := []string{fmt.Sprint("type ", spec.Name, " struct")}
	for _, field := range record.Fields.List {
		kind := spell(field.Type)
		if field.Tag != nil {
			kind += " " + regexp.MustCompile(`json:"[^,"]*`).FindString(field.Tag.Value) + `"`
		}
		if len(field.Names) == 0 {
			items = append(items, fmt.Sprint("embedded ", spec.Name, ".", kind))
		}
		for _, name := range field.Names {
			items = append(items, fmt.Sprint("field ", spec.Name, ".", name, " ", kind))
		}
	}
	return items
}

// spell leaves out the names of parameters, on which no caller can rely.
func spell(expression ast.Expr) string {
	ast.Inspect(expression, func(node ast.Node) bool {
		if function, ok := node.(*ast.FuncType); ok {
			unname(function.Params)
			unname(function.Results)
		}
		return true
	})
	return types.ExprString(expression)
}

func unname(fields *ast.FieldList) {
	if fields == nil {
		return
	}
	var bare []*ast.Field
	for _, field := range fields.List {
		for range max(len(field.Names), 1) {
			bare = append(bare, &ast.Field{Type: field.Type})
		}
	}
	fields.List = bare
}

// The manual's table is generated from the metrics themselves.
func TestMetricsFixture(t *testing.T) {
	manual, err := os.ReadFile("../../docs/monitoring.md")
	fixture.Must(t, err)
	var items []string
	for _, row := range regexp.MustCompile("(?m)^\\| `(levee_\\w+)` \\| (counter|gauge|histogram) \\|([^|]*)\\|").FindAllStringSubmatch(string(manual), -1) {
		items = append(items, row[1]+" "+row[2])
		for _, label := range regexp.MustCompile(`\w+`).FindAllString(row[3], -1) {
			items = append(items, row[1]+" by "+label)
		}
	}
	fixture.Promised(t, "metrics", items)
}
