package cli

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/record/bill"
	"github.com/clew-project/clew/internal/record/history"
)

// maxPrice keeps every sum finite.
const maxPrice = 1e12

// priceFlags turn usage into a bill.
type priceFlags struct{ guaranteed, borrowed, idle []string }

func (f *priceFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringSliceVar(&f.guaranteed, "price", nil,
		"charge for an hour of a resource, and for memory of a GB: `TYPE=PRICE,...`")
	cmd.Flags().StringSliceVar(&f.borrowed, "borrowed-price", nil,
		"charge for use above the queue's guarantee: `TYPE=PRICE,...` (default as --price)")
	cmd.Flags().StringSliceVar(&f.idle, "idle-price", nil,
		"charge each queue for the guarantee that it leaves unused: `TYPE=PRICE,...`")
}

func (f *priceFlags) given() bool { return len(f.guaranteed)+len(f.borrowed)+len(f.idle) > 0 }

func (f *priceFlags) parse(types []string) (prices bill.Prices, err error) {
	prices.Guaranteed, err = parseRates("--price", f.guaranteed, types)
	if err != nil {
		return prices, err
	}
	borrowed, err := parseRates("--borrowed-price", f.borrowed, types)
	if err != nil {
		return prices, err
	}
	prices.Borrowed = maps.Clone(prices.Guaranteed)
	maps.Copy(prices.Borrowed, borrowed)
	prices.Idle, err = parseRates("--idle-price", f.idle, types)
	return prices, err
}

func parseRates(flag string, pairs, types []string) (bill.Rates, error) {
	rates := bill.Rates{}
	for _, pair := range pairs {
		name, text, _ := strings.Cut(pair, "=")
		name = human.Clean(name)
		at := slices.IndexFunc(types, func(known string) bool {
			return strings.EqualFold(known, name) || known == resource.MemoryName && strings.EqualFold(name, "memory")
		})
		price, err := human.LikelyPoint.Number(text)
		switch {
		case err != nil || price > maxPrice:
			return nil, usageError("%s takes a type and a price, as in memory=0.004, not %q", flag, pair)
		case at < 0:
			return nil, usageError("%s: %q is none of the resource types %s", flag, name, strings.Join(types, ", "))
		}
		if _, twice := rates[types[at]]; twice {
			return nil, usageError("%s is given twice for %s", flag, name)
		}
		rates[types[at]] = price
	}
	return rates, nil
}

func (f *usageFlags) showBill(cmd *cobra.Command, u *history.Usage) error {
	if !u.Split {
		return errors.New("this ResourceManager does not tell borrowed use apart: upgrade it")
	}
	prices, err := f.prices.parse(u.Resources)
	if err != nil {
		return err
	}
	b := bill.Of(u, prices, f.step != "")
	if strings.EqualFold(f.by, "tag") {
		notify(cmd, "an application with several tags is charged under each, so the lines have no total")
	}
	if f.csv {
		return writeCSV(cmd.OutOrStdout(), f.billRows(u, b))
	}
	answer := struct {
		*history.Usage
		Bill *bill.Bill `json:"bill"`
	}{u, b}
	return show(cmd, answer, func(s *sheet) { f.listBill(s, u, b) })
}

var chargeNames = []string{"GUARANTEED", "BORROWED", "LENT", "IDLE"}

func chargesOf(l *bill.Line) []bill.Charge {
	return []bill.Charge{l.Guaranteed, l.Borrowed, l.Lent, l.Idle}
}

func unitOf(resourceName string) string {
	if resourceName == resource.MemoryName {
		return "MEMORY-GB-HOURS"
	}
	return strings.ToUpper(resourceName) + "-HOURS"
}

// billRows has the hours of every resource type.
func (f *usageFlags) billRows(u *history.Usage, b *bill.Bill) [][]string {
	number := func(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }
	header := []string{"FROM", "QUEUE", cmp.Or(f.by, "NAME"), "APPS"}
	for _, charge := range chargeNames {
		for _, name := range u.Resources {
			header = append(header, charge+"-"+unitOf(name))
		}
		header = append(header, charge+"-COST")
	}
	rows := [][]string{append(header, "COST")}
	for _, l := range b.Lines {
		from := time.UnixMilli(cmp.Or(l.AtMs, u.FromMs)).Format(time.RFC3339)
		row := []string{from, l.Queue, l.Name, strconv.FormatInt(l.Apps, 10)}
		for _, c := range chargesOf(&l) {
			for _, name := range u.Resources {
				row = append(row, number(c.Hours[name]))
			}
			row = append(row, number(c.Cost))
		}
		rows = append(rows, append(row, number(l.Cost)))
	}
	return rows
}

// listBill has the costs of all resource types, and the hours of one.
func (f *usageFlags) listBill(s *sheet, u *history.Usage, b *bill.Bill) {
	var total bill.Line
	for _, l := range b.Lines {
		total.Guaranteed.Cost += l.Guaranteed.Cost
		total.Borrowed.Cost += l.Borrowed.Cost
		total.Idle.Cost += l.Idle.Cost
		total.Cost += l.Cost
	}
	decimals := 2
	if total.Cost < 1 {
		decimals = 6
	}
	costs := func(l *bill.Line) (cells []any) {
		for _, cost := range []float64{l.Guaranteed.Cost, l.Borrowed.Cost, l.Idle.Cost, l.Cost} {
			cells = append(cells, strconv.FormatFloat(cost, 'f', decimals, 64))
		}
		return cells
	}
	s.row("FROM", "QUEUE", strings.ToUpper(cmp.Or(f.by, "name")), "APPS",
		unitOf(f.resource)+"(GUARANTEED/BORROWED/LENT/IDLE)", "GUARANTEED", "BORROWED", "IDLE", "COST")
	for _, l := range b.Lines {
		var hours []string
		for _, c := range chargesOf(&l) {
			hours = append(hours, human.Short(c.Hours[f.resource]))
		}
		from := human.Time(cmp.Or(l.AtMs, u.FromMs), time.Local)
		if l.Idle.Hours != nil {
			l.Name = "(idle)"
		}
		cells := []any{from, l.Queue, l.Name, l.Apps, strings.Join(hours, "/")}
		s.row(append(cells, costs(&l)...)...)
	}
	if !strings.EqualFold(f.by, "tag") {
		s.row(append([]any{"total", "", "", "", ""}, costs(&total)...)...)
	}
}
