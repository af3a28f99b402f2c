package config

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// MaxPolicyBytes bounds the text of a policy that is sent to a running levee, since a fleet carries it in one record.
const MaxPolicyBytes = 256 << 10

var errPolicyTooLarge = fmt.Errorf("a policy's file is at most %d KiB; put longer lists in the config file", MaxPolicyBytes>>10)

// ReadPolicy gives the text of a policy's file in UTF-8, for [Config.ParsePolicy].
func ReadPolicy(path string) (string, error) {
	data, err := readAtMost(path, maxFileBytes)
	if err != nil {
		return "", fmt.Errorf("read the policy: %w", err)
	}
	text := PlainText(data)
	if len(text) > MaxPolicyBytes {
		return "", fmt.Errorf("%s: %w", path, errPolicyTooLarge)
	}
	return text, nil
}

// ParsePolicy gives the settings' policy with the keys that a text names replaced, a list as a whole.
// The text may be a whole config. Its other keys are then named as ignored, and no secret or path in them is looked at.
func (c *Config) ParsePolicy(name, text string) (p *Policy, ignored []string, err error) {
	if len(text) > MaxPolicyBytes {
		return nil, nil, errPolicyTooLarge
	}
	d := &decoder{file: name, lines: map[string]int{}, failed: map[string]bool{}}
	own := c.Policy()
	d.skips = func(section, key string) bool {
		skipped := section == "" && key != "version" && !slices.Contains(keysOf(reflect.TypeFor[Policy]()), key) ||
			section == "gate" && !slices.Contains(keysOf(reflect.TypeFor[PolicyGate]()), key)
		if skipped {
			ignored = append(ignored, join(section, key))
		}
		return skipped
	}
	read := Config{Enforce: own.Enforce, Detectors: own.Detectors, Ladder: own.Ladder}
	if root := d.document([]byte(text)); root != nil && d.knownVersion(root) {
		d.decode(root, reflect.ValueOf(&read).Elem(), "", "")
	}
	if !d.exhausted() {
		d.checkPolicy(&read, c)
	}
	if err := d.failure(); err != nil {
		return nil, nil, err
	}
	p = read.Policy()
	if d.lines["sites"] == 0 {
		p.Sites = own.Sites
	}
	if d.lines["allow"] == 0 {
		p.Allow = own.Allow
	}
	if d.lines["gate.quotas"] == 0 {
		p.Gate = own.Gate
	}
	return p, ignored, nil
}

func (d *decoder) checkPolicy(read, running *Config) {
	for i, site := range read.Sites {
		if site.Name != "" && running.lacksSite(site.Name) {
			d.report(at("sites", i)+".name", "no site is named %.80q; a new one needs the config file and a restart", site.Name)
		}
	}
	d.checkAllow(read.Allow)
	d.checkSites(read.Sites)
	d.checkLadder(read.Ladder)
	d.checkQuotas(read.Gate.Quotas, running.Sites)
	keys := keysOf(reflect.TypeFor[Policy]())
	if len(d.problems) == 0 && !slices.ContainsFunc(keys, func(key string) bool { return d.lines[key] > 0 }) {
		d.reportAt(0, "", "it has none of a policy's keys: %s", strings.Join(keys, ", "))
	}
}

// YAML writes the policy as a file that [Config.ParsePolicy] reads.
func (p *Policy) YAML() string {
	var text strings.Builder
	var write func(section reflect.Value, indent string)
	write = func(section reflect.Value, indent string) {
		for field, value := range section.Fields() {
			switch text.WriteString(indent + field.Tag.Get("yaml") + ":"); {
			case value.Kind() == reflect.Slice && value.Len() > 0:
				text.WriteString("\n")
				for _, item := range value.Seq2() {
					text.WriteString(indent + "  - " + flowText(item) + "\n")
				}
			case isSection(value.Type()):
				text.WriteString("\n")
				write(value, indent+"  ")
			default:
				text.WriteString(" " + flowText(value) + "\n")
			}
		}
	}
	write(reflect.ValueOf(*p), "")
	return text.String()
}

var plainWord = regexp.MustCompile(`^[A-Za-z0-9/][A-Za-z0-9_./-]*$`)

// flowText writes a value as YAML on one line, without a section's unset keys.
func flowText(value reflect.Value) string {
	var parts []string
	switch length, isLength := reflect.TypeAssert[time.Duration](value); {
	case isLength:
		return FormatDuration(length)
	case value.CanFloat():
		return strconv.FormatFloat(value.Float(), 'f', -1, 64)
	case value.Kind() == reflect.Slice:
		for _, item := range value.Seq2() {
			parts = append(parts, flowText(item))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case isSection(value.Type()):
		for field, inner := range value.Fields() {
			if text := flowText(inner); !inner.IsZero() && text != "[]" && text != "{}" {
				parts = append(parts, field.Tag.Get("yaml")+": "+text)
			}
		}
		return "{" + strings.Join(parts, ", ") + "}"
	}
	text := fmt.Sprint(value)
	if !plainWord.MatchString(text) || strings.EqualFold(text, "null") {
		return strconv.Quote(text)
	}
	return text
}
