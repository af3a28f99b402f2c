package feeds

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math"
	"net/netip"
	"strings"
	"time"

	"github.com/levee/levee/internal/csvtext"
	"github.com/levee/levee/schemas"
)

const (
	maxBytes     = 64 << 20
	maxLineBytes = 4 << 10
	maxEntries   = 1_000_000
	// No wider network is one party's.
	widestIPv4, widestIPv6 = 10, 19
	// maxIPv4 is a /5 in all, and maxIPv6 a /14.
	maxIPv4, maxIPv6 = 1 << 27, 1 << 50
	// A list may have fewBad bad lines, or one in badOneIn.
	fewBad, badOneIn = 2, 10
)

var (
	errTooLarge = fmt.Errorf("it is larger than %d MiB", maxBytes>>20)
	errCutShort = errors.New("it is cut short")
)

// Parse reads a list in any of its forms, whole or not at all.
func Parse(data []byte, layout Layout, now time.Time) (*List, error) {
	data, err := unpack(data)
	if err != nil {
		return nil, err
	}
	p, text := &parser{layout: layout, now: now, list: &List{}}, csvtext.Text(data)
	switch start := strings.TrimSpace(text); {
	case strings.HasPrefix(start, "<"):
		err = errors.New("it is a web page, and no list")
	case strings.HasPrefix(start, "PK\x03\x04"):
		err = errors.New("it is a zip archive or a workbook; only gzip is unpacked")
	case strings.Contains(text, "\x00"):
		err = errors.New("it is not text, or is UTF-16 without a byte order mark")
	case strings.HasPrefix(start, "{"), strings.HasPrefix(start, "["):
		err = p.readJSON(start)
	default:
		err = p.readTable(text)
	}
	if err == nil {
		err = p.finish()
	}
	if err != nil {
		return nil, err
	}
	return p.list, nil
}

func unpack(data []byte) ([]byte, error) {
	if !bytes.HasPrefix(data, []byte{0x1f, 0x8b}) {
		return data, nil
	}
	packed, err := gzip.NewReader(bytes.NewReader(data))
	if err == nil {
		data, err = readBounded(packed)
	}
	if err != nil && !errors.Is(err, errTooLarge) {
		err = errors.New("its gzip is damaged or cut short")
	}
	return data, err
}

func readBounded(from io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(from, maxBytes+1))
	if len(data) > maxBytes {
		return nil, errTooLarge
	}
	return data, err
}

// parser gathers the records of either form.
type parser struct {
	layout Layout
	now    time.Time
	list   *List
	// unit is what an error counts by: lines or entries.
	unit string

	scratch []netip.Prefix
	// good counts records, and networks what they came to, with those that were left out.
	good, networks int
	// These tell whether the fields that the layout names exist, and the scale of the scores.
	scored, dated, fractions bool
	highest                  float64
	// numbered counts the records that may have a score in a field that is not read, and numberedIn says how to name that.
	numbered   int
	numberedIn string
	// rated counts those with a field that is not read and has one of the ratingNames, which is ratedIn.
	rated   int
	ratedIn string
}

// mayBeScore is asked of the fields that are not read. Were one the score, its harmless entries would all block.
func (p *parser) mayBeScore(text string) bool {
	if text == "" || text[0] < '0' || text[0] > '9' {
		return false
	}
	number, ok := readNumber(text)
	return ok && number <= cmp.Or(p.layout.FullScore, MaxScore)
}

// allBlock reports whether, so far, neither the list nor the layout gives a score.
func (p *parser) allBlock() bool { return !p.scored && p.layout.Score == 0 }

// add takes the record at a position. An error refuses the list.
func (p *parser) add(at int, r *record) error {
	var ok bool
	if p.scratch, ok = appendNetworks(p.scratch[:0], r[addressField]); !ok {
		return p.skip(at, errAddress)
	}
	rated, err := p.rate(r)
	if err != nil {
		return p.skip(at, err)
	}
	if p.good, p.networks = p.good+1, p.networks+len(p.scratch); p.networks > maxEntries {
		return errors.New("it has more than a million entries")
	}
	for _, prefix := range p.scratch {
		prefix = schemas.PrefixSubject(prefix).Prefix
		widest := widestIPv6
		if prefix.Addr().Is4() {
			widest = widestIPv4
		}
		switch {
		case neverListed().LookupPrefix(prefix):
			p.list.Reserved++
		case prefix.Bits() < widest && p.list.own:
			// A person at the peer has chosen it, which casts no doubt on the rest.
			p.list.note(p.unit, at, fmt.Errorf("a network wider than /%d", widest))
		case prefix.Bits() < widest:
			return fmt.Errorf("%s %d has a /%d, and no entry may be wider than /%d", p.unit, at, prefix.Bits(), widest)
		case rated.over(p.now):
			p.list.Expired++
		default:
			p.list.insert(prefix, rated)
		}
		if size := &p.list.Size; size.IPv4 > maxIPv4 || size.IPv6 > maxIPv6 {
			return errors.New("it covers more than a /5 of IPv4 or a /14 of IPv6 in all")
		}
	}
	return nil
}

func (p *parser) rate(r *record) (rated rating, err error) {
	var ok bool
	if rated.expires, ok = readExpiry(r[expiresField]); !ok {
		return rated, errExpiry
	}
	if rated.score = uint8(p.layout.Score); r[scoreField] == "" {
		return rated, nil
	}
	score, ok := readNumber(r[scoreField])
	full := cmp.Or(p.layout.FullScore, MaxScore)
	if p.scored = true; !ok || score > full {
		return rated, errScore
	}
	p.highest, p.fractions = max(p.highest, score), p.fractions || score != math.Trunc(score)
	// The margin keeps 0.29 from becoming 28.
	rated.score = uint8(score*MaxScore/full + 1e-9)
	return rated, nil
}

func (p *parser) skip(at int, cause error) error {
	if p.list.note(p.unit, at, cause); p.list.Bad > maxEntries/badOneIn {
		return p.tooManyBad()
	}
	return nil
}

func (l *List) note(unit string, at int, cause error) {
	if l.Bad++; l.Bad == 1 {
		l.FirstBad = fmt.Sprintf("%s %d has %v", unit, at, cause)
	}
}

func (p *parser) tooManyBad() error {
	return fmt.Errorf("%d of its %d entries cannot be read: %s", p.list.Bad, p.list.Bad+p.good, p.list.FirstBad)
}

func (p *parser) finish() error {
	l := p.list
	switch {
	case l.Bad > 0 && p.good == 0, l.Bad > fewBad && l.Bad*badOneIn > l.Bad+p.good && !l.own:
		return p.tooManyBad()
	case p.good > 0 && p.layout.ScoreField != "" && !p.scored:
		return errors.New("no entry has the field that fields.score names")
	case p.good > 0 && p.layout.Expires != "" && !p.dated:
		return errors.New("no entry has the field that fields.expires names")
	case p.fractions && p.highest <= 1 && p.layout.FullScore == 0:
		return errors.New("its scores seem to run from 0 to 1; set fields.max_score to 1, or to 100")
	case p.allBlock() && p.numbered*badOneIn > p.good:
		return fmt.Errorf("its entries have a number that may be their score; set fields.score to %s if it is, or else give the feed a score", p.numberedIn)
	case p.allBlock() && p.rated*badOneIn > p.good:
		return fmt.Errorf("its entries are rated under %q, which is not read, so the harmless ones would block too; "+
			"set fields.score if that holds numbers, or else give the feed a score, which every entry then has", p.ratedIn)
	}
	if l.Scored = p.scored; p.allBlock() {
		l.leastScore = MaxScore
	}
	return nil
}
