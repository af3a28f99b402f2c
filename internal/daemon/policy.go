package daemon

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/schemas"
)

const (
	policyFile = "policy.json"
	// hiddenMark begins the fingerprint of a value that may not be shown.
	hiddenMark = "#"
)

// policy is the settings as the audit last recorded them.
type policy struct {
	Version int `json:"version"`
	// ID is that record's, and KeyID names the key of the hidden values.
	ID     string            `json:"id"`
	KeyID  string            `json:"key_id"`
	Values map[string]string `json:"values"`
}

// keyedID has the form of a decision's id.
func (f *folder) keyedID(parts ...string) string {
	mac := hmac.New(sha256.New, f.secret)
	fmt.Fprintf(mac, "%q", parts)
	return hex.EncodeToString(mac.Sum(nil)[:8])
}

func (f *folder) policyOf(settings *config.Config) policy {
	hide := func(key, value string) string { return hiddenMark + f.keyedID("setting", key, value) }
	return policy{Version: compat.SettingsOnRecord.Version(), KeyID: f.keys.ID(), Values: settings.Fingerprints(hide)}
}

// recordPolicy enters the settings in the audit if they have changed. The occasion is "start" or "reload".
func (d *Daemon) recordPolicy(ctx context.Context, occasion string) {
	f := d.folder
	if f.policy.ID == "" {
		if data, err := os.ReadFile(f.file(policyFile)); err != nil || json.Unmarshal(data, &f.policy) != nil {
			f.policy = policy{}
		}
	}
	last, next := f.policy, f.policyOf(d.versions.file.Load())
	summary := last.describeChange(next, f.policyOf(new(config.Default())))
	if summary == "" {
		return
	}
	if d.options.Fleet == nil {
		summary += fmt.Sprintf(" Policy %d is in force.", d.versions.latest.Load().Version.Number)
	}
	// The id follows from the last one, so a crash before the file is replaced leads to the same record again.
	if last.ID == "" {
		last.ID = d.now().Format(time.RFC3339Nano)
	}
	next.ID = f.keyedID("policy", last.ID, fmt.Sprint(next.Values))
	f.policy = next
	host, _ := os.Hostname() // It only tells workers apart.
	entry := actions.Entry{Kind: schemas.AuditPolicy, Decision: schemas.Decision{
		ID: next.ID, Site: schemas.AllSites, Start: d.now(), Author: host,
		Evidence: schemas.Evidence{Detector: "policy", Rule: "policy." + occasion, Summary: summary},
	}}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushWait)
	defer cancel()
	err := await(ctx, d.journal.commit(actions.Outcome{Entries: []actions.Entry{entry}}))
	if err == nil {
		err = saveJSON(f, policyFile, &next)
	}
	if err != nil {
		d.log.Warn("the change of policy may not be on record yet; the next start makes sure of it", "error", err)
	}
}

// describeChange says in what the next policy differs, or nothing if it does not.
func (p policy) describeChange(next, defaults policy) string {
	rekeyed := p.ID != "" && p.KeyID != next.KeyID
	var changes []string
	for _, key := range slices.Sorted(maps.Keys(next.Values)) {
		old, known := p.Values[key]
		if !known {
			old = defaults.Values[key]
		}
		switch value := next.Values[key]; {
		case value == old:
		case !strings.HasPrefix(value, hiddenMark):
			changes = append(changes, fmt.Sprintf("%s from %s to %s", key, old, value))
		case !rekeyed || key == "audit.hash_key":
			changes = append(changes, key)
		}
	}
	switch list := strings.Join(changes, ", "); {
	case p.ID == "" && list == "":
		return "First start, with the defaults."
	case p.ID == "":
		return "First start. Unlike the defaults: " + list + "."
	case rekeyed:
		return "Changed: " + list + ". Under a new hash key, lists, texts and secrets cannot be compared."
	case list != "":
		return "Changed: " + list + "."
	}
	return ""
}
