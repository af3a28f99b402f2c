package access

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pquerna/otp/totp"
)

const password = "caf\u00e9 at the levee"

var home = netip.MustParseAddr("198.51.100.7")

type rig struct {
	*Guard
	t     *testing.T
	clock time.Time
	seed  string
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, clock: time.Date(2030, 3, 14, 12, 0, 0, 0, time.UTC)}
	r.Guard = NewGuard(filepath.Join(t.TempDir(), AccountsFile), []string{"the-shared-token", ""}, func() time.Time { return r.clock })
	r.addAnn()
	return r
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) edit(change func(*Accounts)) {
	r.t.Helper()
	r.check(EditAccounts(r.t.Context(), r.path, func(a *Accounts) error { change(a); return nil }))
}

func (r *rig) addAnn() {
	const name = "ann"
	user, key, err := NewUser(Holder{Name: name, Role: Admin}, password)
	r.check(err)
	r.seed = key.Secret()
	r.edit(func(a *Accounts) { a.RemoveUser(name); a.Users = append(a.Users, user) })
}

func (r *rig) addToken(name string, expires time.Time) string {
	token, text := NewToken(Holder{Name: name, Role: Viewer}, expires)
	r.edit(func(a *Accounts) { a.Tokens = append(a.Tokens, token) })
	return text
}

func (r *rig) code(offset time.Duration) string {
	code, err := totp.GenerateCode(r.seed, r.clock.Add(offset))
	r.check(err)
	return code
}

func (r *rig) logIn() Session {
	const name = "ann"
	r.t.Helper()
	r.clock = r.clock.Add(codePeriod)
	session, err := r.LogIn(r.t.Context(), home, name, password, r.code(0))
	r.check(err)
	return session
}

func (r *rig) bearer(token string) (Operator, bool) {
	return r.Bearer(&http.Request{Header: http.Header{"Authorization": {"Bearer " + token}}})
}

func (r *rig) holds(session Session) bool {
	_, ok := r.Session(session.ID)
	return ok
}

func TestLogInNeedsBothFactors(t *testing.T) {
	r := newRig(t)
	for i, c := range []struct {
		name, password, code string
		want                 error
	}{
		{"ann", "not the password", r.code(0), ErrWrong},
		{"ann", password, "", ErrWrong},
		{"ann", password, r.code(-2 * codePeriod), ErrWrong},
		{"ann", password, r.code(2 * codePeriod), ErrWrong},
		{"bob", password, r.code(0), ErrWrong},
		{"", "", "", ErrWrong},
		{"ann", password, r.code(-codePeriod), nil},
		{" Ann ", "cafe\u0301 at the levee", r.code(0)[:3] + " " + r.code(0)[3:], nil},
		{"ann", password, r.code(0), ErrWrong}, // It has been used.
	} {
		session, err := r.LogIn(t.Context(), netip.AddrFrom4([4]byte{198, 51, 100, byte(i)}), c.name, c.password, c.code)
		if !errors.Is(err, c.want) || r.holds(session) != (c.want == nil) {
			t.Errorf("%+v gives %v", c, err)
		}
	}
	if state := r.State(); state.Failures != 7 || state.Sessions != 2 {
		t.Errorf("got %+v", state)
	}
}

func TestGuessesAreThrottledEvenWhenSentAtOnce(t *testing.T) {
	r := newRig(t)
	guesser := netip.MustParseAddr("2001:db8::1")
	var checked atomic.Int64
	var guesses sync.WaitGroup
	for range 20 {
		guesser = guesser.Next()
		from := guesser
		guesses.Go(func() {
			if _, err := r.LogIn(t.Context(), from, "ann", "a guess", "000000"); errors.Is(err, ErrWrong) {
				checked.Add(1)
			}
		})
	}
	guesses.Wait()
	_, err := r.LogIn(t.Context(), guesser, "ann", password, r.code(0))
	throttled, ok := errors.AsType[*Throttled](err)
	if checked.Load() != freeForName || !ok || throttled.Wait != intervalForName {
		t.Fatalf("%d guesses were checked, and then the password gave %v", checked.Load(), err)
	}
	r.logIn() // The guesser has not locked her out.
	r.clock = r.clock.Add(throttled.Wait)
	_, err = r.LogIn(t.Context(), guesser, "ann", password, r.code(0))
	r.check(err)
}

func TestCodesCannotBeGuessedFromManyAddresses(t *testing.T) {
	r := newRig(t)
	for i := range byte(freeForName + 1) {
		code := "abcdef"
		if i == freeForName {
			code = r.code(0)
		}
		if _, err := r.LogIn(t.Context(), netip.AddrFrom4([4]byte{203, 0, 113, i}), "ann", password, code); !errors.Is(err, ErrWrong) {
			t.Fatalf("attempt %d gives %v", i, err)
		}
	}
	r.clock = r.clock.Add(intervalForName)
	r.logIn()
}

