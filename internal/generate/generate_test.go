package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	validator "github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/schemas"
)

const root = "../.."

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

func compile(t *testing.T, name string) *validator.Schema {
	t.Helper()
	compiler := validator.NewCompiler()
	compiler.AssertFormat()
	schema, err := compiler.Compile(filepath.Join(root, name))
	must(t, err)
	return schema
}

// validate takes JSON or YAML.
func validate(t *testing.T, schema *validator.Schema, text []byte) error {
	t.Helper()
	var value any
	must(t, yaml.Unmarshal(text, &value))
	return schema.Validate(value)
}

func TestGeneratedFilesAreCurrent(t *testing.T) {
	files, err := generate(root)
	must(t, err)
	for name, want := range files {
		if !bytes.Equal(read(t, filepath.Join(root, name)), want) {
			t.Errorf("%s is out of date; run go generate ./...", name)
		}
	}
	if _, err := withKeyTable([]byte(tableStart)); !errors.Is(err, errNoMarkers) {
		t.Errorf("got %v, want %v", err, errNoMarkers)
	}
}

func TestConfigSchemaAgreesWithTheLoader(t *testing.T) {
	schema := compile(t, "docs/config.schema.json")
	for folder, wantValid := range map[string]bool{"good": true, "bad": false} {
		paths, err := filepath.Glob(filepath.Join(root, "internal/config/testdata", folder, "*.yaml"))
		if must(t, err); len(paths) == 0 {
			t.Fatalf("no %s fixtures", folder)
		}
		for _, path := range paths {
			_, loadErr := config.Load(path)
			if err := validate(t, schema, read(t, path)); (err == nil) != wantValid || (loadErr == nil) != wantValid {
				t.Errorf("%s: the schema says %v, and the loader %v", path, err, loadErr)
			}
		}
	}
	for text, want := range map[string]string{
		"enfrce: ban":                        "'enfrce' not allowed",
		"enforce: true":                      "/enforce",
		"ladder: {ban_for: '60'}":            "/ladder/ban_for",
		"detectors: {scan: {tolerance: 0}}":  "/detectors/scan/tolerance",
		"sites: [{name: '*'}]":               "/sites/0/name",
		"sources: {tail: [{input: {}}]}":     "missing property 'path'",
		"admin: {token: {env: A, file: b}}":  "/admin/token",
		"allow: [192.0.2.1, 'campaign:c1']":  "/allow/1",
		"input: {json_fields: {client: []}}": "/input/json_fields/client",
	} {
		if err := validate(t, schema, []byte(text)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

func TestTheManualsExampleLoads(t *testing.T) {
	t.Setenv("LEVEE_ADMIN_TOKEN", "example")
	example := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindSubmatch(read(t, root+"/docs/config.md"))[1]
	_, err := config.Parse("levee.yaml", example)
	must(t, errors.Join(err, validate(t, compile(t, "docs/config.schema.json"), example)))
}

func TestRecordsMatchTheirSchemas(t *testing.T) {
	keys, err := audit.NewKeys([]byte("0123456789abcdef"))
	must(t, err)
	now := time.Unix(2e9, 1)
	traits := schemas.Traits{Route: "/a/*", Query: schemas.Present, Referer: schemas.Absent, Strangers: true, KnownBefore: now}
	evidence := schemas.Evidence{
		Detector: "flood", Rule: "flood.repeat", Score: 0.5, Reasons: []schemas.Reason{{Feature: "rate", Seen: 9}},
		Routes: []string{"/"}, Statuses: schemas.StatusMix{Success: 1}, Request: schemas.Request{TraceID: "t", User: "alice"},
	}
	for _, subject := range []schemas.Subject{
		schemas.AddressSubject(netip.MustParseAddr("203.0.113.7")), schemas.AddressSubject(netip.MustParseAddr("2001:db8:1::1")),
		schemas.AddressSubject(netip.IPv6Loopback()), schemas.PrefixSubject(netip.MustParsePrefix("10.0.0.0/8")),
		{Kind: schemas.KindUser, ID: "alice"}, {Kind: schemas.KindCampaign, ID: "c1"},
	} {
		decision := schemas.Decision{ID: "d", Subject: subject, Traits: traits, Action: schemas.Ban, Start: now, Expires: now, Evidence: evidence}
		for name, record := range map[string]any{
			"finding":  schemas.Finding{Time: now, Subject: subject, Traits: traits, Warrants: schemas.Ban, Evidence: evidence},
			"decision": decision,
			"audit":    keys.Record(schemas.AuditDecision, &decision),
		} {
			schema := compile(t, "schemas/"+name+".schema.json")
			text, err := json.Marshal(record)
			must(t, errors.Join(err, validate(t, schema, text)))
			for _, change := range [][3]string{
				{`"ban"`, `"block"`, "must be one of"}, {`"rule"`, `"law"`, "missing property 'rule'"}, {`"2033-`, `"May `, "date-time"},
			} {
				err := validate(t, schema, bytes.Replace(text, []byte(change[0]), []byte(change[1]), 1))
				if !strings.Contains(fmt.Sprint(err), change[2]) {
					t.Errorf("%s with %s: got %v, want %s", name, change[1], err, change[2])
				}
			}
		}
	}
}
