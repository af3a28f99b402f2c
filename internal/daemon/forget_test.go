package daemon

import (
	"bytes"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/rollout"
	"github.com/levee/levee/internal/sim"
	"github.com/levee/levee/internal/testenv"
	"github.com/levee/levee/schemas"
)

const (
	forgetSettings = "enforce: ban\ninput: {trust_identity: true}\n"
	// Unlike those of IPv4, the bytes of these addresses cannot turn up by chance.
	abuser, customer = "2001:db8:7a:9b::1", "2001:db8:5c:6d::1"
)

func (r *rig) forget(subject string, dryRun bool) admin.Erasure {
	r.t.Helper()
	erasure, err := r.client.Forget(r.t.Context(), admin.ForgetOrder{Subject: subject, DryRun: dryRun})
	if check(r.t, err); len(erasure.Unfinished) > 0 {
		r.t.Fatalf("unfinished: %v", erasure.Unfinished)
	}
	return erasure
}

// spellings gives a subject as text, and an address also as the bytes that windows are filed under.
func spellings(text string) []string {
	addr, err := netip.ParseAddr(text)
	if err != nil {
		return []string{strings.TrimPrefix(text, "user:")}
	}
	bits := addr.AsSlice()[:8]
	forwards := string(bits)
	slices.Reverse(bits)
	return []string{strings.TrimSuffix(text, "::1"), forwards, string(bits)}
}

func (r *rig) hashes(text string) (hashes []string) {
	subject, err := schemas.ParseSubject(text)
	check(r.t, err)
	for _, digest := range r.daemon.folder.keys.Digests(subject) {
		hashes = append(hashes, digest.String())
	}
	return hashes
}

func userScan(addr string, at time.Time) (lines []string) {
	for i := range scanLines {
		lines = append(lines, canaryLine(addr, at, "/"+word(i)+".php", 404))
	}
	return lines
}

// pageViews make an established visitor, with an example for training.
func pageViews(addr string, at time.Time) (lines []string) {
	for i := range 6 {
		lines = append(lines, strings.Replace(canaryLine(addr, at, "/page/"+word(i), 200), userAt(addr), "visitor", 1))
	}
	return lines
}

// leaveTraces has rows of all kinds written, and leaves further ones in the open minute and in both checkpoints.
func (r *rig) leaveTraces() {
	r.roll(rollout.Apply, admin.PolicyOrder{YAML: "allow: ['" + customer + "']"})
	r.roll(rollout.Rollback, admin.PolicyOrder{})
	for range 2 {
		r.feed(slices.Concat(userScan(abuser, r.now()), pageViews(customer, r.now()), pageViews(bystander, r.now()), userScan(scanner, r.now())))
		r.advance(2 * time.Second)
		r.tick()
		r.advance(80 * time.Second)
		r.untilCheckpoint()
	}
	label := r.daemon.folder.keys.Record(schemas.AuditLabel, &schemas.Decision{ID: "label", Subject: schemas.AddressSubject(netip.MustParseAddr(abuser)), Start: r.now()})
	check(r.t, r.daemon.folder.audit.Append(r.t.Context(), []schemas.AuditRecord{label}))
	r.feed(slices.Concat(userScan(abuser, r.now()), pageViews(customer, r.now())))
	r.advance(4 * time.Second)
	r.untilCheckpoint()
}

