package main

import (
	"bytes"
	"compress/flate"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"regexp"
	"sort"
	"strings"
	"sync"
	"text/template"
)

type item struct {
	Name  string
	Tags  []string
	Price float64
	Score float64
}

var (
	slowRelease bool
	catalog     = makeCatalog(2000)
	order, _    = json.Marshal(catalog[:300])
	wanted      = regexp.MustCompile(`(red|blue).*[05]$`)
	page        = template.Must(template.New("").Parse("{{range .}}{{.Name}}: {{.Price}} {{.Tags}}\n{{end}}"))
	compressors = sync.Pool{New: func() any {
		writer, _ := flate.NewWriter(nil, flate.DefaultCompression)
		return writer
	}}
)

func makeCatalog(count int) []item {
	random := rand.New(rand.NewPCG(1, 2))
	words := strings.Fields("red blue green oak steel lamp chair table shelf rug")
	word := func() string { return words[random.IntN(len(words))] }
	items := make([]item, count)
	for i := range items {
		name := fmt.Sprint(word(), " ", word(), " ", i)
		items[i] = item{Name: name, Tags: []string{word(), word()}, Price: float64(random.IntN(9999)) / 100}
	}
	return items
}

func handleSearch(w http.ResponseWriter, _ *http.Request) {
	served.Add(1)
	found := matchItems()
	scoreItems(found)
	rankItems(found)
	encodeItems(w, found[:400])
}

func handleCheckout(w http.ResponseWriter, _ *http.Request) {
	served.Add(1)
	items := decodeOrder()
	fmt.Fprintln(w, priceOrder(items), signOrder(), checkStock(items))
}

func handleReport(w http.ResponseWriter, _ *http.Request) {
	served.Add(1)
	fmt.Fprintln(w, len(countWords()))
	compressReport(w, renderReport())
}

func matchItems() []item {
	defer stage("search matchItems")()
	found := append([]item{}, catalog...)
	for i := range found {
		if wanted.MatchString(found[i].Name) {
			found[i].Score = 1
		}
	}
	return found
}

func scoreItems(items []item) {
	defer stage("search scoreItems")()
	rounds := 40
	if slowRelease {
		rounds = 240
	}
	for i := range items {
		score := items[i].Score + items[i].Price
		for range rounds {
			score = score/(1+score*score) + items[i].Price
		}
		items[i].Score = score
	}
}

func rankItems(items []item) {
	defer stage("search rankItems")()
	sort.Slice(items, func(a, b int) bool { return items[a].Score > items[b].Score })
}

func encodeItems(w io.Writer, items []item) {
	defer stage("search encodeItems")()
	_ = json.NewEncoder(w).Encode(items)
}

func decodeOrder() (items []item) {
	defer stage("checkout decodeOrder")()
	_ = json.Unmarshal(order, &items)
	return items
}

func priceOrder(items []item) (total float64) {
	defer stage("checkout priceOrder")()
	for _, each := range items {
		for month := range 36 {
			total += each.Price * math.Pow(1.003, float64(month)+0.5)
		}
	}
	return total
}

func signOrder() (sum [sha256.Size]byte) {
	defer stage("checkout signOrder")()
	for range 20 {
		sum = sha256.Sum256(order)
	}
	return sum
}

func checkStock(items []item) (inStock int) {
	defer stage("checkout checkStock")()
	for _, each := range items {
		for i := len(catalog) - 1; i >= len(catalog)/2; i-- {
			if catalog[i].Price == each.Price {
				inStock++
			}
		}
	}
	return inStock
}

func countWords() map[string]int {
	defer stage("report countWords")()
	counts := map[string]int{}
	for _, each := range catalog {
		for _, word := range strings.Fields(each.Name) {
			counts[word]++
		}
	}
	return counts
}

func renderReport() []byte {
	defer stage("report renderReport")()
	var text bytes.Buffer
	_ = page.Execute(&text, catalog[:400])
	return text.Bytes()
}

func compressReport(w io.Writer, text []byte) {
	defer stage("report compressReport")()
	writer := compressors.Get().(*flate.Writer)
	defer compressors.Put(writer)
	writer.Reset(w)
	_, _ = writer.Write(text)
	_ = writer.Close()
}
