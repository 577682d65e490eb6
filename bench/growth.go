package main

import (
	"fmt"
	"math/bits"

	"flarestack/bench/workload"
)

// printGrowth shows how fast distinct stacks pile up in the given consecutive CPU profiles or,
// given none, in the generator's.
func printGrowth(o *options, paths []string) error {
	const generatedProfiles = 1430 // A million ticks.
	growth := &workload.Growth{}
	for _, path := range paths {
		profile, err := workload.ReadProfile(path)
		if err != nil {
			return err
		}
		growth.Add(profile)
	}
	if len(paths) == 0 {
		corpus, err := workload.OpenCorpus(o.corpus)
		if err != nil {
			return err
		}
		var meanBytes int
		if growth, meanBytes, err = workload.GeneratedGrowth(corpus, o.seed, generatedProfiles); err != nil {
			return err
		}
		fmt.Printf("Mean gzipped size: %d bytes\n\n", meanBytes)
	}
	t := table{{"Profiles", "Ticks", "Samples a profile", "Stacks by line", "Stacks by function"}}
	for _, p := range growth.Points {
		if bits.OnesCount(uint(p.Profiles)) == 1 || p.Profiles == len(growth.Points) {
			t.add(fmt.Sprint(p.Profiles), fmt.Sprint(p.Ticks), fmt.Sprint(p.Records/p.Profiles), fmt.Sprint(p.ByLine), fmt.Sprint(p.ByFunction))
		}
	}
	t.add("Exponent", "", "",
		fmt.Sprintf("%.2f", growth.Exponent(func(p workload.GrowthPoint) int { return p.ByLine })),
		fmt.Sprintf("%.2f", growth.Exponent(func(p workload.GrowthPoint) int { return p.ByFunction })))
	fmt.Print(t)
	return nil
}
