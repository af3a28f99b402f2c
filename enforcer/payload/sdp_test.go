package payload_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/levee/levee/enforcer"
	"github.com/levee/levee/enforcer/payload"
)

// padded gives the call at a size, in lines of a length.
func padded(size, line int) string {
	sdp := call
	for len(sdp) < size {
		sdp += "a=" + strings.Repeat("x", min(line, size-len(sdp)-2)-2) + "\r\n"
	}
	return sdp
}

func TestDescriptions(t *testing.T) {
	c, hidden := checker(t, payload.Options{}), "a="+candidateAt("127.0.0.1", "5000")
	for want, descriptions := range map[string][]string{
		"pass": {
			call, "", strings.ReplaceAll(call, "\r", ""), strings.TrimSpace(call), call + "\r\n", padded(64<<10, 4<<10),
			edited(t, fingerprint, strings.ToLower(fingerprint)),
			edited(t, fingerprint, "a=fingerprint:SHA-1 "+strings.Repeat("00:", 19)+"00\na=fingerprint:sha-512 "+strings.Repeat("00:", 63)+"00"),
			call + "m=video 0 UDP/TLS/RTP/SAVPF 120\r\na=inactive\r\n",
			"v=0\r\no=- 1 2 IN IP4 127.0.0.1\r\ns=-\r\nt=0 0\r\n",
		},
		"refuse sdp_size": {padded(64<<10+1, 4<<10)},
		"refuse sdp_line": {padded(8<<10, 4<<10+1)},
		"refuse sdp_syntax": {
			"hello", "v=0\r\n", edited(t, "v=0", "v=1"), edited(t, "s=-\n", ""), call + "junk\r\n", call + "a=x\x00y\r\n",
			edited(t, "96 97", "96 x"), edited(t, "a=rtpmap:96", "a=rtpmap:+96"), edited(t, "m=video 9", "m=video 5000/2"),
			// Each of these is a line of its own to some parser.
			call + "a=x\r" + hidden + "\r\n", call + "a=x\u2028" + hidden + "\r\n", call + "a= " + hidden[2:] + "\r\n",
			edited(t, "c=IN IP4 0.0.0.0", "c=IN IP4 0.0.0.0 "+hidden), edited(t, "t=0 0", "t=0 0 "+hidden),
			edited(t, "c=IN IP4 0.0.0.0", "c=IN IP4 0.0.0.0 c=IN IP4 127.0.0.1"),
		},
		"refuse sdp_fingerprint": {
			edited(t, fingerprint+"\n", ""), edited(t, ":0C", ""), edited(t, ":0C", ":0C:0C"), edited(t, ":0C", ":0G"), edited(t, ":0C", ":C"),
			edited(t, "sha-256", "sha-384"), call + "a=fingerprint:md5 " + strings.Repeat("00:", 15) + "00\r\n", call + "a=fingerprint\r\n",
		},
		"refuse candidate_syntax": {call + "a=candidate:1 1 udp\r\n"},
	} {
		for _, sdp := range descriptions {
			expect(t, c, offerOf(sdp), want)
		}
	}
}

