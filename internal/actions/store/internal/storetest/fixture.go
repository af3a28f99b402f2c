package storetest

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/fxamacker/cbor/v2"

	"github.com/levee/levee/internal/actions/store"
	fixtures "github.com/levee/levee/internal/compat/fixture"
	"github.com/levee/levee/schemas"
)

// Everything is a state with each field set.
func Everything() store.State {
	return store.State{Decisions: []schemas.Decision{fixtures.Fill[schemas.Decision]()}, Standings: []store.Standing{fixtures.Fill[store.Standing]()}}
}

// Shape is that of a store's values. A release that passed over a new trait would stop more than was decided, and one
// that met a new action or kind of subject could not enforce it. So those are closed lists, which need a new version to grow.
func Shape(t *testing.T) string {
	var closed strings.Builder
	for field := range reflect.TypeFor[schemas.Traits]().Fields() {
		fmt.Fprintln(&closed, "=trait", field.Name)
	}
	for action := schemas.Allow; new(schemas.Action).UnmarshalText([]byte(action.String())) == nil; action++ {
		fmt.Fprintln(&closed, "=action", action)
	}
	return fixtures.Types(schemas.Decision{}, store.Standing{}) + closed.String() + fixtures.Members(t, "schemas", "SubjectKind")
}

// AddKey gives an encoded value with one that this release does not know.
func AddKey(t testing.TB, body []byte) []byte {
	var keys map[any]cbor.RawMessage
	fixtures.Must(t, cbor.Unmarshal(body, &keys))
	keys["added"] = cbor.RawMessage{1}
	body, err := cbor.Marshal(keys)
	fixtures.Must(t, err)
	return body
}
