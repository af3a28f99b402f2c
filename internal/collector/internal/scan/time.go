package scan

import (
	"strings"
	"time"
)

const (
	daySeconds = 24 * 60 * 60
	// endOfTime is the start of 2262, in which nanoseconds since 1970 overflow.
	endOfTime = 9214646400
	months    = "janfebmaraprmayjunjulaugsepoctnovdec"
)

// Clock reads the stamps of one stream. Its results are in UTC, from 1970 to 2261.
type Clock struct {
	// Zone applies to stamps that carry none. Nil is UTC.
	Zone *time.Location

	date      string // the last date read, as written
	midnight  int64
	lastLocal int64 // the last stamp that needed Zone
}

// Time reads a Common Log Format stamp, an ISO 8601 stamp or a number since 1970.
// The number counts units, or whatever suits its size if unit is 0.
func (c *Clock) Time(s string, unit time.Duration) (time.Time, bool) {
	switch {
	case len(s) >= 20 && s[2] == '/' && s[11] == ':':
		return c.at(s[:11], s[12:])
	case len(s) >= 19 && (s[4] == '-' || s[4] == '/') && (s[10] == 'T' || s[10] == ' ' || s[10] == 't'):
		return c.at(s[:10], s[11:])
	}
	return epoch(s, unit)
}

// DateAndTime reads a stamp that is logged as two fields.
func (c *Clock) DateAndTime(date, timeOfDay string) (time.Time, bool) {
	if len(date) < 10 || len(timeOfDay) < 8 {
		return time.Time{}, false
	}
	return c.at(date, timeOfDay)
}

func (c *Clock) at(date, s string) (time.Time, bool) {
	if date != c.date {
		midnight, ok := parseDate(date)
		if !ok {
			return time.Time{}, false
		}
		c.date, c.midnight = strings.Clone(date), midnight
	}
	hour, minute, second := two(s), two(s[3:]), two(s[6:])
	if hour > 23 || minute > 59 || second > 60 || s[2] != ':' || s[5] != ':' {
		return time.Time{}, false
	}
	seconds := c.midnight + hour*3600 + minute*60 + second

	var nanos int64
	if s = s[8:]; len(s) > 1 && (s[0] == '.' || s[0] == ',') {
		s = s[1:]
		for scale := int64(1e8); s != "" && IsDigit(s[0]); scale /= 10 {
			nanos, s = nanos+int64(s[0]-'0')*scale, s[1:]
		}
	}
	if s == "" {
		seconds = c.fromLocal(seconds)
	} else if offset, ok := zoneOffset(s); ok {
		seconds -= offset
	} else {
		return time.Time{}, false
	}
	return time.Unix(seconds, nanos).UTC(), seconds >= 0 && seconds < endOfTime
}

// fromLocal converts a wall-clock reading. When the clocks go back an hour is read twice, and the
// instant nearer to the previous stamp is taken.
func (c *Clock) fromLocal(wall int64) int64 {
	if c.Zone == nil || c.Zone == time.UTC {
		return wall
	}
	offsetAt := func(seconds int64) int64 {
		_, offset := time.Unix(seconds, 0).In(c.Zone).Zone()
		return int64(offset)
	}
	before, after := offsetAt(wall-daySeconds), offsetAt(wall+daySeconds)
	first, second := wall-before, wall-after
	if first != second && offsetAt(second) == after &&
		(offsetAt(first) != before || c.lastLocal > (first+second)/2) {
		first = second
	}
	c.lastLocal = first
	return first
}

func parseDate(s string) (midnight int64, ok bool) {
	var year, month, day int64
	switch {
	case len(s) == 11 && s[2] == '/' && s[6] == '/':
		year, month, day = two(s[7:])*100+two(s[9:]), int64(Month(s[3:6])), two(s)
	case len(s) == 10 && s[4] == s[7] && (s[4] == '-' || s[4] == '/'):
		year, month, day = two(s)*100+two(s[2:]), two(s[5:]), two(s[8:])
	}
	t := time.Date(int(year), time.Month(month), int(day), 0, 0, 0, 0, time.UTC)
	return t.Unix(), month >= 1 && month <= 12 && int64(t.Day()) == day
}

// Month returns the number of a three-letter English month, or 0.
func Month(s string) int {
	for i := 0; len(s) == 3 && i < len(months); i += 3 {
		if s[0]|0x20 == months[i] && s[1]|0x20 == months[i+1] && s[2]|0x20 == months[i+2] {
			return i/3 + 1
		}
	}
	return 0
}

// two reads two digits. Anything else gives a value too large for any part of a stamp.
func two(s string) int64 {
	if !IsDigit(s[0]) || !IsDigit(s[1]) {
		return 1e4
	}
	return int64(s[0]-'0')*10 + int64(s[1]-'0')
}

func zoneOffset(s string) (seconds int64, ok bool) {
	if s[0] == ' ' {
		s = s[1:]
	}
	if len(s) < 3 || s[0] != '+' && s[0] != '-' {
		return 0, s == "Z" || s == "z" || s == "UTC" || s == "GMT"
	}
	hours, minutes := two(s[1:]), int64(0)
	switch {
	case len(s) == 5, len(s) == 6 && s[3] == ':':
		minutes = two(s[len(s)-2:])
	case len(s) != 3:
		return 0, false
	}
	if seconds = hours*3600 + minutes*60; s[0] == '-' {
		seconds = -seconds
	}
	return seconds, hours < 24 && minutes < 60
}

func epoch(s string, unit time.Duration) (time.Time, bool) {
	if unit == 0 {
		switch whole, _ := Count(s); {
		case whole < 1e8: // More likely a count or a duration than a day before 1973.
			return time.Time{}, false
		case whole < 1e11:
			unit = time.Second
		case whole < 1e14:
			unit = time.Millisecond
		case whole < 1e17:
			unit = time.Microsecond
		default:
			unit = time.Nanosecond
		}
	}
	nanos, ok := Scaled(s, int64(unit))
	return time.Unix(0, nanos).UTC(), ok && nanos < endOfTime*1e9
}
