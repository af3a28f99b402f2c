package socket

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gobwas/ws"
)

func stillClock() time.Time { return time.Unix(1_800_000_000, 0) }

func masked(op ws.OpCode, last bool, payload string) []byte {
	return ws.MustCompileFrame(ws.MaskFrame(ws.NewFrame(op, last, []byte(payload))))
}

// fitful gives a few bytes at a time, with timeouts in between.
type fitful struct {
	data   []byte
	random *rand.Rand
}

func (f *fitful) Read(p []byte) (int, error) {
	if len(f.data) == 0 {
		return 0, io.EOF
	}
	if f.random.IntN(4) == 0 {
		return 0, os.ErrDeadlineExceeded
	}
	n := copy(p, f.data[:min(len(f.data), 1+f.random.IntN(1<<f.random.IntN(13)))])
	f.data = f.data[n:]
	return n, nil
}

func TestMessagesSurviveAnyFragmentsAndAnyReads(t *testing.T) {
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 1))
		var stream []byte
		var want []string
		for _, size := range []int{0, 1, 125, 126, 65535, 65536, random.IntN(9000)} {
			text := strings.Repeat("é", size/2) + "x"[:size%2]
			for rest, op := text, ws.OpText; op == ws.OpText || rest != ""; op = ws.OpContinuation {
				if random.IntN(3) == 0 {
					stream, want = append(stream, masked(ws.OpPing, true, "ping")...), append(want, "ping")
				}
				n := min(random.IntN(size+2), len(rest))
				stream, rest = append(stream, masked(op, n == len(rest), rest[:n])...), rest[n:]
			}
			want = append(want, text)
		}
		var got []string
		for r := NewReader(&fitful{stream, random}, stillClock); len(got) < len(want); {
			m, err := r.Next(65536)
			if errors.Is(err, os.ErrDeadlineExceeded) {
				continue
			}
			if err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
			got = append(got, string(ws.UnmaskFrame(ws.MustReadFrame(bytes.NewReader(m.Frame()))).Payload)) //nolint:staticcheck // The test made this frame.
		}
		if !slices.Equal(got, want) {
			t.Fatalf("seed %d: the messages differ", seed)
		}
	}
}

func TestBrokenStreamsAreNamed(t *testing.T) {
	compressed := masked(ws.OpText, true, "x")
	compressed[0] |= 0x40
	begun := masked(ws.OpText, false, strings.Repeat("x", 600))
	for name, test := range map[string]struct {
		stream []byte
		want   error
	}{
		"unmasked":              {ws.MustCompileFrame(ws.NewTextFrame([]byte("x"))), ErrProtocol},
		"compressed":            {compressed, ErrProtocol},
		"a reserved opcode":     {masked(3, true, ""), ErrProtocol},
		"a stray continuation":  {masked(ws.OpContinuation, true, "x"), ErrProtocol},
		"a message in another":  {slices.Concat(begun, begun), ErrProtocol},
		"a long ping":           {masked(ws.OpPing, true, strings.Repeat("x", 126)), ErrProtocol},
		"a negative length":     {[]byte("\x81\xff\xff\xff\xff\xff\xff\xff\xff\xffmask"), ErrProtocol},
		"a huge length":         {[]byte("\x81\xff\x7f\xff\xff\xff\xff\xff\xff\xffmask"), ErrTooBig},
		"too much in fragments": {slices.Concat(begun, masked(ws.OpContinuation, true, strings.Repeat("x", 401))), ErrTooBig},
		"not UTF-8":             {masked(ws.OpText, true, "\xff"), ErrNotUTF8},
		"empty fragments":       {slices.Concat(begun, bytes.Repeat(masked(ws.OpContinuation, false, ""), 110)), ErrFrameFlood},
		"pings":                 {bytes.Repeat(masked(ws.OpPing, true, ""), controlBurst+1), ErrFrameFlood},
		"as many pings as may":  {bytes.Repeat(masked(ws.OpPing, true, ""), controlBurst), io.EOF},
	} {
		r := NewReader(bytes.NewReader(test.stream), stillClock)
		var passed []byte
		m, err := r.Next(1000)
		for ; err == nil; m, err = r.Next(1000) {
			passed = append(passed, m.Frame()...)
		}
		if !errors.Is(err, test.want) {
			t.Errorf("%s: got %v, want %v", name, err, test.want)
		}
		if rest, _ := io.ReadAll(r.Rest()); name != "empty fragments" && !bytes.Equal(append(passed, rest...), test.stream) {
			t.Errorf("%s: the stream cannot be passed on as it came", name)
		}
	}
}

func TestAHeaderAloneTakesLittleMemory(t *testing.T) {
	r := NewReader(bytes.NewReader(masked(ws.OpBinary, true, strings.Repeat("x", 1<<20))[:100]), stillClock)
	if _, err := r.Next(1 << 20); !errors.Is(err, io.EOF) || cap(r.message.Payload) > 4*bufferBytes {
		t.Errorf("got %v with %d bytes held", err, cap(r.message.Payload))
	}
}

func FuzzReader(f *testing.F) {
	f.Add(slices.Concat(masked(ws.OpText, false, `42["jo`), masked(ws.OpPing, true, ""), masked(ws.OpContinuation, true, `in"]`)))
	f.Add(masked(ws.OpText, true, `{"type":"join"}`))
	f.Fuzz(func(t *testing.T, stream []byte) {
		new(cursor).advance(stream)
		(&cursor{stage: Frames}).advance(stream)
		r := NewReader(bytes.NewReader(stream), stillClock)
		for m, err := r.Next(200); err == nil; m, err = r.Next(200) {
			if len(m.Payload) > 200 {
				t.Fatalf("%d bytes passed", len(m.Payload))
			}
			for _, d := range []Dialect{{SocketIO: true}, {Path: []string{"type"}}} {
				if reading, _ := d.Read(m.Payload, false); !bytes.HasSuffix(m.Payload, reading.Body) {
					t.Fatalf("the body %q is not the message's end", reading.Body)
				}
			}
		}
	})
}
