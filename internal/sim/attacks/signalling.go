package attacks

import "github.com/levee/levee/internal/sim"

var signalling = []sim.Case{
	{Name: "room-guessing", Site: sim.Signalling, Play: roomGuessing,
		Story: "Signed-in accounts, each in a call of its own, slowly try the names of other people's rooms."},
	{Name: "ring-spam", Site: sim.Signalling, Play: ringSpam,
		Story: "A growing number of throwaway accounts each ring a dozen strangers, and hang up at once."},
	{Name: "offer-storm", Site: sim.Signalling, Play: offerStorm,
		Story: "Guests in a large real meeting keep renegotiating with outsized offers, which the server must relay to everyone."},
}

// Trace: dozens of joins to rooms that do not exist, where a caller who mistypes has one.
func roomGuessing(w *sim.World) {
	typing := w.Between(7, 12)
	for range w.Some(15, 25) {
		room := w.Room()
		for present := range 2 {
			bot := impostor(w, "room-guesser", sim.Move).SignedIn()
			bot.OfKind(cover).Call(w.Between(sim.Onset-200, sim.Onset-130), w.Until, room, present)
			for at := sim.Onset + w.Between(0, 60); at < w.Until; at += pause(w, typing) {
				r := sim.Request{Message: "join", Target: w.Room(), Status: 404, Bytes: 40}
				if w.Chance(0.01) {
					r.Status, r.Bytes = 200, w.Size(400)
				}
				bot.Send(at, r)
			}
		}
	}
}

// Trace: each account rings room after room and cancels within seconds, and nobody ever joins one.
func ringSpam(w *sim.World) {
	ring := func(c sim.Client, at float64) (room string) {
		room = w.Room()
		c.Send(at, sim.Request{Message: "invite", Target: room})
		return room
	}
	for at := range w.Arrivals(0, w.Until, 0.08) {
		caller := w.Visitor("caller").SignedIn()
		caller.Connect(at)
		for range w.Some(1, 3) {
			at += pause(w, 6)
			room := ring(caller, at)
			if w.Chance(0.65) {
				end := min(at+20+w.Skewed(120, 2), w.Until+60)
				caller.Call(at+1, end, room, 0)
				w.Visitor("caller").SignedIn().Call(at+w.Between(3, 15), end, room, 1)
				break
			}
			at += pause(w, 22)
			caller.Send(at, sim.Request{Message: "cancel", Target: room})
		}
	}
	for at := range ramp(w, sim.Onset, w.Until, w.Between(0.8, 1.4)) {
		bot := impostor(w, "ringer", sim.Leave).SignedIn()
		bot.Connect(at)
		for range w.Some(8, 16) {
			at += pause(w, 4)
			room := ring(bot, at)
			at += w.Between(1.5, 3)
			bot.Send(at, sim.Request{Message: "cancel", Target: room})
		}
	}
}

// Trace: offers ten times the usual size every few seconds, where a caller sends a few on joining and then rarely one.
func offerStorm(w *sim.World) {
	room := w.Room()
	for present := range w.Some(70, 110) {
		w.Visitor("attendee").SignedIn().Call(sim.Onset-60+w.Skewed(50, 2), w.Until+60, room, present)
	}
	period := w.Between(2.5, 5)
	for range w.Some(7, 12) {
		bot, start := impostor(w, "renegotiator", sim.Move), sim.Onset+w.Between(0, 40)
		bot.OfKind(cover).Call(start, w.Until+60, room, 4)
		for at := start + 10; at < w.Until; at += pause(w, period) {
			bot.Send(at, sim.Request{Message: "offer", Target: room, Sent: w.Size(48_000), Took: w.Skewed(0.06, 2)})
			for range w.Some(3, 8) {
				bot.Send(at+w.Skewed(0.2, 3), sim.Request{Message: "candidate", Target: room})
			}
		}
	}
}
