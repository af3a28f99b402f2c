package incidents

import (
	"encoding/binary"
	"fmt"
	"net/netip"

	"github.com/levee/levee/internal/sim"
)

var serviceAttacks = []sim.Case{
	{Name: "text-message-pumping", Site: sim.API, Play: textMessagePumping,
		Story: "Proxies under the app's name each have a few codes sent by text message, and never enter one."},
	{Name: "contact-harvest", Site: sim.API, Play: contactHarvest,
		Story: "A dozen ordinary app sessions also feed a list of phone numbers to the contact look-up, which always answers 200."},
	{Name: "costly-queries", Site: sim.API, Play: costlyQueries,
		Story: "A few clients send nested GraphQL queries at a modest pace, which return megabytes or time out."},
	{Name: "voucher-farm", Site: sim.API, Play: voucherFarm,
		Story: "One /48 opens account after account, each from a new /64, to claim a welcome voucher within seconds."},
	{Name: "call-bombing", Site: sim.Signalling, Play: callBombing,
		Story: "Throwaway accounts barge into room after room, make an offer, paste messages and leave."},
}

func textMessagePumping(w *sim.World) {
	for at := range w.Arrivals(-200, end, 0.1) {
		c := phone(w, "code-user")
		for postBare(c, at, "/v1/codes", 202, 36); w.Chance(0.15); postBare(c, at, "/v1/codes", 202, 36) {
			at += 30 + w.Skewed(15, 2)
		}
		if at += w.Skewed(18, 1.6); w.Chance(0.88) {
			postBare(c, at, "/v1/codes/check", 200, 420)
			c.UseApp(at+1, at+w.Skewed(90, 2))
		}
	}
	for at := range w.Arrivals(onset, end, w.Between(0.6, 1.4)) {
		c := bot(w, "pumper", sim.Leave).As(sim.AppAgent)
		for range w.Some(2, 5) {
			postBare(c, at, "/v1/codes", 202, 36)
			at += w.Between(8, 35)
		}
	}
}

func contactHarvest(w *sim.World) {
	lookUp := func(c sim.Client, at, known float64) {
		r := sim.Request{Target: fmt.Sprintf("/v1/contacts?phone=555%07d", w.IntN(1e7)), Bytes: 14}
		if w.Chance(known) {
			r.Bytes = w.Size(380)
		}
		c.Send(at, r)
	}
	for at := range w.Arrivals(-200, end, 0.08) {
		c := phone(w, "inviter")
		c.UseApp(at, at+w.Skewed(150, 2))
		for range 1 + min(int(w.Skewed(1.5, 2.5)), 20) {
			at += w.Skewed(8, 2)
			lookUp(c, at, 0.6)
		}
	}
	for range w.Some(8, 16) {
		c, start := bot(w, "harvester", sim.BackOff).As(w.App().Agent), onset+90*w.Float64()
		c.UseApp(start, end)
		for at := range w.Arrivals(start+15, end, w.Between(0.6, 1.5)) {
			lookUp(c, at, 0.07)
		}
	}
}

func costlyQueries(w *sim.World) {
	for at := range w.Arrivals(-300, end, 0.15) {
		c, until := phone(w, "query-user"), at+w.Skewed(120, 2)
		c.UseApp(at, until)
		for screen := range w.Arrivals(at+1, until, 0.05) {
			for range w.Some(1, 5) {
				postBare(c, screen+w.Float64(), "/graphql", 200, int64(w.Skewed(3000, 3)))
			}
		}
	}
	for range w.Some(6, 14) {
		c := bot(w, "exhauster", sim.Move).As(w.App().Agent)
		c.Pool = 8
		for at := range w.Beats(onset, end, w.Between(3, 7), 0.5) {
			if w.Chance(0.35) {
				postBare(c, at, "/graphql", 504, 167)
			} else {
				postBare(c, at, "/graphql", 200, w.Size(9e6))
			}
		}
	}
}

func voucherFarm(w *sim.World) {
	for at := range w.Arrivals(-300, end, 0.05) {
		c := phone(w, "newcomer")
		c.Send(at, sim.Request{Target: "/v1/config", Bytes: 1900})
		at += w.Skewed(45, 1.7)
		postBare(c, at, "/v1/accounts", 201, 260)
		at += w.Skewed(40, 2)
		postBare(c, at, "/v1/accounts/confirm", 200, 420)
		if c.UseApp(at+1, at+w.Skewed(200, 2)); w.Chance(0.5) {
			postBare(c, at+w.Skewed(50, 2), "/v1/vouchers", 201, 150)
		}
	}
	host := w.Address6().As16()
	for at := range w.Beats(onset, end, w.Between(0.7, 2), 0.6) {
		c := bot(w, "farmer", sim.Leave).As(w.App().Agent)
		binary.BigEndian.PutUint16(host[6:], uint16(w.Uint32()))
		binary.BigEndian.PutUint64(host[8:], w.Uint64())
		c.Addr = netip.AddrFrom16(host)
		c.Send(at, sim.Request{Target: "/v1/config", Bytes: 1900})
		postBare(c, at+0.4, "/v1/accounts", 201, 260)
		at += w.Between(3, 6)
		postBare(c, at, "/v1/accounts/confirm", 200, 420)
		postBare(c, at+0.4, "/v1/vouchers", 201, 150)
	}
}

func callBombing(w *sim.World) {
	var rooms []string
	for range w.Some(40, 60) {
		room, start := w.Room(), w.Between(100, onset)
		for present := range w.Some(2, 4) {
			w.Peer().OfKind("open-room-caller").Call(start+w.Skewed(10, 2), end+30, room, present)
		}
		rooms = append(rooms, room)
	}
	for range w.Some(10, 20) {
		c, at := bot(w, "bomber", sim.Move).SignedIn(), onset+60*w.Float64()
		c.Pool = 4
		c.Connect(at)
		for ; at < end; at += w.Between(2, 8) {
			room := w.Pick(rooms...)
			c.Send(at+0.2, sim.Request{Message: "join", Target: room, Bytes: w.Size(400)})
			c.Send(at+0.5, sim.Request{Message: "offer", Target: room, Sent: w.Size(4500)})
			for range 3 {
				c.Send(at+0.5+0.3*w.Float64(), sim.Request{Message: "candidate", Target: room})
			}
			for range w.Some(3, 8) {
				at += w.Between(0.8, 1.4)
				c.Send(at, sim.Request{Message: "chat", Target: room, Sent: 612})
			}
			at++
			c.Send(at, sim.Request{Message: "leave", Target: room})
		}
	}
}
