package payload

import (
	"bytes"
	"errors"
	"hash/maphash"
	"io"
	"math"
	"slices"
	"strconv"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// A reader gives the tokens of one message. The decoder refuses what is not UTF-8, and halves of surrogate pairs.
type reader struct {
	jsontext.Decoder
	source bytes.Buffer
	// keys holds a hash for each key of the objects that are open.
	keys    []uint64
	scratch []byte
}

var (
	readers = sync.Pool{New: func() any { return new(reader) }}
	keySeed = maphash.MakeSeed()
)

func newReader(data []byte) *reader {
	r, _ := readers.Get().(*reader)
	// The decoder reads a Buffer in place. Duplicates are left to the limits, which also know those that differ in case.
	r.source, r.keys = *bytes.NewBuffer(data), r.keys[:0]
	r.Reset(&r.source, jsontext.AllowDuplicateNames(true))
	return r
}

func (r *reader) release() {
	r.source = bytes.Buffer{}
	r.Reset(&r.source)
	readers.Put(r)
}

// text reads a string. Both of its forms last until the next read.
func (r *reader) text() (quoted, plain []byte, err error) {
	if quoted, err = r.ReadValue(); err == nil {
		r.scratch, err = jsontext.AppendUnquote(r.scratch[:0], quoted)
	}
	return quoted, r.scratch, err
}

// isDocument reports whether a binary message begins with a JSON object or array, which many origins read as they would a text.
func isDocument(data []byte) bool {
	// A lenient decoder takes bytes that are not UTF-8, and stops at the value's end.
	r := newReader(data)
	defer r.release()
	r.Reset(&r.source, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	kind := r.PeekKind()
	return (kind == '{' || kind == '[') && r.SkipValue() == nil
}

// limits bound the nesting of a message, and the keys of each of its objects.
type limits struct{ depth, keys int }

// check reads a message once and builds nothing. It stops at the first fault.
func (l limits) check(data []byte) cause {
	r := newReader(data)
	defer r.release()
	why := l.value(r)
	if why == jsonSyntax && !utf8.Valid(data) {
		return jsonEncoding
	}
	if why == "" {
		if _, err := r.ReadToken(); !errors.Is(err, io.EOF) {
			return jsonTrailing
		}
	}
	return why
}

func (l limits) value(r *reader) cause {
	token, err := r.ReadToken()
	kind := token.Kind()
	switch {
	case err != nil:
		return jsonSyntax
	case kind != '{' && kind != '[':
		return ""
	case r.StackDepth() > l.depth:
		return jsonDepth
	}
	first := len(r.keys)
	for next := r.PeekKind(); next != '}' && next != ']'; next = r.PeekKind() {
		if kind == '{' {
			if why := l.key(r, first); why != "" {
				return why
			}
		}
		if why := l.value(r); why != "" {
			return why
		}
	}
	r.keys = r.keys[:first]
	if _, err := r.ReadToken(); err != nil {
		return jsonSyntax
	}
	return ""
}

// key reads the next key of the object whose hashes begin at first.
func (l limits) key(r *reader, first int) cause {
	if r.PeekKind() != '"' {
		return jsonSyntax
	}
	_, name, err := r.text()
	if err != nil {
		return jsonSyntax
	}
	if bytes.IndexByte(name, 0) >= 0 {
		return jsonEncoding // A parser in C ends the key there.
	}
	hash := foldedHash(name)
	if slices.Contains(r.keys[first:], hash) {
		return jsonDuplicate
	}
	if r.keys = append(r.keys, hash); len(r.keys)-first > l.keys {
		return jsonKeys
	}
	return ""
}

// foldedHash is the same for names that differ only in case, which the decoders of Go and .NET take for one. It overwrites name.
func foldedHash(name []byte) uint64 {
	folded := name[:0]
	for rest := name; len(rest) > 0; {
		letter, size := utf8.DecodeRune(rest)
		least := letter
		for other := unicode.SimpleFold(letter); other != letter; other = unicode.SimpleFold(other) {
			least = min(least, other)
		}
		// The least of a letter's cases is never the longer, so this does not overtake the reading.
		folded, rest = utf8.AppendRune(folded, least), rest[size:]
	}
	return maphash.Bytes(keySeed, folded)
}

// build gives the value of a message that is within the limits.
func build(data []byte) (any, cause) {
	r := newReader(data)
	defer r.release()
	value, err := r.build()
	if errors.Is(err, strconv.ErrRange) {
		return nil, jsonNumber
	} else if err != nil {
		return nil, jsonSyntax
	}
	return value, ""
}

func (r *reader) build() (any, error) {
	token, err := r.ReadToken()
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
	case '"':
		return token.String(), nil
	case '0':
		return number(token.String())
	case 't', 'f':
		return token.Bool(), nil
	case '[':
		list := []any{}
		for r.PeekKind() != ']' {
			item, err := r.build()
			if err != nil {
				return nil, err
			}
			list = append(list, item)
		}
		_, err = r.ReadToken()
		return list, err
	case '{':
		object := map[string]any{}
		for r.PeekKind() != '}' {
			if token, err = r.ReadToken(); err != nil {
				return nil, err
			}
			name := token.String()
			if object[name], err = r.build(); err != nil {
				return nil, err
			}
		}
		_, err = r.ReadToken()
		return object, err
	}
	return nil, nil
}

// number gives an int64 for a whole number however it is spelled, so that 2.0 cannot make a rule err where 2 does not.
func number(text string) (any, error) {
	if whole, err := strconv.ParseInt(text, 10, 64); err == nil {
		return whole, nil
	}
	value, err := strconv.ParseFloat(text, 64)
	if value == math.Trunc(value) && math.Abs(value) < 1<<63 {
		return int64(value), err
	}
	return value, err
}
