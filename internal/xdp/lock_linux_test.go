package xdp

import (
	"crypto/rand"
	"errors"
	"testing"
)

func TestAChildsCopyOfAReleasedLockDoesNotCount(t *testing.T) {
	device := rand.Text()
	held, err := lock(device)
	if err != nil {
		t.Fatal(err)
	}
	inherited, err := held.(claim).File()
	if err != nil {
		t.Fatal(err)
	}
	defer inherited.Close()
	if _, err := lock(device); !errors.Is(err, ErrInUse) {
		t.Errorf("while it is held: %v", err)
	}
	if err := held.Close(); err != nil {
		t.Fatal(err)
	}
	next, err := lock(device)
	if err != nil {
		t.Fatalf("once it is released: %v", err)
	}
	next.Close()
}
