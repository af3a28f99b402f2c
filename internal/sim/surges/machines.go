package surges

import (
	"fmt"

	"github.com/levee/levee/internal/sim"
)

var machines = []sim.Case{
	{Name: "cold-ci-fleet", Site: sim.API, Play: coldCIFleet,
		Story: "Build machines behind a few addresses lose their caches and fetch every dependency, asking also for those that another mirror holds."},
	{Name: "calendar-sync", Site: sim.API, Play: calendarSync,
		Story: "A firm moves its calendars in: clients probe for the service, send credentials only after a 401, and fetch every entry."},
	{Name: "power-returns", Site: sim.API, Play: powerReturns,
		Story: "Power returns to a town, and a thousand identical thermostats boot, are refused for their wrong clocks, and upload their backlog."},
	{Name: "month-end-exports", Site: sim.API, Play: monthEndExports,
		Story: "Customers' scripts page through their orders and look each one up, from a server or from short-lived cloud functions."},
}

func coldCIFleet(w *sim.World) {
	artifacts := make([]string, 600)
	elsewhere := map[string]bool{}
	for i := range artifacts {
		name, version := w.Word(), fmt.Sprintf("%d.%d.%d", w.IntN(6), w.IntN(20), w.IntN(9))
		artifacts[i] = fmt.Sprintf("/maven/org/%s/%s/%s/%s-%s", w.Word(), name, version, name, version)
		elsewhere[artifacts[i]] = w.Chance(0.15)
	}
	gateway := pool(w, 1, w.Some(2, 4))
	for range w.Some(25, 40) {
		c := w.Person().As("Apache-Maven/3.9.9 (Java 21.0.5; Linux 6.8.0)").OfKind("own-runner")
		if w.Chance(0.3) {
			c.Kind = "hosted-runner"
		} else {
			c.Addr = gateway()
		}
		at, first, pace := sim.Onset+w.Skewed(60, 2.2), w.IntN(300), w.Between(0.03, 0.12)
		for _, artifact := range artifacts[first : first+w.Some(80, 220)] {
			if elsewhere[artifact] {
				at += pace
				c.Send(at, sim.Request{Target: artifact + ".pom", Status: 404, Bytes: 60})
				continue
			}
			for _, file := range []sim.Request{{Target: ".pom", Bytes: w.Size(4000)}, {Target: ".pom.sha1", Bytes: 40},
				{Target: ".jar", Bytes: int64(w.Skewed(150_000, 4))}, {Target: ".jar.sha1", Bytes: 40}} {
				at += w.Skewed(pace, 1.6)
				file.Target = artifact + file.Target
				c.Send(at, file)
			}
		}
	}
}

func calendarSync(w *sim.World) {
	office := w.Address()
	for range w.Some(60, 110) {
		c := w.Person().OfKind("calendar-at-home").As(w.Pick("iOS/18.6 (22G86) dataaccessd/1.0", "macOS/15.6 (24G84) dataaccessd/1.0",
			"DAVx5/4.4.8 (dav4jvm; okhttp/4.12.0) Android/15", "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Thunderbird/128.6.0"))
		if c.OnStop = sim.BackOff; w.Chance(0.5) {
			c.Addr, c.Kind = office, "calendar-in-office"
		}
		known := c
		known.User = w.Word()
		home, at := "/dav/calendars/"+known.User+"/", sim.Onset+w.Skewed(90, 2.2)
		challenged := func(at float64, method, target string) {
			c.Send(at, sim.Request{Method: method, Target: target, Status: 401, Bytes: 340})
			known.Send(at+0.1, sim.Request{Method: method, Target: target, Status: 207, Bytes: w.Size(1400)})
		}
		for _, guess := range []string{"/.well-known/caldav", "/", "/principals/", "/calendar/dav/" + known.User + "/user/"}[:w.Some(1, 4)] {
			at += 0.3
			c.Send(at, sim.Request{Method: "PROPFIND", Target: guess, Status: 404, Bytes: 30})
		}
		at += w.Skewed(25, 1.6) // Its owner looks up the server's path.
		challenged(at, "PROPFIND", "/dav/principals/"+known.User+"/")
		challenged(at+0.4, "PROPFIND", home)
		challenged(at+0.8, "REPORT", home+"work/")
		at++
		for range min(int(w.Skewed(70, 2.5)), 900) {
			at += w.Skewed(0.09, 1.5)
			known.Send(at, sim.Request{Target: home + "work/" + w.Token() + ".ics", Bytes: w.Size(1100)})
		}
		calendars := []string{"work/", "team/", "rooms/", "tasks/", "holidays/"}[:w.Some(1, 5)]
		for poll := range w.Beats(at, sim.End, 60*float64(w.Some(1, 5)), 0.02) {
			for i, calendar := range calendars {
				challenged(poll+0.3*float64(i), "PROPFIND", home+calendar)
			}
		}
	}
}

