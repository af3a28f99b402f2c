package detector

import (
	"github.com/zeebo/xxh3"

	"github.com/levee/levee/internal/measure"
)

// strangerSample holds a site's latest requests of strangers, one a second. It tells how common an agent, a TLS
// fingerprint or a page is among them, which routes do not. Fields are exported for gob.
type strangerSample struct {
	Requests [1024]sampledRequest
	Latest   int
}

type sampledRequest struct {
	Second      int64
	Agent, Path uint32
	Fingerprint uint16
}

func hashPath(path string) uint32 { return uint32(xxh3.HashString(path)) }

func (s *strangerSample) note(tally *measure.Tally) {
	if tally.Agent != 0 && tally.Second != s.Requests[s.Latest].Second {
		s.Latest = (s.Latest + 1) % len(s.Requests)
		s.Requests[s.Latest] = sampledRequest{tally.Second, tally.Agent, hashPath(tally.Path), tally.Fingerprint}
	}
}

// share estimates how many of the requests before a second passed a test. With few to go by, it is near one.
func (s *strangerSample) share(before int64, test func(sampledRequest) bool) float32 {
	all, passed := float32(0.5), float32(0.5)
	for _, r := range &s.Requests {
		if r.Agent != 0 && r.Second < before {
			if all++; test(r) {
				passed++
			}
		}
	}
	return passed / all
}
