.PHONY: bench
bench: BENCH ?= .
bench: build tools ## Measure speed and memory beside their baselines, on Linux; narrow it with BENCH=Latency
	@# The baselines use pinned programs: another kubectl took seven times as long.
	@PINNED=1 $(PROVIDE) kubectl kustomize
	PATH="$$TOOLS_BIN:$$PATH" go test -p 1 -timeout 0 -run '^$$' -bench '$(value BENCH)' -benchtime 1x ./testdata/bench/... $(TESTFLAGS)
