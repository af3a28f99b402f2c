package backoff_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/levee/levee/enforcer/backoff"
)

// A client whose first request is refused.
func Example() {
	statuses := make(chan int, 2)
	statuses <- http.StatusTooManyRequests
	statuses <- http.StatusOK
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(<-statuses)
		fmt.Fprint(w, `{"error_code":"rate_limited","retry_after_ms":1,"backoff_strategy":"decorrelated_jitter","backoff_base_ms":1,"backoff_cap_ms":10}`)
	}))

	client := &http.Client{Transport: &backoff.Transport{}, Timeout: time.Minute}
	response, err := client.Get(site.URL)
	if err != nil {
		log.Fatal(err)
	}
	defer site.Close()
	defer response.Body.Close()
	fmt.Println(response.Status)
	// Output: 200 OK
}
