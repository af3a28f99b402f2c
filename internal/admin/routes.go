package admin

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/levee/levee/internal/access"
	"github.com/levee/levee/schemas"
)

// routes is the whole API.
func routes(b Backend) []route {
	return slices.Concat(
		stateRoutes(b),
		orderRoutes(b),
		leverRoutes(b),
		breakerRoutes(b),
		recordsRoutes(b),
		operatorRoutes(b),
		rolloutRoutes(b),
		reviewRoutes(b),
		feedRoutes(b),
	)
}

func stateRoutes(b Backend) []route {
	decisions := download("decisions", "List the decisions that have not ended, oldest first.", jsonType,
		func(ctx context.Context, _ url.Values, w io.Writer) error { return listDecisions(ctx, b, w) })
	decisions.response = reflect.TypeFor[[]schemas.Decision]()
	return []route{
		get("status", "Describe this levee.", func(ctx context.Context, _ url.Values) (Status, error) { return b.Status(ctx), nil }),
		descriptionRoute(),
		decisions,
		get("explain", "Tell what levee knows of a subject.", func(ctx context.Context, query url.Values) (Explanation, error) {
			target, err := ParseTarget(query.Get("subject"))
			if err != nil {
				return Explanation{}, err
			}
			return b.Explain(ctx, target)
		}, param{"subject", "An address, a network, host:NAME, user:ID, device:ID, campaign:ID, a decision's id, a reference or hash:HEX."}),
		post("reload", "Read the config and the crawler ranges again.",
			func(ctx context.Context, _ access.Operator, _ nothing) (Reload, error) { return b.Reload(ctx) },
			func(nothing, Reload) string { return "Reloaded the config." }),
	}
}

// listDecisions encodes one decision at a time, since there can be hundreds of thousands.
func listDecisions(ctx context.Context, b Backend, w io.Writer) error {
	decisions, err := b.Decisions(ctx)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(w)
	encoder := json.NewEncoder(out)
	fmt.Fprintln(out, "[")
	for i, decision := range decisions {
		if i > 0 {
			fmt.Fprint(out, ",")
		}
		if err := encoder.Encode(decision); err != nil {
			return err
		}
	}
	fmt.Fprintln(out, "]")
	return out.Flush()
}

func orderRoutes(b Backend) []route {
	order := func(verb Verb, summary string) route {
		return post(string(verb), summary, func(ctx context.Context, by access.Operator, given Order) (Receipt, error) {
			given.Author = by.Author(given.Author)
			checked, err := given.Check(verb)
			if err != nil {
				return Receipt{}, err
			}
			return b.Order(ctx, verb, checked)
		}, func(_ Order, receipt Receipt) string { return receipt.changes() })
	}
	return []route{
		order(Ban, "Ban a subject for a while."),
		order(Allow, "Pardon a subject, and exempt it for a while."),
		order(Unban, "Lift the decisions on a subject, and clear its strikes and evidence."),
		order(Confirm, "Label a suspect or a campaign as abusive, and ban it or its known members as far as the guards allow."),
	}
}

// changes tells what an order did by the ids of decisions, which lead to the subject only while the audit has their rows.
func (r *Receipt) changes() string {
	var sentences, ids []string
	if d := r.Decision; d != nil {
		sentences = append(sentences, fmt.Sprintf("Made %s %s on one %s, until %s.", d.Action, d.ID, d.Subject.Kind, d.Expires.UTC().Format(time.RFC3339)))
	}
	if m := r.Members; m != nil {
		sentences = append(sentences, fmt.Sprintf("Made %s and %s for one %s.", english.Plural(m.Made.Total, "decision", ""), english.Plural(r.Labels, "label", ""), r.Subject.Kind))
	}
	for i := range min(len(r.Lifted.First), 5) {
		ids = append(ids, r.Lifted.First[i].ID)
	}
	switch more := r.Lifted.Total - len(ids); {
	case more > 0:
		sentences = append(sentences, fmt.Sprintf("Lifted %s and %d more.", strings.Join(ids, ", "), more))
	case len(ids) > 0:
		sentences = append(sentences, fmt.Sprintf("Lifted %s.", strings.Join(ids, ", ")))
	case len(sentences) == 0:
		return fmt.Sprintf("Found no decision to lift on one %s.", r.Subject.Kind)
	}
	return strings.Join(sentences, " ")
}
