package daemon

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/gateconfig"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/internal/reference"
	"github.com/levee/levee/schemas"
)

// maxNamesakes bounds the audit's records whose ids begin alike. A million decisions have about 15.
const maxNamesakes = 1000

// gateSecrets are the ones that this deployment's gates have.
func (d *Daemon) gateSecrets() (secret []byte, retired [][]byte) {
	derived := d.folder.derivedGateSecrets()
	return gateconfig.Secrets(d.settings.Load(), derived[0], derived[1:]...)
}

// readReference finds the sender of a refused request, and what refused it.
func (d *Daemon) readReference(ctx context.Context, text string) (schemas.Subject, *admin.Refusal, error) {
	secret, retired := d.gateSecrets()
	codec, err := reference.New(secret, retired...)
	if err != nil {
		return schemas.Subject{}, nil, err
	}
	read, err := codec.Read(text)
	switch {
	case err != nil:
		return schemas.Subject{}, nil, admin.Errorf(http.StatusNotFound, "%v; check it against the page, or give the visitor's address", err)
	case read.Sender == schemas.Subject{}:
		return schemas.Subject{}, nil, admin.Errorf(http.StatusNotFound, "the gate knew no address for the request with this reference")
	case read.Listed():
		return read.Sender, d.feedRefusal(ctx, read), nil
	case read.Decision == "":
		return read.Sender, &admin.Refusal{Quota: read.Quota}, nil
	}
	refusal, err := d.traceRefusal(ctx, read.Sender, read.Decision)
	return read.Sender, refusal, err
}

// traceRefusal finds the decision that a sender met by the start of its id, in force or else in the audit.
func (d *Daemon) traceRefusal(ctx context.Context, sender schemas.Subject, id string) (*admin.Refusal, error) {
	answer, err := d.ask(ctx, &question{Begins: id})
	if err != nil {
		return nil, err
	}
	best, closest, ties := &admin.Refusal{}, unrelated, 0
	consider := func(candidate *admin.Refusal, how closeness) {
		if how < closest {
			best, closest, ties = candidate, how, 0
		} else if how == closest && how != unrelated && candidate.ID() != best.ID() {
			ties++
		}
	}
	for _, decision := range answer.Decisions {
		consider(&admin.Refusal{Decision: decision}, closenessOf(decision.Subject.Kind, actions.Within(sender, decision.Subject)))
	}
	if closest == byAddress {
		return best, nil
	}
	flushErr := d.flush(ctx)
	records, err := d.queryAudit(ctx, audit.Query{ID: id, Kind: schemas.AuditDecision, Limit: maxNamesakes})
	holders := d.digestsAround(sender)
	for i := range records {
		if record := &records[i]; record.Action != schemas.Allow {
			consider(&admin.Refusal{Record: record}, closenessOf(record.SubjectKind, slices.Contains(holders, record.SubjectHash)))
		}
	}
	if err := cmp.Or(err, flushErr); err != nil && closest == unrelated {
		best.Doubt = fmt.Sprintf("the audit cannot be searched: %v", err)
	} else if ties > 0 {
		best.Doubt = fmt.Sprintf("the ids of other decisions (%d) that it could have met begin with %s too", ties, id)
	}
	return best, nil
}

// closeness ranks the decisions whose ids begin alike. A reference names neither traits nor a user, so those come last.
type closeness int

const (
	byAddress closeness = iota
	byNetwork
	byTraits
	byIdentity
	unrelated
)

func closenessOf(kind schemas.SubjectKind, holdsSender bool) closeness {
	switch {
	case kind == schemas.KindAddress && holdsSender:
		return byAddress
	case kind == schemas.KindNetwork && holdsSender:
		return byNetwork
	case kind == schemas.KindCampaign:
		return byTraits
	case kind == schemas.KindUser || kind == schemas.KindDevice:
		return byIdentity
	}
	return unrelated
}

// digestsAround gives the audit's hashes of a sender and of every network that holds it.
func (d *Daemon) digestsAround(sender schemas.Subject) (digests []schemas.Digest) {
	for bits := sender.Prefix.Bits(); bits > 0; bits-- {
		digests = append(digests, d.folder.keys.Digests(schemas.PrefixSubject(netip.PrefixFrom(sender.Prefix.Addr(), bits)))...)
	}
	return digests
}

// latestRefusal explains an address by what it last met, where that does not name it. It is nil if there is nothing such.
func (d *Daemon) latestRefusal(ctx context.Context, sender schemas.Subject, activity []pipeline.Activity) (*admin.Refusal, error) {
	var latest *pipeline.Encounter
	for i := range activity {
		if met := activity[i].Met; met != nil && (latest == nil || met.Time.After(latest.Time)) {
			latest = met
		}
	}
	if latest == nil {
		return nil, nil
	}
	if latest.Decision == "" {
		return &admin.Refusal{Quota: true, Time: latest.Time}, nil
	}
	if feed, listed := strings.CutPrefix(latest.Decision, reference.FeedPrefix); listed {
		return &admin.Refusal{Listed: true, Feed: feed, Time: latest.Time}, nil
	}
	refusal, err := d.traceRefusal(ctx, sender, latest.Decision)
	if err == nil {
		refusal.Time = latest.Time
	}
	return refusal, err
}

// aim points an unban at the one visitor who was refused, and gives a note if there is anything to add.
func aim(given *command, refusal *admin.Refusal) (note string, err error) {
	given.Spare = true
	switch met := refusal.Decision; {
	case refusal.Quota:
		return fmt.Sprintf("A quota refused that request, and no unban lifts a quota. To exempt the visitor: levee allow %s --for 1h", given.Subject), nil
	case met == nil:
	case met.Subject == given.Subject && met.Traits != schemas.Traits{}:
		given.Only = &met.Traits
		return "Others share the address, so its decisions on other kinds of request stay.", nil
	case closenessOf(met.Subject.Kind, false) != byIdentity:
	case refusal.Doubt != "":
		return "", admin.Errorf(http.StatusConflict, "the visitor met a decision on a user or a device, but %s; name the subject itself", refusal.Doubt)
	default:
		given.Subject, given.Spare = met.Subject, false
	}
	return "", nil
}
