package daemon

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/internal/access"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/compat/fixture"
	"github.com/levee/levee/internal/oplog"
	"github.com/levee/levee/internal/rollout"
)

const (
	fixtureSettings = behindLoopback + archiveSettings + "gate: {breakers: [{name: upstream}], feeds: [{name: drop, file: list}]}\n"
	listed          = "192.0.2.66"
)

func folderRig(t *testing.T, files map[string][]byte) *rig {
	r := newRig(t, fixtureSettings).asProxy()
	r.makeHolders()
	fixture.Place(t, r.path("data"), files)
	return r
}

// fillFolder leaves every file that a levee on one machine writes.
func (r *rig) fillFolder() {
	ctx := r.t.Context()
	r.saveList(listed + "\n").start().untilFeedsHold()
	r.feed(slices.Concat(pageViews(bystander, r.now()), scan(scanner, r.now())))
	r.order(admin.Allow, "user:monitor", "1h")
	r.order(admin.Ban, "192.0.2.9", "1h")
	r.forget("192.0.2.9", false)
	r.roll(rollout.Apply, admin.PolicyOrder{YAML: "ladder: {ban_for: 2h}\nallow: [192.0.2.7]"})
	r.orderBreaker(admin.OpenBreaker, "1h")
	_, err := r.client.Pause(ctx, admin.PauseOrder{Author: "on-call", Reason: "a drill"})
	check(r.t, err)
	_, err = r.client.RunArchive(ctx)
	check(r.t, err)
	r.addToken("ci")
	check(r.t, r.stop())
	check(r.t, r.start().stop())
}

func (r *rig) addToken(name string) {
	check(r.t, access.EditAccounts(r.t.Context(), r.path("data", access.AccountsFile), func(accounts *access.Accounts) error {
		token, _ := access.NewToken(access.Holder{Name: name, Role: access.Viewer}, r.now().Add(time.Hour))
		accounts.Tokens = append(accounts.Tokens, token)
		return nil
	}))
}

// folderContents asks a running levee for all that its folder holds.
func (r *rig) folderContents() any {
	t, ctx := r.t, r.t.Context()
	policies, policiesErr := r.client.Policies(ctx)
	operations, operationsErr := oplog.Recent(r.path("data"))
	accounts, accountsErr := access.ReadAccounts(r.path("data", access.AccountsFile))
	state, stateErr := r.daemon.folder.store.Load(ctx, r.now())
	check(t, errors.Join(policiesErr, operationsErr, accountsErr, stateErr))
	status, settings := r.status(), r.daemon.settings.Load()
	requests := map[string]any{}
	for _, subject := range []string{scanner, bystander} {
		requests[subject] = r.explain(subject).Activity[0].Requests
	}
	rows := r.auditRowsOf(scanner)
	stones := r.daemon.folder.forgotten.Stones()
	if len(state.Decisions) < 2 || len(state.Standings) == 0 || len(rows) == 0 || len(stones) == 0 || status.Pause == nil || !r.verifyOperations().Intact {
		t.Fatalf("the folder holds too little: %+v, %d rows, %v, %+v", state, len(rows), stones, status.Pause)
	}
	return map[string]any{
		"decisions": r.decisions(), "standings": state.Standings, "audit": rows, "requests": requests,
		"keys":     []any{r.daemon.folder.keys.ID(), r.daemon.folder.secret, r.daemon.folder.derivedGateSecrets()},
		"policies": policies.Versions, "allow": settings.Allow, "ban_for": settings.Ladder.BanFor, "pause": status.Pause, "tombstones": stones,
		"breakers": r.daemon.breakers.orders.All(), "accounts": accounts, "operations": operations,
		"feed": r.untilFeedsHold().daemon.gateStatus().Feeds[0].InUse,
	}
}

func TestDataFolderFixture(t *testing.T) {
	t.Parallel()
	r := folderRig(t, nil)
	r.fillFolder()
	files := fixture.Files(t, r.path("data"))
	contents := r.start().folderContents()
	check(t, r.stop())
	// The feed's own file is at another path, so its copy is no use there.
	restored := func(t *testing.T, files map[string][]byte) *rig { return folderRig(t, files).saveList(listed + "\n") }
	var formats []compat.Format
	for _, kind := range fileFormats {
		if names, _ := filepath.Glob(r.path("data", kind.pattern)); len(names) > 0 && !slices.Contains(formats, kind.format) {
			formats = append(formats, kind.format)
			if got := kind.version(names[0]); got != kind.format.Version() {
				t.Errorf("%s has version %d", names[0], got)
			}
		}
	}
	fixture.Check(t, fixture.Sample{
		Name: "data-folder", Formats: formats,
		Shape: fixture.Lines(".file ", maps.Keys(files)) + fixture.Types(checkpointHead{}, policy{}, pauseRecord{}, breakersRecord{}, savedStones{},
			rollout.Framed[keptVersions]{}, access.Accounts{}, oplog.Entry{}),
		Write: func() ([]byte, any) { return fixture.Pack(t, files), contents },
		Read: func(data []byte) any {
			r := restored(t, fixture.Unpack(t, data)).start()
			defer func() { check(t, r.stop()) }()
			if logs := r.logs.String(); strings.Contains(logs, "set aside") || strings.Contains(logs, "damaged") || strings.Contains(logs, "does not apply") {
				t.Errorf("the log says:\n%s", logs)
			}
			return r.folderContents()
		},
	})
	t.Run("every file has a version", func(t *testing.T) { everyFileIsKnown(t, files) })
	t.Run("additions are kept", func(t *testing.T) { additionsAreKept(restored(t, files), files, contents) })
	t.Run("newer files are refused", func(t *testing.T) { newerFilesAreRefused(t, files) })
}

