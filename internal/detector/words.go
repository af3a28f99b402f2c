package detector

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/levee/levee/internal/measure"
)

// units are what each feature counts, and over what time.
var units = [measure.NumFeatures][2]string{
	measure.RequestsPerMinute: {"request", " a minute"}, measure.DynamicPerMinute: {"such request", " a minute"},
	measure.PagesPerMinute: {"page", " a minute"}, measure.ReloadsPerMinute: {"reload", " a minute"},
	measure.PagesPerQuarter: {"page", " in 15 minutes"}, measure.MissingRoutes: {"missing route"},
	measure.RepeatedPosts: {"such submission"}, measure.Denials: {"refusal"}, measure.Unfinished: {"unfinished request"},
	measure.IDsInOrder: {"id", " in order"}, measure.NewQueries: {"new query string"}, measure.RefetchedBytes: {"byte", " fetched again"},
	measure.BarrenUses: {"such second"}, measure.BytesConsumed: {"byte", " in 15 minutes"},
}

func noMoreThan(value float32, feature measure.Feature) string {
	return strings.Replace("at most "+atMost(value, feature), "at most 0 ", "no ", 1)
}

// atMost words an upper bound on a feature, such as "3 pages a minute".
func atMost(value float32, feature measure.Feature) string {
	if feature == measure.ClientErrorShare {
		return fmt.Sprintf("%.0f%% of their requests fail", 100*value)
	}
	unit := units[feature]
	count := number(float32(math.Ceil(float64(value) - roundingSlack)))
	if count != "1" {
		unit[0] += "s"
	}
	return count + " " + unit[0] + unit[1]
}

// number writes a count for people, with thousands grouped.
func number(value float32) string { return humanize.Comma(int64(math.Abs(math.Round(float64(value))))) }

func hundredths(value float64) string { return strconv.FormatFloat(value, 'f', 2, 64) }

func round(value float64, digits int) float64 {
	scale := math.Pow10(digits)
	return math.Round(value*scale) / scale
}

func stretch(seconds int64) string {
	if seconds < 2*3600 {
		return fmt.Sprintf("%d minutes", max((seconds+30)/60, 2))
	}
	return fmt.Sprintf("%d hours", (seconds+1800)/3600)
}

func lowerFirst(sentence string) string { return strings.ToLower(sentence[:1]) + sentence[1:] }
