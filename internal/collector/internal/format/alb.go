package format

import (
	"time"

	"github.com/levee/levee/internal/collector/internal/scan"
	"github.com/levee/levee/internal/forwarded"
	"github.com/levee/levee/schemas"
)

func isALB(word, rest string) bool {
	switch word {
	case "http", "https", "h2", "grpcs", "ws", "wss":
		_, ok := cutISOStamp(rest)
		return ok
	}
	return false
}

// The fields of an AWS Application Load Balancer's line, after its type.
const (
	albTime = iota
	_
	albClient
	_
	albRequestTime
	albTargetTime
	albResponseTime
	albStatus
	albTargetStatus
	albReceived
	albSent
	albRequest
	albAgent
	_
	_
	_
	albTraceID
	albFields
)

func (p *Parser) parseALB(s string, e *schemas.Event) (kind, error) {
	var f [albFields]string
	for i := range f {
		if s == "" && i <= albRequest {
			return none, errCutShort
		}
		f[i], s = cutField(s)
	}
	peer, _ := forwarded.CutPort(f[albClient])
	var ok bool
	if e.Client, ok = forwarded.Address(peer); !ok {
		return none, errClient
	}
	if e.Time, ok = p.clock.Time(f[albTime], 0); !ok {
		return none, errTime
	}
	var err error
	if e.Status, err = parseStatus(f[albStatus]); err != nil {
		return none, err
	}
	before, ok1 := scan.Duration(f[albRequestTime], time.Second)
	target, ok2 := scan.Duration(f[albTargetTime], time.Second)
	after, ok3 := scan.Duration(f[albResponseTime], time.Second)
	if ok1 && ok2 && ok3 && before+target >= 0 && before+target+after >= 0 {
		e.Duration, e.HasDuration = before+target+after, true
	}
	e.UpstreamStatus, e.UpstreamDuration = lastStatus(f[albTargetStatus]), target
	e.RequestBytes, _ = scan.Count(f[albReceived])
	e.ResponseBytes, _ = scan.Count(f[albSent])
	e.Site = forwarded.Site(setRequest(e, p.unescaper.Unescape(f[albRequest])))
	e.Agent, e.TraceID = p.unescaper.Unescape(present(f[albAgent])), present(f[albTraceID])
	return awsALB, nil
}
