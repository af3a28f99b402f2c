//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/netip"
	"os"
	"sync"
	"time"
)

// botnet has each bot fetch the costly page every two seconds on average, as a browser that runs no script.
// With one request in a hundred a new address takes an old one's place. The origin counts what gets through.
func (s site) botnet(ctx context.Context, m *meter, perSecond int) {
	bots := make([]*browser, 2*perSecond)
	for i := range bots {
		bots[i] = s.newBrowser(botRange)
	}
	var active sync.WaitGroup
	schedule(ctx, steadily(float64(perSecond)), func(time.Time) {
		i := rand.IntN(len(bots))
		if rand.IntN(100) == 0 {
			bots[i].transport.CloseIdleConnections()
			bots[i] = s.newBrowser(botRange)
		}
		m.add(1, 0)
		bot := bots[i]
		active.Go(func() { bot.hit(ctx, hotPath) })
	})
	active.Wait()
	for _, bot := range bots {
		bot.transport.CloseIdleConnections()
	}
}

func (b *browser) hit(ctx context.Context, path string) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	_, _ = b.getPage(ctx, path, "") // An attacker goes on whatever the answer.
}

// slowPace keeps each slow attacker just within the default limit on SYNs.
const slowPace = 2.5

// slowRequests opens connections that never finish. Half of the attackers stall in the header, and get through if the
// host takes the connection. The others stall in a large body, and the origin counts those that reach it.
func (s site) slowRequests(ctx context.Context, m *meter, attackers int) {
	var active sync.WaitGroup
	for i := range attackers {
		from, agent := addressIn(slowRange), pick(agents)
		active.Go(func() {
			schedule(ctx, steadily(slowPace), func(time.Time) {
				m.add(1, 0)
				active.Go(func() { s.stall(ctx, m, from, agent, i%2 == 0) })
			})
		})
	}
	active.Wait()
}

func (s site) stall(ctx context.Context, m *meter, from netip.Addr, agent string, inHeader bool) {
	dialing, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	conn, err := s.dial(dialing, from)
	if err != nil {
		return
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	const head = "%s HTTP/1.1\r\nHost: shop.example\r\nUser-Agent: %s\r\n%s"
	text := fmt.Sprintf(head, "POST "+formPath, agent, "Content-Type: application/x-www-form-urlencoded\r\nContent-Length: 1000000\r\n\r\ntext=")
	if inHeader {
		text = fmt.Sprintf(head, "GET /", agent, "X-Filler: ")
		m.add(0, 1)
	}
	// It sends a byte every three seconds, until the gate answers or hangs up.
	for ; ; text = "x" {
		if _, err := io.WriteString(conn, text); err != nil || conn.SetReadDeadline(time.Now().Add(3*time.Second)) != nil {
			return
		}
		if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
			return
		}
	}
}
