//go:build with_c

package main

/*
__thread volatile unsigned long own[32];

void burn_in_c(void)
{
    for (int i = 0; i < 100000; i++)
        own[i % 32] += i;
}
*/
import "C"

func init() {
	steps = append(steps, under(func() { C.burn_in_c() }, "route", "/c"))
}
