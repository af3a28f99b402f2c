package admin

import (
	"context"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/levee/levee/schemas"
)

const maxScrapes = 4

// MetricsHandler serves /metrics.
func MetricsHandler(status func(context.Context) Status) http.Handler {
	registry := prometheus.NewRegistry()
	// The usual figures of the heap include its garbage, which hides a leak.
	liveHeap := collectors.WithGoCollectorRuntimeMetrics(collectors.GoRuntimeMetricsRule{Matcher: regexp.MustCompile(`^/gc/heap/live:bytes$`)})
	registry.MustRegister(statusCollector(status), collectors.NewGoCollector(liveHeap), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes})
}

// statusCollector draws the metrics from a Status, so that the two cannot disagree.
// Every label comes from the config or from a fixed list, never from a log.
type statusCollector func(context.Context) Status

// Describe sends nothing, which leaves the registry to check the metrics as they are collected.
func (statusCollector) Describe(chan<- *prometheus.Desc) {}

func (c statusCollector) Collect(out chan<- prometheus.Metric) {
	s, m := c(context.Background()), emitter(out)
	m.emit("ready", "1 while /readyz answers 200.", oneIf(s.Ready))
	m.emit("warnings", "Warnings that levee status shows.", float64(len(s.Warnings)))
	m.emit("reload_success", "0 if the latest reload failed.", oneIf(len(s.Reload.Problems) == 0))
	m.access(s.Access)
	m.process(&s.Figures)
	m.emit("paused", "1 while a person has paused all enforcement.", oneIf(s.Pause != nil))
	m.gate(s.Gate)
	m.breakers(s.Breakers)
	m.kernel(s.Kernel)
	m.rollout(&s)
	if m.enforcers(&s); s.Edge {
		return
	}
	m.emit("lag_seconds", "How long the oldest unread line of any source has waited. 0 for a quiet log.", s.LagSeconds)
	m.emit("events_total", "Events that reached the core.", float64(s.Events))
	m.emit("late_events_total", "Events too late to count, or covered by a pardon.", float64(s.Late))
	m.emit("skewed_events_total", "Events dated too far ahead to count.", float64(s.Skewed))
	m.emit("subjects", "Subjects with windows in memory.", float64(s.Subjects))
	m.emit("evictions_total", "Subjects that lost their windows to make room.", float64(s.Evictions))
	m.emit("expired_decisions_total", "Decisions on old lines that were over before they were made.", float64(s.Expired))
	m.emit("waiting_bans", "Bans that wait for a person.", float64(s.WaitingBans))
	m.emit("alerts_total", "Alerts raised, as when a ban budget is used up.", float64(s.Alerts))
	m.emit("storage_errors_total", "Failed writes to the data folder.", float64(s.Storage.Errors))
	m.emit("storage_lost_records_total", "Audit records that were given up.", float64(s.Storage.Lost))
	m.emit("storage_queued_rows", "Rows that wait to be written.", float64(s.Storage.Queued))
	m.emit("checkpoint_timestamp_seconds", "When the latest checkpoint was taken.", unixSeconds(s.Storage.CheckpointAt))
	m.emit("checkpoint_bytes", "Size of the latest checkpoint.", float64(s.Storage.CheckpointBytes))
	if s.Redis != nil {
		m.emit("redis_up", "0 while Redis fails, does not answer or is being restored.", oneIf(s.Redis.Failure == ""))
	}
	m.shedding(s.Shedding)
	m.clickHouse(s.ClickHouse)
	m.archive(s.Archive)
	m.fleet(s.Fleet)
	m.detection(&s.Figures)
	m.incidents(s.Sites, &s.Incidents)
	for guard, count := range s.Guards {
		m.emit("guard_refusals_total", "Findings refused and decisions made milder.", float64(count), "guard", guard)
	}
	for i := range s.Sources {
		m.source(&s.Sources[i])
	}
	for _, site := range s.Sites {
		m.emit("enforcing", "1 if any step is switched on, and enforcement is not paused.", oneIf(site.Enforce != "off" && s.Pause == nil), "site", site.Name)
		m.emit("ban_budget", "Automatic bans allowed in an hour.", float64(site.BanBudget), "site", site.Name)
		m.emit("ban_budget_left", "Automatic bans left for this hour.", float64(site.BansLeft), "site", site.Name)
		m.emit("model_clients", "Clients that the model was trained on. 0 while there is none.", float64(site.ModelClients), "site", site.Name)
	}
	m.decisions("decisions_total", "Decisions made.", s.Sites, s.Made)
	m.decisions("decisions_in_force", "Decisions that have not ended.", s.Sites, s.InForce)
}

type emitter chan<- prometheus.Metric

// emit sends a gauge, or a counter if the name ends in _total. Labels are pairs of name and value.
func (m emitter) emit(name, help string, value float64, labels ...string) {
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	constant := prometheus.Labels{}
	for i := 0; i < len(labels); i += 2 {
		constant[labels[i]] = strings.ToValidUTF8(labels[i+1], "?")
	}
	m <- prometheus.MustNewConstMetric(prometheus.NewDesc("levee_"+name, help, nil, constant), kind, value)
}

func (m emitter) source(s *Source) {
	emit := func(name, help string, value float64) { m.emit("source_"+name, help, value, "source", s.Name) }
	emit("lines_total", "Lines read.", float64(s.Lines))
	emit("skipped_lines_total", "Lines that could not be read.", float64(s.Skipped))
	emit("events_total", "Events that the lines held.", float64(s.Events))
	emit("dropped_total", "Datagrams that found the queue full.", float64(s.Dropped))
	emit("refused_total", "Datagrams, connections and requests turned away.", float64(s.Refused))
	emit("backlog_bytes", "Bytes written or received but not yet read.", float64(s.BacklogBytes))
	emit("lag_seconds", "How long the oldest unread line has waited.", s.LagSeconds)
	emit("delay_seconds", "Age of the newest line, by its stamp, when it was read.", s.DelaySeconds)
	emit("last_line_timestamp_seconds", "When the latest line was read. 0 before the first.", unixSeconds(s.LastLine))
}

// decisions also sends the zeros of each site, so that a first ban shows as an increase.
func (m emitter) decisions(name, help string, sites []Site, counts []DecisionCount) {
	all := map[DecisionKind]uint64{}
	for _, site := range sites {
		for action := schemas.Limit; action <= schemas.Ban; action++ {
			all[DecisionKind{site.Name, action, false}], all[DecisionKind{site.Name, action, true}] = 0, 0
		}
	}
	for _, count := range counts {
		all[count.DecisionKind] = count.Count
	}
	for kind, count := range all {
		m.emit(name, help, float64(count), "site", kind.Site, "action", kind.Action.String(), "observed", strconv.FormatBool(kind.Observed))
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

func unixSeconds(t time.Time) float64 {
	if t.IsZero() {
		return 0
	}
	return float64(t.UnixMilli()) / 1000
}
