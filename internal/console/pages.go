package console

// pages gives one console's table. Each POST ends in a redirect to a page that shows its receipt.
func pages() []page {
	d := &desk{}
	return []page{
		{"GET /{$}", d.reading("Overview", "overview", loadOverview)},
		{"GET /queue", d.reading("Queue", "queue", loadQueue)},
		{"GET /queue.csv", exportQueue},
		{"GET /subject", d.reading("Queue", "subject", loadSubject)},
		{"GET /levers", d.reading("Levers", "levers", loadLevers)},
		{"GET /audit", d.reading("Audit", "audit", loadAudit)},
		{"GET /audit.csv", exportAudit},
		{"GET /changes", d.reading("Changes", "changes", loadChanges)},
		{"GET /policy", d.reading("Changes", "policy", loadPolicy)},

		{"POST /subject/{verb}", d.acting(orderSubject)},
		{"POST /levers/pause", d.acting(pause)},
		{"POST /levers/resume", d.acting(resume)},
		{"POST /levers/challenge", d.acting(challengeRoute)},
		{"POST /levers/budget", d.acting(raiseBudget)},
		{"POST /levers/undo", d.acting(undo)},
		{"POST /levers/breaker", d.acting(orderBreaker)},
		{"POST /policy/{verb}", d.acting(orderPolicy)},
		{"POST /model/{verb}", d.acting(orderModel)},
	}
}
