SEEDS ?= 10000
FIRST_SEED ?= 1

.PHONY: simulate
simulate: ## Simulate fleets against the rules; SEEDS=1 FIRST_SEED=N repeats one
	go test -count=1 -timeout 0 -v ./reconciler/plan/simulation -args -seeds $(SEEDS) -first-seed $(FIRST_SEED)