// everyFileIsKnown also takes the manual's list, which has the files that only some setups write.
func everyFileIsKnown(t *testing.T, files map[string][]byte) {
	// These hold one line of text, or a standard format.
	plain := []string{hashKeyFile, admin.TokenFile, admin.AddressFile, admin.LockFile, "admin.crt", "crawlers.csv"}
	manual, err := os.ReadFile("../../docs/running.md")
	check(t, err)
	_, section, _ := strings.Cut(string(manual), "| File | Holds |")
	section, _, _ = strings.Cut(section, "\n\n")
	names := slices.Collect(maps.Keys(files))
	for _, cell := range regexp.MustCompile("(?m)^\\| (`.*?`) \\|").FindAllStringSubmatch(section, -1) {
		names = append(names, strings.Split(strings.ReplaceAll(cell[1], "`", ""), ", ")...)
	}
	if len(names) == len(files) {
		t.Error("docs/running.md lists no files")
	}
	for _, name := range names {
		known := slices.Contains(plain, name)
		for _, kind := range fileFormats {
			matches, _ := filepath.Match(kind.pattern, name)
			known = known || matches || strings.HasSuffix(name, "/") && strings.HasPrefix(kind.pattern, name)
		}
		if !known {
			t.Errorf("%s needs a version and a fixture; see docs/upgrading.md", name)
		}
	}
}

func additionsAreKept(r *rig, files map[string][]byte, contents any) {
	t := r.t
	// The deeper objects of these are records. Those of the other files are maps.
	depths := map[string][]int{
		versionsFile: {0, 3, 4, 5}, policyFile: {0}, pauseFile: {0}, breakersFile: {0}, incidentsFile: {0}, tombstonesFile: {0, 2}, access.AccountsFile: {0, 1},
	}
	for name, at := range depths {
		fixture.Place(t, r.path("data"), map[string][]byte{name: fixture.AddKeys(t, files[name], at...)})
	}
	fixture.Holds(t, "the next release's folder", r.start().folderContents(), contents)
	before := fixture.Files(t, r.path("data"))
	r.advance(time.Minute)
	r.feed(scan("203.0.114.7", r.now()))
	r.roll(rollout.Apply, admin.PolicyOrder{YAML: "ladder: {ban_for: 3h}"})
	r.orderBreaker(admin.OpenBreaker, "2h")
	r.forget(bystander, false)
	r.addToken("another")
	r.configure(fixtureSettings + "limits: {max_decisions: 5000}")
	_, resumeErr := r.client.Resume(t.Context(), admin.PauseOrder{Author: "on-call"})
	check(t, errors.Join(resumeErr, r.stop(), r.start().stop()))
	after := fixture.Files(t, r.path("data"))
	for name, at := range depths {
		if kept := bytes.Count(after[name], []byte(`"added"`)); kept < min(len(at), 2) || bytes.Equal(before[name], after[name]) {
			t.Errorf("%s was not rewritten, or has kept %d additions:\n%.2000s", name, kept, after[name])
		}
	}
}

func newerFilesAreRefused(t *testing.T, files map[string][]byte) {
	for _, kind := range fileFormats {
		r, name, data := folderRig(t, files), strings.Replace(kind.pattern, "*", "1.v2.rows", 1), fixture.Newer(kind.format)
		switch kind.format {
		case compat.Checkpoint:
			data = append([]byte(checkpointMagic), byte(kind.format.Reads()+1), 'x')
			data = binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
		case compat.DecisionsDB, compat.AuditDB:
			fixture.SQLite(t, r.path("data", name), fmt.Sprint("PRAGMA user_version = ", kind.format.Reads()+1))
			data = fixture.Files(t, r.path("data"))[name]
		default:
		}
		before := fixture.Files(t, fixture.Place(t, r.path("data"), map[string][]byte{name: data}))
		_, err := r.open()
		fixture.WantNewer(t, err, kind.format)
		wantText(t, fmt.Sprint(err), r.path("data", name))
		after := fixture.Files(t, r.path("data"))
		for name, data := range before {
			if !bytes.Equal(data, after[name]) {
				t.Errorf("a newer %s has led to a change of %s", kind.format, name)
			}
		}
	}
}

// An order may reach a judge of the release before.
func TestQuestionsFixture(t *testing.T) {
	asked := fixture.Fill[question]()
	asked.Order.Verb, asked.Roll.Order.Verb = admin.Ban, rollout.Apply
	read := func(body []byte) any {
		q, err := readQuestion(body)
		check(t, err)
		return q
	}
	fixture.Check(t, fixture.Sample{
		Name: "fleet-questions", Formats: []compat.Format{compat.Fleet}, Shape: fixture.Types(asked, reply{}), Read: read,
		Write: func() ([]byte, any) { return fixture.JSON(t, asked), asked },
	})
	for body, want := range map[string]string{
		`{"order":{"verb":"ban","past":{"added":1}},"roll":{"Order":{"Verb":"reload","File":{"Added":1}}}}`: "<nil>",
		`{"roll":{"Order":{"Verb":"apply","OnlyAtNight":true}}}`:                                            "OnlyAtNight",
		`{"roll":{"Order":{"Verb":"retrain","Site":"shop"}}}`:                                               "retrain",
		`{"order":{"verb":"ban","only_at_night":true}}`:                                                     "only_at_night",
		`{"lever":{"challenge":{"country":"xx"}}}`:                                                          "country",
		`{"order":{"verb":"tarpit"}}`:                                                                       "tarpit",
		`{"census":true}`:                                                                                   "census",
	} {
		_, err := readQuestion([]byte(body))
		wantText(t, fmt.Sprint(err), want)
	}
}
