module flarestack/tests/clients/go-pprof

go 1.24.0
