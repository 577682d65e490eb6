module flarestack/bench

go 1.24
