package access

import (
	"net/http"
	"path/filepath"
	"testing"
	"time"

	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/compat/fixture"
)

// The fixture also has the seed of the user's codes and the token's text, which were made for it.
func TestFixture(t *testing.T) {
	fixture.Check(t, fixture.Sample{
		Name: "accounts", Formats: []compat.Format{compat.Accounts}, Shape: fixture.Types(Accounts{}) + fixture.Members(t, "internal/access", "Role"),
		Write: func() ([]byte, any) {
			r := newRig(t)
			token := r.addToken("ci", time.Time{})
			files := fixture.Files(t, filepath.Dir(r.path))
			return fixture.Pack(t, map[string][]byte{AccountsFile: files[AccountsFile], "seed": []byte(r.seed), "token": []byte(token)}),
				[]any{"ann", Admin, "ci", Viewer}
		},
		Read: func(data []byte) any {
			files := fixture.Unpack(t, data)
			r := &rig{t: t, clock: time.Unix(4e9, 0), seed: string(files["seed"])}
			r.Guard = NewGuard(filepath.Join(fixture.Place(t, t.TempDir(), files), AccountsFile), nil, func() time.Time { return r.clock })
			user := r.logIn().Operator
			holder, _ := r.Bearer(&http.Request{Header: http.Header{"Authorization": {"Bearer " + string(files["token"])}}})
			return []any{user.Name, user.Role, holder.Name, holder.Role}
		},
	})
}
