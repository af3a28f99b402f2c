package daemon

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/schemas"
)

func TestChangesOfPolicyAreAudited(t *testing.T) {
	t.Setenv("LEVEE_TEST_TOKEN", "the-first-token-of-the-test")
	t.Setenv("LEVEE_TEST_KEY", "another-hash-key-of-the-test")
	const token = "admin: {token: {env: LEVEE_TEST_TOKEN}}\n"
	r := newRig(t, token).start()
	reload := func(yaml string) error {
		r.advance(time.Second)
		r.configure(token + yaml)
		_, err := r.daemon.Reload(t.Context())
		return err
	}
	restart := func(meanwhile func()) {
		check(t, r.stop())
		meanwhile()
		r.advance(time.Second)
		r.start()
	}
	check(t, reload(""))
	check(t, reload("enforce: ban\nallow: [192.0.2.7, 'user:ann']\nladder: {ban_for: 2h}\nlimits: {max_decisions: 500}"))
	wantStatus(t, reload("enforce: maybe"), 422)
	check(t, reload(""))
	restart(func() {})
	before, err := os.ReadFile(r.path("data", policyFile))
	check(t, err)
	restart(func() { t.Setenv("LEVEE_TEST_TOKEN", "the-second-token-of-the-test") })
	// This is a crash between the record and the file.
	restart(func() { check(t, os.WriteFile(r.path("data", policyFile), before, 0o600)) })
	restart(func() { r.configure(token + "audit: {hash_key: {env: LEVEE_TEST_KEY}}") })

	rows, err := r.daemon.folder.audit.Query(t.Context(), audit.Query{Kind: schemas.AuditPolicy})
	check(t, err)
	var got []string
	for _, row := range slices.Backward(rows) {
		got = append(got, fmt.Sprint(row.Rule, " ", row.Summary))
	}
	if want := []string{
		"policy.start First start. Unlike the defaults: admin.listen, admin.token, data_dir, sources.tail. Policy 1 is in force.",
		"policy.reload Changed: allow, enforce from off to ban, ladder.ban_for from 4h to 2h. Policy 2 is in force.",
		"policy.reload Changed: allow, enforce from ban to off, ladder.ban_for from 2h to 4h. Policy 3 is in force.",
		"policy.start Changed: admin.token. Policy 3 is in force.",
		"policy.start Changed: audit.hash_key. Under a new hash key, lists, texts and secrets cannot be compared. Policy 3 is in force.",
	}; !slices.Equal(got, want) {
		t.Errorf("\n got %q\nwant %q", got, want)
	}
}
