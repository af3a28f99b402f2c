package chart

import (
	"encoding/xml"
	"errors"
	"html/template"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/schemas"
)

var noon = time.Date(2030, 1, 31, 12, 0, 0, 0, time.UTC)

func wantAll(t *testing.T, got template.HTML, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(string(got), part) {
			t.Errorf("no %q in %s", part, got)
		}
	}
}

func TestFigures(t *testing.T) {
	for _, test := range [][2]string{
		{Number(0), "0"}, {Number(0.031), "0.03"}, {Number(12.54), "12.5"}, {Number(100), "100"}, {Number(1234567), "1,234,567"}, {Number(-123), "-123"},
		{short(950), "950"}, {short(1500), "1.5k"}, {short(999_999), "1M"}, {short(0.05), "0.05"},
		{Percent(0), "0%"}, {Percent(0.001), "<1%"}, {Percent(0.42), "42%"}, {Percent(0.999), ">99%"}, {Percent(1), "100%"},
	} {
		if test[0] != test[1] {
			t.Errorf("got %s, want %s", test[0], test[1])
		}
	}
}

func TestAxesHaveFewRoundTicks(t *testing.T) {
	for peak := 0.013; peak < 1e12; peak *= 1.37 {
		step, steps := valueAxis(peak, 4)
		if top := step * float64(steps); top < peak || top >= peak+step || !regexp.MustCompile(`^[125]\.00e`).MatchString(strconv.FormatFloat(step, 'e', 2, 64)) {
			t.Errorf("a peak of %v has %d steps of %v", peak, steps, step)
		}
	}
	for length := 5 * time.Second; length < 100*365*day; length = length / 2 * 3 {
		from := noon.Add(1234 * time.Second)
		if ticks, _ := (timeAxis{from, from.Add(length)}).ticks(); len(ticks) < 2 || len(ticks) > maxTicks+1 {
			t.Errorf("%v has %d ticks", length, len(ticks))
		}
	}
}

func TestColumnsAreStackedToScale(t *testing.T) {
	got := TimeSeries{Start: noon, Step: time.Minute, Height: 128, Series: []Series{
		{"Served", Quiet, []float64{1000, 2000}}, {"Refused", Ban, []float64{1, 2000, 0}},
	}}.HTML()
	wantAll(t, got, `tone-quiet" d="M1 96h8v32h-8zM11 64h8v64h-8z"`, `tone-ban" d="M1 94.5h8v1.5h-8zM11 0h8v64h-8z"`,
		">4k<", "Jan 31 12:01–12:02 UTC\nServed: 2,000\nRefused: 2,000", "Refused <b>2,001</b>", "per minute")
}

func TestALongSeriesKeepsItsTotal(t *testing.T) {
	got := TimeSeries{Start: noon, Step: time.Minute, Series: []Series{{"All", Quiet, slices.Repeat([]float64{1}, 1440)}}}.HTML()
	wantAll(t, got, "<b>1,440</b>", "per 8 minutes", ">Feb 1<")
	if n := strings.Count(string(got), `class="hit"`); n != maxColumns {
		t.Errorf("%d columns", n)
	}
}

func TestReasons(t *testing.T) {
	reasons := []schemas.Reason{
		{Feature: "burstiness", Seen: 0.5, Normal: 0.25, Weight: 0.2}, {Feature: "denials", Seen: 200, Normal: 4, Weight: 0.8},
	}
	wantAll(t, Compare(reasons), "<b>50%</b>", `width="25%"`, "<b>200</b>", `width="2%"`)
	if got := string(Weights(reasons)); strings.Index(got, "80%") > strings.Index(got, "20%") || MostUnusual(reasons)[0].Feature != "denials" {
		t.Errorf("the greatest is not first: %s", got)
	}
	if got := Weights([]schemas.Reason{{Feature: "denials", Seen: 1}}); got != "" {
		t.Errorf("without weights: %s", got)
	}
}

func TestTextStaysTextAndOddValuesAreHarmless(t *testing.T) {
	const hostile = `"><script x='%s'>&` + "\u202e\x00\xff"
	for _, v := range []float64{0, 1, -1, math.NaN(), math.Inf(1)} {
		span, reasons := Span{noon, noon.Add(time.Hour), hostile, hostile}, []schemas.Reason{{Feature: hostile, Seen: v, Normal: v, Weight: v}}
		for _, got := range []template.HTML{
			TimeSeries{Title: hostile, Empty: hostile, Start: noon, Step: time.Hour, Series: []Series{{hostile, hostile, []float64{v, v}}}, Bands: []Span{span}}.HTML(),
			Scatter{Title: hostile, XLabel: hostile, Empty: hostile, Groups: []Group{{Name: hostile, Points: []Point{{v, v, hostile}}}}}.HTML(),
			Timeline{Title: hostile, From: noon, To: span.To, Lanes: []Lane{{hostile, []Span{span, {From: noon, Label: hostile}}}}}.HTML(),
			Compare(reasons) + Weights(reasons), Bars([]Bar{{Name: hostile, Value: v}}),
		} {
			wantAll(t, got, `&lt;script`, `\u202e\x00\xff`)
			if bad := regexp.MustCompile(`<script|NaN|Inf|%!|style=|\x{202e}`).FindString(string(got)); bad != "" {
				t.Errorf("%q in %s", bad, got)
			}
			var err error
			for decoder := xml.NewDecoder(strings.NewReader(string(got))); err == nil; {
				_, err = decoder.Token()
			}
			if !errors.Is(err, io.EOF) {
				t.Errorf("%v in %s", err, got)
			}
		}
	}
}

// WCAG asks for 4.5 to 1 between text and what lies behind it.
func TestTextHasContrastInBothSchemes(t *testing.T) {
	for _, scheme := range strings.SplitN(Stylesheet, "prefers-color-scheme", 2) {
		luminance := map[string]float64{}
		for _, match := range regexp.MustCompile(`--([a-z-]+): #(\w+)`).FindAllStringSubmatch(strings.ReplaceAll(scheme, "#fff;", "#ffffff;"), -1) {
			for i, weight := range []float64{0.2126, 0.7152, 0.0722} {
				channel, _ := strconv.ParseUint(match[2][2*i:2*i+2], 16, 8)
				luminance[match[1]] += weight * math.Pow((float64(channel)/255+0.055)/1.055, 2.4)
			}
		}
		for _, tone := range []Tone{Quiet, Good, Limit, Challenge, Ban, Accent, Other} {
			for _, text := range []string{"ink", "muted", string(tone) + "-ink"} {
				for _, ground := range []string{"page", "card", "well", string(tone) + "-wash"} {
					a, b := luminance[text]+0.05, luminance[ground]+0.05
					if ratio := max(a, b) / min(a, b); ratio < 4.5 {
						t.Errorf("%s on %s has a contrast of %.1f", text, ground, ratio)
					}
				}
			}
		}
	}
}
