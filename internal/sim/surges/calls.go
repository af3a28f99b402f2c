package surges

import "github.com/levee/levee/internal/sim"

var calls = []sim.Case{
	{Name: "webinar-join-storm", Site: sim.Signalling, Play: webinarJoinStorm,
		Story: "Hundreds knock at one room until its late host opens it, join in the same seconds, and later applaud."},
	{Name: "reconnect-storm", Site: sim.Signalling, Play: reconnectStorm,
		Story: "The server restarts, and callers retry, find their sessions gone, and negotiate anew."},
	{Name: "mesh-classroom", Site: sim.Signalling, Play: meshClassroom,
		Story: "A class behind one address is shuffled into small groups, where each pupil negotiates with every other and draws on a board."},
}

func webinarJoinStorm(w *sim.World) {
	attendee, room, office := audience(w, "attendee"), w.Room(), w.Address()
	opens, applause := sim.Onset+w.Between(90, 150), sim.Onset+w.Between(400, 550)
	for range w.Some(400, 600) {
		c, at := attendee(), sim.Onset+w.Skewed(80, 1.8)
		if draw := w.Float64(); draw < 0.35 {
			c.Kind = "guest"
		} else if c = c.SignedIn(); draw < 0.5 {
			c.Addr, c.Kind = office, "attendee-in-office"
		}
		if at < opens {
			c.Connect(at)
		}
		for ; at < opens; at += w.Between(5, 5.2) {
			c.Send(at+0.2, sim.Request{Message: "join", Target: room, Status: 403, Bytes: 44})
		}
		c.Call(at, sim.End, room, 1)
		if at < applause && w.Chance(0.4) {
			clap := applause + w.Skewed(3, 2)
			for range 1 + min(int(w.Skewed(4, 2.5)), 50) {
				clap += w.Skewed(0.25, 1.4)
				c.Send(clap, sim.Request{Message: "reaction", Target: room})
			}
		}
	}
}

func reconnectStorm(w *sim.World) {
	back := sim.Onset + w.Between(25, 70)
	caller, office := audience(w, "reconnecting-caller"), w.Address()
	for range w.Some(35, 55) {
		room, start, size := w.Room(), w.Between(400, sim.Onset-30), w.Some(2, 6)
		for present := range size {
			stranger, longest := caller(), 10.0
			if draw := w.Float64(); draw < 0.15 {
				stranger.Addr, stranger.Kind = office, "caller-in-office"
			} else if draw < 0.3 {
				stranger.Kind, longest = "caller-without-backoff", 1
			}
			c, at := stranger.SignedIn(), sim.Onset+w.Float64()
			c.Call(start+w.Between(0, 20), sim.Onset+1, room, present)
			// With the server down, nothing vouches for who is asking.
			for wait := 1.0; at < back; wait = min(2*wait, longest) {
				stranger.Send(at, sim.Request{Target: "/ws", Status: 502, Bytes: 157})
				at += wait * w.Between(0.5, 1.5)
			}
			stranger.Send(at, sim.Request{Target: "/ws?resume=" + w.Token(), Status: 401, Bytes: 48})
			stranger.Send(at+0.3, sim.Request{Method: "POST", Target: "/v1/sessions", Bytes: 420})
			c.Call(at+1, at+w.Skewed(300, 1.6), room, size-1)
		}
	}
	w.Rewrite(func(at float64, hit *sim.Hit) bool {
		if at < sim.Onset || at >= back {
			return true
		}
		hit.Status, hit.ResponseBytes = 502, 157
		hit.User, hit.Device, hit.Authenticated = "", "", false
		return hit.MessageType == ""
	})
}

func meshClassroom(w *sim.World) {
	school, agent, group := w.Address(), w.CommonBrowser(), w.Some(4, 6)
	pupils := make([]sim.Client, w.Some(22, 32))
	lesson := w.Room()
	for i := range pupils {
		pupils[i] = w.Peer().As(agent).OfKind("pupil")
		pupils[i].Addr = school
		if i%4 == 0 {
			pupils[i].Addr, pupils[i].Agent, pupils[i].Kind = w.Address(), w.CommonBrowser(), "pupil-at-home"
		}
		pupils[i].Call(sim.Onset+w.Between(0, 40), sim.End, lesson, 1)
	}
	for round := range 3 {
		w.Shuffle(len(pupils), func(i, j int) { pupils[i], pupils[j] = pupils[j], pupils[i] })
		start, room := sim.Onset+100+160*float64(round), ""
		for i, c := range pupils {
			if i%group == 0 {
				room = w.Room()
			}
			at := start + 2*w.Float64()
			c.Send(at, sim.Request{Message: "join", Target: room, Bytes: w.Size(400)})
			for peer := range group - 1 {
				description := "answer"
				if peer < i%group {
					description = "offer"
				}
				c.Send(at+0.3, sim.Request{Message: description, Target: room, Sent: w.Size(4500)})
				for range w.Some(8, 24) { // One for each interface, relay and medium.
					c.Send(at+0.3+w.Skewed(0.2, 2.5), sim.Request{Message: "candidate", Target: room})
				}
			}
			if i%group == 0 {
				sketch(w, c, at+10, start+150, room)
			}
			c.Send(start+155, sim.Request{Message: "leave", Target: room})
		}
	}
}

// sketch sends the pen's place twenty times a second while it is down.
func sketch(w *sim.World, c sim.Client, from, to float64, room string) {
	for at := from; at < to; at += w.Skewed(2.5, 2.5) {
		for lifted := min(at+w.Skewed(1, 1.8), to); at < lifted; at += 0.05 {
			c.Send(at, sim.Request{Message: "stroke", Target: room, Sent: w.Size(90)})
		}
	}
}
