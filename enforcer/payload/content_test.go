package payload_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/levee/levee/enforcer"
	"github.com/levee/levee/enforcer/payload"
)

func ruleOf(expression string) payload.Options {
	return payload.Options{Rules: []payload.Rule{{Name: "r", Require: expression}}}
}

func schemaOf(text string) payload.Options {
	return payload.Options{Schemas: []payload.Schema{{Name: "s", JSON: text}}}
}

func TestRules(t *testing.T) {
	zeros := func(n int) string { return "[" + strings.Repeat("0,", n-1) + "0]" }
	for _, c := range []struct{ rule, message, want string }{
		{`message.room.startsWith(tenant + "/")`, `{"room":"acme/1"}`, "pass"},
		{`message.room.startsWith(tenant + "/")`, `{"room":"other/1"}`, "refuse rule: r"},
		{`[site, user, device, tier, message_type] == ["shop", "u", "d", "gold", "join"] && message_bytes == 2`, `{}`, "pass"},
		{`message.room == "a"`, `{"secret":1}`, "drop rule_error: r"},
		{`message.room.size() < 9`, `{"room":7}`, "drop rule_error: r"},
		{`message.ok`, `{"ok":"true"}`, "drop rule_error: r"},
		{`message.ok`, `{"ok":true}`, "pass"},
		{`message.?room.orValue("").lowerAscii() == "" && message.to == null`, `{"to":null}`, "pass"},
		{`message.n + 1 == 3`, `{"n":2.0}`, "pass"},
		{`message.n < 3 && message.n > 2.25`, `{"n":2.5}`, "pass"},
		{`message.id != 9007199254740993`, `{"id":9007199254740992}`, "pass"},
		{`true`, `{"n":1e999}`, "refuse json_number"},
		{`message.all(a, a == 0)`, zeros(500), "pass"},
		{`message.all(a, message.all(b, a == b))`, zeros(500), "drop rule_cost: r"},
		{`message.all(a, a in message)`, zeros(500), "drop rule_cost: r"},
		{`message.l.all(a, message.x == message.y)`, `{"l":` + zeros(100) + `,"x":[` + zeros(500) + `],"y":[` + zeros(500) + `]}`, "drop rule_cost: r"},
		{`message.l.all(a, size(message.s) > 0)`, `{"l":` + zeros(100) + `,"s":"` + strings.Repeat("x", 60_000) + `"}`, "drop rule_cost: r"},
		{`!message.s.contains("m=video") && size(message.s) < 65536`, `{"s":"` + strings.Repeat("x", 65_000) + `"}`, "pass"},
	} {
		m := enforcer.Message{Type: "join", Data: []byte(c.message), Site: "shop", User: "u", Device: "d", Tenant: "acme", Tier: "gold"}
		if got, _ := outcome(t, checker(t, ruleOf(c.rule)), m); got != c.want {
			t.Errorf("%s on %.80s: got %q, want %q", c.rule, c.message, got, c.want)
		}
	}
}

func TestWhatIsBlamelessHidesNoOffence(t *testing.T) {
	c := checker(t, payload.Options{Rules: []payload.Rule{{Name: "errs", Require: "message.a"}, {Name: "breaks", Require: "!has(message.b)"}}})
	expect(t, c, `{"b":1}`, "refuse rule: breaks")
	expect(t, c, `{"a":true,"b":1,"candidate":`+quote(candidateAt("127.0.0.1", "5000"))+`}`, "refuse rule: breaks")
	// Nor does a message that could be mended get past a rule that errs.
	expect(t, c, offerOf(call+"a="+candidateAt("127.0.0.1", "5000")), "drop rule_error: errs")
}

func TestRareCodecsAndAnnotationsAreNoMistakes(t *testing.T) {
	options := schemaOf(`{"$comment":"c","title":"t","description":"d","default":1,"examples":[1],"format":"uri","const":null,"x-note":1,"dependencies":{"a":["b"]}}`)
	options.SDP.Codecs = strings.Fields("G729 G7221 G726-32 VP7 H263 H266 AMR AMR-WB EVS speex lyra L24 BV16 SILK AAC GSM MP4V-ES rtx red CN")
	if _, err := payload.New(options); err != nil {
		t.Error(err)
	}
}

func TestSchemasAndRulesGoByType(t *testing.T) {
	c := checker(t, payload.Options{
		Schemas: []payload.Schema{
			{Name: "all", JSON: `{"type":"object"}`},
			{Name: "join", Types: []string{"join"}, JSON: `{"required":["room"],"properties":{"room":{"$ref":"#/$defs/a~1b"},"seats":{"type":"integer","maximum":9}},
				"$defs":{"a/b":{"type":"string","maxLength":3}}}`},
		},
		Rules: []payload.Rule{{Name: "never", Types: []string{"kick"}, Require: "false"}},
	})
	for _, row := range [][3]string{
		{"join", `{"room":"abc","seats":2.0}`, "pass"},
		{"join", `{"room":"abcd"}`, "refuse schema: join"},
		{"join", `{"room":"a","seats":10}`, "refuse schema: join"},
		{"join", `{"room":null}`, "refuse schema: join"},
		{"join", `{}`, "refuse schema: join"},
		{"leave", `{}`, "pass"},
		{"", `null`, "refuse schema: all"},
		{"kick", `{}`, "refuse rule: never"},
	} {
		if got, _ := outcome(t, c, enforcer.Message{Type: row[0], Data: []byte(row[1])}); got != row[2] {
			t.Errorf("%s %s: got %q, want %q", row[0], row[1], got, row[2])
		}
	}
	c = checker(t, schemaOf(`{"$schema":"http://json-schema.org/draft-07/schema","items":[{"$ref":"#/definitions/n"}],"definitions":{"n":{"enum":[1,2]}}}`))
	expect(t, c, `[2,"x"]`, "pass")
	expect(t, c, `[3]`, "refuse schema: s")
}

