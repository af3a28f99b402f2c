package tracing_test

import (
	"log"
	"os"

	"go.opentelemetry.io/otel"

	"github.com/levee/levee/enforcer"
	"github.com/levee/levee/enforcer/tracing"
)

// Spans of all refusals and of one allowed request in a hundred, up to 1,000 of each a second.
func Example() {
	secret := []byte(os.Getenv("GATE_SECRET"))
	gate, err := enforcer.New(enforcer.Options{
		Secret: secret,
		Tracer: tracing.New(otel.GetTracerProvider(), 0.01, 1000),
	})
	if err != nil {
		log.Fatal(err)
	}
	defer gate.Close()
}
