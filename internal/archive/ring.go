package archive

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/levee/levee/internal/compat"
)

const maxRingBytes = 512 << 20

// Ring carries the keys of some days' objects from holder to holder. It is harmless until the second has turned it,
// and then opens those objects and no others.
type Ring struct {
	Version int `json:"version"`
	Span
	Objects []RingKey `json:"objects"`
}

// RingKey has one of Locks, Half and Key.
type RingKey struct {
	Name string `json:"name"`
	// Locks are by holder.
	Locks map[string][]byte `json:"locks,omitempty"`
	// Half is a lock that one holder has turned.
	Half []byte `json:"half,omitempty"`
	Key  string `json:"key,omitempty"`
}

// Request gives the locks of a span's sound objects.
func (a *Archive) Request(ctx context.Context, span Span) (*Ring, error) {
	c, err := a.catalog(ctx)
	if err != nil {
		return nil, err
	}
	ring := &Ring{Version: compat.Archive.Version(), Span: span}
	for _, object := range c.within(span) {
		m, err := a.readManifest(ctx, object.Name)
		if err != nil {
			return nil, a.describe(err)
		}
		ring.Objects = append(ring.Objects, RingKey{Name: m.Name, Locks: m.Locks})
	}
	if len(ring.Objects) == 0 {
		return nil, fmt.Errorf("the archive has no sound object for %s; see levee archive list", span)
	}
	return ring, nil
}

// ReadRing reads a ring's file, and checks that it asks for no more than its span says.
func ReadRing(from io.Reader) (*Ring, error) {
	text, err := readText(from, maxRingBytes)
	if err != nil {
		return nil, err
	}
	if err := compat.Archive.CheckJSON(text); err != nil {
		return nil, err
	}
	var ring Ring
	if err := json.Unmarshal(text, &ring); err != nil || ring.Version < 1 || len(ring.Objects) == 0 {
		return nil, errors.New("it is cut short, or is not from levee archive keys request or turn")
	}
	if err := ring.Check(); err != nil {
		return nil, err
	}
	for _, object := range ring.Objects {
		if _, day, ok := parseName(object.Name); !ok || !ring.holds(day) {
			return nil, fmt.Errorf("it is for %s, but asks for %.80q", ring.Span, object.Name)
		}
	}
	return &ring, nil
}

// Turn takes one layer off each lock that a holder's key fits. On an error, discard the ring.
func (r *Ring) Turn(identity Identity) error {
	turned := 0
	for i := range r.Objects {
		fits, err := r.Objects[i].turn(identity)
		if err != nil {
			return err
		}
		if fits {
			turned++
		}
	}
	switch {
	case turned > 0:
		return nil
	case len(r.Keys()) == len(r.Objects):
		return errors.New("two holders have turned their keys already")
	}
	return errors.New("this key fits no lock: it is no holder's, or it has been turned already and another holder's is needed")
}

func (k *RingKey) turn(identity Identity) (fits bool, err error) {
	if k.Half != nil {
		key, err := identity.unwrap(k.Name, k.Half)
		if key != nil {
			k.Half, k.Key = nil, strings.TrimSpace(string(key))
		}
		return key != nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(k.Locks)) {
		if k.Half, err = identity.unwrap(k.Name, k.Locks[name]); err != nil {
			return false, err
		} else if k.Half != nil {
			k.Locks = nil
			return true, nil
		}
	}
	return false, nil
}

// Keys gives, by object, those that two holders have turned.
func (r *Ring) Keys() map[string]string {
	keys := map[string]string{}
	for _, object := range r.Objects {
		if object.Key != "" {
			keys[object.Name] = object.Key
		}
	}
	return keys
}
