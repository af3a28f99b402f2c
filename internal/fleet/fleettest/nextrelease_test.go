//go:build linux

package fleettest

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/levee/levee/internal/testenv"
)

// additions make a stand-in for the next release. Each is a file, a text in it, and what goes before that text.
var additions = [][3]string{
	{"internal/measure/windows.go", "\tNumCounters\n", "\tAdded\n"},
	{"internal/features/state.go", "\tmarks.Set(measure.Requests, true)\n", "\tmarks.Set(measure.Added, true)\n"},
	{"internal/measure/vector.go", "\tNumFeatures\n", "\tAddedRate\n"},
	{"internal/measure/vector.go", "\tRequestsPerMinute: {", "\tAddedRate: {\"added_rate\", false},\n"},
	{"internal/measure/vector.go", "\t\tRequestsPerMinute: s.", "\t\tAddedRate: s.Count(Added, Quarter),\n"},
	{"internal/measure/handover.go", "\tNumRouteCounters\n", "\tRouteAdded\n"},
	{"internal/pipeline/packing.go", "\tpackCounts(p, t.Counts[:])\n", "\tt.Counts[measure.RouteAdded] = 1\n"},
	{"internal/pipeline/packing.go", "\tr.Lists = p.data[len(memory):", "\tp.data = append(p.data, \"added\"...)\n"},
	{"internal/config/config.go", "\tLimitFor  ", "\tAdded time.Duration `yaml:\"added\" doc:\"Added.\"`\n"},
	{"internal/fleet/messages.go", "\tHistoryUntil int64\n", "\tAdded int\n"},
	{"internal/fleet/share.go", "\thead := reportHead{", "\ts.reports = append(s.reports, s.w.framer.seal(kindMemo+1, []byte(\"added\")))\n"},
	{"schemas/decision.go", "\n\tEvidence\n", "\tAdded string `json:\"added,omitempty\"`\n"},
	{"internal/actions/store/internal/codec/codec.go", "\treturn c.encode(&d, ", "\td.Added = \"later\"\n"},
	{"internal/actions/store/redisstore/entry.go", "\t\tkey := strike{", "\t\tencoded[\"x\"+d.ID] = value(format + \"x\" + stamp(d.Expires))\n"},
	{"internal/actions/store/redisstore/write.go", " kindDecision + kindStanding}", " \"x\","},
	{"internal/actions/store/sqlitestore/sqlitestore.go", "}})\n", ", \"ALTER TABLE decisions ADD COLUMN added TEXT DEFAULT 'later'\""},
	{"internal/actions/audit/sqliteaudit/sqliteaudit.go", "}}\n\tdb, err := open(", ", \"ALTER TABLE audit ADD COLUMN added TEXT DEFAULT 'later'\""},
	{"internal/actions/audit/clickhouseaudit/schema.go", "}\n}\n\nconst (", ", \"ALTER TABLE $db.audit$cluster ADD COLUMN IF NOT EXISTS added String DEFAULT 'later'\""},
	// Under another name it is the release after that, whose formats all have the next version.
	{"internal/compat/compat.go", "\t\"fmt\"\n", "\t\"os\"\n\t\"strings\"\n"},
	{"internal/compat/compat.go", "func (f Format) String()", `func init() {
	for f := range table {
		if table[f].reads++; strings.HasSuffix(os.Args[0], "-beyond") {
			table[f].writes++
		}
	}
}
`},
}

// nextSources gives the files that the additions change, by their paths.
func nextSources() (map[string]string, error) {
	sources := map[string]string{}
	for _, addition := range additions {
		path := filepath.Join(testenv.Checkout(), addition[0])
		original, err := os.ReadFile(path)
		source := cmp.Or(sources[path], string(original))
		if err != nil || strings.Count(source, addition[1]) != 1 {
			return nil, fmt.Errorf("%s must have %q once: %w", addition[0], addition[1], cmp.Or(err, fs.ErrNotExist))
		}
		sources[path] = strings.Replace(source, addition[1], addition[2]+addition[1], 1)
	}
	return sources, nil
}

// Only make test-upgrade builds it, and it would otherwise fall behind unnoticed.
func TestTheNextReleasesAdditionsStillFit(t *testing.T) {
	if _, err := nextSources(); err != nil {
		t.Error(err)
	}
}
