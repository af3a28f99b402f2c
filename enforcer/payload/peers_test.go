package payload_test

import (
	"encoding/json"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/pion/ice/v4"
	"github.com/pion/webrtc/v4"

	"github.com/levee/levee/enforcer/payload"
)

func must[T any](value T, err error) func(testing.TB) T {
	return func(tb testing.TB) T {
		tb.Helper()
		if err != nil {
			tb.Fatal(err)
		}
		return value
	}
}

func succeed(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// pionPeer has one socket, on loopback.
func pionPeer(t *testing.T) *webrtc.PeerConnection {
	mux := ice.NewUDPMuxDefault(ice.UDPMuxParams{UDPConn: must(net.ListenPacket("udp4", "127.0.0.1:0"))(t)})
	var settings webrtc.SettingEngine
	settings.SetICEUDPMux(mux)
	settings.SetICEMulticastDNSMode(ice.MulticastDNSModeDisabled)
	settings.SetIncludeLoopbackCandidate(true)
	settings.SetIPFilter(net.IP.IsLoopback)
	settings.SetNetworkTypes([]webrtc.NetworkType{webrtc.NetworkTypeUDP4})
	peer := must(webrtc.NewAPI(webrtc.WithSettingEngine(settings)).NewPeerConnection(webrtc.Configuration{}))(t)
	t.Cleanup(func() { _, _ = peer.Close(), mux.Close() })
	return peer
}

// gathered sets a local description, and gives it as a message with all its candidates.
func gathered(t *testing.T, peer *webrtc.PeerConnection, description webrtc.SessionDescription) string {
	done := webrtc.GatheringCompletePromise(peer)
	succeed(t, peer.SetLocalDescription(description))
	<-done
	return string(must(json.Marshal(peer.LocalDescription()))(t))
}

func deliver(t *testing.T, peer *webrtc.PeerConnection, message string) {
	var description webrtc.SessionDescription
	succeed(t, json.Unmarshal([]byte(message), &description))
	succeed(t, peer.SetRemoteDescription(description))
}

func addMedia(t *testing.T, peer *webrtc.PeerConnection) *webrtc.DataChannel {
	must(peer.AddTransceiverFromKind(webrtc.RTPCodecTypeAudio))(t)
	must(peer.AddTransceiverFromKind(webrtc.RTPCodecTypeVideo))(t)
	layer := func(rid string) webrtc.TrackLocal {
		return must(webrtc.NewTrackLocalStaticRTP(webrtc.RTPCodecCapability{MimeType: webrtc.MimeTypeVP8}, "camera", "call", webrtc.WithRTPStreamID(rid)))(t)
	}
	succeed(t, must(peer.AddTransceiverFromTrack(layer("low")))(t).Sender().AddEncoding(layer("high")))
	return must(peer.CreateDataChannel("chat", nil))(t)
}

func TestPionPeersConnectThoughTheOfferWasMended(t *testing.T) {
	caller, callee := pionPeer(t), pionPeer(t)
	opened := make(chan struct{})
	addMedia(t, caller).OnOpen(func() { close(opened) })
	created := must(caller.CreateOffer(nil))(t)
	offer := gathered(t, caller, created)
	if !strings.Contains(offer, "a=simulcast:") || !strings.Contains(offer, " 127.0.0.1 ") {
		t.Fatalf("the offer lacks simulcast or a candidate: %s", offer)
	}
	defaults := checker(t, payload.Options{})
	expect(t, defaults, offerOf(created.SDP), "pass")
	expect(t, defaults, strings.ReplaceAll(offer, " 127.0.0.1 ", " 192.168.1.7 "), "pass")

	c := checker(t, payload.Options{SDP: payload.SDP{Codecs: []string{"opus", "VP8"}}, Candidates: payload.Candidates{Allow: []string{"127.0.0.1"}}})
	// The caller gets an odd candidate beside its good one.
	offer = strings.Replace(offer, "a=candidate:", "a="+candidateAt("127.0.0.2", "5000")+`\r\na=candidate:`, 1)
	mended := expect(t, c, offer, "mend candidate_address")
	if strings.Contains(mended, "H264") || strings.Contains(mended, "127.0.0.2") {
		t.Fatalf("too much was left: %s", mended)
	}
	deliver(t, callee, mended)
	answer := gathered(t, callee, must(callee.CreateAnswer(nil))(t))
	expect(t, c, answer, "pass")
	expect(t, defaults, strings.ReplaceAll(answer, " 127.0.0.1 ", " 192.168.1.8 "), "pass")
	deliver(t, caller, answer)
	select {
	case <-opened:
	case <-time.After(time.Minute):
		t.Fatal("the data channel never opened")
	}
}
