package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/levee/levee/internal/access"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/rollout"
)

// Rollouts is the part of a [Backend] that keeps policies and models.
type Rollouts interface {
	// PolicyBook gives the versions that are kept, and how they stand.
	PolicyBook(ctx context.Context) (*rollout.Book, rollout.Status, error)
	// Roll answers once the order holds.
	Roll(ctx context.Context, order *rollout.Order) (rollout.Receipt, error)
}

// FileVersion stands for the config file's policy where a version is asked for.
const FileVersion = "file"

// Policies lists the versions of the policy.
type Policies struct {
	// Current is the number of the one in force.
	Current int `json:"current"`
	// Versions are the newest first. One on trial has its tally so far.
	Versions []rollout.Version `json:"versions"`
	// UnlikeFile is what the one in force has otherwise than the config file.
	UnlikeFile []config.PolicyChange `json:"unlike_file"`
}

// Policy is one version in full.
type Policy struct {
	// Version has the number 0 for the config file's.
	Version rollout.Version `json:"version"`
	YAML    string          `json:"yaml"`
	// Changes lead to it from the version that it is set against.
	Changes []config.PolicyChange `json:"changes"`
}

// PolicyOrder is the body of an apply, a try, a promote or a rollback.
type PolicyOrder struct {
	// YAML is for an apply or a try. The keys that it names replace those in force. Name is its file's, for messages.
	YAML string `json:"yaml,omitempty"`
	Name string `json:"name,omitempty"`
	// DryRun only lists the changes.
	DryRun bool `json:"dry_run,omitempty"`
	// Share, such as 10%, has a try govern that part of the subjects. Without it the candidate runs in shadow.
	Share string `json:"share,omitempty"`
	// For is the length of a try, by default rollout.trial_for.
	For string `json:"for,omitempty"`
	// Version is a rollback's: a number, or "file". By default it ends the trial, or else goes one version back.
	Version string `json:"version,omitempty"`
	Author  string `json:"author,omitempty"`
	Reason  string `json:"reason,omitempty"`
}

// ModelOrder is the body of a model's rollback, pin or unpin.
type ModelOrder struct {
	// Site is by default the one named default.
	Site string `json:"site,omitempty"`
	// Version is by default the serving one for a pin, and the one before it for a rollback.
	Version int    `json:"version,omitempty"`
	Author  string `json:"author,omitempty"`
	Reason  string `json:"reason,omitempty"`
}

func rolloutRoutes(b Rollouts) []route {
	policy := func(verb rollout.Verb, summary string) route {
		// JSON may spell one byte in six.
		return rollRoute[PolicyOrder](b, "policy/", verb, summary).withBodyOf(6*config.MaxPolicyBytes + maxBodyBytes)
	}
	return []route{
		get("policies", "List the versions of the policy, newest first.", func(ctx context.Context, _ url.Values) (Policies, error) { return listPolicies(ctx, b) }),
		get("policy", "Give one version of the policy, and what it changed.", func(ctx context.Context, query url.Values) (Policy, error) {
			return showPolicy(ctx, b, query.Get("version"), query.Get("against"))
		}, param{"version", "A number, or file. By default the one in force."}, param{"against", "The version that its changes lead from. By default its parent."}),
		policy(rollout.Apply, "Put a policy in force."),
		policy(rollout.Try, "Try a policy in shadow or on a share, and then promote it or roll it back."),
		policy(rollout.Promote, "Put the policy on trial in force now."),
		policy(rollout.Rollback, "End the trial, or put an earlier policy in force."),
		get("models", "List each site's models, with their drift.", func(ctx context.Context, _ url.Values) ([]rollout.Models, error) {
			_, status, err := b.PolicyBook(ctx)
			return status.Models, err
		}),
		rollRoute[ModelOrder](b, "model/", rollout.Rollback, "Have an earlier model serve, and pin it."),
		rollRoute[ModelOrder](b, "model/", rollout.Pin, "Keep a model from being retrained."),
		rollRoute[ModelOrder](b, "model/", rollout.Unpin, "Let a site's model be retrained again."),
	}
}

type rollBody interface {
	check(verb rollout.Verb) (*rollout.Order, error)
}

func rollRoute[B rollBody](b Rollouts, prefix string, verb rollout.Verb, summary string) route {
	return post(prefix+string(verb), summary, func(ctx context.Context, by access.Operator, body B) (rollout.Receipt, error) {
		order, err := body.check(verb)
		switch {
		case err != nil:
		case len(by.Name) > maxAuthorBytes:
			err = fmt.Errorf("the author is longer than %d bytes", maxAuthorBytes)
		case len(order.Reason) > maxReasonBytes:
			err = fmt.Errorf("the reason is longer than %d bytes", maxReasonBytes)
		}
		if err != nil {
			return rollout.Receipt{}, Errorf(http.StatusBadRequest, "%v", err)
		}
		order.Author = by.Name
		return b.Roll(ctx, order)
	}, func(_ B, receipt rollout.Receipt) string {
		if !receipt.Changed {
			return ""
		}
		return receipt.Summary
	})
}

