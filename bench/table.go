package main

import (
	"fmt"
	"math"
	"strings"
	"unicode/utf8"
)

// table prints as aligned Markdown. Its first row is the heading.
type table [][]string

func (t *table) add(cells ...string) { *t = append(*t, cells) }

func (t table) String() string {
	widths := make([]int, len(t[0]))
	for _, row := range t {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	var out strings.Builder
	for number, row := range t {
		for i, cell := range row {
			fmt.Fprintf(&out, "| %-*s ", widths[i], cell)
		}
		out.WriteString("|\n")
		if number == 0 {
			for _, width := range widths {
				out.WriteString("|" + strings.Repeat("-", width+2))
			}
			out.WriteString("|\n")
		}
	}
	return out.String()
}

// missing stands for a figure that was not measured. Arithmetic passes it on.
var missing = math.NaN()

// number shows three significant digits, and never an exponent.
func number(value float64, suffix string) string {
	switch {
	case math.IsNaN(value) || math.IsInf(value, 0):
		return "-"
	case value == 0:
		return "0" + suffix
	}
	decimals := max(0, 2-int(math.Floor(math.Log10(math.Abs(value)))))
	return fmt.Sprintf("%.*f%s", decimals, value, suffix)
}

func plain(value float64) string {
	if value == math.Trunc(value) {
		return fmt.Sprintf("%.0f", value)
	}
	return number(value, "")
}

func times(value float64) string { return number(value, "×") }

func percent(share float64) string { return number(share*100, "%") }

func seconds(value float64) string {
	if value < 1 {
		return number(value*1e3, " ms")
	}
	return number(value, " s")
}

func byteSize(value float64) string {
	for _, unit := range []string{" B", " KB", " MB"} {
		if value < 1000 {
			return number(value, unit)
		}
		value /= 1000
	}
	return number(value, " GB")
}
