package console

import (
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/chart"
	"github.com/levee/levee/schemas"
)

// subjectOrders are the orders on a subject, by their name in the URL. The subject follows the title.
var subjectOrders = map[string]struct {
	verb  admin.Verb
	title string
}{
	"pardon":  {admin.Unban, "Pardoned "},
	"lift":    {admin.Unban, "Took back an order on "},
	"confirm": {admin.Confirm, "Confirmed the abuse by "},
	"ban":     {admin.Ban, "Banned "},
	"allow":   {admin.Allow, "Allowed "},
}

func orderSubject(v *visit) (receipt, error) {
	name := v.r.PathValue("verb")
	order, ok := subjectOrders[name]
	if !ok {
		return receipt{}, admin.Errorf(http.StatusNotFound, "there is no order %.40q", name)
	}
	done, err := v.api.Order(v.r.Context(), order.verb, admin.Order{
		Subject: v.field("target"), For: v.field("for"), Reason: v.field("reason"), Spare: v.field("spare") != "", Author: v.operator.Name,
	})
	if err != nil {
		return receipt{}, err
	}
	who := "the subject"
	if done.Subject != (schemas.Subject{}) {
		who = done.Subject.String()
	}
	if lifted := done.Lifted.First; name == "lift" && len(lifted) == 1 && lifted[0].Traits.Pattern {
		who = "the route " + lifted[0].Traits.Route
	}
	return orderReceipt(order.title+who, &done), nil
}

func orderReceipt(title string, done *admin.Receipt) receipt {
	r := receipt{Tone: chart.Good, Title: title}
	note := func(format string, args ...any) { r.Notes = append(r.Notes, fmt.Sprintf(format, args...)) }
	if d := done.Decision; d != nil && d.Observed {
		r.Tone, r.Title = chart.Challenge, "Recorded, but not enforced"
	} else if d != nil {
		note("The %s holds on %s until %s.", d.Action, siteName(d.Site), moment(d.Expires))
	}
	if m := done.Members; m != nil {
		if m.Made.Total > 0 && done.Decision == nil {
			note("Made %s, until %s.", count(m.Made.Total, m.Made.First[0].Action.String()), moment(m.Made.First[0].Expires))
		}
		for _, guard := range slices.Sorted(maps.Keys(m.LeftOut)) {
			each := ""
			if r.Tone = chart.Challenge; m.LeftOut[guard] > 1 {
				each = "each "
			}
			note("Left out %s, %sbecause %s.", count(m.LeftOut[guard], "subject"), each, guardText(guard))
		}
	}
	if done.Lifted.Total > 0 {
		note("Lifted %s.", count(done.Lifted.Total, "decision"))
	}
	for _, text := range done.Notes {
		if text = admin.WithoutHint(text); text != "" {
			note("%s", text)
		}
	}
	for i := range done.Remaining {
		// After a ban, a milder decision that remains is no news.
		if d := &done.Remaining[i]; !d.Observed && d.Action != schemas.Allow && done.Decision == nil && done.Members == nil {
			r.Tone = chart.Challenge
			note("The %s on %s still covers it, until %s.", d.Action, d.Subject, moment(d.Expires))
		}
	}
	if done.Labels > 0 {
		note("Kept %s for tuning.", count(done.Labels, "label"))
	}
	r.reached(done.Enforcers, done.EnforcersUnknown)
	return r
}
