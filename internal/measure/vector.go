package measure

import "math"

// Feature is one element of a [Vector].
type Feature uint8

// The features. Saved models depend on their order, so new ones go last.
const (
	RequestsPerMinute Feature = iota
	DynamicPerMinute
	PagesPerMinute
	ReloadsPerMinute
	PagesPerQuarter
	Burstiness
	IntervalMean
	IntervalDeviation
	PayloadP99
	ClientErrorShare
	ServerErrorShare
	MissingRoutes
	WriteShare
	OtherMethodShare
	MessageShare
	MessageMix
	RepeatedPosts
	Denials
	RouteSpread
	RepeatShare
	AssetShare
	RefererShare
	AgentChurn
	CacheBusting
	Unfinished
	SecondsConsumed
	BytesConsumed
	RouteDepth
	BarrenUses
	NewQueries
	IDsInOrder
	RefetchedBytes
	MasqueradeShare
	NumFeatures
)

var featureInfo = [NumFeatures]struct {
	name  string
	share bool
}{
	RequestsPerMinute: {"requests_per_minute", false},
	DynamicPerMinute:  {"dynamic_requests_per_minute", false},
	PagesPerMinute:    {"pages_per_minute", false},
	ReloadsPerMinute:  {"reloads_per_minute", false},
	PagesPerQuarter:   {"pages_per_15_minutes", false},
	Burstiness:        {"burstiness", true},
	IntervalMean:      {"interval_mean_seconds", false},
	IntervalDeviation: {"interval_deviation", false},
	PayloadP99:        {"payload_p99_bytes", false},
	ClientErrorShare:  {"client_error_share", true},
	ServerErrorShare:  {"server_error_share", true},
	MissingRoutes:     {"missing_routes", false},
	WriteShare:        {"write_share", true},
	OtherMethodShare:  {"other_method_share", true},
	MessageShare:      {"message_share", true},
	MessageMix:        {"message_type_mix", true},
	RepeatedPosts:     {"repeated_posts", false},
	Denials:           {"denials", false},
	RouteSpread:       {"route_spread", true},
	RepeatShare:       {"repeat_share", true},
	AssetShare:        {"asset_share", true},
	RefererShare:      {"referer_share", true},
	AgentChurn:        {"agent_churn", true},
	CacheBusting:      {"cache_busting", true},
	Unfinished:        {"unfinished_requests", false},
	SecondsConsumed:   {"seconds_consumed", false},
	BytesConsumed:     {"bytes_consumed", false},
	RouteDepth:        {"uses_of_one_route", false},
	BarrenUses:        {"barren_uses", false},
	NewQueries:        {"new_queries", false},
	IDsInOrder:        {"ids_in_order", false},
	RefetchedBytes:    {"refetched_bytes", false},
	MasqueradeShare:   {"agent_churn_on_one_fingerprint", true},
}

func (f Feature) String() string { return featureInfo[f].name }

// FeatureNamed is the inverse of [Feature.String].
func FeatureNamed(name string) (Feature, bool) {
	for f := range NumFeatures {
		if f.String() == name {
			return f, true
		}
	}
	return 0, false
}

// IsShare reports whether the feature runs from 0 to 1.
func (f Feature) IsShare() bool { return featureInfo[f].share }

// Vector describes a subject's recent behaviour, in the units that the features' names give.
type Vector [NumFeatures]float32

// Vector computes the subject's features.
func (s *Subject) Vector() Vector {
	share := func(c Counter) float32 { return s.Share(c, Requests, Quarter) }
	use := s.DeepestUse()
	fade := Quarter.Fade(s.Second - use.Second)
	uses := use.Count * fade
	v := Vector{
		RequestsPerMinute: s.Count(Requests, Minute),
		DynamicPerMinute:  s.Count(Dynamic, Minute),
		PagesPerMinute:    s.Count(Pages, Minute),
		ReloadsPerMinute:  s.Count(Reloads, Minute),
		PagesPerQuarter:   s.Count(Pages, Quarter),
		Burstiness:        Ratio(s.Count(Requests, Burst), s.Count(Requests, Minute)),
		IntervalMean:      s.IntervalMean,
		IntervalDeviation: s.IntervalDeviation(),
		PayloadP99:        s.payloadP99(),
		ClientErrorShare:  share(ClientErrors),
		ServerErrorShare:  share(ServerErrors),
		MissingRoutes:     s.Count(Misses, Hours),
		WriteShare:        share(Writes),
		OtherMethodShare:  share(OtherMethods),
		MessageShare:      share(Messages),
		MessageMix:        s.Share(MessageChanges, Messages, Quarter),
		RepeatedPosts:     max(s.Count(BlindPosts, Hours), s.Count(Resubmits, Hours)),
		Denials:           s.Count(DeniedWrites, Hours) + s.Count(DeniedReads, Quarter),
		RouteSpread:       s.Share(Routes, Dynamic, Quarter),
		RepeatShare:       share(Repeats),
		AssetShare:        1 - share(Dynamic),
		RefererShare:      share(Referred),
		AgentChurn:        s.Share(AgentChanges, Requests, Hours),
		CacheBusting:      share(Busts),
		Unfinished:        s.Count(Stalls, Quarter),
		SecondsConsumed:   s.Count(Seconds, Quarter),
		BytesConsumed:     s.Count(Bytes, Quarter),
		RouteDepth:        uses,
		BarrenUses:        uses * (1 - use.Share(use.Varied)),
		NewQueries:        uses * use.Share(use.Requeried),
		IDsInOrder:        s.Count(Ordered, Quarter),
		RefetchedBytes:    use.RefetchedBytes() * fade,
		MasqueradeShare:   s.Share(Masquerades, Requests, Hours),
	}
	const few, faded = 8, 0.01
	// A few of these mean nothing, and each feature that varies among ordinary clients takes cuts from the others.
	for _, f := range [...]Feature{BarrenUses, NewQueries, IDsInOrder} {
		if v[f] < few {
			v[f] = 0
		}
	}
	// What is left of long-faded events would give the forest meaningless ranges to split.
	for f := range v {
		if v[f] < faded {
			v[f] = 0
		}
	}
	return v
}

// Scaled puts counts on a log scale, so that the forest's uniform splits suit heavy tails.
func (v *Vector) Scaled() Vector {
	scaled := *v
	for f, value := range v {
		if value > 0 && !Feature(f).IsShare() {
			scaled[f] = float32(math.Log1p(float64(value)))
		}
	}
	return scaled
}
