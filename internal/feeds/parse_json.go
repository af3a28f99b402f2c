package feeds

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
)

// jsonReader streams, so that its memory does not depend on the document's shape.
// It descends only along the layout's paths, and into one list.
type jsonReader struct {
	*parser
	in *json.Decoder
	// at counts the entries.
	at int
}

// object is what one JSON object held.
type object struct {
	record
	hasAddress, hasList, isMetadata, isNumbered bool
}

// readJSON reads a list of addresses or of objects, an object that holds such a list, or an object on each line.
func (p *parser) readJSON(text string) (err error) {
	p.unit, p.list.Form = "entry", "json"
	p.list.own = strings.HasPrefix(text, jsonHeader)
	r := &jsonReader{parser: p, in: json.NewDecoder(strings.NewReader(text))}
	for r.in.UseNumber(); err == nil && r.in.InputOffset() < int64(len(text)); {
		err = r.readItem(true)
	}
	if _, malformed := errors.AsType[*json.SyntaxError](err); malformed {
		return fmt.Errorf("its JSON is malformed near line %d", 1+strings.Count(text[:r.in.InputOffset()], "\n"))
	} else if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errCutShort
	}
	return err
}

func (r *jsonReader) readItem(top bool) error {
	token, err := r.in.Token()
	var o object
	switch {
	case err != nil:
	case token == json.Delim('[') && top:
		return r.readList()
	case token == json.Delim('{'):
		err = r.readObject(&o, "", top)
	default:
		o.record[addressField], err = r.scalar(token)
	}
	if err != nil || o.hasList || o.isMetadata && !o.hasAddress {
		return err
	}
	if r.at++; o.isNumbered {
		r.numbered, r.numberedIn = r.numbered+1, "its name"
	}
	return r.add(r.at, &o.record)
}

func (r *jsonReader) readList() error {
	for r.in.More() {
		if err := r.readItem(false); err != nil {
			return err
		}
	}
	_, err := r.in.Token()
	return err
}

func (r *jsonReader) readObject(o *object, path string, top bool) error {
	for r.in.More() {
		key, err := r.in.Token()
		if err != nil {
			return err
		}
		value, err := r.in.Token()
		name, _ := key.(string)
		name = path + name
		switch f := r.layout.fieldOf(name); {
		case err != nil:
		case value == json.Delim('{') && r.layout.leadsInto(name):
			err = r.readObject(o, name+".", top)
		case value == json.Delim('[') && f == listField && top && !o.hasAddress:
			o.hasList, err = true, r.readList()
		case f < listField && o.record[f] == "":
			o.hasAddress, r.dated = o.hasAddress || f == addressField, r.dated || f == expiresField
			r.scored = r.scored || f == scoreField
			o.record[f], err = r.scalar(value)
		default:
			// Spamhaus ends its lines with such a one.
			o.isMetadata = o.isMetadata || name == "type" && value == "metadata"
			err = r.pass(value, &o.isNumbered)
		}
		if err != nil {
			return err
		}
	}
	_, err := r.in.Token()
	return err
}

// scalar gives the text of the value that a token begins. It reads past a list or an object, whose text fits no field.
func (r *jsonReader) scalar(token json.Token) (string, error) {
	switch value := token.(type) {
	case nil:
		return "", nil
	case string:
		return strings.TrimSpace(value), nil
	case json.Number:
		return value.String(), nil
	}
	return "?", r.pass(token, new(bool))
}

// pass reads past the value that a token begins, and notes whether it holds what may be a score.
func (r *jsonReader) pass(token json.Token, numbered *bool) (err error) {
	const maxDepth = 32
	for depth := 0; ; {
		switch value := token.(type) {
		case string:
			*numbered = *numbered || r.allBlock() && r.mayBeScore(value)
		case json.Number:
			*numbered = *numbered || r.allBlock() && r.mayBeScore(value.String())
		}
		switch token {
		case json.Delim('{'), json.Delim('['):
			depth++
		case json.Delim('}'), json.Delim(']'):
			depth--
		}
		if depth > maxDepth {
			return fmt.Errorf("its JSON is nested more than %d deep", maxDepth)
		} else if depth == 0 {
			return nil
		}
		if token, err = r.in.Token(); err != nil {
			return err
		}
	}
}
