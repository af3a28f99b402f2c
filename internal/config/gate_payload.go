package config

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// PayloadKey is where a config has its [GatePayload]. Among [Needs] it asks for the schemas' files without the gate's secrets.
const PayloadKey = "gate.websockets.checks"

const maxSchemaFileBytes = 512 << 10

// GatePayload says what WebSocket messages may hold.
type GatePayload struct {
	Enabled    bool              `yaml:"enabled" doc:"Check messages. Any other key of this section turns that on too, unless this is false."`
	MaxDepth   int               `yaml:"max_depth" min:"1" max:"100" doc:"Nesting of objects and arrays. By default 10."`
	MaxKeys    int               `yaml:"max_keys" min:"1" max:"1000" doc:"Keys of each object. By default 50."`
	PassTexts  []string          `yaml:"pass_texts" doc:"Whole messages that pass unchecked. By default ping and pong."`
	PassBinary bool              `yaml:"pass_binary" doc:"Let binary messages that are not JSON pass unchecked."`
	Schemas    []PayloadSchema   `yaml:"schemas" doc:"JSON Schemas. A message must satisfy all that are for its type."`
	Rules      []PayloadRule     `yaml:"rules" doc:"CEL rules. A message must satisfy all that are for its type."`
	MaxCost    int               `yaml:"max_cost" min:"1" max:"100000" doc:"Work of one rule on one message, in CEL's units. By default 10,000."`
	SDP        PayloadSDP        `yaml:"sdp" doc:"WebRTC's session descriptions."`
	Candidates PayloadCandidates `yaml:"candidates" doc:"ICE candidates, trickled or in a description."`
}

// PayloadSchema is a JSON Schema. Once a config is loaded, JSON holds the text of File,
// so that a file which is spoilt later cannot reach the gate without a reload.
type PayloadSchema struct {
	Name  string   `yaml:"name" format:"name" required:"true" doc:"Given to a client whose message fails."`
	Types []string `yaml:"types" doc:"Only these types of message."`
	File  string   `yaml:"file" format:"path" doc:"File of the schema, read again at each reload."`
	JSON  string   `yaml:"json" doc:"The schema's text, in place of file."`
}

// PayloadRule is a condition on messages.
type PayloadRule struct {
	Name    string   `yaml:"name" format:"name" required:"true" doc:"Given to a client whose message fails."`
	Types   []string `yaml:"types" doc:"Only these types of message."`
	Require string   `yaml:"require" required:"true" doc:"CEL expression that must be true, over message, message_type, message_bytes, site, user, device, tenant and tier."`
}

// PayloadSDP says where session descriptions are, and what they may hold.
type PayloadSDP struct {
	Skip         bool     `yaml:"skip" doc:"Check neither descriptions nor candidates, for messages that are not WebRTC's."`
	Paths        []string `yaml:"paths" doc:"Keys joined by dots, in which * is any key. By default sdp at any of the first three levels."`
	MaxBytes     int      `yaml:"max_bytes" min:"1" max:"1048576" doc:"Size of a description. By default 65,536."`
	MaxLineBytes int      `yaml:"max_line_bytes" min:"1" max:"1048576" doc:"Length of a line or a candidate. By default 4,096."`
	Codecs       []string `yaml:"codecs" doc:"Allowed codecs, such as opus and VP8. Others are cut out. By default those that browsers offer."`
}

// PayloadCandidates says where trickled candidates are, and where any candidate may point.
type PayloadCandidates struct {
	Paths []string `yaml:"paths" doc:"Keys joined by dots, in which * is any key. By default candidate or candidates at any of the first three levels."`
	Allow []string `yaml:"allow" doc:"Networks, and classes that are otherwise denied: loopback, link_local, metadata, multicast, reserved and hostname."`
	Deny  []string `yaml:"deny" doc:"Networks, and classes that are otherwise allowed: public, private and mdns."`
	Ports []Ports  `yaml:"ports" doc:"Allowed ports and ranges. By default 443 and 1024-65535."`
}

// Ports is a port, or a range such as 1024-65535.
type Ports string

// Types gives the types of message that the schemas and rules name.
func (p *GatePayload) Types() (types []string) {
	for i := range p.Schemas {
		types = append(types, p.Schemas[i].Types...)
	}
	for i := range p.Rules {
		types = append(types, p.Rules[i].Types...)
	}
	return types
}

// checkPayload leaves the rules and schemas uncompiled, so that this package's importers need not link CEL. See [Locate].
func (d *decoder) checkPayload(p *GatePayload, routes []string) {
	if d.lines[PayloadKey] > 0 && d.lines[PayloadKey+".enabled"] == 0 {
		p.Enabled = true
	}
	if p.Enabled && len(routes) == 0 {
		d.report("gate.websockets.routes", "is required with checks, since no other WebSocket is read")
	}
	for i := range p.Rules {
		d.checkPayloadTypes(at(PayloadKey+".rules", i), p.Rules[i].Types)
	}
	for i := range p.Schemas {
		s, key := &p.Schemas[i], at(PayloadKey+".schemas", i)
		d.checkPayloadTypes(key, s.Types)
		if d.failed[key+".file"] || d.failed[key+".json"] {
			continue
		}
		if (s.File == "") == (s.JSON == "") {
			d.report(key, "needs exactly one of file and json")
		} else if err := s.read(); err != nil && (d.needs.has(key) || slices.Contains(d.needs, PayloadKey)) {
			d.report(key+".file", "%v", err)
		}
	}
}

func (d *decoder) checkPayloadTypes(key string, types []string) {
	if i := slices.IndexFunc(types, func(name string) bool { return name == "*" || strings.Contains(name, ",") }); i >= 0 {
		d.report(at(key+".types", i), "%.80q is not one type; put a list in [brackets], or leave types out for all", types[i])
	}
}

func (s *PayloadSchema) read() error {
	if s.File == "" {
		return nil
	}
	data, err := readAtMost(s.File, maxSchemaFileBytes)
	if len(data) > maxSchemaFileBytes {
		return fmt.Errorf("%s holds more than %d KiB", s.File, maxSchemaFileBytes>>10)
	}
	if s.JSON = Decoded(data); strings.ContainsRune(s.JSON, '\ufffd') {
		return fmt.Errorf("%s is not valid text; save it as UTF-8", s.File)
	}
	return err
}

// Locate gives problems that were found after loading, and have only a key, their file and line.
func Locate(path string, problems Problems) error {
	d := &decoder{file: path, needs: Needs{}, lines: map[string]int{}, failed: map[string]bool{}}
	if data, err := readAtMost(path, maxFileBytes); err == nil {
		if root := d.document(data); root != nil {
			d.decode(root, reflect.ValueOf(new(Default())).Elem(), "", "")
		}
	}
	d.problems, d.failed = nil, map[string]bool{}
	for _, problem := range problems {
		d.report(problem.Key, "%s", problem.Message)
	}
	return d.failure()
}
