package redisurl

import (
	"reflect"
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]Target{
		"redis://cache/":                             {Addrs: []string{"cache:6379"}},
		"rediss://me:a%2Fb@[::1]:7000/2":             {Addrs: []string{"[::1]:7000"}, Username: "me", Password: "a/b", DB: 2, TLS: true},
		"redis://a?master_name=main&addr=b:26380":    {Addrs: []string{"a:26379", "b:26380"}, Master: "main"},
		"redis://a:1?cluster=true&addr=b:2&addr=c:3": {Addrs: []string{"a:1", "b:2", "c:3"}, Cluster: true},
	} {
		if got, err := Parse(" " + text + "\n"); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %#v, %v", text, got, err)
		}
	}
}

func TestRefusalsQuoteNothing(t *testing.T) {
	for text, want := range map[string]string{
		"cache:6379":                           "is not a URL",
		"http://:hunter2@cache":                "is not a URL",
		"redis://:hunter2%@cache":              "is not a URL",
		"redis://me:12#hunter2@cache":          "is not a URL",
		"redis://me:12/hunter2@cache":          "database's number",
		"redis://cache/-1":                     "database's number",
		"redis://cache?password=hunter2":       "an option other than",
		"redis://cache?hunter2%":               "cannot be read",
		"redis://cache:99999":                  "not HOST:PORT",
		"redis://a,b":                          "not HOST:PORT",
		"redis://a?cluster=true&addr=hunter2":  "not HOST:PORT",
		"redis://a?addr=b:1":                   "several servers",
		"redis://a?cluster=hunter2":            "cluster=true or",
		"redis://a?master_name=":               "empty master_name",
		"redis://a/1?cluster=true":             "only database 0",
		"redis://a?cluster=true&master_name=m": "keep only one",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
