// Package oplog is the operators' log: who changed what and when, in a chain of hashes that shows any later edit.
package oplog

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	"github.com/levee/levee/internal/access"
	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/termtext"
	"github.com/levee/levee/schemas"
)

const (
	// Retention is how long the audit keeps its copies. The file keeps everything.
	Retention                      = 366 * 24 * time.Hour
	maxNameBytes, maxDetailBytes   = 128, 2000
	detector, rulePrefix, unsigned = "operator", "operation.", "(unnamed)"
)

// Entry is one thing that an operator did. It names no subject, so it never has to be erased.
type Entry struct {
	Version int `json:"version"`
	// Chain is random, and tells the logs of a fleet's hosts apart. Number counts from 1 within it.
	Chain      string            `json:"chain"`
	Number     int64             `json:"number"`
	Time       time.Time         `json:"time"`
	Operator   string            `json:"operator"`
	Credential access.Credential `json:"credential"`
	// Action is the API's route, or a name such as "user/add".
	Action string `json:"action"`
	Detail string `json:"detail"`
	// Previous is the hash of the entry before, or empty in the first.
	Previous string `json:"previous"`
	Hash     string `json:"hash"`
}

// New makes an entry that has no place in a chain yet.
func New(at time.Time, by access.Operator, action, detail string) Entry {
	if by.Name == "" {
		by.Name = unsigned
	}
	return Entry{
		Version: compat.OperatorsLog.Version(), Time: at.UTC().Truncate(time.Millisecond), Operator: plain(by.Name, maxNameBytes), Credential: by.By,
		Action: action, Detail: plain(detail, maxDetailBytes),
	}
}

// plain gives one line that every store keeps as it is.
func plain(text string, limit int) string {
	text = termtext.Clean(text)
	return strings.ToValidUTF8(text[:min(len(text), limit)], "")
}

// sum hashes the fields, one to a line. None can hold a line end.
func (e *Entry) sum() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d\n%s\n%d\n%d\n%s\n%s\n%s\n%s\n%s\n",
		e.Version, e.Chain, e.Number, e.Time.UnixMilli(), e.Operator, e.Credential, e.Action, e.Detail, e.Previous))
	return hex.EncodeToString(sum[:])
}

// Record is the entry's copy for the audit, from which it can be checked again.
func (e *Entry) Record() schemas.AuditRecord {
	return schemas.AuditRecord{
		ID: e.Hash, Kind: schemas.AuditOperation, Time: e.Time, Expires: e.Time.Add(Retention), Site: schemas.AllSites,
		TraceID: e.Chain, Strike: e.Version, Requests: e.Number, DecisionID: e.Previous,
		Author: e.Operator, Guard: string(e.Credential), Detector: detector, Rule: rulePrefix + e.Action, Summary: e.Detail,
	}
}

// FromRecord is the reverse of [Entry.Record].
func FromRecord(r *schemas.AuditRecord) Entry {
	return Entry{
		Version: r.Strike, Chain: r.TraceID, Number: r.Requests, Time: r.Time, Operator: r.Author, Credential: access.Credential(r.Guard),
		Action: strings.TrimPrefix(r.Rule, rulePrefix), Detail: r.Summary, Previous: r.DecisionID, Hash: r.ID,
	}
}
