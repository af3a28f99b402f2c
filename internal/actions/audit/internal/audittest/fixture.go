package audittest

import (
	"errors"
	"testing"

	"github.com/levee/levee/internal/actions/audit"
	fixtures "github.com/levee/levee/internal/compat/fixture"
	"github.com/levee/levee/schemas"
)

// WriteEverything appends a row of each kind with every field set, and gives them as ReadEverything does.
func WriteEverything(t *testing.T, log audit.Log) audit.Rollup {
	all, record := Rollup("rolled", 1), Record("decided", 2)
	fixtures.Must(t, errors.Join(log.Append(t.Context(), []schemas.AuditRecord{record}), log.AppendRollup(t.Context(), all)))
	all.Records = append([]schemas.AuditRecord{record}, all.Records...)
	return all
}

// ReadEverything gives all rows, and closes the log.
func ReadEverything(t *testing.T, log audit.Log) (all audit.Rollup) {
	var errs [3]error
	all.Traffic, errs[0] = log.Traffic(t.Context(), audit.Span{})
	all.Vectors, errs[1] = log.Vectors(t.Context(), audit.Span{})
	all.Records, errs[2] = log.Query(t.Context(), audit.Query{})
	fixtures.Must(t, errors.Join(errors.Join(errs[:]...), log.Close()))
	return all
}
