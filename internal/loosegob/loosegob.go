// Package loosegob is gob whose arrays may change their length between releases, as those with an element for each
// counter or feature do. Elements that the reader has no room for are passed over, and those that the writer lacked are zero.
package loosegob

import (
	"encoding"
	"encoding/gob"
	"fmt"
	"io"
	"reflect"
	"strings"
	"sync"
)

// maxLength keeps a damaged length from asking for all memory.
const maxLength = 1 << 12

// Encoder writes each value after the lengths of its arrays.
type Encoder struct{ stream *gob.Encoder }

// NewEncoder is like gob's.
func NewEncoder(to io.Writer) *Encoder { return &Encoder{gob.NewEncoder(to)} }

// Encode writes a value.
func (e *Encoder) Encode(value any) error {
	if err := e.stream.Encode(lengthsOf(reflect.TypeOf(value))); err != nil {
		return err
	}
	return e.stream.Encode(value)
}

// Decoder reads what an Encoder wrote.
type Decoder struct{ stream *gob.Decoder }

// NewDecoder is like gob's.
func NewDecoder(from io.Reader) *Decoder { return &Decoder{gob.NewDecoder(from)} }

// Decode reads the next value into the zero one that a pointer points to.
func (d *Decoder) Decode(into any) error {
	var text string
	if err := d.stream.Decode(&text); err != nil {
		return err
	}
	target := reflect.ValueOf(into).Elem()
	if text == lengthsOf(target.Type()) {
		return d.stream.Decode(into)
	}
	lengths := map[string]int{}
	for line := range strings.Lines(text) {
		var path string
		var length int
		if _, err := fmt.Sscan(line, &path, &length); err != nil || length < 0 {
			return fmt.Errorf("%.80q is not the length of an array", line)
		}
		lengths[path] = length
	}
	stored := reflect.New(resized(target.Type(), ".", func(path string, own int) int {
		if length, known := lengths[path]; known && length <= maxLength {
			return length
		}
		return own
	}))
	if stored.Type().Elem() == target.Type() {
		return d.stream.Decode(into)
	}
	if err := d.stream.Decode(stored.Interface()); err != nil {
		return err
	}
	fill(target, stored.Elem())
	return nil
}

// described holds what lengthsOf has given, by type.
var described sync.Map

// Types lists those that this process has written or read. Tests compare them with those of earlier releases.
func Types() (types []reflect.Type) {
	for t := range described.Range {
		types = append(types, t.(reflect.Type))
	}
	return types
}

// lengthsOf has a line with the path and the length of each array.
func lengthsOf(t reflect.Type) string {
	if text, ok := described.Load(t); ok {
		return text.(string)
	}
	var text strings.Builder
	resized(t, ".", func(path string, own int) int {
		fmt.Fprintln(&text, path, own)
		return own
	})
	described.Store(t, text.String())
	return text.String()
}

// resized gives a type that gob takes for t with other lengths, or t itself if they are the same. t must not hold itself.
func resized(t reflect.Type, path string, length func(path string, own int) int) reflect.Type {
	if p := reflect.PointerTo(t); p.Implements(reflect.TypeFor[gob.GobEncoder]()) || p.Implements(reflect.TypeFor[encoding.BinaryMarshaler]()) {
		return t
	}
	switch t.Kind() {
	case reflect.Array:
		if n, element := length(path, t.Len()), resized(t.Elem(), path+"[]", length); n != t.Len() || element != t.Elem() {
			return reflect.ArrayOf(n, element)
		}
	case reflect.Slice:
		if element := resized(t.Elem(), path+"[]", length); element != t.Elem() {
			return reflect.SliceOf(element)
		}
	case reflect.Map:
		if element := resized(t.Elem(), path+"[]", length); element != t.Elem() {
			return reflect.MapOf(t.Key(), element)
		}
	case reflect.Pointer:
		if element := resized(t.Elem(), path, length); element != t.Elem() {
			return reflect.PointerTo(element)
		}
	case reflect.Struct:
		var fields []reflect.StructField
		changed := false
		for field := range t.Fields() {
			if field.IsExported() {
				inner := resized(field.Type, path+"."+field.Name, length)
				fields, changed = append(fields, reflect.StructField{Name: field.Name, Type: inner}), changed || inner != field.Type
			}
		}
		if changed {
			return reflect.StructOf(fields)
		}
	}
	return t
}

// fill copies a value of a resized type.
func fill(to, from reflect.Value) {
	switch kind := to.Kind(); {
	case to.Type() == from.Type():
		to.Set(from)
	case from.IsZero():
	case kind == reflect.Pointer:
		to.Set(reflect.New(to.Type().Elem()))
		fill(to.Elem(), from.Elem())
	case kind == reflect.Struct:
		for field, value := range from.Fields() {
			fill(to.FieldByName(field.Name), value)
		}
	case kind == reflect.Map:
		to.Set(reflect.MakeMapWithSize(to.Type(), from.Len()))
		for key, value := range from.Seq2() {
			element := reflect.New(to.Type().Elem()).Elem()
			fill(element, value)
			to.SetMapIndex(key, element)
		}
	default:
		if kind == reflect.Slice {
			to.Set(reflect.MakeSlice(to.Type(), from.Len(), from.Len()))
		}
		for i := range min(to.Len(), from.Len()) {
			fill(to.Index(i), from.Index(i))
		}
	}
}
