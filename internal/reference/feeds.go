package reference

import "hash/crc32"

// FeedPrefix and a feed's name stand in place of a decision's id, where a request met that feed.
const FeedPrefix = "feed:"

// feedCauses is how many causes stand for feeds, by a hash of their names.
const feedCauses = 256

func causeOfFeed(name string) uint64 {
	return causeFirstFeed + uint64(crc32.ChecksumIEEE([]byte(name))%feedCauses)
}

// Listed reports whether the request met a feed.
func (r Refusal) Listed() bool { return r.feed != 0 }

// MayBeFeed reports whether the feed that the request met could have this name. One other name in 256 fits too.
func (r Refusal) MayBeFeed(name string) bool { return r.feed == causeOfFeed(name) }
