package config

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/levee/levee/schemas"
)

const fullPath = "testdata/good/full.yaml"

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func read(tb testing.TB, path string) string {
	tb.Helper()
	data, err := os.ReadFile(path)
	must(tb, err)
	return string(data)
}

func parse(tb testing.TB, text string) Config {
	tb.Helper()
	config, err := Parse(fullPath, []byte(text))
	must(tb, err)
	return config
}

func expectEqual(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %+v\nwant %+v", got, want)
	}
}

func TestEveryKindOfValue(t *testing.T) {
	dir, err := filepath.Abs("testdata/good")
	must(t, err)
	token := Secret{value: new("an-invented-test-token")}
	want := Default()
	want.DataDir, want.Enforce = dir+"/data", "challenge"
	for _, prefix := range []string{"10.0.0.0/8", "192.0.2.1/32", "2001:db8::/32"} {
		want.TrustedProxies = append(want.TrustedProxies, netip.MustParsePrefix(prefix))
	}
	want.Allow = []schemas.Subject{schemas.PrefixSubject(netip.MustParsePrefix("198.51.100.0/24")), {Kind: schemas.KindUser, ID: "monitor"}}
	want.Sites = []Site{
		{Name: "shop", Hosts: []string{"shop.example.com", "*.shop.example.com"}, Enforce: "off"},
		{Name: "wiki", Hosts: []string{"wiki.example.com"}},
	}
	want.Input = Input{LogFormat: `$remote_addr [$time_local] "$request" $status`, TimeZone: "Europe/Berlin", TrustIdentity: true}
	want.Sources.Tail = []TailSource{{Path: dir + "/logs/*.log", Input: &Input{JSONFields: map[string]string{"client": "http.peer"}}}}
	want.Sources.Syslog = []SyslogSource{{Listen: "[::1]:5140"}}
	want.Sources.HTTP = []HTTPSource{{Listen: "127.0.0.1:9751", Token: token, TLSCert: dir + "/tls/cert.pem", TLSKey: "/etc/levee/key.pem"}}
	want.Detectors.Flood.Tolerance, want.Detectors.Forest.Mode = 1.5, Off
	want.Ladder.BanFor, want.Ladder.MaxFor, want.Ladder.BanBudget = 36*time.Hour, 28*24*time.Hour, 0
	want.Crawlers.Domains = []string{"crawl.example.net"}
	want.Audit.HashKey, want.Limits.MaxSubjects = token, 50_000

	got, err := Load(fullPath)
	must(t, err)
	expectEqual(t, got, want)
}

func TestNothingSetGivesTheDefaults(t *testing.T) {
	got, err := Load("")
	must(t, err)
	expectEqual(t, got, Default())
	for _, text := range []string{"", "\ufeff", "# nothing\n", "---\n...\n", "{}", "ladder:\nallow: []\n", "enforce: false"} {
		expectEqual(t, parse(t, text), Default())
	}
	if _, err := Load("testdata/missing.yaml"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v, want a missing file", err)
	}
}

func TestAnchorsAndMerges(t *testing.T) {
	got := parse(t, read(t, "testdata/good/anchors.yaml")).Detectors
	expectEqual(t, []Detector{got.Flood, got.Scan, got.Guess, got.Slow}, []Detector{{Shadow, 2}, {Off, 2}, {Shadow, 0.5}, {On, 1}})
}

