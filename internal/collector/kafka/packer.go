package kafka

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/levee/levee/internal/collector"
)

const (
	fieldsPrefix  = "#Fields:"
	byteOrderMark = "\ufeff"
	// dockerSplit is a little under the size at which Docker splits a line.
	dockerSplit = 16000
	// maxFragmentBytes holds the fragments of the longest line, with their envelopes.
	maxFragmentBytes = 2 * collector.MaxLineBytes
)

// packer turns lines into records that can each be read alone, since neighbours may land in different partitions.
// A W3C line gets its #Fields line in front, and the fragments of a container's line stay together.
type packer struct {
	// Held is saved with a tail's position, which is already past these fragments.
	Held []*fragments `json:"held,omitempty"`

	records []string
}

// fragments are the beginning of a line in one stream of one file.
type fragments struct {
	Path   string `json:"path"`
	Stream string `json:"stream"`
	// Text is bytes, because a fragment may end in half a character.
	Text    []byte `json:"text"`
	TooLong bool   `json:"too_long,omitempty"`
}

// add takes a line without its ending, and the #Fields line in force.
func (p *packer) add(path, fields, line string, counts *Shipped) {
	switch {
	case len(line) > collector.MaxLineBytes:
		counts.TooLong++
		return
	case strings.TrimSpace(line) == "" || line[0] == '#':
		return
	case fields != "":
		p.records = append(p.records, strings.TrimRight(fields, "\r")+"\n"+line)
		return
	}
	stream, goesOn := containerStream(line, len(p.Held) > 0)
	i := slices.IndexFunc(p.Held, func(f *fragments) bool { return f.Path == path && f.Stream == stream })
	if i < 0 {
		if !goesOn {
			p.records = append(p.records, line)
			return
		}
		i, p.Held = len(p.Held), append(p.Held, &fragments{Path: path, Stream: stream})
	}
	held := p.Held[i]
	if held.TooLong = held.TooLong || len(held.Text)+len(line) > maxFragmentBytes; held.TooLong {
		held.Text = nil
	} else {
		held.Text = append(append(held.Text, line...), '\n')
	}
	if goesOn {
		return
	}
	if p.Held = slices.Delete(p.Held, i, i+1); held.TooLong {
		counts.TooLong++
	} else {
		p.records = append(p.records, string(held.Text[:len(held.Text)-1]))
	}
}

// take hands over the finished records.
func (p *packer) take() []string {
	records := p.records
	p.records = nil
	return records
}

// abandon drops the fragments of files that have ended. Sent on, they would spoil the next line of their partition.
func (p *packer) abandon(ended func(path string) bool, counts *Shipped) {
	before := len(p.Held)
	p.Held = slices.DeleteFunc(p.Held, func(f *fragments) bool { return ended(f.Path) })
	counts.Unfinished += int64(before - len(p.Held))
}

// containerStream names the stream of a line in a CRI or Docker log, and says whether the next one continues it.
// A short Docker line can only end another, so it is decoded only while one is open.
func containerStream(line string, anyOpen bool) (stream string, goesOn bool) {
	if strings.HasPrefix(line, `{"log":`) {
		var entry struct{ Log, Stream string }
		if len(line) < dockerSplit && !anyOpen || json.Unmarshal([]byte(line), &entry) != nil || !isStream(entry.Stream) {
			return "", false
		}
		return entry.Stream, len(entry.Log) >= dockerSplit && !strings.HasSuffix(entry.Log, "\n")
	}
	stamp, rest, _ := strings.Cut(line, " ")
	stream, rest, _ = strings.Cut(rest, " ")
	if len(stamp) < len("2006-01-02T15:04:05Z") || stamp[10] != 'T' || !isStream(stream) {
		return "", false
	}
	return stream, rest == "P" || strings.HasPrefix(rest, "P ") || strings.HasPrefix(rest, "P:")
}

func isStream(name string) bool { return name == "stdout" || name == "stderr" }
