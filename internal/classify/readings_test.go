package classify

import (
	"strings"
	"testing"
)

func TestReadings(t *testing.T) {
	for raw, want := range map[string][2]string{
		"/a//b.c/":          {"/a//b.c/", "/a//b.c/"},
		"/.well-known/x":    {"/.well-known/x", "/.well-known/x"},
		"/login#x":          {"/login#x", "/login"},
		"/%6Cogin":          {"/login", "/login"},
		"/a/%2e%2E/login":   {"/a/../login", "/login"},
		"/a%2Fb":            {"/a%2Fb", "/a/b"},
		`/a\..\login`:       {`/a\..\login`, "/login"},
		"/a/..;x/login;y=1": {"/a/..;x/login;y=1", "/login"},
		"/../../login/.":    {"/../../login/.", "/login"},
		"/100%/%zz/%4":      {"/100%/%zz/%4", "/100%/%zz/%4"},
		"/%256Cogin":        {"/%256Cogin", "/%6Cogin"},
	} {
		if literal, resolved := Readings(raw); [2]string{literal, resolved} != want {
			t.Errorf("%s reads as %s and %s, want %s", raw, literal, resolved, want)
		}
	}
}

func FuzzReadings(f *testing.F) {
	f.Add("/a/%2e%2e;x/b\\c//%4")
	f.Fuzz(func(t *testing.T, raw string) {
		literal, resolved := Readings(raw)
		if len(literal) > len(raw) || len(resolved) > len(raw)+1 {
			t.Errorf("%q grew to %q and %q", raw, literal, resolved)
		}
		for segment := range strings.SplitSeq(resolved, "/") {
			if segment == "." || segment == ".." || strings.ContainsAny(segment, `;\`) {
				t.Errorf("%q is not resolved: %q", raw, resolved)
			}
		}
	})
}

func TestScript(t *testing.T) {
	for path, want := range map[string]string{
		"/login.php/x": "/login.php", "/v1.2/a.b.PHP/c.php/d": "/v1.2/a.b.PHP", "/a.cgi/": "/a.cgi",
		"/login.php": "", "/a.phpx/b": "", "/a.css/b": "", "/php/x": "", "/a.": "", "": "",
	} {
		if got := Script(path); got != want {
			t.Errorf("%q runs %q, want %q", path, got, want)
		}
	}
}
