package socket

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gobwas/ws"
)

const switching = "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n\r\n"

// piped gives a connection, and all that its client will have got when it closes.
func piped(stage Stage) (c *Conn, received func() []byte) {
	server, client := net.Pipe()
	all := make(chan []byte)
	go func() {
		data, _ := io.ReadAll(client)
		all <- data
	}()
	return NewConn(server, server, stage, func() {}), func() []byte {
		if c.flush(); c.Ended() != nil {
			<-c.done
		}
		server.Close()
		return <-all
	}
}

func plain(op ws.OpCode, last bool, payload string) []byte {
	return ws.MustCompileFrame(ws.NewFrame(op, last, []byte(payload)))
}

func TestRepliesLandOnlyBetweenTheOriginsMessages(t *testing.T) {
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 2))
		var frames []byte
		for _, size := range []int{0, 5, 126, 70_000} {
			text := strings.Repeat("o", size)
			frames = slices.Concat(frames, plain(ws.OpText, true, text), plain(ws.OpBinary, false, text), plain(ws.OpPong, true, ""), plain(ws.OpContinuation, true, text))
		}
		c, received := piped(Handshake)
		replies := 0
		for rest := append([]byte(switching), frames...); len(rest) > 0; replies++ {
			c.Reply([]byte("gate"))
			n, err := c.Write(rest[:min(len(rest), 1+random.IntN(1<<random.IntN(17)))])
			if rest = rest[n:]; err != nil {
				t.Fatal(err)
			}
		}
		client := bufio.NewReader(bytes.NewReader(received()))
		if _, err := http.ReadResponse(client, nil); err != nil { //nolint:bodyclose // A 101 has no body.
			t.Fatal(err)
		}
		var origins []byte
		fragmented := false
		for frame, err := ws.ReadFrame(client); err == nil; frame, err = ws.ReadFrame(client) { //nolint:staticcheck // The test made these frames.
			if string(frame.Payload) == "gate" && !fragmented {
				replies--
				continue
			}
			if origins = append(origins, ws.MustCompileFrame(frame)...); frame.Header.OpCode.IsData() {
				fragmented = !frame.Header.Fin
			}
		}
		if replies != 0 || !bytes.Equal(origins, frames) {
			t.Fatalf("seed %d: %d replies are missing or misplaced, or the origin's frames differ", seed, replies)
		}
	}
}

func TestAGoodbyeWaitsForTheEndOfAFrame(t *testing.T) {
	c, received := piped(Frames)
	frame := plain(ws.OpText, false, "half and half")
	_, _ = c.Write(frame[:6])
	if !c.End(ErrTooBig) || c.End(ErrProtocol) {
		t.Error("a socket must end once")
	}
	if n, err := c.Write(slices.Concat(frame[6:], frame)); n != len(frame)-6 || !errors.Is(err, ErrTooBig) {
		t.Errorf("wrote %d: %v", n, err)
	}
	if got, want := received(), slices.Concat(frame, plain(ws.OpClose, true, "\x03\xf1too_big")); !bytes.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestNothingFollowsARefusedHandshakeOrAClose(t *testing.T) {
	for _, origin := range []string{"HTTP/1.1 403 Forbidden\r\n\r\n", switching + string(plain(ws.OpClose, true, ""))} {
		c, received := piped(Handshake)
		_, _ = c.Write([]byte(origin))
		c.Reply([]byte("gate"))
		if c.End(ErrProtocol); string(received()) != origin {
			t.Errorf("the gate spoke after %q", origin)
		}
	}
}

func TestTheHandlersDeadlineHoldsForItsWritesAlone(t *testing.T) {
	c, received := piped(Frames)
	_ = c.SetDeadline(time.Unix(1, 0))
	c.Reply([]byte("gate"))
	if _, err := c.Write(plain(ws.OpText, true, "late")); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the write gave %v", err)
	}
	if got := received(); !bytes.Equal(got, plain(ws.OpText, true, "gate")) {
		t.Errorf("got %q", got)
	}
}

func TestAClientThatDoesNotReadHoldsLittleAndNotForLong(t *testing.T) {
	server, client := net.Pipe()
	defer client.Close()
	gone := make(chan struct{})
	c := NewConn(server, server, Frames, func() { close(gone) })
	for range 10_000 {
		c.Reply([]byte("a reply"))
	}
	c.mu.Lock()
	if len(c.replies) > maxReplyBytes {
		t.Errorf("%d bytes wait", len(c.replies))
	}
	c.mu.Unlock()
	c.End(ErrFrameFlood)
	<-gone
}
