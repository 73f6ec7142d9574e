package console

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/belay/belay"
	"github.com/belay/belay/budgets"
)

// usagePeriods are the numbers of days that the page can show.
var usagePeriods = []int{7, 30, 90}

// chartHeight is the height of the tallest bar, in the units of the chart's view box. A day is one wide.
const chartHeight = 100

type usageView struct {
	links
	User    string
	Days    int
	Periods []int
	// ByCost says whether the chart shows cost or tokens.
	ByCost bool

	Total              belay.UsageRow
	ByModel, ByHarness []belay.UsageRow
	Bars               []usageBar
	// Peak is the value of the tallest bar, and First and Last are the days at the chart's ends.
	Peak, First, Last string
}

// usageBar is one day of the chart.
type usageBar struct {
	X         int
	Y, Height float64
	Label     string
}

func usagePage(c *call) error {
	view := usageView{links: c.links(), User: c.who.User, Days: 30, Periods: usagePeriods}
	if days, _ := strconv.Atoi(c.r.FormValue("days")); slices.Contains(usagePeriods, days) {
		view.Days = days
	}
	since := time.Now().UTC().AddDate(0, 0, 1-view.Days)
	var byDay []belay.UsageRow
	for by, rows := range map[string]*[]belay.UsageRow{"day": &byDay, "model": &view.ByModel, "harness": &view.ByHarness} {
		var err error
		if *rows, err = c.runs.Usage(c.ctx, belay.UsageOptions{Since: since, By: []string{by}}); err != nil {
			return err
		}
	}
	for _, day := range byDay {
		view.Total = view.Total.Add(day)
	}
	view.ByCost = c.r.FormValue("chart") == "cost" || c.r.FormValue("chart") == "" && view.Total.Cost > 0
	view.draw(since, byDay)
	return c.render(http.StatusOK, "usage", "Usage", view)
}

// draw sets the chart, with a bar for each day even if nothing was used.
func (v *usageView) draw(since time.Time, byDay []belay.UsageRow) {
	values, peak := map[string]int64{}, int64(0)
	for _, day := range byDay {
		values[day.Day] = int64(day.Total())
		if v.ByCost {
			values[day.Day] = int64(day.Cost)
		}
		peak = max(peak, values[day.Day])
	}
	const dayFormat = "2 Jan"
	for i := range v.Days {
		day := since.AddDate(0, 0, i)
		value := max(values[day.Format(time.DateOnly)], 0)
		height := chartHeight * float64(value) / float64(max(peak, 1))
		v.Bars = append(v.Bars, usageBar{X: i, Y: chartHeight - height, Height: height, Label: day.Format(dayFormat) + ": " + v.amount(value)})
		v.Last = day.Format(dayFormat)
	}
	v.Peak, v.First = v.amount(peak), since.Format(dayFormat)
}

func (v *usageView) amount(value int64) string {
	if v.ByCost {
		return dollars(budgets.Money(value))
	}
	return humanize.Comma(value) + " tokens"
}

// dollars rounds an amount to cents, unless that would show it as nothing.
func dollars(amount budgets.Money) string {
	if amount > 0 && amount < budgets.Cent {
		return "under $0.01"
	}
	return fmt.Sprintf("$%.2f", float64(amount)/float64(budgets.Dollar))
}
