package main

import (
	"context"
	"fmt"
	"regexp"
	"time"

	"flarestack/bench/server"
	"flarestack/bench/wire"
	"flarestack/bench/workload"
)

// The queries of flarestack.v1, each of which is held to the flame graph of the same selection.
const (
	functionTable = "function table"
	dailySeries   = "one function by day"
	hourlySeries  = "one function by hour"
	fleetGraph    = "all services"
	fleetSearch   = "search of all services"
)

// A function that every generated CPU profile is likely to hold.
const followedFunction = "runtime.mallocgc"

func (s selection) encode() wire.Message {
	return wire.Message{}.Text(1, s.profileType).Text(3, s.selector()).
		Int(4, s.from.UnixNano()).Int(5, s.to.UnixNano())
}

// ownQuery checks that the total in the reply's summary, its field summaryField, lies in [least, most].
func ownQuery(name, method string, body wire.Message, summaryField int, least, most int64) query {
	return query{
		name:           name,
		flarestackOnly: true,
		ask: func(ctx context.Context, s *server.Server) ([]byte, error) {
			return s.Post(ctx, workload.Request{
				Path:        "/flarestack.v1.QueryService/" + method,
				ContentType: "application/proto",
				Body:        body,
			})
		},
		check: func(_ *server.Server, reply []byte) error {
			var decoder wire.Decoder
			got := decoder.Parse(decoder.Parse(reply).Bytes(summaryField)).Int(5)
			if decoder.Err == nil && (got < least || got > most) {
				return fmt.Errorf("the total is %d, outside %d to %d", got, least, most)
			}
			return decoder.Err
		},
	}
}

// ownQueries are timed over a scenario's longest range.
func ownQueries(whole selection, rows []workload.Row) []query {
	prefix := rangeName(whole.to.Sub(whole.from)) + ", "
	total := whole.total(rows)
	selected := wire.Message{}.Bytes(1, whole.encode())
	queries := []query{ownQuery(prefix+functionTable, "ListFunctions", selected, 4, total, total)}

	if whole.to.Sub(whole.from) > day {
		series := func(name string, step time.Duration) query {
			body := wire.Message{}.Bytes(1, whole.encode()).Int(2, int64(step)).Int(3, 1).Text(7, followedFunction)
			return ownQuery(prefix+name, "GetSeries", body, 7, 1, total)
		}
		return append(queries, series(dailySeries, day), series(hourlySeries, time.Hour))
	}
	all := whole
	all.service = ""
	total = all.total(rows)
	search := wire.Message{}.Bytes(1, all.encode()).Text(2, regexp.QuoteMeta(followedFunction))
	return append(queries, flameGraph(prefix+fleetGraph, all, total),
		ownQuery(prefix+fleetSearch, "SearchFunctions", search, 4, total, total))
}
