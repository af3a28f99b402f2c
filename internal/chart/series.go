package chart

import (
	"cmp"
	"html/template"
	"time"
)

const (
	// maxColumns bounds the markup. More buckets than this are added up.
	maxColumns = 180
	// labelRoom is the height of a time axis's labels.
	labelRoom = 24
)

// Series is one layer of a [TimeSeries], with a count for each bucket.
type Series struct {
	Name   string
	Tone   Tone
	Values []float64
}

// Span is a stretch of time, or a moment if To is not after From.
type Span struct {
	From, To time.Time
	Label    string
	Tone     Tone
}

// TimeSeries is a chart of stacked columns, with a legend that gives each layer's total.
type TimeSeries struct {
	// Title is for screen readers. The page gives the visible heading.
	Title string
	// Start is when the first bucket begins, and Step the length of each.
	Start time.Time
	Step  time.Duration
	// Series are stacked from the bottom up.
	Series []Series
	// Bands shade stretches of time, such as incidents.
	Bands []Span
	// Height is that of the plot in pixels, 160 by default.
	Height int
	// Empty is shown if there is nothing to draw.
	Empty string
}

// HTML draws the chart.
func (t TimeSeries) HTML() template.HTML {
	var c canvas
	series, step, columns := t.fitted()
	height, peak := cmp.Or(t.Height, 160), 0.0
	for i := range columns {
		sum := 0.0
		for _, s := range series {
			sum += s.Values[i]
		}
		peak = max(peak, sum)
	}
	if peak == 0 || step <= 0 {
		c.add(`<p class="chart-empty">%v</p>`, cmp.Or(t.Empty, "Nothing in this time."))
		return c.html()
	}
	axis := timeAxis{t.Start, t.Start.Add(time.Duration(columns) * step)}
	c.add(`<figure class="chart"><svg class="plot" role="img" aria-label="%v, %v. The peak is %v." width="100%%" height="%v">`,
		t.Title, period(axis.from, axis.to), Number(peak), height+labelRoom)
	for _, band := range t.Bands {
		if x := axis.at(band.From); band.To.After(axis.from) && x < 100 {
			c.add(`<rect class="band tone-%v" x="%v%%" width="%v%%" height="%v"><title>%v</title></rect>`,
				cmp.Or(band.Tone, Ban), x, max(axis.at(band.To)-x, 0.2), height, band.Label)
		}
	}
	top := drawValueAxis(&c, peak, height)
	// The columns stretch with the chart: each is 10 units wide.
	c.add(`<svg viewBox="0 0 %v %[2]v" preserveAspectRatio="none" width="100%%" height="%[2]v">`, 10*columns, height)
	drawColumns(&c, series, columns, float64(height), top)
	for i := range columns {
		from := t.Start.Add(time.Duration(i) * step)
		c.add(`<rect class="hit" x="%v" width="10" height="%v"><title>%v`, 10*i, height, period(from, from.Add(step)))
		for _, s := range series {
			c.add("\n%v: %v", s.Name, Number(s.Values[i]))
		}
		c.add(`</title></rect>`)
	}
	c.add(`</svg>`)
	axis.draw(&c, height)
	c.add(`</svg><figcaption><ul class="legend">`)
	for _, s := range series {
		total := 0.0
		for _, v := range s.Values {
			total += v
		}
		c.key(s.Tone, "square", s.Name, Number(total))
	}
	c.add(`</ul><span>per %v · UTC</span></figcaption></figure>`, stepName(step))
	return c.html()
}

// fitted gives series of one length, which is at most maxColumns.
func (t TimeSeries) fitted() (series []Series, step time.Duration, columns int) {
	for _, s := range t.Series {
		columns = max(columns, len(s.Values))
	}
	merge := max((columns+maxColumns-1)/maxColumns, 1)
	columns = (columns + merge - 1) / merge
	for _, s := range t.Series {
		values := make([]float64, columns)
		for i, v := range s.Values {
			values[i/merge] += amount(v)
		}
		series = append(series, Series{s.Name, s.Tone, values})
	}
	return series, t.Step * time.Duration(merge), columns
}

func drawValueAxis(c *canvas, peak float64, height int) (top float64) {
	step, steps := valueAxis(peak, min(max(height/32, 2), 5))
	for i := range steps + 1 {
		y := float64(height) * float64(steps-i) / float64(steps)
		c.add(`<line class="grid" x1="0" x2="100%%" y1="%[1]v" y2="%[1]v"/><text class="tick" x="-8" y="%[2]v" text-anchor="end">%[3]v</text>`,
			y, y+4, short(float64(i)*step))
	}
	return step * float64(steps)
}

func drawColumns(c *canvas, series []Series, columns int, height, top float64) {
	// One ban beside thousands of limits must still show.
	const leastPixels = 1.5
	stacked := make([]float64, columns)
	for _, s := range series {
		c.add(`<path class="fill tone-%v" d="`, s.Tone)
		for i, v := range s.Values {
			if v > 0 {
				tall := max(height*v/top, leastPixels)
				stacked[i] = min(stacked[i]+tall, height)
				c.add(`M%v %vh8v%vh-8z`, 10*i+1, height-stacked[i], tall)
			}
		}
		c.add(`"/>`)
	}
}

func stepName(step time.Duration) string {
	for _, unit := range []struct {
		length time.Duration
		name   string
	}{{day, "day"}, {time.Hour, "hour"}, {time.Minute, "minute"}, {time.Second, "second"}} {
		if step == unit.length {
			return unit.name
		}
		if step%unit.length == 0 {
			return Number(float64(step/unit.length)) + " " + unit.name + "s"
		}
	}
	return step.String()
}
