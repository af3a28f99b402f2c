package match

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"slices"
	"sort"
	"sync"

	"github.com/levee/levee/internal/compat"
)

// Established visitors reach enforcers as pages, each of which replaces the last with its origin and number.
// A page is a version byte, the key's id, the origin's id, its number, and then entries in order: a visitor's
// keyed hash, which also gives the page's number, and the second since which it is established.
const (
	pageCount = 1 << 13

	keyIDAt, originAt, numberAt, pageHeadBytes = 1, 5, 9, 11
	hashBytes, entryBytes                      = 8, 12
	// maxPageEntries is four times what a page has when the visitors' memory is full.
	maxPageEntries = 4 * 2 * generationSize / pageCount
)

// ErrBadPage refuses a page of visitors.
var ErrBadPage = errors.New("a page of visitors is damaged")

// PageName is the same for the pages that replace each other. It also says whether the page holds nobody.
func PageName(page []byte) (name string, empty bool, err error) {
	if len(page) > 0 {
		if err := compat.VisitorPages.Check(int(page[0])); err != nil {
			return "", false, fmt.Errorf("%w, or %w", ErrBadPage, err)
		}
	}
	entries := len(page) - pageHeadBytes
	if entries < 0 || page[0] == 0 || entries%entryBytes != 0 || entries/entryBytes > maxPageEntries || numberOf(page) >= pageCount {
		return "", false, ErrBadPage
	}
	return hex.EncodeToString(page[originAt:pageHeadBytes]), entries == 0, nil
}

func numberOf(page []byte) int { return int(binary.BigEndian.Uint16(page[numberAt:])) }

// findEntry gives the offset at which a hash is, or belongs.
func findEntry(page []byte, hash uint64) (offset int, found bool) {
	hashAt := func(i int) uint64 { return binary.BigEndian.Uint64(page[pageHeadBytes+i*entryBytes:]) }
	count := (len(page) - pageHeadBytes) / entryBytes
	i := sort.Search(count, func(i int) bool { return hashAt(i) >= hash })
	return pageHeadBytes + i*entryBytes, i < count && hashAt(i) == hash
}

func appendEntry(to []byte, hash uint64, second int64) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(to, hash), uint32(min(max(second, 0), math.MaxUint32)))
}

// pageKey hides visitors from whoever reads the pages without the gates' secret.
type pageKey struct {
	id    [originAt - keyIDAt]byte
	block cipher.Block
}

func newPageKey(secret []byte) pageKey {
	mac := hmac.New(sha256.New, secret)
	mac.Write([]byte("levee visitors 1"))
	derived := mac.Sum(nil)
	block, _ := aes.NewCipher(derived[:aes.BlockSize]) // The length is right.
	return pageKey{[originAt - keyIDAt]byte(derived[aes.BlockSize:]), block}
}

// spareBlocks keep a verdict from allocating.
var spareBlocks = sync.Pool{New: func() any { return new([aes.BlockSize]byte) }}

func (k *pageKey) hash(visitor uint64) (hash uint64, page int) {
	block := spareBlocks.Get().(*[aes.BlockSize]byte)
	defer spareBlocks.Put(block)
	clear(block[:])
	binary.BigEndian.PutUint64(block[:], visitor)
	k.block.Encrypt(block[:], block[:])
	hash = binary.BigEndian.Uint64(block[:])
	return hash, int(hash % pageCount)
}

// Pages keeps the pages of one [Visitors] up to date. A page that it has given out never changes.
type Pages struct {
	key    pageKey
	origin [numberAt - originAt]byte
	pages  [pageCount][]byte
	unsent map[int]bool
}

// NewPages takes the gates' secret, and a name that sets this writer's pages apart from another's.
func NewPages(secret []byte, origin string) *Pages {
	digest := sha256.Sum256([]byte(origin))
	return &Pages{key: newPageKey(secret), origin: [numberAt - originAt]byte(digest[:]), unsent: map[int]bool{}}
}

// Pending reports whether Take has anything to give.
func (p *Pages) Pending(v *Visitors) bool { return !v.watched || len(v.changed)+len(p.unsent) > 0 }

// Take gives the pages that have changed since the last call.
func (p *Pages) Take(v *Visitors) (changed [][]byte) {
	p.update(v)
	for number := range p.unsent {
		changed = append(changed, p.pages[number])
	}
	p.unsent = map[int]bool{}
	return changed
}

// All gives every page, the empty ones too.
func (p *Pages) All(v *Visitors) [][]byte {
	p.update(v)
	return slices.Clone(p.pages[:])
}

func (p *Pages) update(v *Visitors) {
	if !v.watched || p.pages[0] == nil {
		p.rebuild(v)
	}
	for _, visitor := range v.changed {
		hash, number := p.key.hash(visitor)
		page := p.pages[number]
		from, found := findEntry(page, hash)
		to := from
		if found {
			to += entryBytes
		}
		var entry []byte
		if second, known := v.since(visitor); known && (found || len(page) < pageHeadBytes+maxPageEntries*entryBytes) {
			entry = appendEntry(nil, hash, second)
		}
		if !bytes.Equal(page[from:to], entry) {
			p.pages[number], p.unsent[number] = slices.Concat(page[:from], entry, page[to:]), true
		}
	}
	v.changed, v.watched = v.changed[:0], true
}

func (p *Pages) rebuild(v *Visitors) {
	entries := make([][][entryBytes]byte, pageCount)
	add := func(visitor uint64, second int64) {
		if hash, number := p.key.hash(visitor); len(entries[number]) < maxPageEntries {
			var entry [entryBytes]byte
			appendEntry(entry[:0], hash, second)
			entries[number] = append(entries[number], entry)
		}
	}
	for visitor, second := range v.Young {
		add(visitor, second)
	}
	for visitor, second := range v.Old {
		if _, renewed := v.Young[visitor]; !renewed {
			add(visitor, second)
		}
	}
	for number, list := range entries {
		slices.SortFunc(list, func(a, b [entryBytes]byte) int { return bytes.Compare(a[:], b[:]) })
		page := append(make([]byte, 0, pageHeadBytes+len(list)*entryBytes), byte(compat.VisitorPages.Version()))
		page = binary.BigEndian.AppendUint16(append(append(page, p.key.id[:]...), p.origin[:]...), uint16(number))
		for i := range list {
			page = append(page, list[i][:]...)
		}
		if !bytes.Equal(page, p.pages[number]) {
			p.pages[number], p.unsent[number] = page, true
		}
	}
}