// forgetAndSearch forgets an abuser, its user and a customer, and then searches every byte that places gives.
func (r *rig) forgetAndSearch(places func() map[string][]byte) {
	t := r.t
	r.leaveTraces()
	holding := func(text string) (names []string) {
		for name, data := range places() {
			if bytes.Contains(data, []byte(text)) && name != tombstonesFile {
				names = append(names, name)
			}
		}
		return names
	}
	user := "user:" + userAt(abuser)
	subjects := []string{abuser, user, customer}
	places()
	dry := r.forget(abuser, true)
	for _, text := range slices.Concat(spellings(abuser), spellings(user), spellings(customer)[1:], r.hashes(abuser), r.hashes(user), r.hashes(customer)) {
		if len(holding(text)) == 0 {
			t.Errorf("after a dry run, the search does not find %q", text)
		}
	}
	others := len(r.explain(scanner).History)
	erased := map[string]admin.Erasure{}
	for _, subject := range subjects {
		erased[subject] = r.forget(subject, false)
		for _, text := range append(spellings(subject), r.hashes(subject)...) {
			if names := holding(text); len(names) > 0 {
				t.Errorf("%q of %s is still in %v", text, subject, names)
			}
		}
		if e := r.explain(subject); len(e.Decisions)+len(e.Activity)+len(e.History) > 0 {
			t.Errorf("%s is still known: %+v", subject, e)
		}
	}
	if n := erased[abuser].Erased; n != dry.Erased || n.Records == 0 || n.Labels != 1 || n.Vectors == 0 || n.Standings != 1 || n.Windows != 1 || dry.Lifted.Total == 0 {
		t.Errorf("got %+v after a dry run of %+v", n, dry)
	}
	if n := erased[customer].Erased; n.Visitors != 1 || n.Examples != 1 || n.Vectors == 0 {
		t.Errorf("got %+v", n)
	}
	if r.hardest(scanner) != schemas.Ban || len(r.explain(scanner).History) != others || len(r.explain(bystander).Activity) != 1 {
		t.Errorf("someone else's records have changed: %+v", r.explain(scanner))
	}
	// The open minute ends, and must not bring them back.
	r.advance(2 * time.Minute)
	r.untilCheckpoint()
	for _, subject := range subjects {
		r.search("the tombstones", r.folderBytes()[tombstonesFile], spellings(subject)...)
		if names := holding(r.hashes(subject)[0]); len(names) > 0 {
			t.Errorf("%s is back in %v", subject, names)
		}
	}
}

func TestForgetLeavesNoByteInTheDataFolder(t *testing.T) {
	t.Parallel()
	r := newRig(t, forgetSettings).start()
	r.forgetAndSearch(func() map[string][]byte {
		r.untilWritten()
		return r.folderBytes()
	})
	r.until("the operators' log is in the audit", func() bool {
		rows, err := r.daemon.folder.audit.Query(t.Context(), audit.Query{Kind: schemas.AuditOperation})
		return err == nil && len(rows) == 5
	})
	r.roll(rollout.Apply, admin.PolicyOrder{YAML: "allow: ['" + customer + "']", Reason: "a partner at " + customer})
	wantText(t, fmt.Sprint(r.forget(customer, true).Remains), "Its entry under allow", "Its name in the reason")
	for _, subject := range []string{"203.0.113.0/24", "campaign:0123abcd", "0123456789abcdef", "user: ", ""} {
		_, err := r.client.Forget(t.Context(), admin.ForgetOrder{Subject: subject})
		wantStatus(t, err, http.StatusBadRequest)
	}
}

// deliverNow spares the spool's pauses, which a look-up of roll-ups cuts short.
func (r *rig) deliverNow() {
	r.untilWritten()
	_, _ = r.daemon.queryAudit(r.t.Context(), audit.Query{Kind: schemas.AuditEnforcement, Limit: 1}) // It may give up on a busy machine.
	r.untilDelivered()
}

