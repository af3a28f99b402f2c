package format

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/levee/levee/internal/forwarded"
)

const maxVariables = 256

// class is the text that a variable can hold.
type class uint8

const (
	classText     class = iota // anything that escaping lets through
	classWord                  // no spaces
	classAttempts              // "a, b : c", one entry for each upstream tried
	classNumber
	classTime
	classAddress
)

// variable is one variable of a log_format, and the literal text after it.
type variable struct {
	name string
	binding
	class class
	after string
}

// template is a compiled log_format.
type template struct {
	prefix    string
	variables []variable
	unescaped bool // escape=none
	// ip and forwarded are indexes of variables, or -1.
	ip, forwarded int
	// A loose variable has the client's text beside it with no quote between, so its place needs a check.
	looseIP, looseForwarded bool
}

func compileTemplate(source string) (*template, error) {
	text, escape, err := unquoteDirective(strings.TrimSpace(source))
	if err != nil {
		return nil, err
	}
	if escape != "" && escape != "default" && escape != "json" && escape != "none" {
		return nil, fmt.Errorf("unknown escape=%s; nginx has default, json and none", escape)
	}
	t := &template{unescaped: escape == "none"}
	text = strings.NewReplacer("$uri$is_args$args", "$request_uri", "$uri$is_args$query_string", "$request_uri").Replace(text)
	if err := t.split(strings.TrimSpace(text)); err != nil {
		return nil, err
	}
	t.ip, t.forwarded = t.best(fieldIP), t.best(fieldForwarded)
	t.looseIP, t.looseForwarded = t.isLoose(t.ip), t.isLoose(t.forwarded)
	switch {
	case t.ip < 0 && t.forwarded < 0:
		return nil, errors.New("it logs no client: add $remote_addr")
	case t.best(fieldTime) < 0:
		return nil, errors.New("it logs no time: add $time_local, $time_iso8601 or $msec")
	}
	return t, nil
}

// split fills the prefix and the variables.
func (t *template) split(text string) error {
	bindings := nginxVariables.bindings(rankNginx)
	maps.Copy(bindings, leveeVariables().bindings(rankLevee))
	var more bool
	for t.prefix, text, more = strings.Cut(text, "$"); more; {
		var v variable
		if v.name, text = cutVariableName(text); v.name == "" {
			return errors.New(`a "$" is not followed by a variable's name`)
		}
		v.after, text, more = strings.Cut(text, "$")
		v.binding = bindings[v.name]
		v.class = classOf(v)
		if n := len(t.variables) - 1; n >= 0 && t.variables[n].after == "" && !separable(t.variables[n], v) {
			t.variables[n] = variable{after: v.after}
			continue
		}
		if t.variables = append(t.variables, v); len(t.variables) > maxVariables {
			return fmt.Errorf("it has more than %d variables", maxVariables)
		}
	}
	return nil
}

func cutVariableName(s string) (name, rest string) {
	if braced, ok := strings.CutPrefix(s, "{"); ok {
		if name, rest, ok = strings.Cut(braced, "}"); !ok {
			return "", ""
		}
		return strings.ToLower(name), rest
	}
	n := 0
	for n < len(s) && isMethodByte(s[n]) && s[n] != '-' {
		n++
	}
	return strings.ToLower(s[:n]), s[n:]
}

func classOf(v variable) class {
	switch v.name {
	case "remote_addr", "realip_remote_addr":
		return classAddress
	case "time_local", "time_iso8601", "msec":
		return classTime
	case "status", "body_bytes_sent", "bytes_sent", "request_length", "request_time", "remote_port",
		"server_port", "connection", "connection_requests", "pid", "gzip_ratio":
		return classNumber
	case "upstream_addr", "upstream_status", "upstream_response_time", "upstream_connect_time",
		"upstream_header_time", "upstream_response_length", "upstream_bytes_received", "upstream_bytes_sent":
		return classAttempts
	case "host", "server_name", "hostname", "server_addr", "scheme", "request_method", "request_id", "pipe",
		"ssl_protocol", "ssl_cipher", "upstream_cache_status", "proxy_protocol_addr":
		return classWord
	}
	return classText
}

// separable reports whether two variables with nothing between them can be told apart.
func separable(first, second variable) bool {
	return second.field == fieldPath || first.class == classNumber && second.class != classNumber
}

func (t *template) best(f field) int {
	best := -1
	for i, v := range t.variables {
		if v.field == f && (best < 0 || v.rank > t.variables[best].rank) {
			best = i
		}
	}
	return best
}

// isLoose reports whether free text can move variable i. Escaping keeps quotes and tabs out of values,
// so those in the format fence the line into parts that cannot affect each other.
func (t *template) isLoose(i int) bool {
	if i < 0 {
		return false
	}
	fenced := func(v variable) bool { return !t.unescaped && strings.ContainsAny(v.after, "\"\t") }
	isText := func(v variable) bool { return v.class == classText || v.class == classWord && v.after != " " }
	first, last := i, i
	for first > 0 && !fenced(t.variables[first-1]) {
		first--
	}
	for last < len(t.variables)-1 && !fenced(t.variables[last]) {
		last++
	}
	return slices.ContainsFunc(t.variables[first:i], isText) ||
		isText(t.variables[i]) && slices.ContainsFunc(t.variables[i+1:last+1], isText)
}

// unquoteDirective reads a log_format as it stands in nginx.conf, whole or from its strings on.
// Any other text is the format itself.
func unquoteDirective(source string) (text, escape string, err error) {
	directive, whole := strings.CutPrefix(source, "log_format")
	quoted := strings.HasPrefix(source, "'") && strings.HasSuffix(source, "'") ||
		strings.HasSuffix(source, "';") || strings.HasPrefix(source, `"`) && strings.HasSuffix(source, `";`)
	if !whole && !quoted && !strings.HasPrefix(source, "escape=") {
		return strings.ReplaceAll(source, `\t`, "\t"), "", nil
	}
	words, err := configWords(directive)
	if len(words) > 1 && (whole || forwarded.IsHostName(words[0]) && !strings.HasPrefix(source, "'")) {
		words = words[1:] // the format's name
	}
	if len(words) > 0 && strings.HasPrefix(words[0], "escape=") {
		escape, words = strings.TrimPrefix(words[0], "escape="), words[1:]
	}
	return strings.Join(words, ""), escape, err
}

// configWords splits one directive as nginx does.
func configWords(s string) ([]string, error) {
	unescape := strings.NewReplacer(`\"`, `"`, `\'`, `'`, `\\`, `\`, `\t`, "\t", `\r`, "\r", `\n`, "\n")
	var words []string
	for {
		s = strings.TrimSpace(s)
		if s == "" || s[0] == ';' {
			return words, nil
		}
		if s[0] == '#' {
			_, s, _ = strings.Cut(s, "\n")
			continue
		}
		stop, quoted := " \t\r\n;", s[0] == '"' || s[0] == '\''
		if quoted {
			stop, s = s[:1], s[1:]
		}
		end := 0
		for ; end < len(s) && !strings.Contains(stop, s[end:end+1]); end++ {
			if s[end] == '\\' && end+1 < len(s) {
				end++
			}
		}
		words = append(words, unescape.Replace(s[:end]))
		if s = s[end:]; quoted && s == "" {
			return nil, errors.New("a quote is not closed")
		} else if quoted {
			s = s[1:]
		}
	}
}
