package watch_test

import (
	"fmt"
	"time"

	"github.com/belay/belay/watch"
)

func ExampleNextDelivery() {
	rules := watch.Rules{TimeZone: "Europe/Berlin", QuietHours: watch.QuietHours{Start: "22:00", End: "7:00"}}
	lateEvening := time.Date(2027, time.March, 27, 23, 15, 0, 0, rules.Location())

	due, why := watch.NextDelivery(rules, watch.Sends{}, lateEvening)
	fmt.Println(due.Format(time.RFC822), why)
	// Output: 28 Mar 27 07:00 CEST quiet_hours
}
