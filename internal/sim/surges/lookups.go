package surges

import "github.com/levee/levee/internal/sim"

var lookups = []sim.Case{
	{Name: "parcel-links", Site: sim.BarePages, Play: parcelLinks,
		Story: "Thousands are each texted a tracking link of their own, and open it once or twice with no referer, a few before it exists."},
	{Name: "search-as-you-type", Site: sim.BarePages, Play: searchAsYouType,
		Story: "A new search box sends a request for every key and cancels the last, while a call centre looks things up all day."},
}

func parcelLinks(w *sim.World) {
	const previewer = "Mozilla/5.0 (Macintosh; Intel Mac OS X 10_11_1) AppleWebKit/601.2.4 (KHTML, like Gecko) Version/9.0.1 Safari/601.2.4 facebookexternalhit/1.1 Facebot Twitterbot/1.0"
	recipient, unready := audience(w, "recipient"), w.Between(0.03, 0.1)
	for texted := range w.Arrivals(sim.Onset, sim.End-100, w.Between(7, 16)) {
		c, link, at := recipient(), "/track/"+w.Token(), texted+w.Skewed(25, 3)
		if w.Chance(unready) {
			c.Kind = "early-recipient"
			for range w.Some(1, 3) {
				c.Send(at, sim.Request{Target: link, Status: 404, Bytes: 2100})
				at += w.Skewed(15, 2.5)
			}
			continue
		}
		if w.Chance(0.15) { // The messaging app draws a preview, from the phone itself.
			preview := beside(w, c, "message-preview").As(previewer)
			preview.OnStop = sim.Ignore
			preview.Send(at-1, sim.Request{Target: link, Bytes: w.Size(12_000)})
		}
		c.Open(at, link)
		if w.Chance(0.12) {
			at += w.Skewed(20, 2)
			c.Send(at, sim.Get(link, link+"/options", 200, w.Size(7000)))
			c.Send(at+w.Skewed(15, 2), sim.Post(link+"/options", link+"/options", 302, 0))
		}
		for w.Chance(0.2) {
			at += w.Skewed(90, 2.5)
			c.Send(at, sim.Request{Target: link, Bytes: w.Size(12_000)})
		}
	}
}

func searchAsYouType(w *sim.World) {
	searcher := audience(w, "searcher")
	for at := range w.Arrivals(sim.Onset, sim.End, w.Between(0.6, 1.2)) {
		c, page := searcher(), w.Page()
		c.Open(at, page)
		for again := true; again; again = w.Chance(0.45) {
			at, page = typeQuery(w, c, at+w.Skewed(10, 2), page)
		}
	}
	office, agent := w.Address(), w.CommonBrowser()
	for range w.Some(12, 30) {
		c, page := w.Person().As(agent).OfKind("call-centre"), "/"
		c.Addr = office
		at := sim.Onset + w.Between(0, 40)
		for c.Open(at, page); at < sim.End; {
			at, page = typeQuery(w, c, at+w.Skewed(25, 2), page)
		}
	}
}

// typeQuery types into the box and follows a suggestion. It gives the time and the page that this ends at.
func typeQuery(w *sim.World, c sim.Client, at float64, from string) (float64, string) {
	query, pace := w.Word()+w.Pick("", "-"+w.Word(), "-"+w.Word()+"-"+w.Word()), w.Skewed(0.2, 1.4)
	for typed := 1; typed <= len(query); typed++ {
		r := sim.Get(from, "/suggest?q="+query[:typed], 200, w.Size(900))
		gap := w.Skewed(pace, 1.6)
		if gap < 0.13 {
			r.Status, r.Bytes = 499, 0
		}
		c.Send(at, r)
		if at += gap; typed > 2 && w.Chance(0.05) { // A slip, and the backspace key.
			typed -= 2
		}
	}
	at += w.Skewed(2, 1.6)
	page := w.Page()
	c.Send(at, sim.Get(from, page, 200, w.PageSize(page)))
	return at, page
}