func TestHoweverItWasSaved(t *testing.T) {
	clean := read(t, fullPath)
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	utf16 := func(order unicode.Endianness, mark unicode.BOMPolicy) string {
		text, err := unicode.UTF16(order, mark).NewEncoder().String(replace("\n", "\r\n"))
		must(t, err)
		return text
	}
	for name, text := range map[string]string{
		"BOM":                 "\ufeff" + clean,
		"CRLF":                replace("\n", "\r\n"),
		"CR":                  replace("\n", "\r"),
		"UTF-16LE":            utf16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE":            utf16(unicode.BigEndian, unicode.UseBOM),
		"UTF-16 without BOM":  utf16(unicode.LittleEndian, unicode.IgnoreBOM),
		"Latin-1 comment":     "# caf\xe9\n" + clean,
		"DOS end of file":     clean + "\x1a",
		"document markers":    "---\n" + clean + "---\n",
		"tabs on empty lines": replace("\n", "\n\t\n\t# note\n"),
		"pasted from the web": replace("\n  ", "\n\u00a0\u00a0", ": ", ":\u00a0", "- ", "-\u00a0"),
		"YAML 1.1 booleans":   replace(": off", ": false", ": on", ": True", ": true", ": yes"),
		"other spellings":     replace("50000", "50_000", "1.5", `"1.5"`, "1d12h", "1d 12h", "challenge", "Challenge"),
	} {
		t.Run(name, func(t *testing.T) { expectEqual(t, parse(t, text), parse(t, clean)) })
	}
}

func TestAllMistakesAreReportedAtOnce(t *testing.T) {
	t.Chdir("testdata/bad")
	paths, err := filepath.Glob("*.yaml")
	if must(t, err); len(paths) == 0 {
		t.Fatal("no fixtures")
	}
	for _, path := range paths {
		_, err := Load(path)
		expectEqual(t, fmt.Sprintln(err), read(t, strings.TrimSuffix(path, "yaml")+"errors"))
	}
}

