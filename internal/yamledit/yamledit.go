// Package yamledit changes values in a YAML file, and leaves every other byte as it was.
// Encoding a parsed tree again would keep the comments, but not the blank lines, indents and quotes.
package yamledit

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/levee/levee/internal/config"
)

const byteOrderMark = "\ufeff"

// token is a value that takes part of one line: an empty collection, a quoted or plain scalar, or an alias.
var token = regexp.MustCompile(`^(\[ *\]|\{ *\}|"[^"]*"|'[^']*'|[^\s,\]}]+)`)

// Document is a file's text.
type Document struct {
	mark, newline string
	// lines keep their endings.
	lines []string
}

// New takes a file in UTF-8 or a one-byte encoding.
func New(data []byte) (*Document, error) {
	if bytes.IndexByte(data, 0) >= 0 || bytes.Count(data, []byte("\r")) > bytes.Count(data, []byte("\r\n")) {
		return nil, errors.New("it is in UTF-16, or its lines end in CR alone; save it as UTF-8 with LF or CRLF")
	}
	text, marked := strings.CutPrefix(string(data), byteOrderMark)
	d := &Document{newline: "\n", lines: slices.Collect(strings.Lines(text))}
	if marked {
		d.mark = byteOrderMark
	}
	if strings.Contains(text, "\r\n") {
		d.newline = "\r\n"
	}
	return d, nil
}

// Bytes gives the file.
func (d *Document) Bytes() []byte { return []byte(d.mark + strings.Join(d.lines, "")) }

// Note puts a comment in place of the one that begins in the same way, or else at the end.
func (d *Document) Note(beginning, rest string) {
	at := slices.IndexFunc(d.lines, func(line string) bool { return strings.HasPrefix(line, "# "+beginning) })
	if at < 0 {
		at = len(d.lines)
	} else {
		d.lines = slices.Delete(d.lines, at, at+1)
	}
	d.insert(at, 0, "# "+beginning+rest)
}

// Set replaces the scalar at a path of keys and indexes, or adds a value and the sections around it.
// The index of a list's end appends.
func (d *Document) Set(value any, path ...any) error {
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(config.PlainText(d.Bytes())), &document); err != nil {
		return fmt.Errorf("read the YAML: %w", err)
	}
	if len(document.Content) == 0 || document.Content[0].Tag == "!!null" {
		return d.addLines(len(d.lines), 0, nested(value, path))
	}
	at := place{node: document.Content[0]}
	for ; len(path) > 0; path = path[1:] {
		child, found := at.child(path[0])
		if !found {
			return d.add(at, value, path)
		}
		at = child
	}
	if at.node.Kind != yaml.ScalarNode && at.node.Kind != yaml.AliasNode || at.node.Anchor != "" {
		return fmt.Errorf("line %d has an anchor or several values, where one is to be set", at.node.Line)
	}
	return d.replace(at.node, value)
}

// place is a node with its key, if it has one.
type place struct {
	node, key *yaml.Node
	inFlow    bool
}

func (p place) child(step any) (place, bool) {
	inFlow := p.node.Style&yaml.FlowStyle != 0
	if index, isIndex := step.(int); isIndex {
		if p.node.Kind != yaml.SequenceNode || index >= len(p.node.Content) {
			return p, false
		}
		return place{node: p.node.Content[index], inFlow: inFlow}, true
	}
	for i := 0; p.node.Kind == yaml.MappingNode && i < len(p.node.Content); i += 2 {
		if p.node.Content[i].Value == step {
			return place{p.node.Content[i+1], p.node.Content[i], inFlow}, true
		}
	}
	return p, false
}

func nested(value any, path []any) any {
	for _, step := range slices.Backward(path) {
		if key, isKey := step.(string); isKey {
			value = map[string]any{key: value}
		} else {
			value = []any{value}
		}
	}
	return value
}

