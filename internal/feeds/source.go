package feeds

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/levee/levee/internal/certs"
)

const (
	fetchTimeout = time.Minute
	maxRedirects = 5
)

// Source says where a list is, and how to read it.
type Source struct {
	// One of URL and File is set.
	URL, File string
	// Token is sent in the header with this name, or without one as a bearer token.
	Header, Token string
	// These files are read for each request, so that they can be renewed.
	CAFile, CertFile, KeyFile string
	Layout
}

// Check names the first mistake. It reads no file.
func (s *Source) Check() error {
	switch {
	case (s.URL == "") == (s.File == ""):
		return errors.New("needs either a URL or a file")
	case s.File != "" && s.Header+s.Token+s.CAFile+s.CertFile+s.KeyFile != "":
		return errors.New("a file needs no token, header or certificate")
	case s.Header != "" && (s.Token == "" || !httpguts.ValidHeaderFieldName(s.Header)):
		return errors.New("the header needs a name such as Key, and a token as its value")
	case !httpguts.ValidHeaderFieldValue(s.Token):
		return errors.New("the token must be one line of text")
	case (s.CertFile == "") != (s.KeyFile == ""):
		return errors.New("a client certificate and its key go together")
	case s.Score < 0 || s.Score > MaxScore || !(s.FullScore >= 0):
		return errors.New("scores run from 0 to 100")
	case s.File != "":
		return nil
	}
	target, err := url.Parse(s.URL)
	if err == nil && target.Hostname() != "" {
		addr, _ := netip.ParseAddr(target.Hostname())
		if target.Scheme == "https" || target.Scheme == "http" && (addr.IsLoopback() || target.Hostname() == "localhost") {
			return nil
		}
	}
	return errors.New("the URL must be https, or http on loopback")
}

// Shown is the file, or the URL without all that could be a key.
func (s *Source) Shown() string {
	if target, err := url.Parse(s.URL); err == nil && s.URL != "" {
		return target.Scheme + "://" + target.Host
	}
	return cmp.Or(s.File, "the URL")
}

// place stays the same while a key in the query changes.
func (s *Source) place() string {
	address, _, _ := strings.Cut(s.URL, "?")
	return address + s.File
}

// Read gets the list once.
func (s *Source) Read(ctx context.Context, now time.Time) (*List, error) {
	if err := s.Check(); err != nil {
		return nil, err
	}
	got, err := s.fetch(ctx, validators{})
	if err != nil {
		return nil, err
	}
	return Parse(got.data, s.Layout, now)
}

// validators make a request conditional.
type validators struct{ ETag, LastModified string }

type download struct {
	data []byte
	validators
	// unchanged is the answer to validators that still hold.
	unchanged bool
	// written is a file's time.
	written time.Time
}

// slowDown is a server's word that it has been asked too often, with the wait that it names, if any.
type slowDown struct{ wait time.Duration }

func (slowDown) Error() string { return "the server answered 429, so it is asked too often" }

// refusal is an error in our own words.
type refusal string

func (r refusal) Error() string { return string(r) }

func (s *Source) fetch(ctx context.Context, known validators) (download, error) {
	if s.File != "" {
		return readFile(s.File)
	}
	secure, err := certs.Client(s.CAFile, s.CertFile, s.KeyFile)
	if err != nil {
		return download{}, err
	}
	client := &http.Client{Timeout: fetchTimeout, CheckRedirect: s.checkRedirect, Transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: secure, DisableKeepAlives: true, MaxResponseHeaderBytes: 64 << 10,
	}}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.URL, nil)
	if err != nil {
		return download{}, discreet(err)
	}
	headers := map[string]string{
		"User-Agent": "levee", "Accept": "application/json, */*;q=0.8", "If-None-Match": known.ETag, "If-Modified-Since": known.LastModified,
	}
	if s.Header != "" {
		headers[s.Header] = s.Token
	} else if s.Token != "" {
		headers["Authorization"] = "Bearer " + s.Token
	}
	for name, value := range headers {
		if value != "" {
			request.Header.Set(name, value)
		}
	}
	response, err := client.Do(request)
	if err != nil {
		return download{}, discreet(err)
	}
	defer response.Body.Close()
	return readAnswer(response, known)
}

func readAnswer(response *http.Response, known validators) (got download, err error) {
	switch status := response.StatusCode; {
	case status == http.StatusNotModified && known != validators{}:
		return download{validators: known, unchanged: true}, nil
	case status == http.StatusTooManyRequests:
		seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 31) // Without one the usual interval holds.
		return got, slowDown{min(time.Duration(seconds)*time.Second, 24*time.Hour)}
	case status != http.StatusOK:
		return got, fmt.Errorf("the server answered %d", status)
	case response.ContentLength > maxBytes:
		return got, errTooLarge
	}
	got.validators = validators{response.Header.Get("ETag"), response.Header.Get("Last-Modified")}
	if got.data, err = readBounded(response.Body); err != nil {
		return got, discreet(err)
	}
	// Where only the connection's end marks the body's, half an address would pass for another. JSON and gzip show their own.
	unframed := response.ContentLength < 0 && len(response.TransferEncoding) == 0 && !response.Uncompressed
	if unframed && len(got.data) > 0 && !bytes.ContainsAny(got.data[len(got.data)-1:], "\r\n]}\x00") && got.data[0] != 0x1f {
		return got, errCutShort
	}
	return got, nil
}

// checkRedirect keeps the token and the query from any other server.
func (s *Source) checkRedirect(next *http.Request, earlier []*http.Request) error {
	first := earlier[0].URL
	same := next.URL.Scheme == first.Scheme && next.URL.Host == first.Host
	switch {
	case len(earlier) > maxRedirects:
		return refusal(fmt.Sprintf("it redirects more than %d times", maxRedirects))
	case next.URL.Scheme != "https" && !same:
		return refusal("it redirects to a URL that is not https")
	case !same:
		next.Header.Del(cmp.Or(s.Header, "Authorization"))
	}
	next.Header.Del("Referer")
	return nil
}

// discreet passes on only the errors that are known to quote neither the URL nor the answer.
func discreet(err error) error {
	if own, ok := errors.AsType[refusal](err); ok {
		return own
	}
	if certificate, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return certificate
	}
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return network
	}
	for _, known := range [...]error{errTooLarge, context.Canceled, http.ErrSchemeMismatch} {
		if errors.Is(err, known) {
			return known
		}
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return errors.New("it did not come in time")
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF):
		return errCutShort
	}
	return errors.New("the server broke off, or its answer is not valid HTTP")
}

func readFile(path string) (got download, err error) {
	// Opening a pipe would wait for ever.
	before, err := os.Stat(path)
	switch {
	case err != nil:
		return got, err
	case !before.Mode().IsRegular():
		return got, fmt.Errorf("%s is not a regular file", path)
	case before.Size() > maxBytes:
		return got, errTooLarge
	}
	file, err := os.Open(path)
	if err != nil {
		return got, err
	}
	defer file.Close()
	if got.data, err = readBounded(file); err == nil && int64(len(got.data)) != before.Size() {
		err = errors.New("it changed while it was read; write it under another name, and rename it")
	}
	got.written = before.ModTime()
	return got, err
}
