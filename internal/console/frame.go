package console

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/levee/levee/internal/access"
	"github.com/levee/levee/internal/admin"
)

// frame is what every page has around it. Each page's own data embeds it.
type frame struct {
	Title, Section string
	Operator       access.Operator
	CSRF           string
	Status         admin.Status
	Receipt        *receipt
	// Live lets the script refresh the page.
	Live bool
	// Missing says what could not be had.
	Missing []string

	path  string
	query url.Values
	code  int
}

// newFrame gives a frame even with an error, which is that of the status.
func (v *visit) newFrame(section string) (*frame, error) {
	f := &frame{Title: section, Section: section, Operator: v.operator, CSRF: v.csrf, path: v.r.URL.Path, query: v.r.URL.Query(), code: http.StatusOK}
	f.query.Del(receiptParam)
	var err error
	f.Status, err = v.api.Status(v.r.Context())
	return f, err
}

// reading serves a page.
func (d *desk) reading(section, template string, load func(*visit, *frame) (any, error)) func(*visit) {
	return func(v *visit) {
		f, err := v.newFrame(section)
		if err != nil {
			v.fail(err)
			return
		}
		f.Receipt = d.find(v.r.URL.Query().Get(receiptParam), v.csrf)
		data, err := load(v, f)
		switch {
		case err == nil:
			render(v.w, f.code, template, data)
		case f.Receipt != nil:
			// What an order did must be told, even if its page is gone.
			render(v.w, http.StatusOK, "error", errorPage{frame: f, Problem: err.Error()})
		default:
			v.fail(err)
		}
	}
}

// lacks notes a part of the page that could not be had, and reports whether there was one.
func (f *frame) lacks(what string, err error) bool {
	if err != nil {
		f.Missing = append(f.Missing, what+" cannot be shown: "+err.Error())
	}
	return err != nil
}

// Admin reports whether the operator may change anything.
func (f *frame) Admin() bool { return f.Operator.Role.Covers(access.Admin) }

// Get gives a parameter of the page's URL.
func (f *frame) Get(name string) string { return f.query.Get(name) }

// With links to this page with some parameters changed. An empty value removes one.
func (f *frame) With(pairs ...string) string { return f.To(f.path, pairs...) }

// To is [frame.With] for another path.
func (f *frame) To(path string, pairs ...string) string {
	return linkFrom(maps.Clone(f.query), path, pairs)
}

// Post is the action of a form, which leads back to this page.
func (f *frame) Post(path string, pairs ...string) string {
	return link(path, append(pairs, "back", f.With())...)
}

// link takes names and values by turns.
func link(path string, pairs ...string) string { return linkFrom(url.Values{}, path, pairs) }

func linkFrom(query url.Values, path string, pairs []string) string {
	for pair := range slices.Chunk(pairs, 2) {
		query.Set(pair[0], pair[1])
	}
	maps.DeleteFunc(query, func(_ string, values []string) bool { return values[0] == "" })
	return (&url.URL{Path: path, RawQuery: query.Encode()}).String()
}

func subjectLink(target string) string { return link("/subject", "q", target) }

// Ago says how long ago a time was, or how far ahead it is.
func (f *frame) Ago(t time.Time) string {
	switch since := f.Status.Time.Sub(t); {
	case since.Abs() < 2*time.Second:
		return "just now"
	case since < 0:
		return "in " + coarse(since)
	default:
		return coarse(since) + " ago"
	}
}

// Clock writes a time in UTC, with its date unless that is today's.
func (f *frame) Clock(t time.Time) string {
	if t.UTC().Format(time.DateOnly) == f.Status.Time.UTC().Format(time.DateOnly) {
		return t.UTC().Format("15:04")
	}
	return t.UTC().Format("Jan 2 15:04")
}

// Sections are the links at the top. An edge has nothing to review.
func (f *frame) Sections() []option {
	all := []option{{Label: "Overview", Value: "/"}, {Label: "Queue", Value: "/queue"}, {Label: "Levers", Value: "/levers"},
		{Label: "Audit", Value: "/audit"}, {Label: "Changes", Value: "/changes"}}
	if f.Status.Edge {
		all = []option{all[0], all[2], all[4]}
	}
	for i := range all {
		all[i].Chosen = all[i].Label == f.Section
	}
	return all
}

type option struct {
	Value, Label string
	Chosen       bool
}

// picker is a labelled choice in a form.
type picker struct {
	Name, Label string
	Options     []option
}

// Pick makes a choice among values and labels, given by turns. The URL's value is chosen, or else the usual one.
func (f *frame) Pick(name, label, usual string, pairs ...string) picker {
	p, chosen := picker{Name: name, Label: label}, cmp.Or(f.Get(name), usual)
	for pair := range slices.Chunk(pairs, 2) {
		p.Options = append(p.Options, option{pair[0], pair[1], pair[0] == chosen})
	}
	if !slices.ContainsFunc(p.Options, func(o option) bool { return o.Chosen }) {
		p.Options = append(p.Options, option{chosen, chosen, true})
	}
	return p
}

// PickSite has no options where there is only one site.
func (f *frame) PickSite() picker {
	if len(f.Status.Sites) < 2 && f.Get("site") == "" {
		return picker{}
	}
	pairs := []string{"", "All sites"}
	for _, site := range f.Status.Sites {
		pairs = append(pairs, site.Name, site.Name)
	}
	return f.Pick("site", "Site", "", pairs...)
}

// Filtered reports whether the URL asks for only some rows.
func (f *frame) Filtered() bool {
	for _, name := range []string{"search", "site", "action", "kind", "rule", "state", "reviewed", "until", "offset", "cursor"} {
		if f.Get(name) != "" {
			return true
		}
	}
	return false
}