func TestMistakesAreNamed(t *testing.T) {
	beside := filepath.Join(t.TempDir(), "other.json")
	if err := os.WriteFile(beside, []byte(`{}`), 0o600); err != nil {
		t.Fatal(err)
	}
	var doubling strings.Builder
	for i := range 40 {
		fmt.Fprintf(&doubling, `"d%d":{"allOf":[{"$ref":"#/$defs/d%[2]d"},{"$ref":"#/$defs/d%[2]d"}]},`, i, i+1)
	}
	for want, options := range map[string]payload.Options{
		`rules[0].require: rule "r", at 2:3: undeclared reference to 'usr'`: ruleOf("true &&\n  usr == ''"),
		`rule "r", at 1:6: found no matching overload`:                      ruleOf("user > 3"),
		`rule "r", at 1:8: Syntax error`:                                    ruleOf("user =="),
		`rule "r" gives string, and must give true or false`:                ruleOf("user"),
		`invalid matches argument`:                                          ruleOf("user.matches('(')"),
		`size exceeds limit`:                                                ruleOf(strings.Repeat("true && ", 600) + "true"),
		`rules[1].name: needs a name`:                                       {Rules: []payload.Rule{{Name: "a", Require: "true"}, {Name: "a", Require: "true"}}},
		`rules: has more than 64`:                                           {Rules: make([]payload.Rule, 65)},
		`schemas[0]: schema "s": is not JSON: line 2`:                       schemaOf("{\n\"type\":}"),
		`duplicate object member`:                                           schemaOf(`{"type":"object","type":"array"}`),
		`#/properties/a: "strnig" is not a type`:                            schemaOf(`{"properties":{"a":{"type":"strnig"}}}`),
		`#: "requird" is no keyword of JSON Schema; did you mean required?`: schemaOf(`{"requird":["a"]}`),
		`did you mean maxLength?`:                                           schemaOf(`{"x-note":1,"properties":{"a":{"maxlength":1}}}`),
		`keys go under properties`:                                          schemaOf(`{"nickname":{"type":"string"}}`),
		`required has a JSON string in place of a list`:                     schemaOf(`{"items":{"required":"room"}}`),
		`properties has a JSON string in place of an object`:                schemaOf(`{"properties":{"room":"string"}}`),
		`sdp.codecs[0]: "opsu" is no known codec; did you mean opus?`:       {SDP: payload.SDP{Codecs: []string{"opsu"}}},
		`#/allOf/0 is null`:                                                 schemaOf(`{"allOf":[null]}`),
		`"other.json" is no part of this schema`:                            schemaOf(`{"$ref":"other.json"}`),
		`other files and URLs are never read`:                               schemaOf(`{"$ref":` + quote("file://"+beside) + `}`),
		`"#" leads back to itself`:                                          schemaOf(`{"anyOf":[{"$ref":"#"}]}`),
		`"#a" leads back to itself`:                                         schemaOf(`{"items":{"$anchor":"a","items":{"$ref":"#a"}}}`),
		`$dynamicRef`:                                                       schemaOf(`{"$dynamicAnchor":"a","not":{"$dynamicRef":"#a"}}`),
		`more than 2000 parts`:                                              schemaOf(`{"$ref":"#/$defs/d0","$defs":{` + doubling.String() + `"d40":{}}}`),
		`must name draft 2020-12`:                                           schemaOf(`{"$schema":"http://json-schema.org/draft-04/schema#"}`),
		`pattern: error parsing regexp`:                                     schemaOf(`{"pattern":"(?=a)"}`),
		`max_depth: -1 is not between 1 and 100`:                            {MaxDepth: -1},
		`sdp.paths[0]: "$.sdp" is not a path`:                               {SDP: payload.SDP{Paths: []string{"$.sdp"}}},
		`sdp.codecs[0]: "video/VP8" is not one codec`:                       {SDP: payload.SDP{Codecs: []string{"video/VP8"}}},
		`candidates.deny[0]: "lan" is neither`:                              {Candidates: payload.Candidates{Deny: []string{"lan"}}},
		`private is both allowed and denied`:                                {Candidates: payload.Candidates{Allow: []string{"private"}, Deny: []string{"Private"}}},
		`candidates.ports[1]: "9-1" is neither`:                             {Candidates: payload.Candidates{Ports: []string{"1 - 9", "9-1"}}},
	} {
		if _, err := payload.New(options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
