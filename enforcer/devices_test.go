package enforcer

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/gobwas/ws"

	"github.com/levee/levee/enforcer/internal/challenge/challengetest"
	"github.com/levee/levee/enforcer/internal/reputation"
	"github.com/levee/levee/internal/testenv"
	"github.com/levee/levee/schemas"
)

func withDevices(d Devices) func(*Options) { return func(o *Options) { o.Policy.Devices = &d } }

func deviceRig(t *testing.T, d Devices, by Key, changes ...func(*Options)) *rig {
	quota := Quota{Name: "api", By: []Key{by}, Routes: []string{"/api"}, Limit: 20, Per: time.Second}
	return newRig(t, append(changes, withDevices(d), withQuotas(quota))...)
}

func (r *rig) standing(device string) reputation.Standing {
	return r.policy.Load().devices.book.Look(reputation.Visit{Device: deviceID(&r.keys, device), At: r.options.Now()})
}

// behave sends a request in each of so many minutes.
func (r *rig) behave(minutes int, devices ...string) {
	for range minutes {
		r.advance(time.Minute)
		for _, device := range devices {
			r.via(suspect, "GET /", "X-Device", device)
		}
	}
}

// expectBurst spends the whole of a device's quota, without being refused if it is all there.
func (r *rig) expectBurst(why, device string, want int) {
	r.t.Helper()
	r.advance(time.Second)
	if got := r.admitted(20, suspect, "GET /api", "X-Device", device); got != want {
		r.t.Fatalf("%s: %d passed, want %d; %+v", why, got, want, r.standing(device))
	}
}

func (r *rig) expectScore(why, device string, want int) {
	r.t.Helper()
	if got := r.standing(device).Score; got != want {
		r.t.Fatalf("%s: the score is %d, want %d", why, got, want)
	}
}

func TestADeviceEarnsAndLosesItsQuota(t *testing.T) {
	r := deviceRig(t, Devices{Grace: -1}, ByDevice)
	if r.expectBurst("new", "phone", 4); r.count(schemas.GateCrowded) != 16 {
		t.Errorf("the outcomes are %v", r.Stats().Outcomes)
	}
	r.behave(3, "phone")
	r.expectBurst("in its fourth minute", "phone", 4)
	r.behave(1, "phone")
	r.expectBurst("in its fifth", "phone", 20)
	r.behave(121, "phone")
	r.expectScore("two hours on", "phone", 72)
	r.admitted(100, suspect, "GET /api", "X-Device", "phone")
	r.expectScore("a minute over its quota", "phone", 62)
	r.behave(1, "phone")
	r.impose("device:phone", schemas.Limit)
	r.behave(1, "phone")
	r.expectScore("a limit", "phone", 42)
	r.impose("device:phone", schemas.Ban)
	r.behave(1, "phone")
	r.expectScore("a ban", "phone", 0)
	if got := noticesOf(r.reported()); !slices.Equal(got, []string{"device.demoted"}) {
		t.Errorf("the notices are %v", got)
	}
}

func TestNeighboursCostAnEstablishedDeviceNothing(t *testing.T) {
	r := deviceRig(t, Devices{Grace: -1}, ByAddress)
	r.behave(6, "phone")
	passed := 0
	for i := range 50 {
		passed += r.admitted(1, suspect, "GET /api", "X-Device", fmt.Sprint(i)) + r.admitted(1, suspect, "GET /api", "X-Device", "phone")
	}
	r.impose(suspect, schemas.Ban)
	r.behave(3, "phone", "0")
	r.expectScore("at a banned address", "phone", 70)
	if r.expectScore("a new device there", "0", 0); passed != 20 {
		t.Errorf("%d passed of the address's 20", passed)
	}
}

func TestRenewingIdsGainsNothing(t *testing.T) {
	r := deviceRig(t, Devices{Grace: -1, NewPerAddress: 3}, ByDevice)
	var ids []string
	passed := 0
	for i := range 50 {
		ids = append(ids, fmt.Sprint(i))
		passed += r.admitted(2, suspect, "GET /api", "X-Device", ids[i])
	}
	if r.behave(6, ids...); passed != 4 || r.Stats().Devices.Established != 3 {
		t.Errorf("%d passed; %+v", passed, r.Stats().Devices)
	}
}

