package feeds

import (
	"cmp"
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
	// complaint is the key among the errorNames of an object outside any list.
	complaint string
}

// object is what one JSON object held.
type object struct {
	record
	hasAddress, hasList, isMetadata, isNumbered bool
	// rating and complaint are its keys among the ratingNames and the errorNames.
	rating, complaint string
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
	// An error may name the caller's address, and would pass for a list of one.
	if err == nil && r.at == 1 && r.complaint != "" {
		return fmt.Errorf("it is a single object with the key %q, as an error is, and no list", r.complaint)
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
	if o.rating != "" {
		r.rated, r.ratedIn = r.rated+1, o.rating
	}
	if top {
		r.complaint = o.complaint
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
			if value != nil && r.allBlock() {
				o.rating = cmp.Or(o.rating, known(ratingNames, name))
			}
			if value != nil && r.at == 0 {
				o.complaint = cmp.Or(o.complaint, known(errorNames, name))
			}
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
