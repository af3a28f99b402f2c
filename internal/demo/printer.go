package demo

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/termtext"
	"github.com/levee/levee/schemas"
)

// These are parameters of the ANSI sequence that sets a style.
const bold, faint = "1", "2"

var actionStyles = map[schemas.Action]string{schemas.Limit: "1;36", schemas.Challenge: "1;33", schemas.Ban: "1;31"}

// margin is where the text beside a time begins.
const margin = "         "

// printer tells the story. After its first error it writes nothing.
type printer struct {
	to      io.Writer
	columns int
	colour  bool
	err     error
}

func (p *printer) line(text string) {
	if p.err == nil {
		_, p.err = io.WriteString(p.to, text+"\n")
	}
}

func (p *printer) styled(style, text string) string {
	if !p.colour {
		return text
	}
	return "\x1b[" + style + "m" + text + "\x1b[0m"
}

func (p *printer) wrapped(lead, text string) string {
	return termtext.Wrap(lead, termtext.Clean(text), p.columns)
}

func (p *printer) title() {
	p.line(p.wrapped("", "A small bookshop now stands behind levee, with the default thresholds and no quotas. "+
		"All its traffic is real HTTP on loopback, from invented addresses. Times are by levee's clock, which the demo speeds up. "+
		"The sentences in quotes are levee's own."))
}

func (p *printer) heading(number int, title, about string) {
	p.line("\n" + p.styled(bold, fmt.Sprintf("%d. %s", number, title)))
	p.line(p.wrapped("   ", about))
}

func stamp(elapsed time.Duration) string {
	return fmt.Sprintf("   %d:%02d  ", int(elapsed.Minutes()), int(elapsed.Seconds())%60)
}

func (p *printer) event(elapsed time.Duration, text string) { p.line(p.wrapped(stamp(elapsed), text)) }

// decision shows levee's own words.
func (p *printer) decision(elapsed time.Duration, d *schemas.Decision) {
	terms := " for " + admin.Roughly(d.Expires.Sub(d.Start))
	if d.Action == schemas.Limit && d.PerMinute > 0 {
		terms = fmt.Sprintf(" to %.0f requests a minute,%s", d.PerMinute, terms)
	}
	p.line(stamp(elapsed) + p.styled(actionStyles[d.Action], strings.ToUpper(d.Action.String())) + " " + d.Subject.String() + terms +
		p.styled(faint, " ("+d.Rule+")"))
	p.line(p.wrapped(margin, `"`+d.Summary+`"`))
	if t := d.Traits; d.Subject.Kind == schemas.KindCampaign && t.Route != "" {
		p.line(p.wrapped(margin, covered(&t)))
	}
}

func covered(t *schemas.Traits) string {
	text := "It covers " + t.Method + " " + t.Route
	if t.Referer == schemas.Absent {
		text += " with no referer"
	}
	if t.Strangers {
		text += ", and spares visitors whom levee knows"
	}
	return text + "."
}

func (p *printer) summary(format string, args ...any) {
	p.line(p.wrapped("   => ", fmt.Sprintf(format, args...)))
}

func (p *printer) fate(g *group) {
	p.summary("%s of %s requests from the %s reached the shop.", thousands(g.answers[served]), thousands(g.requests()), g.name)
}

func (p *printer) outcomes(groups []*group) {
	const row = "   %-20s %7s %8s %7s %5s %7s %6s %6s"
	p.line("\n" + p.styled(bold, "What became of the requests"))
	p.line(p.styled(faint, fmt.Sprintf(row, "", "clients", "requests", "served", "429", "puzzle", "solved", "banned")))
	for _, g := range groups {
		cells := []any{g.name}
		for _, count := range [...]int{g.clients, g.requests(), g.answers[served], g.answers[slowed], g.answers[puzzled], g.solved, g.answers[banned]} {
			cells = append(cells, thousands(count))
		}
		p.line(fmt.Sprintf(row, cells...))
	}
}

// choices shows things to type or open, each under what it is for.
func (p *printer) choices(title string, pairs ...string) {
	p.line("\n" + p.styled(bold, title))
	for i := 0; i < len(pairs); i += 2 {
		p.line("   " + p.styled(faint, "# "+pairs[i]))
		p.line("   " + termtext.Clean(pairs[i+1]))
	}
}

func (p *printer) nextSteps(program string) {
	p.choices("What to try next",
		"keep the shop and the console open, to see the puzzle and to ask levee why", program+" demo --fast --stay",
		"see what levee would have done about your own traffic", program+" replay /var/log/nginx/access.log",
		"put it in front of your site; it only observes until you add --enforce", program+" run --listen :8080 --upstream http://127.0.0.1:3000")
}

func (p *printer) invitation(doors []door, program, folder, adminURL string) {
	var urls []string
	for _, d := range doors {
		urls = append(urls, d.about, d.url+"/")
	}
	p.choices("The shop stays open. Visit it", urls...)
	if strings.ContainsAny(folder, " \t") {
		folder = `"` + folder + `"`
	}
	command := func(words string) string { return program + " " + words + " --data " + folder }
	p.choices("In another terminal",
		"ask why, by address or by the reference on a refusal", command("explain "+flooderAddress.String()),
		"lift the ban, and reload the page", command("unban "+flooderAddress.String()),
		"list the decisions in force", command("decisions"),
		"get another link to the console", command("console"),
		"read the metrics", "curl "+adminURL+"/metrics")
	p.line("\nCtrl-C ends the demo and removes its folder.")
}

func thousands(n int) string { return humanize.Comma(int64(n)) }
