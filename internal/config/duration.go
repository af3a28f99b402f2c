package config

import (
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"
)

const (
	hoursPerDay  = 24
	hoursPerWeek = 7 * hoursPerDay
)

// DurationPattern is the regular expression of one number and its unit.
const DurationPattern = `([0-9]+(?:\.[0-9]+)?|\.[0-9]+) *(ns|us|µs|ms|s|m|h|d|w) *`

var durationPart = regexp.MustCompile("^" + DurationPattern)

// ParseDuration reads what [time.ParseDuration] does, and also d for 24 hours and w for 7 days.
// It refuses a negative duration and a number without a unit.
func ParseDuration(text string) (time.Duration, error) {
	text = strings.TrimSpace(text)
	if number, err := parseNumber(text); err == nil && number >= 0 {
		return 0, fmt.Errorf("%.40[1]s needs a unit, as in %.40[1]ss, %.40[1]sm, %.40[1]sh or %.40[1]sd", text)
	}
	var total time.Duration
	for rest := text; ; {
		match := durationPart.FindStringSubmatch(rest)
		if match == nil {
			return 0, fmt.Errorf("%.40q is not a duration such as 90s, 10m, 1h30m, 7d or 2w", text)
		}
		unit, factor := match[2], time.Duration(1)
		switch unit {
		case "d":
			unit, factor = "h", hoursPerDay
		case "w":
			unit, factor = "h", hoursPerWeek
		}
		part, err := time.ParseDuration(match[1] + unit)
		if err != nil || part > (math.MaxInt64-total)/factor {
			return 0, fmt.Errorf("%.40s is longer than the limit of 292 years", text)
		}
		total += part * factor
		if rest = rest[len(match[0]):]; rest == "" {
			return total, nil
		}
	}
}

// FormatDuration writes a duration as a person would in the config: 2w, 36h or 90s.
func FormatDuration(d time.Duration) string {
	for _, unit := range []struct {
		name string
		size time.Duration
	}{{"w", hoursPerWeek * time.Hour}, {"d", hoursPerDay * time.Hour}, {"h", time.Hour}, {"m", time.Minute}, {"s", time.Second}} {
		if d != 0 && d%unit.size == 0 {
			return fmt.Sprintf("%d%s", d/unit.size, unit.name)
		}
	}
	return d.String()
}
