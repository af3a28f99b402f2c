package rollout

import (
	"errors"
	"net/netip"
	"testing"
	"time"

	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/schemas"
)

func settings(t *testing.T, text string) *config.Config {
	t.Helper()
	parsed, err := config.Parse("levee.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return &parsed
}

func TestTheBookIsBoundedAndKeepsTheVersionInForce(t *testing.T) {
	book, policy := &Book{}, settings(t, "").Policy()
	book.Add(Page{Version{State: InForce}, policy})
	for range 3 * MaxVersions {
		book.Add(Page{Version{State: OnTrial}, policy})
		book.Conclude(&Trial{Outcome: RolledBack})
	}
	if len(book.Pages) != MaxVersions || book.Current().Number != 1 || book.Page(3*MaxVersions+1) == nil {
		t.Errorf("got %+v", book.Pages)
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	if err := Decode([]byte(`{"version": 2, "value": {}}`), new(Book)); !errors.Is(err, compat.ErrNewer) {
		t.Errorf("got %v", err)
	}
}

func TestAShareHasItsSizeAndDependsOnTheKey(t *testing.T) {
	ours, theirs := NewLottery([]byte("ours")), NewLottery([]byte("theirs"))
	var drawn, both int
	for i := range 20_000 {
		subject := schemas.AddressSubject(netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}))
		if !ours.Draws(subject, 0.1) {
			continue
		}
		if drawn++; theirs.Draws(subject, 0.1) {
			both++
		}
		if !ours.Draws(subject, 0.2) {
			t.Fatalf("%s leaves a share that grows", subject)
		}
	}
	if drawn < 1850 || drawn > 2150 || both > 300 {
		t.Errorf("%d are drawn, and %d of them under another key too", drawn, both)
	}
}

func TestAGateKeepsWhatOnlyItsOwnFileSays(t *testing.T) {
	const quota = "\ngate: {quotas: [{name: own, limit: 1, per: 1s}]}"
	for _, c := range []struct{ judges, next, own, want string }{
		{"enforce: ban", "enforce: ban", "enforce: off", "enforce: off"},
		{"enforce: ban", "enforce: limit", "enforce: ban", "enforce: limit"},
		{"enforce: off", "enforce: ban", "enforce: off", "enforce: ban"},
		{"enforce: ban", "enforce: ban", "enforce: ban\nsites: [{name: a, enforce: off}]", "enforce: ban\nsites: [{name: a, enforce: off}]"},
		{"allow: [192.0.2.1]", "allow: [192.0.2.2]", "allow: [192.0.2.1, 192.0.2.3]" + quota, "allow: [192.0.2.2, 192.0.2.3]" + quota},
		{quota, "", quota, ""},
	} {
		book := &Book{File: settings(t, c.judges).Policy()}
		book.Add(Page{Version{State: InForce, Time: time.Unix(1, 0)}, book.File})
		book.Add(Page{Version{State: InForce}, settings(t, c.next).Policy()})
		bulletin := book.Bulletin()
		if changes := settings(t, c.want).Policy().Changes(bulletin.Fit(bulletin.Policy, settings(t, c.own))); len(changes) > 0 {
			t.Errorf("%+v: unlike what is wanted in %v", c, changes)
		}
	}
}