func TestAPuzzleEstablishesOneDevice(t *testing.T) {
	r := deviceRig(t, Devices{Grace: -1}, ByDevice)
	r.admitted(4, suspect, "GET /api", "X-Device", "phone")
	invitation, _ := bodyOf(t, r.via(suspect, "GET /api", "X-Device", "phone"))["challenge_url"].(string)
	answer := func(headers ...string) []string {
		form := challengetest.Solve(t, r.via(suspect, "GET "+invitation, browser...).Body.String()).Encode()
		return r.withPass(r.via(suspect, "POST "+challengetest.VerifyPath, append(headers, "Body", form)...))
	}
	pass := answer("X-Device", "phone")
	r.expectBurst("after its answer", "phone", 20)
	r.via(suspect, "GET /", append(pass, "X-Device", "other")...)
	r.expectBurst("another with the same pass", "other", 4)

	invitation, _ = bodyOf(t, r.via(suspect, "GET /api", "X-Device", "other"))["challenge_url"].(string)
	r.via(suspect, "GET /", append(answer(), "X-Device", "other")...)
	r.expectBurst("with a pass that was earned without a device", "other", 20)
}

func TestRequestsWithoutADevice(t *testing.T) {
	for required, want := range map[bool]int{false: 20, true: 4} {
		r := deviceRig(t, Devices{Grace: -1, Required: required}, ByDevice)
		r.expectBurst("no device", "", want)
		r.expect("an id that nobody vouches for", r.send(nth(1), "GET /api", "X-Device", "phone"), http.StatusOK)
		r.expectScore("that id", "phone", 0)
	}
}

func TestTurningReputationOnThrottlesOnlyOffenders(t *testing.T) {
	r := deviceRig(t, Devices{}, ByDevice)
	r.expectBurst("unknown", "phone", 20)
	r.admitted(21, suspect, "GET /api", "X-Device", "greedy")
	r.expectBurst("an offender", "greedy", 4)
	r.behave(5, "phone")
	r.advance(24 * time.Hour)
	if err := r.Reload(r.options.Policy); err != nil {
		t.Fatal(err)
	}
	r.expectBurst("established meanwhile", "phone", 20)
	r.expectBurst("new after the grace", "tablet", 4)
	r.advance(reputation.Memory + time.Hour)
	r.expectBurst("a month later", "phone", 4)
}

func TestReputationHoldsAcrossGatesUntilItIsForgotten(t *testing.T) {
	url, prefix := testenv.Redis(t)
	shared := func(o *Options) { o.Redis = Redis{URL: url, Prefix: prefix} }
	first := deviceRig(t, Devices{Grace: time.Hour}, ByDevice, shared)
	first.behave(6, "phone")
	second := deviceRig(t, Devices{Grace: time.Hour}, ByDevice, shared)
	reaches := func(r *rig, score int) {
		t.Helper()
		eventually(t, fmt.Sprint("the score is ", score), func() bool {
			r.advance(time.Minute)
			return r.standing("phone").Score == score
		})
	}
	reaches(second, 70)
	second.impose("device:phone", schemas.Limit)
	second.via(suspect, "GET /", "X-Device", "phone")
	reaches(first, 50)
	if err := second.ForgetDevice(t.Context(), "phone"); err != nil {
		t.Fatal(err)
	}
	second.expectScore("forgotten", "phone", 0)
	reaches(first, 0)
}

func TestANewDeviceOnASocketCanSolveAPuzzle(t *testing.T) {
	r := newRig(t, guarding(), withDevices(Devices{Grace: -1}), withQuotas(signalling))
	c := call(t, r.proxyTo(echoMessages, Server{}), suspect, "/ws", "X-Device", "phone")
	if got := c.passing(aCandidate); got != 6 {
		t.Fatalf("%d of its 30 messages passed", got)
	}
	var refusal struct {
		Invitation string `json:"challenge_url"`
	}
	text := c.raw(clientFrame(ws.OpText, true, aCandidate)).next()
	if err := json.Unmarshal([]byte(text), &refusal); err != nil || refusal.Invitation == "" {
		t.Fatalf("the refusal is %s", text)
	}
	form := challengetest.Solve(t, r.via(suspect, "GET "+refusal.Invitation, browser...).Body.String()).Encode()
	r.via(suspect, "POST "+challengetest.VerifyPath, "X-Device", "phone", "Body", form)
	if got := c.passing(aCandidate); got != 24 {
		t.Errorf("after its answer %d more passed", got)
	}
}
