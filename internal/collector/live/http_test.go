package live

import (
	"bytes"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

const token = "test-token"

func newHTTP(t *testing.T) *HTTP {
	t.Helper()
	source, err := NewHTTP(HTTPOptions{Listen: "127.0.0.1:0", Token: token + "\n"})
	must(t, err)
	return source
}

// post sends a request with the right token, unless change says otherwise. It may run in any goroutine.
func post(t *testing.T, source *HTTP, body string, change func(*http.Request)) (status int, got answer) {
	request, err := http.NewRequest(http.MethodPost, "http://"+source.Addr().String()+"/logs", strings.NewReader(body))
	if err != nil {
		t.Error(err)
		return 0, got
	}
	request.Header.Set("Authorization", "Bearer "+token)
	if change != nil {
		change(request)
	}
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, ExpectContinueTimeout: patience}}
	response, err := client.Do(request)
	if err != nil {
		t.Error(err)
		return 0, got
	}
	defer response.Body.Close()
	if err := json.NewDecoder(response.Body).Decode(&got); err != nil {
		t.Error(err)
	}
	return response.StatusCode, got
}

func header(name, value string) func(*http.Request) {
	return func(r *http.Request) { r.Header.Set(name, value) }
}

func gzipped(t *testing.T, text string) string {
	var out bytes.Buffer
	writer := gzip.NewWriter(&out)
	_, err := io.WriteString(writer, text)
	must(t, errors.Join(err, writer.Close()))
	return out.String()
}

func zstandard(text string) string { return string(zstd.EncodeTo(nil, []byte(text))) }

func TestHTTPBodies(t *testing.T) {
	source := newHTTP(t)
	r := run(t, source, 100)
	object := func(n int) string { return fmt.Sprintf(`{"message": %q}`, strings.TrimSpace(line(n))) }
	indented := func(n int) string { return strings.NewReplacer("{", "{\n  ", "}", "\n}").Replace(object(n)) }
	for name, body := range map[string]string{
		"text":              span(1, 2),
		"BOM and CRLF":      byteOrderMark + strings.ReplaceAll(span(1, 2), "\n", "\r\n\r\n"),
		"CR":                strings.ReplaceAll(span(1, 2), "\n", "\r"),
		"NDJSON":            object(1) + "\n" + object(2),
		"array":             "[" + object(1) + "," + object(2) + "]",
		"two arrays":        "[" + object(1) + "]\n[" + object(2) + "]\n",
		"indented array":    byteOrderMark + "[\n" + indented(1) + ",\n" + indented(2) + "\n]\n",
		"indented objects":  indented(1) + "\n" + indented(2),
		"array of strings":  fmt.Sprintf("[%q, %q]", line(1), line(2)),
		"gzip":              gzipped(t, span(1, 2)),
		"gzip in two parts": gzipped(t, line(1)) + gzipped(t, line(2)),
		"zstd":              zstandard(span(1, 2)),
	} {
		if status, got := post(t, source, body, nil); status != http.StatusOK || got.Accepted != 2 || got.Skipped != 0 {
			t.Fatalf("%s: %d %+v", name, status, got)
		}
		wantSpan(t, numbers(r.take(t, 2).Events), 1, 2)
	}
	status, got := post(t, source, line(1)+strings.Repeat("password=hunter2\n", 9), nil)
	if status != http.StatusOK || got.Accepted != 1 || got.Skipped != 9 || len(got.Problems) != maxProblems || strings.Contains(fmt.Sprint(got), "hunter2") {
		t.Errorf("partly bad: %d %+v", status, got)
	}
}