func (o PolicyOrder) check(verb rollout.Verb) (order *rollout.Order, err error) {
	const week, maxNameBytes = 7 * 24 * time.Hour, 256
	order = &rollout.Order{Verb: verb, Text: o.YAML, Name: cmp.Or(o.Name[max(0, len(o.Name)-maxNameBytes):], "policy"), DryRun: o.DryRun, Reason: strings.TrimSpace(o.Reason)}
	switch {
	case verb != rollout.Apply && verb != rollout.Try && (o.YAML != "" || o.DryRun):
		return nil, fmt.Errorf("a %s takes no policy, and has no dry run", verb)
	case verb != rollout.Try && o.Share+o.For != "":
		return nil, errors.New("only a try has a share or a length")
	case verb != rollout.Rollback && o.Version != "":
		return nil, errors.New("only a rollback names a version")
	case len(o.YAML) > config.MaxPolicyBytes:
		return nil, fmt.Errorf("the policy is larger than %d KiB", config.MaxPolicyBytes>>10)
	}
	if o.Share != "" {
		number, isPercent := strings.CutSuffix(strings.TrimSpace(o.Share), "%")
		percent, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
		if inRange := percent >= 0.1 && percent <= 99; err != nil || !isPercent || !inRange {
			return nil, fmt.Errorf("the share %.40q is not from 0.1%% to 99%%, written with its %% sign", o.Share)
		}
		order.Share = percent / 100
	}
	if o.For != "" {
		if order.For, err = config.ParseDuration(o.For); err != nil {
			return nil, err
		}
		if order.For < time.Minute || order.For > week {
			return nil, fmt.Errorf("a trial lasts from 1m to 7d, not %.40s", o.For)
		}
	}
	order.Version, order.ToFile, err = parseVersion(o.Version)
	return order, err
}

func (o ModelOrder) check(verb rollout.Verb) (*rollout.Order, error) {
	if o.Version < 0 || o.Version > 0 && verb == rollout.Unpin {
		return nil, errors.New("a version is a number from 1, and an unpin names none")
	}
	return &rollout.Order{Verb: verb, Site: cmp.Or(strings.TrimSpace(o.Site), config.DefaultSite), Version: o.Version, Reason: strings.TrimSpace(o.Reason)}, nil
}

func parseVersion(text string) (number int, isFile bool, err error) {
	if text = strings.TrimSpace(text); text == "" || text == FileVersion {
		return 0, text != "", nil
	}
	if number, err = strconv.Atoi(strings.TrimPrefix(text, "v")); err != nil || number < 1 {
		return 0, false, Errorf(http.StatusBadRequest, "%.40q is not a version's number, nor the word file", text)
	}
	return number, false, nil
}

// readBook gives a book that has a version in force, and its trial's tally so far.
func readBook(ctx context.Context, b Rollouts) (*rollout.Book, error) {
	book, status, err := b.PolicyBook(ctx)
	if err != nil {
		return nil, err
	}
	if book.Current() == nil {
		return nil, Errorf(http.StatusServiceUnavailable, "the fleet's judge has not yet entered its first policy; try again")
	}
	if candidate := book.Candidate(); candidate != nil {
		candidate.Trial = status.Trial
	}
	return book, nil
}

func listPolicies(ctx context.Context, b Rollouts) (Policies, error) {
	book, err := readBook(ctx, b)
	if err != nil {
		return Policies{}, err
	}
	list := Policies{Current: book.Current().Number, UnlikeFile: book.File.Changes(book.Current().Policy)}
	for _, page := range slices.Backward(book.Pages) {
		list.Versions = append(list.Versions, page.Version)
	}
	return list, nil
}

func showPolicy(ctx context.Context, b Rollouts, version, against string) (Policy, error) {
	book, err := readBook(ctx, b)
	if err != nil {
		return Policy{}, err
	}
	page, err := findPage(book, version, book.Current())
	if err != nil {
		return Policy{}, err
	}
	base, err := findPage(book, against, cmp.Or(book.Page(page.Parent), page))
	if err != nil {
		return Policy{}, err
	}
	return Policy{page.Version, page.Policy.YAML(), base.Policy.Changes(page.Policy)}, nil
}

func findPage(book *rollout.Book, text string, fallback *rollout.Page) (*rollout.Page, error) {
	switch number, isFile, err := parseVersion(text); {
	case err != nil:
		return nil, err
	case isFile:
		return &rollout.Page{Policy: book.File}, nil
	case number == 0:
		return fallback, nil
	case book.Page(number) == nil:
		return nil, Errorf(http.StatusNotFound, "there is no policy %d; levee keeps the latest %d", number, rollout.MaxVersions)
	default:
		return book.Page(number), nil
	}
}

// Policies lists the versions of the policy.
func (c *Client) Policies(ctx context.Context) (Policies, error) {
	return call[Policies](ctx, c, http.MethodGet, "policies", nil, nil)
}

// Policy gives a version, by default the one in force, with its changes against another, by default its parent.
func (c *Client) Policy(ctx context.Context, version, against string) (Policy, error) {
	return call[Policy](ctx, c, http.MethodGet, "policy", url.Values{"version": {version}, "against": {against}}, nil)
}

// Models lists each site's.
func (c *Client) Models(ctx context.Context) ([]rollout.Models, error) {
	return call[[]rollout.Models](ctx, c, http.MethodGet, "models", nil, nil)
}

// OrderPolicy applies, tries, promotes or rolls back.
func (c *Client) OrderPolicy(ctx context.Context, verb rollout.Verb, order PolicyOrder) (rollout.Receipt, error) {
	return submit[rollout.Receipt](ctx, c, "policy/"+string(verb), order)
}

// OrderModel rolls back, pins or unpins.
func (c *Client) OrderModel(ctx context.Context, verb rollout.Verb, order ModelOrder) (rollout.Receipt, error) {
	return submit[rollout.Receipt](ctx, c, "model/"+string(verb), order)
}