func TestOddPartsAreCutOutOfADescription(t *testing.T) {
	good := "a=" + candidateAt("192.0.2.7", "5000") + "\r\n"
	reflexive := "a=candidate:2 1 udp 1 192.0.2.7 5000 typ srflx raddr %s generation 0\r\n"
	codecs := func(names ...string) payload.Options { return payload.Options{SDP: payload.SDP{Codecs: names}} }
	for _, c := range []struct {
		options           payload.Options
		sdp, cause, wants string
	}{
		{payload.Options{}, call + "a=" + candidateAt("fe80::1", "5000") + "\r\n" + good, "candidate_address", call + good},
		{payload.Options{}, call + good + "a=CANDIDATE:" + candidateAt("192.0.2.7", "22")[10:], "candidate_port", call + good},
		{payload.Options{}, edited(t, "c=IN IP4 0.0.0.0", "c=IN IP6 ::1"), "candidate_address", call},
		{payload.Options{}, edited(t, "c=IN IP4 0.0.0.0", "c=IN IP4 224.2.1.1/127"), "candidate_address", call},
		{payload.Options{}, edited(t, "rtcp:9 IN IP4 0.0.0.0", "rtcp:5000 IN IP4 127.0.0.1"), "candidate_address", call},
		{payload.Options{}, edited(t, "m=audio 9", "m=audio 53"), "candidate_port", call},
		{
			payload.Options{Candidates: payload.Candidates{Deny: []string{"private"}}},
			call + fmt.Sprintf(reflexive, "10.0.0.7 rport 5000"), "candidate_address", call + fmt.Sprintf(reflexive, "0.0.0.0 rport 0"),
		},
		{payload.Options{}, edited(t, "102 103", "102 103 50") + "a=rtpmap:50 H266/90000\r\n", "sdp_codec", call},
		{
			codecs("OPUS", "vp8", "pcmu"), call, "sdp_codec",
			edited(t, " 102 103", "", "a=rtpmap:102 H264/90000\na=rtcp-fb:102 nack\na=fmtp:102 packetization-mode=1\na=rtpmap:103 rtx/90000\na=fmtp:103 apt=102\n", ""),
		},
		{
			codecs("PCMU", "VP8", "H.264"), call, "sdp_codec",
			edited(t, " 111 63", "", "a=rtpmap:111 opus/48000/2\na=rtpmap:63 red/48000/2\na=fmtp:63 111/111\n", ""),
		},
		{codecs("opus", "VP8", "H264"), call, "sdp_codec", edited(t, "63 0 126", "63 126")},
	} {
		check := checker(t, c.options)
		if got := expect(t, check, offerOf(c.sdp), "mend "+c.cause); got != offerOf(c.wants) {
			t.Errorf("got\n%s\nwant\n%s", got, offerOf(c.wants))
		}
	}
	expect(t, checker(t, codecs("opus")), offerOf(call), "drop sdp_codec")
}

func TestCandidateAddresses(t *testing.T) {
	classes := map[string]string{
		"public":     "192.0.2.7 2001:db8::7 ::ffff:192.0.2.7 64:ff9b::c000:207",
		"private":    "10.1.2.3 172.31.0.1 192.168.1.1 100.64.0.1 192.0.0.4 fd12::1",
		"mdns":       "1f4712db-ea17-4bcf-a596-105139dfd8bf.local",
		"loopback":   "127.0.0.1 127.9.9.9 ::1 ::ffff:127.0.0.1 ::ffff:7f00:1 64:ff9b::7f00:1",
		"link_local": "169.254.3.4 fe80::1 fe80::1%eth0",
		"metadata":   "169.254.169.254 100.100.100.200 fd00:ec2::254 ::ffff:169.254.169.254",
		"multicast":  "224.0.0.251 ff02::fb 255.255.255.255",
		"reserved":   "0.0.0.0 :: 240.0.0.1 ::127.0.0.1",
		"hostname":   "localhost printer.local turn.example.com 0x7f.1 2130706433 0177.0.0.1 [::1]",
	}
	// Each class is turned round in turn, which must change nothing for the others.
	for turned := range classes {
		usual := func(class string) bool { return class == "public" || class == "private" || class == "mdns" }
		policy := payload.Candidates{Allow: []string{turned}}
		if usual(turned) {
			policy = payload.Candidates{Deny: []string{turned}}
		}
		c := checker(t, payload.Options{Candidates: policy})
		for class, addresses := range classes {
			want := "drop candidate_address"
			if usual(class) != (class == turned) {
				want = "pass"
			}
			for address := range strings.FieldsSeq(addresses) {
				expect(t, c, `{"candidate":`+quote(candidateAt(address, "5000"))+`}`, want)
			}
		}
	}
}

func TestTheNarrowestNetworkAndThePortsDecide(t *testing.T) {
	c := checker(t, payload.Options{Candidates: payload.Candidates{
		Allow: []string{"10.1.0.0/16", "127.0.0.1"}, Deny: []string{"10.0.0.0/8", "::ffff:10.1.1.1"}, Ports: []string{"3478", "5000-5009"},
	}})
	for target, want := range map[string]string{
		"10.1.0.1 5000": "pass", "127.0.0.1 5009": "pass", "192.168.0.1 3478": "pass",
		"10.2.0.1 5000": "drop candidate_address", "10.1.1.1 5000": "drop candidate_address", "127.0.0.2 5000": "drop candidate_address",
		"10.1.0.1 4999": "drop candidate_port", "10.1.0.1 5010": "drop candidate_port",
	} {
		address, port, _ := strings.Cut(target, " ")
		expect(t, c, `{"candidate":`+quote(candidateAt(address, port))+`}`, want)
	}
}