func TestHTTPRefusalsDeliverNothing(t *testing.T) {
	source := newHTTP(t)
	r := run(t, source, 100)
	huge := line(1) + strings.Repeat(" ", maxBodyBytes)
	whole := gzipped(t, span(1, 2000))
	cases := []struct {
		body   string
		change func(*http.Request)
		status int
		want   string
	}{
		{line(1), header("Authorization", ""), 401, "Bearer"},
		{line(1), header("Authorization", "Bearer "+token+"x"), 401, "Bearer"},
		{line(1), header("Authorization", "Basic "+token), 401, "Bearer"},
		{line(1), func(r *http.Request) { r.Method = http.MethodPut }, 405, "POST"},
		{line(1), header("Content-Encoding", "br"), 415, "gzip or zstd"},
		{"\n", nil, 400, "no lines"},
		{"[]", nil, 400, "no lines"},
		{"hello\n", nil, 400, "no line parses"},
		{"[\n{\n\"ts\": NaN\n}]", nil, 400, "invalid or cut short at line 3"},
		{`[{"message": "a`, nil, 400, "invalid or cut short at line 1"},
		{strings.Repeat("[", 100_000), nil, 400, "no line parses"},
		{whole[:len(whole)/2], nil, 400, "truncated"},
		{huge, header("Expect", "100-continue"), 413, "16 MiB"},
		{huge, func(r *http.Request) { r.ContentLength = -1 }, 413, "16 MiB"},
		{gzipped(t, huge), header("Content-Encoding", "gzip"), 413, "16 MiB"},
		{zstandard(huge), header("Content-Encoding", "zstd"), 413, "16 MiB"},
		{line(1) + strings.Repeat("x\n", maxBodyLines), nil, 413, "100000 lines"},
	}
	for i, c := range cases {
		if status, got := post(t, source, c.body, c.change); status != c.status || !strings.Contains(got.Error, c.want) || got.Accepted != 0 {
			t.Errorf("case %d: %d %+v, want %d %q", i, status, got, c.status, c.want)
		}
	}
	if status := source.Status(); len(r.batches) > 0 || status.Events > 0 || status.Refused != int64(len(cases)) {
		t.Errorf("%d batches, status %+v", len(r.batches), status)
	}
}

func TestHTTPAnswersOnlyAfterDelivery(t *testing.T) {
	source := newHTTP(t)
	r := run(t, source, 0)
	statuses := make(chan int, maxRequests)
	for range maxRequests {
		go func() {
			status, _ := post(t, source, line(1), nil)
			statuses <- status
		}()
	}
	eventually(t, "every slot is taken", func() bool { return len(source.slots) == maxRequests })
	if status, got := post(t, source, line(1), nil); status != http.StatusServiceUnavailable || len(statuses) > 0 {
		t.Errorf("got %d %+v, with %d early answers", status, got, len(statuses))
	}
	r.take(t, maxRequests)
	for range maxRequests {
		if status := <-statuses; status != http.StatusOK {
			t.Errorf("got %d", status)
		}
	}
}

func TestHTTPRefusesWhenBehind(t *testing.T) {
	source := newHTTP(t)
	source.turnTimeout = time.Millisecond
	source.turn <- struct{}{}
	r := run(t, source, 1)
	status, got := post(t, source, line(1), nil)
	<-source.turn
	if status != http.StatusServiceUnavailable || !strings.Contains(got.Error, "behind") || len(r.batches) > 0 {
		t.Errorf("got %d %+v", status, got)
	}
}

func TestHTTPStopsWhenDeliveryFails(t *testing.T) {
	source, full, done := newHTTP(t), errors.New("full"), make(chan error)
	go func() { done <- source.Run(t.Context(), func(Batch) error { return full }) }()
	status, _ := post(t, source, line(1), nil)
	if err := <-done; status != http.StatusServiceUnavailable || !errors.Is(err, full) {
		t.Errorf("got %d and %v", status, err)
	}
}

func TestHTTPOverTLS(t *testing.T) {
	// The test server lends its certificate, and a client that trusts it.
	lender := httptest.NewTLSServer(nil)
	defer lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	must(t, err)
	dir := t.TempDir()
	options := HTTPOptions{Listen: "127.0.0.1:0", TLSCert: filepath.Join(dir, "cert.pem")}
	_, err = NewHTTP(options)
	wantError(t, err, "a token is required")
	options.Token = token
	_, err = NewHTTP(options)
	wantError(t, err, "both a certificate and a key")
	options.TLSKey = filepath.Join(dir, "key.pem")
	_, err = NewHTTP(options)
	wantError(t, err, "cert.pem")
	appendTo(t, options.TLSCert, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw})))
	appendTo(t, options.TLSKey, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	source, err := NewHTTP(options)
	must(t, err)
	r := run(t, source, 1)
	request, err := http.NewRequest(http.MethodPost, "https://"+source.Addr().String(), strings.NewReader(line(1)))
	must(t, err)
	request.Header.Set("Authorization", "bearer "+token)
	response, err := lender.Client().Do(request)
	must(t, err)
	must(t, response.Body.Close())
	wantSpan(t, numbers(r.take(t, 1).Events), 1, 1)
}
