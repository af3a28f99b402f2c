package console

import (
	"crypto/rand"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/chart"
)

const (
	receiptParam = "receipt"
	maxReceipts  = 64
	// receiptLife is short, because a receipt names addresses.
	receiptLife = 10 * time.Minute
)

// receipt tells an operator what their order did.
type receipt struct {
	Tone  chart.Tone
	Title string
	Notes []string
	// Enforcers whose state is current have applied the order.
	Enforcers []admin.Enforcer

	id, session string
	at          time.Time
	// next is the page that shows it, if that is not the one that the form was on.
	next string
}

// reached adds how far the order has come.
func (r *receipt) reached(enforcers []admin.Enforcer, unknown bool) {
	r.Enforcers = enforcers
	switch {
	case unknown:
		r.Tone, r.Notes = chart.Challenge, append(r.Notes, "Redis could not be asked, so it is not known which other enforcers have this.")
	case len(enforcers) == 0:
		r.Notes = append(r.Notes, "levee knows of no enforcer that would carry this out.")
	case countCurrent(enforcers) < len(enforcers):
		r.Tone = chart.Challenge
	}
}

// Applied counts the enforcers that have the order.
func (r *receipt) Applied() int { return countCurrent(r.Enforcers) }

func countCurrent(enforcers []admin.Enforcer) (current int) {
	for _, enforcer := range enforcers {
		if enforcer.State == admin.Current {
			current++
		}
	}
	return current
}

// desk holds the latest receipts from a POST to the GET that follows it, so that a reload repeats no order.
type desk struct {
	mu       sync.Mutex
	receipts []*receipt
}

func (d *desk) keep(r *receipt) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.receipts = append(slices.Delete(d.receipts, 0, max(len(d.receipts)+1-maxReceipts, 0)), r)
}

func (d *desk) find(id, session string) *receipt {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.receipts = slices.DeleteFunc(d.receipts, func(r *receipt) bool { return time.Since(r.at) > receiptLife })
	if i := slices.IndexFunc(d.receipts, func(r *receipt) bool { return r.id == id && r.session == session }); i >= 0 {
		return d.receipts[i]
	}
	return nil
}

// acting serves a form. It asks for nothing before the order, so that a pause waits for nothing else.
func (d *desk) acting(order func(*visit) (receipt, error)) func(*visit) {
	return func(v *visit) {
		r, err := order(v)
		if err != nil {
			r = receipt{Tone: chart.Ban, Title: "This may not have worked", Notes: []string{err.Error()}}
			if code := admin.StatusOf(err); code >= http.StatusBadRequest && code < http.StatusInternalServerError {
				r.Title = "Nothing was changed"
			}
		}
		if r.id, r.session, r.at = rand.Text(), v.csrf, time.Now(); r.next == "" {
			r.next = localPath(v.field("back"))
		}
		d.keep(&r)
		next, _ := url.Parse(r.next) // It was made by package url.
		http.Redirect(v.w, v.r, linkFrom(next.Query(), next.Path, []string{receiptParam, r.id}), http.StatusSeeOther)
	}
}
