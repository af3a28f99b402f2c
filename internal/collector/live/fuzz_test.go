package live

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/levee/levee/internal/collector"
)

func FuzzBody(f *testing.F) {
	const event = `{"levee":1,"time":"2026-03-14T09:26:53Z","ip":"192.0.2.1","method":"GET","path":"/","status":200}`
	for _, seed := range []string{line(1) + "\r" + line(2), event + "\n" + event, "[" + event + ",\n\"a\"] [1]", "{\n\"a\": 1}\n{}", "[\n{", "\xff\xfe[\x00]\x00"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		body, refused := readBody(httptest.NewRecorder(), &http.Request{Body: io.NopCloser(bytes.NewReader(data))})
		if refused != nil {
			return
		}
		var elements []json.RawMessage
		if found, ok := jsonValues(body); json.Unmarshal([]byte(body), &elements) == nil && elements != nil && (!ok || len(found) != len(elements)) {
			t.Errorf("%d lines from an array of %d", len(found), len(elements))
		}
		parser, err := collector.NewParser(collector.Options{})
		if err != nil {
			t.Fatal(err)
		}
		if batch, refused := parseBody(parser, body); refused == nil && (batch.Lines == 0 || len(batch.Events) == 0 && batch.Skipped > 0) {
			t.Errorf("a body was taken that gave nothing: %+v", batch)
		}
	})
}