func TestForgetLeavesNoByteInRedisOrClickHouse(t *testing.T) {
	t.Parallel()
	redis, clickHouse := testenv.StartRedis(t), testenv.PrivateClickHouse(t)
	r := newRig(t, withClickHouse(clickHouse, forgetSettings+archiveSettings+"redis: {url: "+redis.URL()+"}"))
	holders := r.makeHolders()
	r.clock.Store(time.Now().Add(time.Hour).Truncate(time.Minute).UnixNano())
	inRedis := func(withStream bool) (text []byte) {
		for _, key := range redis.Client.Keys(t.Context(), "*").Val() {
			text = fmt.Append(text, key, redis.Client.HGetAll(t.Context(), key).Val(), redis.Client.ZRange(t.Context(), key, 0, -1).Val())
			if withStream {
				text = fmt.Append(text, redis.Client.XRange(t.Context(), key, "-", "+").Val())
			}
		}
		return text
	}
	var places map[string][]byte
	var takenAt string
	r.start().forgetAndSearch(func() map[string][]byte {
		// Nothing changes until the clock moves or another subject is forgotten.
		if state := fmt.Sprint(r.now(), len(r.daemon.folder.forgotten.Stones())); state != takenAt {
			r.deliverNow()
			r.until("Redis has the policy", func() bool {
				return redis.Client.HGet(t.Context(), "{levee}:policy", "stamp").Val() == fmt.Sprint(r.daemon.versions.latest.Load().Stamp)
			})
			places, takenAt = r.folderBytes(), state
			// A row that was merely hidden would show with this setting.
			const all = "SELECT * FROM levee.%s SETTINGS apply_deleted_mask = 0"
			places["ClickHouse"] = []byte(clickHouse.Query(fmt.Sprintf(all, "audit")) + clickHouse.Query(fmt.Sprintf(all, "vectors")))
			places["Redis"] = inRedis(false)
		}
		return places
	})
	wantText(t, string(inRedis(true)), spellings(abuser)[0])
	for range 2 {
		check(t, r.daemon.folder.store.Prune(t.Context(), r.now()))
	}
	r.search("Redis after two prunes", inRedis(true), spellings(abuser)...)
	r.archiveAndRestore(clickHouse, holders)
}

func TestForgetHoldsWhenTheLogIsReadAgainUnderANewKey(t *testing.T) {
	r := newRig(t, "enforce: ban").start()
	r.feed(slices.Concat(scan(scanner, r.now()), scan(bystander, r.now())))
	r.forget(scanner, false)
	check(t, r.stop())
	t.Setenv("NEW_KEY", "the-new-hash-key-of-the-tests")
	r.configure("enforce: ban\naudit: {hash_key: {env: NEW_KEY}, retired_hash_keys: [{file: data/hash.key}]}")
	check(t, os.Remove(r.path("data", checkpointFile)))
	check(t, os.Remove(r.path("data", previousFile)))
	r.start().untilEvents(2 * scanLines)
	if e := r.explain(scanner); len(e.Decisions)+len(e.Activity)+len(e.History) > 0 || len(r.explain(bystander).Activity) != 1 {
		t.Errorf("got %+v", e)
	}
	if e := r.forget(bystander, false); e.Erased.Records == 0 || len(r.auditRowsOf(bystander)) > 0 {
		t.Errorf("rows under the retired key: got %+v", e)
	}

	r.advance(time.Second)
	r.feed(scan(scanner, r.now()))
	if e := r.explain(scanner); r.hardest(scanner) != schemas.Ban || len(e.History) == 0 || e.Activity[0].Requests != scanLines ||
		slices.ContainsFunc(e.Decisions, func(d schemas.Decision) bool { return d.Strike > 1 }) {
		t.Errorf("new conduct: got %+v", e)
	}
}

func (r *rig) auditRowsOf(subject string) []schemas.AuditRecord {
	hashes := r.hashes(subject)
	return slices.DeleteFunc(r.auditRows(), func(row schemas.AuditRecord) bool { return !slices.Contains(hashes, row.SubjectHash.String()) })
}

func TestForgetTakesAMemberOutOfItsCampaign(t *testing.T) {
	t.Parallel()
	r := newRig(t, "enforce: ban").start()
	r.feed(world(r.now(), sim.Onset+60, sim.Readers, sim.Stuffing))
	decisions := r.decisions()
	i := slices.IndexFunc(decisions, func(d schemas.Decision) bool {
		return d.Campaign != "" && d.Subject.Kind == schemas.KindAddress && r.forget(d.Subject.String(), true).Erased.Profiles > 0
	})
	if i < 0 {
		t.Fatal("no campaign has a member")
	}
	member := decisions[i].Subject.String()
	r.forget(member, false)
	if left := r.forget(member, true).Erased; left != (admin.Erased{}) || len(r.explain("campaign:"+decisions[i].Campaign).Related.First) == 0 {
		t.Errorf("left: %+v", left)
	}
}

