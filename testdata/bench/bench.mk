.PHONY: bench
bench: BENCH ?= .
bench: build tools ## Measure speed and memory beside their baselines, on Linux; narrow it with BENCH=Latency
	@$(PROVIDE) kubectl kustomize
	go test -p 1 -timeout 0 -run '^$$' -bench '$(value BENCH)' -benchtime 1x ./testdata/bench/... $(TESTFLAGS)
