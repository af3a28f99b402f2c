package pipeline

import (
	"fmt"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/lazyregexp"
	"github.com/levee/levee/schemas"
)

const (
	// maxGateNotices in a minute keeps whoever can write events from filling the audit.
	maxGateNotices  = 600
	maxSummaryBytes = 1024
)

var noticeRule = lazyregexp.New(`^[a-z_]{1,20}\.[a-z_]{1,20}$`)

// GateNotice is a gate's notice on its way to the audit.
type GateNotice struct {
	Site int
	// AllSites says that the gate named no site.
	AllSites bool `json:",omitempty"`
	Time     time.Time
	Subject  schemas.Subject `json:",omitzero"`
	schemas.Notice
}

// takeReport handles an event that stands for no request.
func (c *counter) takeReport(e *schemas.Event, site int) {
	if e.ExcessSYNs > 0 {
		c.reportBurst(e, site)
		return
	}
	if !noticeRule.MatchString(e.Notice.Rule) {
		return
	}
	summary := e.Notice.Summary[:min(len(e.Notice.Summary), maxSummaryBytes)]
	c.court.enter(&GateNotice{
		Site: site, AllSites: e.Site == "", Time: e.Time.UTC(), Subject: subjectOfNotice(e),
		Notice: schemas.Notice{Rule: strings.Clone(e.Notice.Rule), Summary: strings.Clone(summary)},
	})
}

func subjectOfNotice(e *schemas.Event) schemas.Subject {
	switch {
	case e.User != "":
		return schemas.Subject{Kind: schemas.KindUser, ID: strings.Clone(e.User)}
	case e.Device != "":
		return schemas.Subject{Kind: schemas.KindDevice, ID: strings.Clone(e.Device)}
	case e.Client.IsValid() && !e.Client.IsUnspecified():
		return e.Sender()
	}
	return schemas.Subject{}
}

func (o *outbox) enter(notice *GateNotice) { o.ready = append(o.ready, Report{Notice: notice}) }

// noticeCounts keeps those on one client apart, since a flood of them must not hide a circuit's opening.
type noticeCounts struct {
	minute             int64
	onClients, onGates int
}

func (n *noticeCounts) admit(notice *GateNotice) bool {
	if minute := notice.Time.Unix() / 60; minute > n.minute {
		*n = noticeCounts{minute: minute}
	}
	count := &n.onClients
	if notice.Subject.Kind == "" {
		count = &n.onGates
	}
	*count++
	return *count <= maxGateNotices
}

// enter gives a notice that is read twice the same id, so that the audit keeps one.
func (c *Court) enter(notice *GateNotice) {
	// A share may have sent it before it heard of an erasure.
	if c.forgotten.Covers(notice.Subject, notice.Time) || !c.gateNotices.admit(notice) {
		return
	}
	d := schemas.Decision{Site: c.sites[notice.Site].name, Subject: notice.Subject, Start: notice.Time}
	if notice.AllSites {
		d.Site = schemas.AllSites
	}
	d.Detector, d.Rule, d.Summary = "gate", notice.Rule, notice.Summary
	d.ID = fmt.Sprintf("%016x", xxh3.HashStringSeed(fmt.Sprint(d.Site, d.Subject, d.Start.UnixNano(), d.Rule, d.Summary), c.seed))
	c.notices = append(c.notices, actions.Entry{Kind: schemas.AuditGate, Decision: d})
}