func aliasBomb() string {
	var text strings.Builder
	text.WriteString("x-0: &a0 {mode: on}\n")
	for i := 1; i < 20; i++ {
		fmt.Fprintf(&text, "x-%d: &a%d {<<: [%s]}\n", i, i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	return text.String() + "detectors: {flood: *a19}"
}

func TestRefusals(t *testing.T) {
	for _, test := range []struct{ text, want string }{
		{"enforce: ban\nenforce: off", "f:2: enforce: is already set on line 1"},
		{"input:\n  json_fields:\n    client: a\n    client: b", "f:4: input.json_fields.client: is already set on line 3"},
		{"enforce: ban\n---\nenforce: off", "f:3: a second YAML document"},
		{"```yaml\nenforce: ban\n```", "f:1: bad YAML: remove the ``` lines"},
		{"allow: user:a, user:b", "f:1: allow[0]: put a list in [brackets]"},
		{"- a", "f:1: want keys such as"},
		{"? [a]\n: b", "f:1: a key must be a name"},
		{"ladder:\n  ban_for: 1h\n\tmax_for: 1w\n", "f:3: bad YAML: YAML is indented with spaces"},
		{"ladder:\n  ban_for: 1h\n\n max_for: 1w\nenforce: ban\n", "f:4: bad YAML: did not find expected key; check the indentation"},
		{"version: 1\ndata_dir: 'a\nenforce: ban\n", "f:2: bad YAML: a quote is never closed"},
		{"version: 1\nallow: [::1\nenforce: ban\n", "f:2: bad YAML: did not find expected"},
		{"sites:\n- name: a\n  hosts: *.example.com\n", "f:3: bad YAML: put a value that begins with *"},
		{"version: 1\n\nallow: *nowhere\nenforce: ban", "f:3: bad YAML: an alias has no anchor"},
		{"version: 1\n\ndata_dir: a\x01\nenforce: ban", "f:3: bad YAML: control characters"},
		{"data_dir: caf\xe9", "f:1: data_dir: is not valid text"},
		{"data_dir: “a”", "f:1: data_dir: is in curly quotes"},
		{"data_dir: !env DATA", "f:1: data_dir: YAML tags are not supported"},
		{`"\e[2J": 1`, "f:1:  [2J: unknown key"},
		{"ladder: {ban_budget: 5.000}", `f:1: ladder.ban_budget: "5.000" is not a whole number`},
		{"ladder: {ban_budget: 1e30}", "f:1: ladder.ban_budget: 1e30 is too large"},
		{"ladder: {repeat_factor: NaN}", `f:1: ladder.repeat_factor: "NaN" is not a number`},
		{"sources: {tail: {path: 'a['}}", `f:1: sources.tail[0].path: "a[": syntax error in pattern`},
		{"sources: {tail: [a.log]}", `f:1: sources.tail[0]: want keys such as "path: …"`},
		{"crawlers: {domains: [com]}", `f:1: crawlers.domains[0]: "com" is not a domain`},
		{"crawlers: {domains: ['*.bc.googleusercontent.com']}", `f:1: crawlers.domains[0]: "bc.googleusercontent.com" names machines`},
		{"ladder: {<<: 1}", "f:1: ladder: << merges keys, not a single value"},
		{"ladder: &a {<<: *a}", "f:1: ladder: << merges itself"},
		{"x-a: " + strings.Repeat("[", 40) + strings.Repeat("]", 40), "f:1: nested more than 32 deep"},
		{strings.Repeat("#", maxFileBytes+1), "f: the file is larger than 1 MiB"},
		{aliasBomb(), "f: more than 250000 keys and values"},
	} {
		_, err := Parse("f", []byte(test.text))
		if problems, _ := errors.AsType[Problems](err); len(problems) != 1 || !strings.HasPrefix(err.Error(), test.want) {
			t.Errorf("%.60q:\n got %v\nwant %s", test.text, err, test.want)
		}
	}
}

func TestProblemsAreBounded(t *testing.T) {
	_, err := Parse("f", []byte("allow:\n"+strings.Repeat("- nobody\n", 5000)))
	problems, _ := errors.AsType[Problems](err)
	expectEqual(t, problems[maxProblems:], Problems{{File: "f", Message: "stopped after 100 problems"}})
}

func TestChecksSeeEveryInput(t *testing.T) {
	t.Setenv("TOKEN", "t")
	const text = `input: {format: a}
sources:
  tail: [{path: x}, {path: y, input: {format: b}}]
  syslog: {listen: ":1", input: {format: c}}
  http: {listen: ":2", token: {env: TOKEN}, input: {format: d}}`
	_, err := Parse("f", []byte(text), func(input Input) error { return errors.New("no " + input.Format) })
	expectEqual(t, err, Problems{
		{"f", 1, "input", "no a"}, {"f", 3, "sources.tail[1].input", "no b"},
		{"f", 4, "sources.syslog[0].input", "no c"}, {"f", 5, "sources.http[0].input", "no d"},
	})
}

func TestFolderIsNotPartOfAGlob(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "site [1]")
	must(t, os.Mkdir(dir, 0o700))
	must(t, os.WriteFile(filepath.Join(dir, "a.log"), nil, 0o600))
	config, err := Parse(filepath.Join(dir, "levee.yaml"), []byte("sources: {tail: {path: '*.log'}}"))
	must(t, err)
	matches, err := filepath.Glob(config.Sources.Tail[0].Path)
	must(t, err)
	expectEqual(t, matches, []string{filepath.Join(dir, "a.log")})
}

func FuzzParse(f *testing.F) {
	paths, err := filepath.Glob("testdata/*/*.yaml")
	must(f, err)
	for _, path := range paths {
		f.Add([]byte(strings.ReplaceAll(read(f, path), "file:", "env:")))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if strings.Contains(PlainText(data), "file") {
			t.Skip("would read a file of the fuzzer's choosing")
		}
		config, err := Parse("f", data)
		if err == nil {
			_, needRestart := config.Reloaded(config)
			if config.Version != 1 || config.Ladder.BanFor < time.Second || config.Ladder.BanFor > config.Ladder.MaxFor || needRestart != nil {
				t.Errorf("accepted %+v", config)
			}
			return
		}
		problems, _ := errors.AsType[Problems](err)
		if len(problems) != strings.Count(err.Error(), "\n")+1 || len(problems) > maxProblems+1 ||
			slices.ContainsFunc(problems[:len(problems)-1], func(p Problem) bool { return p.Line == 0 }) {
			t.Errorf("malformed report: %q", err)
		}
	})
}
