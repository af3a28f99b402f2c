//go:build linux

package main

import (
	"fmt"
	"io"
	"slices"
	"sync"
	"text/tabwriter"

	"github.com/levee/levee/internal/termtext"
)

const met, missed = "ok", "MISSED"

// report is the table that a run ends with.
type report struct {
	mu   sync.Mutex
	rows []row
}

// row has no verdict if it has no target.
type row struct{ verdict, name, target, result string }

func (r *report) note(name, result string) { r.add(row{name: name, result: result}) }

func (r *report) check(name string, holds bool, target, result string) {
	verdict := missed
	if holds {
		verdict = met
	}
	r.add(row{verdict, name, target, result})
}

func (r *report) add(next row) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.rows = append(r.rows, next)
}

func (r *report) missed() bool {
	return slices.ContainsFunc(r.rows, func(row row) bool { return row.verdict == missed })
}

func (r *report) print(to io.Writer) {
	if len(r.rows) == 0 {
		return
	}
	table := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\n\tCHECK\tTARGET\tRESULT")
	for _, row := range r.rows {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", row.verdict, row.name, row.target, termtext.Clean(row.result))
	}
	table.Flush()
}
