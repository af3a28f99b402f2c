package audit

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"

	"github.com/levee/levee/schemas"
)

const (
	minKeyBytes = 16
	keyIDDigits = 8
)

// ErrShortKey is wrapped by the error for a key that could be guessed.
var ErrShortKey = fmt.Errorf("a hash key needs at least %d bytes", minKeyBytes)

// Keys hash subjects. They are safe for concurrent use, and printing them shows no key.
type Keys struct {
	id      string
	current hasher
	retired []hasher
}

// A hasher keeps its key in a closure, where fmt and encoders cannot reach it.
type hasher func(kind, text string) schemas.Digest

func newHasher(key []byte) hasher {
	key = bytes.Clone(key)
	return func(kind, text string) schemas.Digest {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(kind + "\x00" + text))
		return schemas.Digest(mac.Sum(nil))
	}
}

func (h hasher) subject(s schemas.Subject) schemas.Digest {
	if s.ID == "" && !s.Prefix.IsValid() {
		return schemas.Digest{}
	}
	return h(string(s.Kind), s.String())
}

// NewKeys hashes new records with current. Retired keys serve only to find older records.
func NewKeys(current []byte, retired ...[]byte) (*Keys, error) {
	if len(current) < minKeyBytes {
		return nil, fmt.Errorf("the current key has %d bytes: %w", len(current), ErrShortKey)
	}
	keys := &Keys{current: newHasher(current)}
	keys.id = keys.current("key id", "").String()[:keyIDDigits]
	for i, key := range retired {
		if len(key) < minKeyBytes {
			return nil, fmt.Errorf("retired key %d has %d bytes: %w", i+1, len(key), ErrShortKey)
		}
		keys.retired = append(keys.retired, newHasher(key))
	}
	return keys, nil
}

// ID names the current key without revealing it.
func (k *Keys) ID() string { return k.id }

// Digests gives the subject's digest under the current key, then under each retired one.
func (k *Keys) Digests(subject schemas.Subject) []schemas.Digest {
	digests := []schemas.Digest{k.current.subject(subject)}
	for _, retired := range k.retired {
		digests = append(digests, retired.subject(subject))
	}
	return digests
}
