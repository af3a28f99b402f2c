package compat

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
)

// KeepAdditions takes the old and the next JSON object of a T, and gives the next with what a later release had
// added to the old: the keys at the top, and those in each object that this release has not changed.
func KeepAdditions[T any](old, next []byte) []byte {
	var value T
	if json.Unmarshal(withoutBOM(old), &value) != nil {
		return next
	}
	encoded, _ := json.Marshal(&value) // What cannot be encoded is no object below.
	whole, known := objectIn(old), objectIn(encoded)
	if whole == nil || known == nil || reflect.DeepEqual(whole, known) {
		return next
	}
	merged := objectIn(next)
	if merged == nil {
		return next
	}
	found := originals{}
	found.note("", known, whole)
	for key, inner := range merged {
		merged[key] = found.restore("."+key, inner)
	}
	for key, inner := range whole {
		if !hasKey(known, key) && !hasKey(merged, key) {
			merged[key] = inner
		}
	}
	return []byte(canonical(merged))
}

// originals holds the old objects by their path and by what this release knows of them.
type originals map[[2]string]any

func (o originals) note(path string, known, whole any) {
	if reflect.DeepEqual(known, whole) {
		return
	}
	switch known := known.(type) {
	case map[string]any:
		if whole, ok := whole.(map[string]any); ok {
			o[[2]string{path, canonical(known)}] = whole
			for key, inner := range known {
				o.note(path+"."+key, inner, whole[key])
			}
		}
	case []any:
		if whole, ok := whole.([]any); ok {
			for i := range min(len(known), len(whole)) {
				o.note(path, known[i], whole[i])
			}
		}
	}
}

func (o originals) restore(path string, value any) any {
	switch value := value.(type) {
	case map[string]any:
		if whole, unchanged := o[[2]string{path, canonical(value)}]; unchanged {
			return whole
		}
		for key, inner := range value {
			value[key] = o.restore(path+"."+key, inner)
		}
	case []any:
		for i := range value {
			value[i] = o.restore(path, value[i])
		}
	}
	return value
}

// hasKey ignores case, as decoding does.
func hasKey(object map[string]any, key string) bool {
	for other := range object {
		if strings.EqualFold(key, other) {
			return true
		}
	}
	return false
}

func objectIn(data []byte) (object map[string]any) {
	decoder := json.NewDecoder(bytes.NewReader(withoutBOM(data)))
	if decoder.UseNumber(); decoder.Decode(&object) != nil {
		return nil
	}
	return object
}

func canonical(decoded any) string {
	text, _ := json.Marshal(decoded) // It came from JSON.
	return string(text)
}
