package daemon

import (
	"bytes"
	"fmt"
	"io"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/schemas"
)

const (
	queryCanary   = "zqxquerycanary"
	cookieCanary  = "zqxcookiecanary"
	refererCanary = "zqxreferercanary"
	tokenCanary   = "zqxtokencanary"
	pathCanary    = "zqxpathcanary"
	userCanary    = "zqxusercanary"
	badLineCanary = "zqxbadlinecanary"
)

func userAt(addr string) string { return userCanary + addr[:3] }

func canaryLine(addr string, at time.Time, path string, status int) string {
	return fmt.Sprintf(`{"time":%q,"remote_addr":%q,"remote_user":%q,"request":"GET %s?q=%s&access_token=%s HTTP/1.1","status":%d,`+
		`"http_referer":"https://example.net/%s?r=%[8]s","http_user_agent":"curl/8.5.0","http_cookie":"sid=%s","http_authorization":"Bearer %[6]s"}`+"\n",
		at.Format(time.RFC3339), addr, userAt(addr), path, queryCanary, tokenCanary, status, refererCanary, cookieCanary)
}

// folderBytes gives each file of the data folder, and checkpoints decompressed.
func (r *rig) folderBytes() map[string][]byte {
	files := map[string][]byte{}
	entries, err := os.ReadDir(r.path("data"))
	check(r.t, err)
	for _, entry := range entries {
		data, err := os.ReadFile(r.path("data", entry.Name()))
		if check(r.t, err); strings.HasPrefix(entry.Name(), checkpointFile) {
			stream, err := checkpointStream(data)
			check(r.t, err)
			data, err = io.ReadAll(stream)
			check(r.t, err)
		}
		files[entry.Name()] = data
	}
	return files
}

func TestCanariesStayOut(t *testing.T) {
	const flooder = "2001:db8:7:9::1"
	r := newRig(t, "enforce: ban\ninput: {trust_identity: true}\nallow: [192.0.2.7]").start()
	var lines []string
	for i := range scanLines {
		lines = append(lines, canaryLine(scanner, r.now(), "/"+word(i)+"/"+pathCanary, 404), canaryLine("192.0.2.7", r.now(), "/"+word(i), 404))
	}
	lines = append(lines, slices.Repeat([]string{canaryLine(flooder, r.now(), "/reset/"+pathCanary, 200)}, 1500)...)
	r.write("GET /?token="+badLineCanary+"\n", `{"time":"`+badLineCanary+`","remote_addr":"`+badLineCanary+`","status":200}`+"\n",
		bystander+" - "+badLineCanary+" ["+badLineCanary+`] "GET /?`+badLineCanary+" HTTP/1.1\" 200 1\n", `{"`+badLineCanary+"\n")
	r.feed(lines)
	kinds := map[schemas.SubjectKind]bool{}
	for _, d := range r.decisions() {
		kinds[d.Subject.Kind] = true
	}
	if status := r.status(); !kinds[schemas.KindAddress] || !kinds[schemas.KindUser] || status.Sources[0].Skipped != 4 || status.Guards["allowlist"] == 0 {
		t.Fatalf("the canaries did not lead to decisions, refusals and bad lines: %v, %+v", kinds, status)
	}
	_, err := r.client.Order(t.Context(), admin.Unban, admin.Order{
		Subject: "user:" + userAt(scanner), Author: "on-call", Reason: userAt(scanner) + " at " + scanner + " opened https://example.com/?t=" + tokenCanary,
	})
	check(t, err)
	// The core holds back a line that is a little ahead of the clock, so that one is in the checkpoint.
	// It does so only once no line has kept good time for a while.
	r.advance(2 * time.Minute)
	r.feed([]string{canaryLine(bystander, r.now().Add(10*time.Minute), "/held", 200)})
	r.untilCheckpoint()
	_, metrics := r.get("/metrics")
	running := r.folderBytes()
	check(t, r.stop())
	if !bytes.Contains(running[checkpointFile], []byte("/held")) {
		t.Fatal("the search cannot see into the checkpoint")
	}

	nowhere := []string{queryCanary, cookieCanary, refererCanary, badLineCanary}
	notInRecords := append([]string{tokenCanary, pathCanary, userCanary}, nowhere...)
	addresses := []string{scanner, "192.0.2.7", "2001:db8:7:9", string(netip.MustParseAddr(flooder).AsSlice()[:8])}
	search := func(place string, data []byte, canaries ...string) {
		for _, canary := range canaries {
			if bytes.Contains(data, []byte(canary)) {
				t.Errorf("%s holds %q", place, canary)
			}
		}
	}
	search("the log", []byte(r.logs.String()), notInRecords...)
	search("/metrics", []byte(metrics), slices.Concat(notInRecords, addresses)...)
	for _, files := range []map[string][]byte{running, r.folderBytes()} {
		for name, data := range files {
			if search(name, data, nowhere...); strings.HasPrefix(name, auditFile) {
				search(name, data, slices.Concat(notInRecords, addresses)...)
			}
		}
	}
}