func powerReturns(w *sim.World) {
	building := pool(w, 1, 2)
	for range w.Some(800, 1200) {
		c := w.Person().OfKind("thermostat").As(w.Pick("ESP32 HTTP Client/1.0", "ESP32 HTTP Client/1.0", "Thermo/2.4.1"))
		if w.Chance(0.08) {
			c.Addr, c.Kind = building(), "thermostat-in-block"
		}
		device, at := "/v1/devices/"+w.Token()[:12], sim.Onset+45+w.Skewed(25, 1.7)
		clockSet := at + w.Skewed(4, 3)
		for wait := 2.0; at < clockSet; wait = min(2*wait, 60) { // Its signature is dated 1970.
			c.Send(at, sim.Request{Method: "POST", Target: "/v1/devices/token", Status: 401, Bytes: 52})
			at += wait
		}
		c.Send(at, sim.Request{Method: "POST", Target: "/v1/devices/token", Bytes: 380})
		c.Send(at+0.5, sim.Request{Target: device + "/schedule", Bytes: w.Size(800)})
		c.Send(at+1, sim.Request{Target: "/v1/firmware/latest", Status: 304})
		readings := sim.Request{Method: "POST", Target: device + "/readings", Status: 204}
		for range w.Some(1, 10) {
			at += w.Between(1, 1.5)
			c.Send(at+1, readings)
		}
		for at += 60; at < sim.End; at += 60 {
			c.Send(at, readings)
		}
	}
}

func monthEndExports(w *sim.World) {
	cloud := pool(w, 4, 250)
	for customer := range w.Some(10, 16) {
		c := w.Person().OfKind("export-script").As(w.Pick("python-requests/2.32.3", "Go-http-client/2.0", "axios/1.7.9", "curl/8.9.1"))
		serverless, looksUp := customer%5 == 0, customer%5 < 3
		if serverless {
			c.Kind = "cloud-function"
		}
		at, latency := sim.Onset+w.Skewed(10, 3), w.Between(0.12, 0.4)
		c.Send(at, sim.Request{Method: "POST", Target: "/v1/sessions", Bytes: 420})
		pages := w.Some(150, 700)
		if looksUp {
			pages = w.Some(20, 80)
		}
		for range pages {
			if serverless {
				c.Addr = cloud()
			}
			at += w.Skewed(3*latency, 1.4)
			c.Send(at, sim.Request{Target: "/v1/orders?cursor=" + w.Token(), Bytes: w.Size(30_000)})
			if looksUp {
				at = lookUpOrders(w, c, at, latency)
			}
		}
	}
}

func lookUpOrders(w *sim.World, c sim.Client, at, latency float64) float64 {
	for range 25 {
		order := fmt.Sprintf("/v1/orders/%d", w.IntN(1e6))
		at += w.Skewed(latency, 1.4)
		c.Send(at, sim.Request{Target: order, Bytes: w.Size(1500)})
		if w.Chance(0.1) { // Only asking shows whether a return was refunded.
			r := sim.Request{Target: order + "/refund", Bytes: 300}
			if w.Chance(0.6) {
				r.Status, r.Bytes = 404, 30
			}
			at += latency
			c.Send(at, r)
		}
	}
	return at
}
