package format

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/levee/levee/internal/collector/internal/jsonscan"
)

// role is what a key means to an envelope.
type role uint8

const (
	roleNone role = iota
	roleMessage
	roleLog
	roleOriginal
	roleStream
	roleContainer
	rolePartial
	roleResourceLogs
	roleVersion
	roleCount
)

var roleKeys = map[string]role{
	"message": roleMessage, "log": roleLog, "event.original": roleOriginal, "stream": roleStream,
	"kubernetes.docker_id": roleContainer, "container_id": roleContainer, "_p": rolePartial, "logtag": rolePartial,
	"resourceLogs": roleResourceLogs, "levee": roleVersion,
}

// jsonTables say what each key means. They are only read once built.
type jsonTables struct {
	keys jsonscan.Keys
	// These are indexed by slot. A marker is an index of jsonShapes.
	markers  []uint8
	roles    []role
	bindings [][]binding // for each shape

	caddyPeer int // the slot of request.remote_ip

	// user is Options.JSONFields. One key may feed several fields.
	user []userBinding
}

type userBinding struct {
	slot int
	binding
}

var builtinTables = sync.OnceValue(func() *jsonTables { return newJSONTables(nil) })

func newJSONTables(user map[field]userPath) *jsonTables {
	t := &jsonTables{}
	named := make([]map[int]binding, len(jsonShapes))
	markers, roles := map[int]int{}, map[int]role{}
	for i, shape := range jsonShapes {
		layers := []map[string]binding{shape.keys.bindings(rankGateway)}
		if shape.kind != leveeEvent {
			layers = []map[string]binding{
				commonKeys.bindings(rankCommon), nginxVariables.bindings(rankNginx), layers[0], leveeVariables().bindings(rankLevee),
			}
		}
		named[i] = map[int]binding{}
		for _, layer := range layers {
			for path, b := range layer {
				if _, replaced := user[b.field]; !replaced || shape.kind == leveeEvent {
					named[i][t.keys.Add(path)] = b
				}
			}
		}
		for path := range strings.FieldsSeq(shape.markers) {
			markers[t.keys.Add(path)] = i
		}
	}
	t.caddyPeer = t.keys.Add("request.remote_ip")
	for path, r := range roleKeys {
		roles[t.keys.Add(path)] = r
	}
	for f, u := range user {
		t.user = append(t.user, userBinding{t.keys.Add(u.path), binding{f, rankUser, u.unit}})
	}

	for _, bySlot := range named {
		t.bindings = append(t.bindings, dense(bySlot, t.keys.Slots()))
	}
	t.roles = dense(roles, t.keys.Slots())
	t.markers = slices.Repeat([]uint8{uint8(len(jsonShapes) - 1)}, t.keys.Slots())
	for slot, shape := range markers {
		t.markers[slot] = uint8(shape)
	}
	return t
}

func dense[T any](bySlot map[int]T, slots int) []T {
	table := make([]T, slots)
	for slot, value := range bySlot {
		table[slot] = value
	}
	return table
}

func (t *jsonTables) maps(f field) bool {
	return slices.ContainsFunc(t.user, func(u userBinding) bool { return u.field == f })
}

// userPath is one entry of Options.JSONFields.
type userPath struct {
	path string
	unit time.Duration
}

// fieldAliases are other spellings of fieldNames, with the unit that they imply.
var fieldAliases = map[string]string{
	"client": "ip", "agent": "user_agent", "host": "site",
	"duration_ms": "duration:ms", "upstream_duration_ms": "upstream_duration:ms",
}

func parseJSONFields(fields map[string]string) (map[field]userPath, error) {
	user := map[field]userPath{}
	var failures []error
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		f, u, err := parseJSONField(name, fields[name])
		if _, twice := user[f]; twice && err == nil {
			err = fmt.Errorf("%s is mapped twice", fieldNames[f])
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("json_fields: %w", err))
			continue
		}
		user[f] = u
	}
	return user, errors.Join(failures...)
}

func parseJSONField(name, value string) (field, userPath, error) {
	u := userPath{path: strings.TrimSpace(value)}
	canonical := name
	if alias, ok := fieldAliases[name]; ok {
		var unit string
		canonical, unit, _ = strings.Cut(alias, ":")
		u.unit = units[unit]
	}
	index := slices.Index(fieldNames[:], canonical)
	if index <= 0 {
		return 0, u, fmt.Errorf("unknown field %q; the fields are %s", name, strings.Join(fieldNames[1:], ", "))
	}
	f := field(index)
	isDuration := f == fieldDuration || f == fieldUpstreamDuration
	if i := strings.LastIndexByte(u.path, ':'); i >= 0 && (isDuration || f == fieldTime) {
		unit := u.path[i+1:]
		if u.path, u.unit = u.path[:i], units[unit]; u.unit == 0 {
			return 0, u, fmt.Errorf("%s has the unknown unit %q; the units are s, ms, us and ns", name, unit)
		}
	}
	switch {
	case slices.Contains(strings.Split(u.path, "."), ""):
		return 0, u, fmt.Errorf("%s needs a dotted path such as request.id, not %q", name, value)
	case isDuration && u.unit == 0:
		return 0, u, fmt.Errorf("%s needs a unit (s, ms, us or ns), as in %q", name, u.path+":ms")
	}
	return f, u, nil
}