var candidateCases = map[string]string{
	"":                    "pass",
	"a=end-of-candidates": "pass",
	"a=" + candidateAt("192.0.2.7", "443") + "\r\n":                           "pass",
	"8a40640bad8897189d098d1ad6ba3a3a 1 udp 1 192.0.2.7 5000 typ host":        "pass",
	"candidate:3 1 TCP 2105524479 10.0.0.2 9 typ host tcptype active":         "pass",
	"candidate:3 1 udp 1 192.0.2.7 5000 typ relay raddr :: rport 0":           "pass",
	"candidate:3 1 udp 1 192.0.2.7 5000 typ srflx raddr 127.0.0.1 rport 1":    "mend candidate_address",
	"candidate:3 1 tcp 1 10.0.0.2 9 typ host tcptype passive":                 "drop candidate_port",
	"candidate:3 1 tcp 1 10.0.0.2 9 typ host tcptype active tcptype passive":  "drop candidate_port",
	"candidate:3 1 tcp 1 10.0.0.2 22 typ host tcptype active":                 "drop candidate_port",
	"candidate:3 1 udp 1 10.0.0.2 9 typ host tcptype active":                  "drop candidate_port",
	candidateAt("192.0.2.7", "1023"):                                          "drop candidate_port",
	candidateAt("192.0.2.7", "65558"):                                         "refuse candidate_syntax",
	candidateAt("192.0.2.7", "5000") + "\r\na=" + candidateAt("::1", "5000"):  "refuse candidate_syntax",
	candidateAt("192.0.2.7", "5000") + " ufrag " + strings.Repeat("x", 4<<10): "refuse sdp_line",
	"candidate:3 1 udp 1 192.0.2.7 5000 typ other":                            "refuse candidate_syntax",
	"candidate:3 1  1 192.0.2.7 5000 typ host":                                "refuse candidate_syntax",
}

func TestTrickledCandidates(t *testing.T) {
	c := checker(t, payload.Options{})
	for text, want := range candidateCases {
		expect(t, c, `{"candidate":`+quote(text)+`}`, want)
	}
}

func TestACandidateMayBeAPerson(t *testing.T) {
	c := checker(t, payload.Options{})
	for _, row := range [][3]string{
		{"other", "Jane Doe", "pass"}, {"chat", "Jane Doe, 42", "pass"}, {"ice-candidate", "Jane Doe", "refuse candidate_syntax"},
		{"chat", "1 1 UDP 1 127.0.0.1 5000 x host", "refuse candidate_syntax"}, {"chat", "1 1 udp 1 127.0.0.1 5000 typ host", "drop candidate_address"},
	} {
		if got, _ := outcome(t, c, enforcer.Message{Type: row[0], Data: []byte(`{"candidate":` + quote(row[1]) + `}`)}); got != row[2] {
			t.Errorf("%q in the type %s: got %q, want %q", row[1], row[0], got, row[2])
		}
	}
}

func TestTheUsualShapesAreFound(t *testing.T) {
	c := checker(t, payload.Options{})
	for _, shape := range []string{
		`{"type":"offer","sdp":%s}`, `{"sdp":{"type":"offer","sdp":%s}}`, `{"data":{"offer":{"SDP":%s}}}`, `["signal",{"\u0073dp":%s}]`,
	} {
		expect(t, c, fmt.Sprintf(shape, quote(call)), "pass")
		expect(t, c, fmt.Sprintf(shape, `"v=0"`), "refuse sdp_syntax")
	}
	good, bad := quote(candidateAt("192.0.2.7", "5000")), quote(candidateAt("127.0.0.1", "5000"))
	for _, shape := range []string{
		`{"candidate":%s}`, `{"type":"ice","candidate":{"candidate":%s,"sdpMid":"0"}}`, `{"data":{"ice":{"candidate":%s}}}`,
		`{"sdp":%s,"sdpMLineIndex":0}`, `["ice",{"candidate":%s}]`, `{"arguments":["peer",{"candidate":%s}]}`,
	} {
		expect(t, c, fmt.Sprintf(shape, good), "pass")
		expect(t, c, fmt.Sprintf(shape, bad), "drop candidate_address")
	}
	for _, other := range []string{`{"candidate":null}`, `{"candidate":{"candidate":""}}`, `{"candidate":{"completed":true}}`, `{"text":"{ v=0"}`} {
		expect(t, c, other, "pass")
	}
	expect(t, c, `{"sdp":`+quote(offerOf("v=0"))+`}`, "refuse sdp_syntax")
	expect(t, c, `{"sdp":`+quote(offerOf(call))+`}`, "pass")
	expect(t, checker(t, payload.Options{SDP: payload.SDP{Skip: true}}), `{"sdp":"x","candidate":"Ada"}`, "pass")

	const batch = `{"z":1.50,"candidates":[%s],"a":{"b":[12345678901234567890]}}`
	for given, wanted := range map[string]string{
		bad + "," + good + "," + bad + "," + good + "," + bad:   good + "," + good,
		`{"candidate":` + bad + `}, {"candidate":` + good + `}`: `{"candidate":` + good + `}`,
		bad: "",
	} {
		if got := expect(t, c, fmt.Sprintf(batch, given), "mend candidate_address"); got != fmt.Sprintf(batch, wanted) {
			t.Errorf("got %s, want the batch %s", got, wanted)
		}
	}
}

