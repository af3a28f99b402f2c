package attacks

import (
	"fmt"

	"github.com/levee/levee/internal/sim"
)

var submissions = []sim.Case{
	{Name: "redirected-stuffing", Site: sim.Pages, Play: formAbuse{form: logIn(302), users: 0.1, recruits: 0.5, tries: 8, pause: 8, dressed: true}.play,
		Story: "Browsers try stolen passwords on a form that redirects whether it lets them in or not."},
	{Name: "slow-stuffing", Site: sim.Pages, Play: formAbuse{form: logIn(422), users: 0.1, bots: 300, pause: 100, dressed: true}.play,
		Story: "Three hundred browsers each try a stolen password every minute or two."},
	{Name: "first-stuffing", Site: sim.BarePages, Play: formAbuse{form: logIn(401), recruits: 1, tries: 4, pause: 6}.play,
		Story: "Many addresses open a log-in form that nobody has used lately, and each try a few passwords."},
	{Name: "sign-up-spam", Site: sim.Pages, Play: formAbuse{form: signUp, users: 0.06, bots: 120, pause: 40, dressed: true}.play,
		Story: "Browsers keep making accounts, and never follow the link that confirms one."},
	{Name: "gift-card-guessing", Site: sim.Pages, Play: formAbuse{form: giftCard, users: 0.04, bots: 150, pause: 30, dressed: true}.play,
		Story: "Browsers look up the balance of made-up gift cards, each at a person's pace."},
	{Name: "basket-hoarding", Site: sim.Pages, Play: formAbuse{form: basket, users: 0.08, recruits: 0.4, tries: 10, pause: 10, dressed: true}.play,
		Story: "Browsers put scarce goods into basket after basket, and never go to pay."},
}

// form is a page, the two answers that it gives, and where an honest user goes after the good one.
type form struct {
	page      string
	good, bad func(*sim.World) []sim.Request
	next      string
	// slips is the chance that a person gets the bad answer, and hits that an abuser gets the good one.
	slips, hits float64
}

func answer(requests ...sim.Request) func(*sim.World) []sim.Request {
	return func(*sim.World) []sim.Request { return requests }
}

func logIn(refusal int) form {
	const page = "/members/enter"
	bad := []sim.Request{{Method: "POST", Target: page, Status: refusal, Bytes: 3400}}
	if refusal == 302 {
		bad = []sim.Request{{Method: "POST", Target: page, Status: 302}, {Target: page, Bytes: 3400}}
	}
	return form{page: page, good: answer(sim.Request{Method: "POST", Target: page, Status: 302}), bad: answer(bad...), next: "/members/home", slips: 0.2, hits: 0.004}
}

var (
	signUp = form{page: "/join", next: "/join/confirm", slips: 0.15, hits: 1,
		good: answer(sim.Request{Method: "POST", Target: "/join", Bytes: 1800}), bad: answer(sim.Request{Method: "POST", Target: "/join", Status: 422, Bytes: 3400})}
	basket = form{page: "/shop/limited", next: "/shop/pay", hits: 1,
		good: answer(sim.Request{Method: "POST", Target: "/shop/basket", Bytes: 90})}
	giftCard = form{page: "/gift", next: "/shop", slips: 0.15, hits: 0.002, good: giftBalance(200), bad: giftBalance(404)}
)

func giftBalance(status int) func(*sim.World) []sim.Request {
	return func(w *sim.World) []sim.Request {
		return []sim.Request{{Target: fmt.Sprintf("/gift/balance?card=%d", w.Uint32()), Status: status, Bytes: 60}}
	}
}

// submit sends the form once, and reports whether the answer was the good one.
func (f form) submit(w *sim.World, c sim.Client, at, goodChance float64) bool {
	good, requests := w.Chance(goodChance), f.bad
	if good {
		requests = f.good
	}
	for i, r := range requests(w) {
		r.Referer = sim.Origin + f.page
		c.Send(at+0.2*float64(i), r)
	}
	return good
}

// formAbuse is a form with its honest users, and abusers that either stay or keep being replaced.
type formAbuse struct {
	form form
	// users and recruits arrive at these rates a second, and each recruit makes about so many tries.
	users, recruits float64
	tries           int
	// bots stay to the end.
	bots  int
	pause float64
	// dressed abusers load the form's assets.
	dressed bool
}

// Trace: many more than usual submit the form again and again, and hardly one ends where its users do.
func (a formAbuse) play(w *sim.World) {
	f := a.form
	for at := range w.Arrivals(0, w.Until, a.users) {
		c := w.Visitor("user")
		if w.Chance(0.5) {
			c.Open(at, w.Page())
			at += pause(w, 20)
		}
		openForm(c, at, f.page)
		for at += pause(w, 10); !f.submit(w, c, at, 1-f.slips); {
			at += pause(w, 10)
		}
		if w.Chance(0.8) {
			c.Send(at+pause(w, 5), sim.Request{Target: f.next, Referer: sim.Origin + f.page, Bytes: w.Size(9000)})
		}
	}
	abuse := func(at float64, tries int) {
		bot := impostor(w, "abuser", sim.Leave)
		if a.dressed {
			openForm(bot.OfKind(cover), at, f.page)
		} else {
			bot.OfKind(cover).Send(at, sim.Request{Target: f.page, Bytes: 3300})
		}
		for at += pause(w, 5); tries > 0 && at < w.Until; tries, at = tries-1, at+pause(w, a.pause) {
			f.submit(w, bot, at, f.hits)
		}
	}
	for at := range w.Arrivals(sim.Onset, w.Until, a.recruits) {
		abuse(at, w.Some((a.tries+1)/2, a.tries*3/2))
	}
	for range a.bots {
		abuse(sim.Onset+w.Between(0, a.pause), 1000)
	}
}