func TestTheThrottleIsBoundedAndCoversManyNames(t *testing.T) {
	held, now := throttle{}, time.Unix(1e9, 0)
	admitted := 0
	for i := range 100 {
		if held.admit(now, throttleKeys(home, fmt.Sprint(i))...) == nil {
			admitted++
		}
	}
	for i := range maxThrottled/2 + 100 {
		_ = held.admit(now, throttleKeys(netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}), strings.Repeat("x", 1000))...)
	}
	if admitted != freeForAddress || len(held) > maxThrottled+1 {
		t.Errorf("one address tried %d names, and %d keys are held", admitted, len(held))
	}
	if err := held.admit(now.Add(time.Hour), throttleKeys(home, "ann")...); err != nil || len(held) != 2 {
		t.Errorf("an hour later: %v, with %d keys", err, len(held))
	}
}

func TestSessionsEndWithTheirCredential(t *testing.T) {
	for name, end := range map[string]func(*rig, Session){
		"log-out":     func(r *rig, s Session) { r.LogOut(s.ID) },
		"time":        func(r *rig, _ Session) { r.clock = r.clock.Add(SessionLife) },
		"removal":     func(r *rig, _ Session) { r.edit(func(a *Accounts) { a.RemoveUser("ann") }) },
		"replacement": func(r *rig, _ Session) { r.addAnn() },
		"broken file": func(r *rig, _ Session) { r.check(os.WriteFile(r.path, []byte("{"), 0o600)) },
	} {
		r := newRig(t)
		session := r.logIn()
		before := r.holds(session)
		if end(r, session); !before || r.holds(session) {
			t.Errorf("%s: the session held before: %t, and after: %t", name, before, r.holds(session))
		}
	}
	r := newRig(t)
	session := r.logIn()
	r.edit(func(a *Accounts) { a.User("ann").Role = Viewer })
	if now, _ := r.Session(session.ID); now.Operator.Role != Viewer {
		t.Errorf("a demoted user is still %+v", now.Operator)
	}
}

func TestTokensAndTheirLinks(t *testing.T) {
	r := newRig(t)
	hers, text := r.logIn(), r.addToken("grafana", r.clock.Add(time.Hour))
	saved, err := os.ReadFile(r.path)
	r.check(err)
	for _, secret := range []string{text, password, r.seed} {
		if strings.Contains(string(saved), secret) {
			t.Errorf("the file holds %q", secret)
		}
	}
	for _, wrong := range []string{"", text[1:], digest(text)} {
		if by, ok := r.bearer(wrong); ok {
			t.Errorf("%q is taken for %+v", wrong, by)
		}
	}
	by, _ := r.bearer(text)
	shared, _ := r.bearer("the-shared-token")
	if by.Author("ann") != "grafana" || by.Role != Viewer || shared.Author("ann") != "ann" || shared.Role != Admin {
		t.Errorf("got %+v and %+v", by, shared)
	}

	var session Session
	for range 2 * maxTickets {
		link, _ := r.NewLink(by)
		session, _ = r.FollowLink(link)
		if _, again := r.FollowLink(link); again || !r.holds(session) || session.Operator.Role != Viewer {
			t.Fatalf("a link gave %+v, and worked again: %t", session, again)
		}
	}
	if !r.holds(hers) || r.State().Sessions != maxTickets+1 {
		t.Errorf("one token's sessions pushed out another's, or grew: %+v", r.State())
	}
	link, expires := r.NewLink(by)
	r.clock = expires
	if _, ok := r.FollowLink(link); ok {
		t.Error("an expired link works")
	}
	r.clock = r.clock.Add(time.Hour)
	if _, ok := r.bearer(text); ok || r.holds(session) {
		t.Error("an expired token, or its session, works")
	}
}

func TestAccountsFilesThatAreRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), AccountsFile)
	for text, cause := range map[string]string{
		"\ufeff{\"version\": 1}\r\n":                               "",
		`{"version": 1, "users": [{"name": "a", "role": "peer"}]}`: "only a token can",
		`{"version": 2}`: "format accounts, version 2",
		`{"version": 1, "tokens": [{"name": "a", "role": "root"}]}`:                                    `"root" is not a role`,
		`{"version": 1, "tokens": [{"name": "a", "role": "admin"}, {"name": "a", "role": "admin"}]}`:   "already a user or a token named a",
		`{"version": 1, "users": [{"name": "a", "role": "admin", "secrets": {"argon2id_passes": 0}}]}`: "secrets of a are damaged",
		strings.Repeat(" ", maxAccountsBytes+1):                                                        "larger than 1 MiB",
	} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := ReadAccounts(path); (err == nil) != (cause == "") || !strings.Contains(fmt.Sprint(err), cause) {
			t.Errorf("%.60q gives %v", text, err)
		}
	}
}