func TestPathsCanBeSetAndLeadIntoStrings(t *testing.T) {
	c := checker(t, payload.Options{SDP: payload.SDP{Paths: []string{"data.sdp", "offer"}}, Candidates: payload.Candidates{Paths: []string{"ice"}}})
	expect(t, c, `{"sdp":"x","candidate":"Ada","data":"hello"}`, "pass")
	expect(t, c, `{"offer":"x"}`, "refuse sdp_syntax")
	expect(t, c, `{"ice":"x"}`, "refuse candidate_syntax")
	wrapped := func(inner string) string { return `{"event":"offer","data":` + quote(inner) + `}` }
	expect(t, c, wrapped(`{"sdp":"","sdp":""}`), "refuse json_duplicate_key")
	if got := expect(t, c, wrapped(offerOf(call+"a="+candidateAt("::1", "5000"))), "mend candidate_address"); got != wrapped(offerOf(call)) {
		t.Errorf("got %s", got)
	}
}

// These follow the layout and the codecs of offers that users of the two browsers have published.
func TestFirefoxAndSafariPass(t *testing.T) {
	firefox := `v=0
o=mozilla...THIS_IS_SDPARTA-99.0 7105542233870918204 0 IN IP4 0.0.0.0
s=-
t=0 0
a=sendrecv
` + fingerprint + `
a=group:BUNDLE 0 1 2
a=msid-semantic:WMS *
m=audio 50112 UDP/TLS/RTP/SAVPF 109 9 0 8 101
c=IN IP4 198.51.100.20
a=candidate:0 1 UDP 2122252543 6b1d0c52-8e0f-4a57-9a41-3c7de2f0b9a8.local 50112 typ host
a=candidate:2 1 TCP 2105524479 6b1d0c52-8e0f-4a57-9a41-3c7de2f0b9a8.local 9 typ host tcptype active
a=candidate:1 2 UDP 1686052862 198.51.100.20 50113 typ srflx raddr 0.0.0.0 rport 0
a=end-of-candidates
a=fmtp:101 0-15
a=rtcp:50113 IN IP4 198.51.100.20
a=rtcp-mux
a=rtpmap:109 opus/48000/2
a=rtpmap:9 G722/8000/1
a=rtpmap:0 PCMU/8000
a=rtpmap:8 PCMA/8000
a=rtpmap:101 telephone-event/8000
m=video 0 UDP/TLS/RTP/SAVPF 120 124 121 126 99 123 122
c=IN IP4 0.0.0.0
a=bundle-only
a=fmtp:124 apt=120
a=rtpmap:120 VP8/90000
a=rtpmap:124 rtx/90000
a=rtpmap:121 VP9/90000
a=rtpmap:126 H264/90000
a=rtpmap:99 AV1/90000
a=rtpmap:123 ulpfec/90000
a=rtpmap:122 red/90000
m=application 0 DTLS/SCTP 5000
c=IN IP4 0.0.0.0
a=bundle-only
a=sctpmap:5000 webrtc-datachannel 256
`
	safari := edited(t, "111 63 0 126", "111 63 103 104 9 0 8 13 126", "96 97 102 103", "96 97 102 103 104 127",
		"a=rtpmap:126", "a=rtpmap:103 ISAC/16000\na=rtpmap:104 ILBC/8000\na=rtpmap:13 CN/8000\na=rtpmap:126",
		"a=rtpmap:96", "a=rtpmap:104 H265/90000\na=rtpmap:127 red/90000\na=rtpmap:96")
	c := checker(t, payload.Options{})
	expect(t, c, offerOf(crlf(firefox)), "pass")
	expect(t, c, offerOf(safari), "pass")
}