func TestForgetReachesRowsThatWait(t *testing.T) {
	t.Parallel()
	r := newRig(t, "enforce: ban")
	disk := r.withFaultyAudit()
	r.start()
	r.daemon.folder.forgotten.hot = disk.Log.(hotStore)
	disk.full.Store(true)
	r.feed(slices.Concat(scan(scanner, r.now()), scan(bystander, r.now())))
	r.until("the disk fails", func() bool { return r.status().Storage.Errors > 0 })
	erasure, err := r.client.Forget(t.Context(), admin.ForgetOrder{Subject: scanner})
	check(t, err)
	wantText(t, strings.Join(erasure.Unfinished, "\n"), "no space left")
	disk.full.Store(false)
	r.until("the queue is written", func() bool { return r.status().Storage.Queued == 0 })
	if len(r.auditRowsOf(scanner)) > 0 || len(r.auditRowsOf(bystander)) == 0 || slices.Contains(r.stored(), scanner) {
		t.Errorf("got %+v and %v", r.auditRows(), r.stored())
	}
}

func TestForgetHoldsAgainstSpools(t *testing.T) {
	t.Parallel()
	server := testenv.PrivateClickHouse(t)
	own, other := newRig(t, withClickHouse(server, "enforce: ban")).start(), newRig(t, withClickHouse(server, "enforce: ban"))
	own.feed(scan(scanner, own.now()))
	own.untilDelivered()
	server.Stop()
	other.advance(-time.Minute)
	other.start().feed(slices.Concat(scan(scanner, other.now()), scan(bystander, other.now())))
	other.untilWritten()
	own.order(admin.Ban, scanner, "1h")
	hash := own.hashes(scanner)[0]

	erasure, err := own.client.Forget(t.Context(), admin.ForgetOrder{Subject: scanner})
	if check(t, err); erasure.Erased.Spooled == 0 || len(erasure.Unfinished) != 1 {
		t.Errorf("got %+v", erasure)
	}
	for name, data := range own.folderBytes() {
		if name != tombstonesFile {
			own.search(name, data, hash)
		}
	}
	check(t, other.stop())
	server.Start()
	rows := func(hash string) string {
		return server.Query("SELECT count() FROM levee.audit WHERE subject_hash = '" + hash + "'")
	}
	own.until("the erasure finishes by itself", func() bool { own.advance(syncEvery); return rows(hash) == "0" })

	other.start().untilDelivered()
	if rows(hash) != "0" || rows(own.hashes(bystander)[0]) == "0" {
		t.Errorf("the late spool left %s rows of the forgotten, and %s of another", rows(hash), rows(own.hashes(bystander)[0]))
	}
	other.until("the other levee has the tombstone", func() bool { return len(other.daemon.folder.forgotten.Stones()) == 1 })
}

func TestAGatesNoticeIsReadableInTheAuditUntilItsSubjectIsForgotten(t *testing.T) {
	t.Parallel()
	const sentence = "The quota api went from 1.00 to 0.30 times its limit at 2030-03-14T12:00:00Z, after 1m30s. Gate: web-1.example.com."
	r := newRig(t, forgetSettings).start()
	for _, user := range []string{"ann", "bob"} {
		e := schemas.Event{Time: r.now(), Client: netip.IPv4Unspecified(), User: user, Note: true, Notice: schemas.Notice{Rule: "hotkey.found", Summary: sentence}}
		r.write(string(e.AppendJSON(nil)) + "\n")
	}
	r.until("the notices are in the audit", func() bool { return len(r.auditRowsOf("user:ann"))+len(r.auditRowsOf("user:bob")) == 2 })
	wantEqual(t, "the sentence", r.auditRowsOf("user:ann")[0].Summary, sentence)
	r.forget("user:ann", false)
	if len(r.auditRowsOf("user:ann")) != 0 || len(r.auditRowsOf("user:bob")) != 1 {
		t.Errorf("left: %+v", r.auditRows())
	}
}
