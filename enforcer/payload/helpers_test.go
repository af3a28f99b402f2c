package payload_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/levee/levee/enforcer"
	"github.com/levee/levee/enforcer/payload"
)

func checker(tb testing.TB, o payload.Options) *payload.Checker {
	tb.Helper()
	c, err := payload.New(o)
	if err != nil {
		tb.Fatal(err)
	}
	return c
}

// outcome gives "pass", or what becomes of the message and the error, with what passes in its place.
func outcome(tb testing.TB, c *payload.Checker, m enforcer.Message) (verdict, instead string) {
	tb.Helper()
	before := string(m.Data)
	err := c.CheckMessage(m)
	if string(m.Data) != before {
		tb.Fatal("the check changed the message")
	}
	if err == nil {
		return "pass", ""
	}
	fault, ok := errors.AsType[*enforcer.MessageError](err)
	switch {
	case !ok || fault.Instead != nil && !fault.Blameless:
		tb.Fatalf("the error is %#v", err)
	case fault.Instead != nil:
		return "mend " + fault.Error(), string(fault.Instead)
	case fault.Blameless:
		return "drop " + fault.Error(), ""
	}
	return "refuse " + fault.Error(), ""
}

func expect(tb testing.TB, c *payload.Checker, message, want string) (instead string) {
	tb.Helper()
	got, instead := outcome(tb, c, enforcer.Message{Data: []byte(message)})
	if got != want {
		tb.Errorf("got %q, want %q, for %.2000s", got, want, message)
	}
	return instead
}

func quote(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}

func offerOf(sdp string) string { return `{"type":"offer","sdp":` + quote(sdp) + `}` }

func candidateAt(address, port string) string {
	return "candidate:1 1 udp 2122260223 " + address + " " + port + " typ host generation 0"
}

var fingerprint = "a=fingerprint:sha-256 " + strings.Repeat("A7:", 31) + "0C"

func crlf(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }

// call is a small offer. Lines that are added to it belong to its video.
var call = crlf(`v=0
o=- 4611731400430051336 2 IN IP4 127.0.0.1
s=-
t=0 0
` + fingerprint + `
m=audio 9 UDP/TLS/RTP/SAVPF 111 63 0 126
c=IN IP4 0.0.0.0
a=rtcp:9 IN IP4 0.0.0.0
a=rtpmap:111 opus/48000/2
a=rtpmap:63 red/48000/2
a=fmtp:63 111/111
a=rtpmap:126 telephone-event/8000
m=video 9 UDP/TLS/RTP/SAVPF 96 97 102 103
a=rtpmap:96 VP8/90000
a=rtpmap:97 rtx/90000
a=fmtp:97 apt=96
a=rtpmap:102 H264/90000
a=rtcp-fb:102 nack
a=fmtp:102 packetization-mode=1
a=rtpmap:103 rtx/90000
a=fmtp:103 apt=102
`)

// edited gives the call with each old text replaced by the one after it.
func edited(tb testing.TB, pairs ...string) string {
	tb.Helper()
	sdp := call
	for i := 0; i < len(pairs); i += 2 {
		if !strings.Contains(sdp, crlf(pairs[i])) {
			tb.Fatalf("the call has no %q", pairs[i])
		}
		sdp = strings.Replace(sdp, crlf(pairs[i]), crlf(pairs[i+1]), 1)
	}
	return sdp
}