func (d *Document) add(at place, value any, path []any) error {
	node, fresh := at.node, nested(value, path)
	_, isKey := path[0].(string)
	empty := node.Tag == "!!null" || node.Kind != yaml.AliasNode && node.Kind != yaml.ScalarNode && len(node.Content) == 0
	switch {
	case node.Kind == yaml.AliasNode && isKey && len(path) == 1:
		text, err := render(fresh, yaml.FlowStyle)
		if err == nil {
			d.rewrite(node, func(alias string) string { return "{<<: " + alias + ", " + text[1:] })
		}
		return err
	case empty && (at.inFlow || at.key == nil):
		return d.replace(node, fresh)
	case empty:
		if node.Kind != yaml.ScalarNode || node.Value != "" {
			line, column := d.position(node)
			before := strings.TrimRight(d.lines[line][:column], " ")
			d.lines[line] = before + d.lines[line][column+len(token.FindString(d.lines[line][column:])):]
		}
		return d.addLines(max(at.key.Line, min(node.Line, len(d.lines))), at.key.Column+1, fresh)
	case isKey != (node.Kind == yaml.MappingNode) || node.Kind == yaml.AliasNode || node.Kind == yaml.ScalarNode:
		return fmt.Errorf("line %d has an alias or a single item, where a section or a list is to be added to", node.Line)
	case node.Style&yaml.FlowStyle != 0:
		text, err := render(fresh, yaml.FlowStyle)
		if err != nil {
			return err
		}
		line, column := d.position(node.Content[0])
		d.lines[line] = d.lines[line][:column] + text[1:len(text)-1] + ", " + d.lines[line][column:]
		return nil
	}
	last, indent := node.Content[len(node.Content)-1], node.Content[0].Column-1
	if isKey {
		last = node.Content[len(node.Content)-2]
	} else {
		indent = d.dashColumn(last)
	}
	return d.addLines(d.endOf(last.Line, indent, isKey), indent, fresh)
}

// position gives a node's line and byte, both from 0.
func (d *Document) position(node *yaml.Node) (line, column int) {
	line = min(node.Line, len(d.lines)) - 1
	runes := 0
	for column = range d.lines[line] {
		if runes++; runes == node.Column {
			return line, column
		}
	}
	return line, len(d.lines[line])
}

// replace puts a value where a token was.
func (d *Document) replace(node *yaml.Node, value any) error {
	text, err := render(value, yaml.FlowStyle)
	if err == nil {
		d.rewrite(node, func(string) string { return text })
	}
	return err
}

func (d *Document) rewrite(node *yaml.Node, change func(token string) string) {
	line, column := d.position(node)
	old := token.FindString(d.lines[line][column:])
	d.lines[line] = d.lines[line][:column] + change(old) + d.lines[line][column+len(old):]
}

// dashColumn finds the dash of a list's item, which may be on a line above it.
func (d *Document) dashColumn(item *yaml.Node) int {
	for _, line := range slices.Backward(d.lines[:item.Line]) {
		if text := strings.TrimLeft(line, " "); strings.HasPrefix(text, "-") {
			return len(line) - len(text)
		}
	}
	return 0
}

// endOf counts the lines up to the end of the entry that begins on a line. A key's list may have the key's own indent.
func (d *Document) endOf(start, indent int, isKey bool) int {
	end := start
	for i := start; i < len(d.lines); i++ {
		text := strings.TrimLeft(d.lines[i], " ")
		depth, word := len(d.lines[i])-len(text), strings.TrimSpace(text)
		switch {
		case word == "" || word[0] == '#':
		case depth > indent || word[0] == ']' || word[0] == '}' || isKey && depth == indent && (word == "-" || strings.HasPrefix(word, "- ")):
			end = i + 1
		default:
			return end
		}
	}
	return end
}

func (d *Document) addLines(at, indent int, value any) error {
	text, err := render(value, 0)
	d.insert(at, indent, text)
	return err
}

func (d *Document) insert(at, indent int, text string) {
	if at > 0 && !strings.HasSuffix(d.lines[at-1], "\n") {
		d.lines[at-1] += d.newline
	}
	for line := range strings.SplitSeq(text, "\n") {
		d.lines = slices.Insert(d.lines, at, strings.Repeat(" ", indent)+line+d.newline)
		at++
	}
}

func render(value any, style yaml.Style) (string, error) {
	var node yaml.Node
	if err := node.Encode(value); err != nil {
		return "", fmt.Errorf("write the YAML: %w", err)
	}
	if node.Kind != yaml.ScalarNode {
		node.Style |= style
	}
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(&node), encoder.Close())
	return strings.TrimSuffix(text.String(), "\n"), err
}
