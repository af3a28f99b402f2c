package labelset

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/csvtext"
	"github.com/levee/levee/schemas"
)

func labelOf(s *Set, address, user string) Label {
	_, label := s.OfEvent(&schemas.Event{Client: netip.MustParseAddr(address), User: user, Authenticated: true})
	return label
}

func TestStoredLabelsMatchByHash(t *testing.T) {
	oldKey, newKey := []byte("the key of last year"), []byte("the key of this year")
	old, _ := audit.NewKeys(oldKey)
	keys, _ := audit.NewKeys(newKey, oldKey)
	s := New(keys)
	for _, label := range []struct {
		keys    *audit.Keys
		subject string
		action  schemas.Action
	}{{keys, "192.0.2.1", schemas.Allow}, {keys, "192.0.2.1", schemas.Ban}, {old, "192.0.2.0/24", schemas.Ban}, {keys, "user:ann", schemas.Allow}, {keys, "192.0.2.9", schemas.Ban}} {
		subject, _ := schemas.ParseSubject(label.subject)
		s.AddRecord(new(label.keys.Record(schemas.AuditLabel, &schemas.Decision{Subject: subject, Action: label.action})))
	}
	s.Add(schemas.AddressSubject(netip.MustParseAddr("192.0.2.9")), Honest)
	for why, c := range map[string][2]Label{
		"the newest holds":                 {labelOf(s, "192.0.2.1", ""), Honest},
		"a network, under the retired key": {labelOf(s, "192.0.2.2", ""), Abusive},
		"a user beats the address":         {labelOf(s, "192.0.2.2", "ann"), Honest},
		"a file beats the audit":           {labelOf(s, "192.0.2.9", ""), Honest},
		"a stranger":                       {labelOf(s, "198.51.100.1", "bob"), None},
	} {
		if c[0] != c[1] {
			t.Errorf("%s: %q, want %q", why, c[0], c[1])
		}
	}
}

func TestCSVForms(t *testing.T) {
	for _, text := range []string{
		"192.0.2.1,honest\n2001:db8::/32,abusive\n",
		"\ufeffLabels of May\r\n\r\nLabel;Note;Client\r\nBenign;\"a; b\";192.0.2.1\r\n;;\r\nunknown;;192.0.2.2\r\n ABUSIVE ;;2001:db8::/32",
		"IP Address,Note,Label\n192.0.2.1,\"ours, \"\"the\"\" office\n\n192.0.2.2,,abusive\nsince May\",honest\n2001:db8::/32,,abusive\n",
		"client_ip,label,note\n192.0.2.2,,\"never closed\n192.0.2.1,honest,\n2001:db8::/32,abusive,\"nor this\n",
		"# subject\tlabel\n192.0.2.1\tallow\n192.0.2.1\thonest\ncrawl.example.com\tban\n2001:db8::/32\tban\n",
	} {
		s := New(nil)
		if err := s.addLines(csvtext.Lines([]byte(text))); err != nil {
			t.Errorf("%q: %v", text, err)
		}
		if labelOf(s, "192.0.2.1", "") != Honest || labelOf(s, "192.0.2.2", "") != None || labelOf(s, "2001:db8:5::1", "") != Abusive {
			t.Errorf("%q was misread", text)
		}
	}
	for text, want := range map[string]string{
		"192.0.2.1,honest\n192.0.2.1,abusive": `line 2: "192.0.2.1" is labelled abusive here and honest above`,
		"ip,label\n192.0.2,honest":            `line 2: "192.0.2" is not an address`,
		"192.0.2.1,1":                         `line 1: "1" is not a label`,
		"192.0.2.1":                           "line 1: want a subject and a label",
		"who,verdict\n192.0.2.1,honest":       "no header names the columns client and label",
		"note,ip,label\n\"a\nb\",192.0.2.1,honest\n,x,honest": `line 4: "x" is not an address`,
		"subject,label\n": "no labels found",
	} {
		if err := New(nil).addLines(csvtext.Lines([]byte(text))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, want %s", text, err, want)
		}
	}
}
