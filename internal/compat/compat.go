// Package compat holds the version of everything that levee stores or exchanges, and the one rule for all of it.
//
// An addition that the release before can pass over keeps the version. Any other change takes the next version, which
// is read one release before it is written. Data of a version beyond that is refused, and left as it is.
// docs/upgrading.md says what counts as an addition.
package compat

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
)

// Format is one kind of data.
type Format uint8

// The formats.
const (
	DecisionsDB Format = iota
	AuditDB
	Spool
	ClickHouse
	Checkpoint
	Policy
	SettingsOnRecord
	Pause
	Breakers
	Incidents
	Tombstones
	Accounts
	OperatorsLog
	FeedCopy
	ShipPosition
	Archive
	RedisDecisions
	RedisEnforcers
	RedisCounts
	RedisValues
	VisitorPages
	Fleet
	DeadLetters
	PacketFilter
	Config
	Events
	Challenge
	Voucher
	Reference
	Lists
	Webhooks
	API
	// NumFormats counts them.
	NumFormats
)

// table has, for each format, its name in the docs and among the fixtures, the version that this release writes,
// the latest that it reads, and the way out for someone who cannot upgrade.
var table = [NumFormats]struct {
	name          string
	writes, reads int
	otherwise     string
}{
	DecisionsDB:      {"decisions-db", 1, 1, "use another data folder"},
	AuditDB:          {"audit-db", 1, 1, "use another data folder"},
	Spool:            {"spool", 1, 1, "move the file away"},
	ClickHouse:       {"clickhouse", 1, 1, "use another database"},
	Checkpoint:       {"checkpoint", 1, 1, "learn anew without it, in another data folder or fleet.group"},
	Policy:           {"policy", 1, 1, "go by the config file, in another data folder or under another redis.prefix"},
	SettingsOnRecord: {"settings-on-record", 1, 1, "move the file away"},
	Pause:            {"pause", 1, 1, ""},
	Breakers:         {"breakers", 1, 1, ""},
	Incidents:        {"incidents", 1, 1, ""},
	Tombstones:       {"tombstones", 1, 1, ""},
	Accounts:         {"accounts", 1, 1, "move the file away and add the users and tokens again"},
	OperatorsLog:     {"operators-log", 1, 1, "move the file away to begin a new log"},
	FeedCopy:         {"feed-copy", 1, 1, "delete the file to fetch the list again"},
	ShipPosition:     {"ship-position", 1, 1, "delete the file to start afresh"},
	Archive:          {"archive", 1, 1, ""},
	RedisDecisions:   {"redis-decisions", 1, 1, "use another redis.prefix"},
	RedisEnforcers:   {"redis-enforcers", 1, 1, ""},
	RedisCounts:      {"redis-counts", 1, 1, ""},
	RedisValues:      {"redis-values", 1, 1, ""},
	VisitorPages:     {"visitor-pages", 1, 1, ""},
	Fleet:            {"fleet", 1, 1, "use another fleet.group"},
	DeadLetters:      {"dead-letters", 1, 1, ""},
	PacketFilter:     {"packet-filter", 1, 1, "run levee xdp detach"},
	Config:           {"config", 1, 1, ""},
	Events:           {"events", 1, 1, ""},
	Challenge:        {"challenge", 1, 1, ""},
	Voucher:          {"voucher", 1, 1, ""},
	Reference:        {"reference", 1, 1, ""},
	Lists:            {"lists", 1, 1, ""},
	Webhooks:         {"webhooks", 1, 1, ""},
	API:              {"api", 1, 1, ""},
}

func (f Format) String() string { return table[f].name }

// Version is the one that this release writes.
func (f Format) Version() int { return table[f].writes }

// Reads is the latest version that this release reads.
func (f Format) Reads() int { return table[f].reads }

// ErrNewer matches the error for data that is too new for this release.
var ErrNewer = errors.New("written by a newer levee")

type newerError struct {
	format  Format
	version int
}

func (e newerError) Is(target error) bool { return target == ErrNewer }

func (e newerError) Error() string {
	text := fmt.Sprintf("%s (format %s, version %d; this release reads up to version %d); upgrade levee", ErrNewer, e.format, e.version, e.format.Reads())
	if otherwise := table[e.format].otherwise; otherwise != "" {
		text += ", or " + otherwise
	}
	return text
}

// Check refuses a version that is too new. The caller adds where the data lies.
func (f Format) Check(version int) error {
	if version <= table[f].reads {
		return nil
	}
	return newerError{f, version}
}

// CheckJSON is Check for an object with the key "version". It comes before decoding, since another version's keys
// may have other types. Damage is for the decoder to report.
func (f Format) CheckJSON(data []byte) error { return f.Check(JSONVersion(data)) }

// JSONVersion gives the "version" of the object that the data begins with, or 0.
func JSONVersion(data []byte) int {
	var head struct{ Version int }
	_ = json.NewDecoder(bytes.NewReader(withoutBOM(data))).Decode(&head)
	return head.Version
}

func withoutBOM(data []byte) []byte { return bytes.TrimPrefix(data, []byte("\ufeff")) }
