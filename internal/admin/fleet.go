package admin

import "time"

// Fleet describes the workers that share a Kafka group, as one of them sees it. Its totals are that worker's.
type Fleet struct {
	Group string `json:"group"`
	// Worker is this one, which is also the first of Workers.
	Worker  string   `json:"worker"`
	Workers []Worker `json:"workers"`
	KafkaUp bool     `json:"kafka_up"`
	// Shares is the number of partitions that the subjects are spread over.
	Shares int `json:"shares"`
	// Clock is the event time that the fleet has reached.
	Clock time.Time `json:"clock,omitzero"`
	// LagSeconds is how long events take from a collector to the judge, at the slowest share.
	LagSeconds float64 `json:"lag_seconds"`
	// Thinned events belong to a flood, and another stands for them. Repeated ones came twice and counted once.
	Thinned  int64 `json:"thinned"`
	Repeated int64 `json:"repeated"`
	// Expired records were deleted before they could be read. Rejected ones were in the fleet's own topics, but not its own.
	Expired  int64 `json:"expired"`
	Rejected int64 `json:"rejected"`
}

// Worker is one member of a fleet, and the work that it has.
type Worker struct {
	Name          string   `json:"name"`
	Roles         []string `json:"roles"`
	LogPartitions int      `json:"log_partitions"`
	Shares        int      `json:"shares"`
	Judge         bool     `json:"judge"`
	// Policy is the version that it runs.
	Policy int `json:"policy"`
}

func (m emitter) fleet(f *Fleet) {
	if f == nil {
		return
	}
	own := f.Workers[0]
	m.emit("kafka_up", "0 while a request to Kafka keeps failing.", oneIf(f.KafkaUp))
	m.emit("fleet_workers", "Workers that this one hears, itself included.", float64(len(f.Workers)))
	m.emit("fleet_log_partitions", "Log partitions that this worker reads.", float64(own.LogPartitions))
	m.emit("fleet_shares", "Shares of the subjects that this worker counts.", float64(own.Shares))
	m.emit("fleet_judge", "1 on the worker that is the judge.", oneIf(own.Judge))
	m.emit("fleet_lag_seconds", "How long events take from a collector to the judge, at the slowest share.", f.LagSeconds)
	m.emit("fleet_clock_timestamp_seconds", "The event time that the fleet has reached.", unixSeconds(f.Clock))
	m.emit("fleet_thinned_events_total", "Events of a flood that another stood for.", float64(f.Thinned))
	m.emit("fleet_repeated_events_total", "Events that came again after a failover, and did not count again.", float64(f.Repeated))
	m.emit("fleet_expired_records_total", "Records that retention deleted before they could be read.", float64(f.Expired))
	m.emit("fleet_rejected_records_total", "Records in the fleet's own topics that it did not write, or that are damaged.", float64(f.Rejected))
}
