package daemon

import "github.com/levee/levee/internal/admin"

func (d *Daemon) addAdmissionWarnings(l *warningList, a *admin.Admission) {
	switch {
	case a == nil:
	case !d.gate.isProxy():
		l.add("admission unused", "gate.admission does nothing at the auth hooks, which never see the origin answer; it needs the reverse proxy (--upstream)")
	case a.Shedding:
		l.add("admission", "the origin is offered more than its %d places can serve, so the gate sheds requests; add capacity, or raise gate.admission.in_flight if it has some to spare", a.MaxInFlight)
	}
}
