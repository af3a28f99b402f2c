package chart

import (
	"cmp"
	"html/template"
	"math"
	"slices"
	"strings"

	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

// FeatureName turns a name such as requests_per_minute into words.
func FeatureName(feature string) string {
	words := strings.ReplaceAll(feature, "_", " ")
	if words != "" && words[0] >= 'a' && words[0] <= 'z' {
		return strings.ToUpper(words[:1]) + words[1:]
	}
	return words
}

func isShare(feature string) bool {
	if f, known := measure.FeatureNamed(feature); known {
		return f.IsShare()
	}
	return strings.Contains(feature, "share")
}

// Compare sets each feature as seen against the site's normal, in the order given. Each row has its own scale.
func Compare(reasons []schemas.Reason) template.HTML {
	if len(reasons) == 0 {
		return ""
	}
	var c canvas
	c.add(`<table class="bars"><thead><tr><th scope="col">Feature</th><td class="bar"></td>`)
	c.add(`<th scope="col" class="num tone-accent"><i class="swatch square"></i>Seen</th><th scope="col" class="num tone-quiet"><i class="swatch square"></i>Normal</th></tr></thead><tbody>`)
	for _, r := range reasons {
		seen, normal := amount(r.Seen), amount(r.Normal)
		full, write := max(seen, normal), Number
		if isShare(r.Feature) {
			full, write = max(full, 1), Percent
		}
		c.add(`<tr><th scope="row" title="%v">%v</th><td class="bar"><svg aria-hidden="true" width="100%%" height="15">`, r.Feature, FeatureName(r.Feature))
		c.bar(Accent, seen/full, 0, 8)
		c.bar(Quiet, normal/full, 10, 5)
		c.add(`</svg></td><td class="num"><b>%v</b></td><td class="num muted">%v</td></tr>`, write(seen), write(normal))
	}
	c.add(`</tbody></table>`)
	return c.html()
}

// MostUnusual sorts a copy of the reasons by how far each is from normal, the furthest first.
func MostUnusual(reasons []schemas.Reason) []schemas.Reason {
	distance := func(r schemas.Reason) float64 {
		if isShare(r.Feature) {
			// All in place of none counts like twenty times as many.
			return 3 * math.Abs(r.Seen-r.Normal)
		}
		return math.Abs(math.Log1p(amount(r.Seen)) - math.Log1p(amount(r.Normal)))
	}
	return slices.SortedStableFunc(slices.Values(reasons), func(a, b schemas.Reason) int { return cmp.Compare(distance(b), distance(a)) })
}

// Weights shows each feature's share of an anomaly score, the greatest first. It is empty if no reason has a weight.
func Weights(reasons []schemas.Reason) template.HTML {
	var rows []Bar
	for _, r := range reasons {
		if amount(r.Weight) > 0 {
			rows = append(rows, Bar{Name: FeatureName(r.Feature), Value: r.Weight, Figure: Percent(r.Weight), Tone: Other})
		}
	}
	slices.SortStableFunc(rows, func(a, b Bar) int { return cmp.Compare(b.Value, a.Value) })
	return Bars(rows)
}

// Bar is one row of [Bars].
type Bar struct {
	Name  string
	Value float64
	// Figure is shown in place of the value, if it is set.
	Figure string
	Tone   Tone
}

// Bars draws named values on one scale, in the order given.
func Bars(rows []Bar) template.HTML {
	if len(rows) == 0 {
		return ""
	}
	full := 0.0
	for _, row := range rows {
		full = max(full, amount(row.Value))
	}
	var c canvas
	c.add(`<table class="bars"><tbody>`)
	for _, row := range rows {
		c.add(`<tr><th scope="row">%v</th><td class="bar"><svg aria-hidden="true" width="100%%" height="10">`, row.Name)
		c.bar(cmp.Or(row.Tone, Accent), row.Value/full, 0, 10)
		c.add(`</svg></td><td class="num">%v</td></tr>`, cmp.Or(row.Figure, Number(row.Value)))
	}
	c.add(`</tbody></table>`)
	return c.html()
}

func (c *canvas) bar(tone Tone, share float64, y, height int) {
	if share = amount(share); share > 0 {
		c.add(`<rect class="fill tone-%v" y="%v" width="%v%%" height="%v" rx="2"/>`, tone, y, min(max(100*share, 1), 100), height)
	}
}
