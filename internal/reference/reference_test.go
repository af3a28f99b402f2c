package reference

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"

	"github.com/levee/levee/schemas"
)

const decision = "9f3a5c0e12b47d68"

var sender = netip.MustParseAddr("203.0.113.7")

func newCodec(tb testing.TB, secret string, retired ...[]byte) *Codec {
	tb.Helper()
	c, err := New([]byte(secret), retired...)
	if err != nil {
		tb.Fatal(err)
	}
	return c
}

// References outlive releases in mails and tickets, so these must never change.
func TestKnownReferences(t *testing.T) {
	c := newCodec(t, "secret")
	for _, test := range []struct{ sender, id, text, want string }{
		{"203.0.113.7", decision, "7CBH-MWZB-S33T", "{203.0.113.7 9f3a false 0}"},
		{"::ffff:203.0.113.7", "", "QPCA-3J0P-EJR4", "{203.0.113.7  true 0}"},
		{"2001:db8:1:2::7", decision, "S2ZY3-MAP3T-V1QWC-1X7Q", "{2001:db8:1:2::/64 9f3a false 0}"},
		{"", "not hex", "Z75D-GBX1-S59K", "{  false 0}"},
	} {
		addr, _ := netip.ParseAddr(test.sender)
		if got := c.Make(addr, test.id); got != test.text {
			t.Errorf("%q with %q is %s, want %s", test.sender, test.id, got, test.text)
		}
		if got, err := c.Read(test.text); err != nil || fmt.Sprint(got) != test.want {
			t.Errorf("%s reads as %v, %v; want %s", test.text, got, err, test.want)
		}
	}
}

func randomAddress(random *rand.Rand) netip.Addr {
	var raw [16]byte
	for i := range raw {
		raw[i] = byte(random.Uint32())
	}
	if random.IntN(2) == 0 {
		return netip.AddrFrom4([4]byte(raw[:]))
	}
	return netip.AddrFrom16(raw)
}

func TestReferencesSurviveBeingRetyped(t *testing.T) {
	c, random := newCodec(t, "secret"), rand.New(rand.NewPCG(1, 2))
	retype := strings.NewReplacer("0", "O", "1", "l", "v", "u", "-", " \u2013\u200b")
	for range 2000 {
		addr, id := randomAddress(random), fmt.Sprintf("%016x", random.Uint64())
		text, want := c.Make(addr, id), Refusal{Sender: schemas.AddressSubject(addr), Decision: id[:4]}
		for _, form := range []string{text, strings.ReplaceAll(strings.ReplaceAll(text, "-", ""), "1", "I"), retype.Replace(strings.ToLower(text)) + "\n"} {
			if got, err := c.Read(form); err != nil || got != want {
				t.Fatalf("%q reads as %v, %v; want %v", form, got, err, want)
			}
		}
	}
}

func TestTyposAreCaught(t *testing.T) {
	c, random := newCodec(t, "secret"), rand.New(rand.NewPCG(3, 4))
	typos, missed := 0, 0
	for range 50_000 {
		addr := randomAddress(random)
		text := []byte(strings.ReplaceAll(c.Make(addr, decision), "-", ""))
		at, typed := random.IntN(len(text)), alphabet[random.IntN(len(alphabet))]
		if text[at] == typed {
			continue
		}
		text[at] = typed
		typos++
		if got, err := c.Read(string(text)); !errors.Is(err, ErrMistyped) {
			if missed++; got.Decision == decision[:4] || got.Sender == schemas.AddressSubject(addr) {
				t.Errorf("the typo %s reads as the related %v", text, got)
			}
		}
	}
	if missed > typos/4096 {
		t.Errorf("%d of %d typos were missed", missed, typos)
	}
}

func TestOnlyASecretThatWasInUseReads(t *testing.T) {
	text := newCodec(t, "old").Make(sender, decision)
	if _, err := newCodec(t, "new").Read(text); !errors.Is(err, ErrMistyped) {
		t.Errorf("another secret gives %v", err)
	}
	if got, err := newCodec(t, "new", []byte("old")).Read(text); err != nil || got.Sender != schemas.AddressSubject(sender) {
		t.Errorf("a retired secret gives %v, %v", got, err)
	}
	if _, err := New(nil); err == nil || !strings.Contains(err.Error(), "empty") {
		t.Errorf("no secret gives %v", err)
	}
}

func TestOtherNamesAreNoReferences(t *testing.T) {
	for _, text := range []string{"", decision, "203.100.113.107", "203.0.113.17", "2001:db8::17", "user:1234567", "7K2M-Q9XD-41B", strings.Repeat("-", 300) + "7K2MQ9XD41BV"} {
		if _, err := newCodec(t, "secret").Read(text); Resembles(text) || !errors.Is(err, ErrMalformed) {
			t.Errorf("%q gives %v", text, err)
		}
	}
}

func FuzzRead(f *testing.F) {
	c := newCodec(f, "secret")
	f.Add(c.Make(sender, decision))
	f.Add(c.Make(netip.MustParseAddr("2001:db8::1"), ""))
	f.Fuzz(func(t *testing.T, text string) {
		got, err := c.Read(text)
		if _, notSubject := schemas.ParseSubject(text); Resembles(text) && notSubject == nil {
			t.Errorf("%q is both a subject and a reference", text)
		}
		if err == nil && (got.Quota || got.Decision != "") {
			if again, _ := c.Read(c.Make(got.Sender.Prefix.Addr(), got.Decision)); again != got {
				t.Errorf("%q reads as %v, and made again as %v", text, got, again)
			}
		}
	})
}
