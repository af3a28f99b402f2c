// Package labelset holds people's judgements of subjects: the audit's label records, and the rows of a CSV file.
package labelset

import (
	"cmp"
	"strings"

	"github.com/gaissmai/bart"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

// Label is a person's judgement.
type Label string

// The labels.
const (
	None    Label = ""
	Honest  Label = "honest"
	Abusive Label = "abusive"
)

// maxCached bounds the memory of subjects that were already hashed.
const maxCached = 1 << 18

// Set finds a subject's label. A file's label beats a stored one. It is not safe for concurrent use.
type Set struct {
	// Stored and Listed count the subjects with a label from the audit and from a file.
	Stored, Listed int
	// ForeignKeys counts the stored labels that were hashed with another key than the current one.
	ForeignKeys int

	keys      *audit.Keys
	hashed    map[schemas.Digest]Label
	campaigns map[string]Label
	prefixes  bart.Table[Label]
	named     map[schemas.Subject]Label
	cache     map[schemas.Subject]Label
}

// New makes an empty set. Without keys, stored labels match only stored records, and a file's only logs.
func New(keys *audit.Keys) *Set {
	return &Set{
		keys: keys, hashed: map[schemas.Digest]Label{}, campaigns: map[string]Label{},
		named: map[schemas.Subject]Label{}, cache: map[schemas.Subject]Label{},
	}
}

// AddRecord takes a label record. Give the newest first, since the first on a subject holds.
func (s *Set) AddRecord(r *schemas.AuditRecord) {
	label := Abusive
	if r.Action == schemas.Allow {
		label = Honest
	}
	switch {
	case s.OfRecord(r) != None:
		return
	case r.SubjectKind == schemas.KindCampaign:
		s.campaigns[r.Campaign] = label
	default:
		s.hashed[r.SubjectHash] = label
	}
	if s.Stored++; s.keys != nil && r.KeyID != s.keys.ID() {
		s.ForeignKeys++
	}
}

// Add takes a label from a file.
func (s *Set) Add(subject schemas.Subject, label Label) {
	s.Listed++
	switch {
	case subject.Kind == schemas.KindCampaign:
		s.campaigns[subject.ID] = label
	case subject.Prefix.IsValid():
		s.prefixes.Insert(subject.Prefix, label)
	default:
		s.named[subject] = label
	}
	if s.keys != nil {
		for _, digest := range s.keys.Digests(subject) {
			s.hashed[digest] = label
		}
	}
}

// OfRecord gives the label of a stored record's subject.
func (s *Set) OfRecord(r *schemas.AuditRecord) Label {
	if r.SubjectKind == schemas.KindCampaign {
		return s.campaigns[r.Campaign]
	}
	return s.hashed[r.SubjectHash]
}

// OfEvent gives the client behind a request, and its label. That is its user or device if one is labelled, and else its sender.
func (s *Set) OfEvent(e *schemas.Event) (schemas.Subject, Label) {
	if s.Stored+s.Listed == 0 {
		return e.Sender(), None
	}
	if e.Authenticated {
		for _, identity := range [...]schemas.Subject{{Kind: schemas.KindUser, ID: e.User}, {Kind: schemas.KindDevice, ID: e.Device}} {
			if identity.ID == "" {
				continue
			}
			if label := s.of(identity); label != None {
				return identity, label
			}
		}
	}
	return e.Sender(), s.of(e.Sender())
}

func (s *Set) of(subject schemas.Subject) Label {
	label, known := s.cache[subject]
	if known {
		return label
	}
	if label = s.named[subject]; subject.Prefix.IsValid() {
		label, _ = s.prefixes.LookupPrefix(subject.Prefix)
	}
	if label == None && s.Stored > 0 && s.keys != nil {
		// A hash cannot be searched for wider networks.
		label = cmp.Or(s.byHash(subject), s.byHash(measure.NetworkOf(subject.Prefix.Addr())))
	}
	if len(s.cache) >= maxCached {
		clear(s.cache)
	}
	subject.ID = strings.Clone(subject.ID)
	s.cache[subject] = label
	return label
}

func (s *Set) byHash(subject schemas.Subject) Label {
	for _, digest := range s.keys.Digests(subject) {
		if label := s.hashed[digest]; label != None && digest != (schemas.Digest{}) {
			return label
		}
	}
	return None
}
