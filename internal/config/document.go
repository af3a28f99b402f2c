package config

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"sort"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/levee/levee/internal/compat"
)

const byteOrderMark = "\ufeff"

var (
	syntaxPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)
	// Text pasted from a web page has no-break spaces where YAML needs plain ones.
	separators = regexp.MustCompile(`(?m)(^|[:,-])[ \x{a0}]+`)
	// YAML refuses tabs on some lines that hold nothing.
	emptyLineTabs = regexp.MustCompile(`(?m)^[ \t]+(#|$)`)
)

// document gives the file's top node, or nil if it has none or cannot be parsed.
func (d *decoder) document(data []byte) *yaml.Node {
	if len(data) > maxFileBytes {
		d.reportAt(0, "", "the file is larger than %d MiB", maxFileBytes>>20)
		return nil
	}
	text := PlainText(data)
	documents, err := parseYAML(text)
	if err != nil {
		d.syntaxError(text)
		return nil
	}
	if len(documents) == 0 {
		return nil
	}
	if len(documents) > 1 {
		d.reportAt(documents[1].Line, "", "a second YAML document begins here; remove the --- before it")
	}
	if deep := tooDeep(documents[0], maxDepth); deep != nil {
		d.reportAt(deep.Line, "", "nested more than %d deep", maxDepth)
		return nil
	}
	return documents[0]
}

// Decoded gives a file's text, whether it was saved as UTF-8 or UTF-16. Bytes that are neither become U+FFFD.
func Decoded(data []byte) string {
	assumed := unicode.UTF8
	switch bytes.IndexByte(data[:min(len(data), 2)], 0) {
	case 0:
		assumed = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	case 1:
		assumed = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	}
	if decoded, _, err := transform.Bytes(unicode.BOMOverride(assumed.NewDecoder()), data); err == nil {
		data = decoded
	}
	return strings.ToValidUTF8(string(data), "\ufffd")
}

// PlainText undoes what editors do to a file, and keeps every line and column in its place. Only comments may hold U+FFFD.
func PlainText(data []byte) string {
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n", byteOrderMark, "").Replace(strings.TrimSuffix(Decoded(data), "\x1a"))
	text = separators.ReplaceAllStringFunc(text, func(spaces string) string { return strings.ReplaceAll(spaces, "\u00a0", " ") })
	return emptyLineTabs.ReplaceAllStringFunc(text, func(start string) string { return strings.ReplaceAll(start, "\t", " ") })
}

// parseYAML gives the first two documents that are not empty.
func parseYAML(text string) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	for stream := yaml.NewDecoder(strings.NewReader(text)); len(documents) < 2; {
		var document yaml.Node
		if err := stream.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if len(document.Content) > 0 && !isNull(document.Content[0]) {
			documents = append(documents, document.Content[0])
		}
	}
	return documents, nil
}

// syntaxError reports the first line by which the text fails as the whole does.
// The parser itself names the start of the enclosing block, or no line at all.
func (d *decoder) syntaxError(text string) {
	lines := strings.SplitAfter(text, "\n")
	failure := func(count int) string {
		// The blank line keeps the error the same for every count: the parser treats a block on line 1 differently.
		if _, err := parseYAML("\n" + strings.Join(lines[:count], "")); err != nil {
			return err.Error()
		}
		return ""
	}
	whole := failure(len(lines))
	index := sort.Search(len(lines)-1, func(i int) bool { return failure(i+1) == whole })
	line, message := lines[index], syntaxPrefix.ReplaceAllString(whole, "")
	indent := line[:len(line)-len(strings.TrimLeft(line, " \t-"))]
	switch {
	case strings.Contains(indent, "\t"):
		message = "YAML is indented with spaces, and this line has a tab"
	case strings.HasPrefix(line, "```"):
		message = "remove the ``` lines that came with the pasted text"
	case strings.HasPrefix(message, "unknown anchor"):
		// The parser quotes the name, which may be a secret that begins with a star.
		message = "an alias has no anchor; put a value that begins with * in quotes"
	case strings.Contains(message, "alphabetic or numeric"):
		message = "put a value that begins with * or & in quotes"
	case strings.Contains(message, "escape"), strings.Contains(message, "hexdecimal"):
		message += "; put a value with backslashes in single quotes"
	case strings.Contains(message, "end of stream"):
		message = "a quote is never closed"
	case strings.Contains(message, "expected key"), strings.Contains(message, "mapping values"), strings.Contains(message, "expected '-'"):
		message += "; check the indentation and quotes of this line and the one before"
	}
	d.reportAt(index+1, "", "bad YAML: %s", message)
}

func tooDeep(node *yaml.Node, room int) *yaml.Node {
	if room < 0 {
		return node
	}
	for _, child := range node.Content {
		if deep := tooDeep(child, room-1); deep != nil {
			return deep
		}
	}
	return nil
}

// knownVersion refuses a newer file outright, because its other keys would only add misleading problems.
func (d *decoder) knownVersion(root *yaml.Node) bool {
	for i := 0; root.Kind == yaml.MappingNode && i < len(root.Content); i += 2 {
		key, value := root.Content[i], follow(root.Content[i+1])
		if key.Value != "version" {
			continue
		}
		if version, err := parseInteger(value.Value); err == nil && version > compat.Config.Reads() {
			d.reportAt(key.Line, "version", "this file is version %d, and this levee reads version %d; upgrade levee", version, compat.Config.Reads())
			return false
		}
	}
	return true
}

func follow(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }
