package live

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/levee/levee/internal/collector"
	"github.com/levee/levee/internal/collector/internal/lines"
)

const (
	// maxBodyBytes holds both before and after decompression.
	maxBodyBytes = 16 << 20
	maxBodyLines = 100_000
)

var errBodyTooLarge = fmt.Errorf("the body is larger than %d MiB, compressed or not; send smaller batches", maxBodyBytes>>20)

// readBody returns the body as UTF-8. It knows compression by its magic number, since senders of a
// compressed file often leave out Content-Encoding.
func readBody(w http.ResponseWriter, r *http.Request) (string, *refusal) {
	switch encoding := strings.ToLower(r.Header.Get("Content-Encoding")); encoding {
	case "", "identity", "gzip", "x-gzip", "zstd":
	default:
		return "", refusalf(http.StatusUnsupportedMediaType, "Content-Encoding %.40q is not supported; use gzip or zstd", encoding)
	}
	if r.ContentLength > maxBodyBytes {
		return "", refusalf(http.StatusRequestEntityTooLarge, "%v", errBodyTooLarge)
	}
	data, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if err == nil {
		data, err = decode(data)
	}
	if _, over := errors.AsType[*http.MaxBytesError](err); over || errors.Is(err, errBodyTooLarge) {
		return "", refusalf(http.StatusRequestEntityTooLarge, "%v", errBodyTooLarge)
	}
	if err != nil {
		return "", refusalf(http.StatusBadRequest, "cannot read the body: %v", err)
	}
	return strings.TrimPrefix(string(data), byteOrderMark), nil
}

func decode(data []byte) ([]byte, error) {
	decoded, err := lines.Decode(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	defer decoded.Close()
	data, err = io.ReadAll(io.LimitReader(decoded, maxBodyBytes+1))
	if len(data) > maxBodyBytes {
		return nil, errBodyTooLarge
	}
	return data, err
}

// parseBody returns the problems also when it refuses the body because nothing parses.
func parseBody(parser *collector.Parser, body string) (Batch, *refusal) {
	found, ok := jsonValues(body)
	if !ok {
		found = textLines(body)
	}
	if len(found) > maxBodyLines {
		return Batch{}, refusalf(http.StatusRequestEntityTooLarge, "the body has more than %d lines; send smaller batches", maxBodyLines)
	}
	var batch Batch
	began := time.Now()
	for _, line := range found {
		batch.add(parser, line)
		if len(batch.Events) > maxBodyLines {
			return Batch{}, refusalf(http.StatusRequestEntityTooLarge, "the body has more than %d events; send smaller batches", maxBodyLines)
		}
	}
	switch batch.parsedSince(began); {
	case batch.Lines == 0:
		return batch, refusalf(http.StatusBadRequest, "the body has no lines")
	case len(batch.Events) == 0 && batch.Skipped > 0:
		cause := batch.Problems[0].Cause
		if line := brokenJSONLine(body); !ok && line > 0 {
			cause = fmt.Sprintf("the body starts as JSON, but is invalid or cut short at line %d", line)
		}
		return batch, refusalf(http.StatusBadRequest, "no line parses: %s", cause)
	}
	return batch, nil
}

// brokenJSONLine finds the syntax error in an array or an indented object, or returns 0. The causes that such a
// body's single lines give would mislead.
func brokenJSONLine(body string) int {
	first, _, _ := strings.Cut(strings.TrimSpace(body), "\n")
	first = strings.TrimSpace(first)
	inside, isArray := strings.CutPrefix(first, "[")
	if inside = strings.TrimSpace(inside); first != "{" && (!isArray || inside != "" && inside[0] != '{' && inside[0] != '"') {
		return 0
	}
	syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(body), new(json.RawMessage)))
	if !ok {
		return 0
	}
	return 1 + strings.Count(body[:max(syntax.Offset-1, 0)], "\n")
}

// textLines, like jsonValues, stops one line beyond the limit.
func textLines(body string) (found []string) {
	// A lone CR ends lines only where nothing else does. Elsewhere it may be a client's.
	ending := "\n"
	if !strings.Contains(body, ending) {
		ending = "\r"
	}
	for line := range strings.SplitSeq(body, ending) {
		if strings.TrimSpace(line) == "" {
			continue
		}
		if found = append(found, line); len(found) > maxBodyLines {
			break
		}
	}
	return found
}

// jsonValues makes lines of JSON that is not one object a line: the elements of arrays, or indented objects.
func jsonValues(body string) (found []string, ok bool) {
	body = strings.TrimSpace(body)
	first, _, _ := strings.Cut(body, "\n")
	inArrays := strings.HasPrefix(body, "[")
	if !inArrays && (!strings.HasPrefix(body, "{") || json.Valid([]byte(first))) {
		return nil, false
	}
	decoder := json.NewDecoder(strings.NewReader(body))
	for decoder.InputOffset() < int64(len(body)) {
		if inArrays && !nextTokenIs(decoder, '[') {
			return nil, false
		}
		for decoder.More() {
			line, err := nextValue(decoder)
			if err != nil {
				return nil, false
			}
			if found = append(found, line); len(found) > maxBodyLines {
				return found, true
			}
		}
		if !inArrays {
			return found, decoder.InputOffset() == int64(len(body))
		}
		if !nextTokenIs(decoder, ']') {
			return nil, false
		}
	}
	return found, true
}

func nextTokenIs(decoder *json.Decoder, want json.Delim) bool {
	token, err := decoder.Token()
	return err == nil && token == want
}

// nextValue gives a string's content, or any other value on one line.
func nextValue(decoder *json.Decoder) (line string, err error) {
	var value json.RawMessage
	if err := decoder.Decode(&value); err != nil {
		return "", err
	}
	if value[0] == '"' {
		err = json.Unmarshal(value, &line)
		return line, err
	}
	var compact bytes.Buffer
	err = json.Compact(&compact, value)
	return compact.String(), err
}
