package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/levee/levee/schemas"
)

// ErrNotRunning is wrapped by the error for a folder or an address at which no levee answers.
var ErrNotRunning = errors.New("no levee is running")

const (
	maxAnswerBytes = 1 << 30
	maxErrorBytes  = 64 << 10
)

// Client calls the API of a running levee.
type Client struct {
	// Author is who the holder of a shared token says they are.
	Author string

	base  *url.URL
	token string
	http  *http.Client
}

// NewClient makes a client for a URL, or for a host and port that speak plain HTTP.
func NewClient(address, token string) (*Client, error) {
	text := strings.TrimSpace(address)
	if strings.HasPrefix(text, ":") {
		text = "127.0.0.1" + text
	}
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	base, err := url.Parse(text)
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, fmt.Errorf("%.80q is not an address such as http://127.0.0.1:9750", address)
	}
	base.User, base.RawQuery, base.Fragment = nil, "", ""
	// Neither a proxy from the environment nor a redirect may get the token.
	return &Client{base: base, token: strings.TrimSpace(token), http: &http.Client{
		Transport: &http.Transport{
			DialContext: (&net.Dialer{Timeout: 5 * time.Second}).DialContext, DisableKeepAlives: true,
			TLSHandshakeTimeout: 5 * time.Second, ResponseHeaderTimeout: answerTime + 5*time.Second,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Timeout:       2 * time.Minute,
	}}, nil
}

// Status describes the levee.
func (c *Client) Status(ctx context.Context) (Status, error) {
	return call[Status](ctx, c, http.MethodGet, "status", nil, nil)
}

// Decisions gives those that have not ended, oldest first.
func (c *Client) Decisions(ctx context.Context) ([]schemas.Decision, error) {
	return call[[]schemas.Decision](ctx, c, http.MethodGet, "decisions", nil, nil)
}

// Explain gives what levee knows of a subject, or of a decision by its id.
func (c *Client) Explain(ctx context.Context, subject string) (Explanation, error) {
	return call[Explanation](ctx, c, http.MethodGet, "explain", url.Values{"subject": {subject}}, nil)
}

// Order bans, allows or unbans.
func (c *Client) Order(ctx context.Context, verb Verb, order Order) (Receipt, error) {
	return submit[Receipt](ctx, c, string(verb), order)
}

// Reload has levee read its config and crawler ranges again.
func (c *Client) Reload(ctx context.Context) (Reload, error) {
	return call[Reload](ctx, c, http.MethodPost, "reload", nil, nil)
}

// submit posts an order.
func submit[T any](ctx context.Context, c *Client, route string, order any) (receipt T, err error) {
	body, err := json.Marshal(order)
	if err != nil {
		return receipt, err
	}
	return call[T](ctx, c, http.MethodPost, route, nil, body)
}

func call[T any](ctx context.Context, c *Client, method, route string, query url.Values, body []byte) (result T, err error) {
	target := c.base.JoinPath(apiPrefix, route)
	target.RawQuery = query.Encode()
	request, err := http.NewRequestWithContext(ctx, method, target.String(), bytes.NewReader(body))
	if err != nil {
		return result, err
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	request.Header.Set(authorHeader, url.QueryEscape(c.Author))
	request.Header.Set("Content-Type", "application/json")
	response, err := c.http.Do(request)
	if dial, ok := errors.AsType[*net.OpError](err); ok && dial.Op == "dial" && ctx.Err() == nil {
		return result, fmt.Errorf("%w at %s (%w)", ErrNotRunning, c.base, dial.Err)
	}
	if err != nil {
		return result, fmt.Errorf("levee did not answer: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		refusal := &Error{Status: response.StatusCode}
		if json.NewDecoder(io.LimitReader(response.Body, maxErrorBytes)).Decode(refusal) != nil || refusal.Message == "" {
			return result, fmt.Errorf("%s answered with status %d; is it levee's admin address?", c.base, response.StatusCode)
		}
		misread := slices.Contains([]int{http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed}, response.StatusCode)
		if theirs := response.Header.Get(releaseHeader); misread && theirs != "" && theirs != Version() {
			refusal.Message += fmt.Sprintf(" (that levee is release %.60q and this command is %q; upgrade it, or use a command of its release)", theirs, Version())
		}
		return result, refusal
	}
	if raw, ok := any(&result).(*rawBody); ok {
		*raw, err = io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
		return result, err
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes)).Decode(&result); err != nil {
		return result, fmt.Errorf("%s gave an answer that is not levee's, or is cut short: %w", c.base, err)
	}
	return result, nil
}
